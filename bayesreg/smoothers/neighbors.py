"""The mean target of the k nearest cases."""

import numpy as np

from bayesreg.data.tables import Array
from bayesreg.smoothers.base import Smoother, errors_of
from bayesreg.smoothers.sources import TIE, Queries, in_blocks
from bayesreg.smoothers.weighting import BLOCK


class NearestNeighbors(Smoother):
    """Cases that tie at the k-th distance share what weight is left, so the order of rows is irrelevant.

    Parameters
    ----------
    neighbors : int, optional
        k. By default it is chosen by leave-one-out, up to 1024, and kept as `neighbors_`.

    See `Smoother` for the other options.
    """

    def __init__(
        self,
        neighbors: int | None = None,
        *,
        standardize: bool = True,
        trim: float = 0.0,
        scored_rows: int = 3000,
    ) -> None:
        super().__init__(standardize=standardize, trim=trim, scored_rows=scored_rows)
        self.neighbors = neighbors

    def _tune(self, scored: Queries) -> None:
        counts = self._neighbor_counts(self.neighbors)
        self.neighbors_ = int(counts[np.argmin(errors_of(self._means(scored, counts), scored))])

    def _smooth(self, queries: Queries) -> Array:
        return self._means(queries, np.array([self.neighbors_]))[:, 0]

    def _means(self, queries: Queries, counts: Array) -> Array:
        def job(block: Queries, rows: Array) -> Array:
            near = self._sources.nearest(block, counts[-1])
            is_further = np.diff(near.distance, prepend=-1) > TIE * near.distance
            tie = np.cumsum(is_further) - 1
            cases = np.maximum(np.bincount(tie, near.counts.ravel()), 1)
            by_output = near.totals.reshape(len(tie), -1).T
            means = np.column_stack([(np.bincount(tie, totals) / cases)[tie] for totals in by_output])
            means = means.reshape(near.totals.shape)
            return np.stack([np.einsum("qn,qno->qo", near.taken(k), means) / k for k in counts], axis=1)

        return in_blocks(queries, BLOCK, job)
