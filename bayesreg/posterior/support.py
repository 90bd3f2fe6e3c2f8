"""Where the training inputs lie, for flagging rows at which a fit extrapolates."""

import numpy as np
from scipy.spatial import KDTree

from bayesreg.data.dataset import Dataset
from bayesreg.data.scaling import Scaling
from bayesreg.data.tables import Array

_MOST_ROWS = 20_000


class Support:
    """A row is outside if it is past a column's range, in a gap in a column, or far from every row.

    "Far" is measured after whitening, so it also finds unseen combinations of correlated columns.
    """

    def __init__(self, data: Dataset) -> None:
        self._scaling = Scaling.standard(data)
        scaled = self._scaling.inputs(data.X[data.row_weights > 0])
        self._levels = [np.unique(column) for column in scaled.T]
        self._row_count = len(scaled)
        rows = np.unique(scaled[:: -(-len(scaled) // _MOST_ROWS)], axis=0)
        _, spread, axes = np.linalg.svd(rows / np.sqrt(len(rows)), full_matrices=False)
        # The added variance keeps directions that the rows barely span from dominating the distances.
        self._whiten = axes.T / np.sqrt(spread**2 + 0.01 + (scaled.shape[1] / len(rows)) ** 2)
        self._tree = KDTree(rows @ self._whiten)
        probes = self._tree.data[:: -(-len(rows) // 2000)]
        neighbour = self._tree.query(probes, k=[min(4, len(rows))])[0]
        self._reach = 1.1 * np.quantile(neighbour, 0.98)

    def is_outside(self, X: Array) -> Array:
        scaled = self._scaling.inputs(X)
        distance = self._tree.query(scaled @ self._whiten, distance_upper_bound=self._reach + 1e-9)[0]
        return np.isinf(distance) | self.is_off_range(X).any(axis=1)

    def is_off_range(self, X: Array) -> Array:
        """For each row and input, whether that value alone is unlike any in training."""
        is_off = np.column_stack(list(map(self._off_column, self._levels, self._scaling.inputs(X).T)))
        return is_off | (self._scaling.x_gain == 0) & ~np.isclose(X, self._scaling.x_mean)

    def _off_column(self, levels: Array, column: Array) -> Array:
        if len(levels) < 2:
            return np.zeros(len(column), bool)
        # With few rows for the columns, new rows often pass the range a little; that is not extrapolation.
        slack = (levels[-1] - levels[0]) * min(0.02 + 2 * np.sqrt(len(self._levels)) / self._row_count, 0.5)
        beyond = (column < levels[0] - slack) | (column > levels[-1] + slack)
        gaps = np.diff(levels)
        gap = np.clip(np.searchsorted(levels, column) - 1, 0, len(gaps) - 1)
        depth = np.minimum(column - levels[gap], levels[gap + 1] - column)
        return beyond | ((gaps[gap] > 10 * gaps.mean()) & (depth > slack))
