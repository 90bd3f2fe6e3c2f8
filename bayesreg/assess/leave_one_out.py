"""Leave-one-out predictive densities by Pareto-smoothed importance sampling."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesreg.data.dataset import Dataset
from bayesreg.data.options import check_instance
from bayesreg.data.tables import Array
from bayesreg.data.typing import TableLike
from bayesreg.posterior.base import row_blocks
from bayesreg.posterior.kernel import KernelPosterior
from bayesreg.posterior.programs import ProgramDraws
from bayesreg.results.fit import Fit

_LEAST_DRAWS = 25
_RELIABLE_K = 0.7


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    """For each training row, its log density in y's units when left out, and that estimate's Pareto k.

    `groups` numbers the rows that were left out together, and `through` says how the estimate was made.
    An estimate is unreliable if its k is above `reliable_k`, which is lower for fewer than 2,200 draws.
    """

    pointwise: Array
    pareto_k: Array
    groups: Array | None = None
    through: str = "draws"
    reliable_k: float = _RELIABLE_K

    @property
    def elpd(self) -> float:
        return float(self.pointwise.sum())

    @property
    def standard_error(self) -> float:
        totals = self.pointwise if self.groups is None else np.bincount(self.groups, self.pointwise)
        return float(np.sqrt(len(totals) * totals.var()))


def loo(fit: Fit, *, groups: TableLike = None) -> LeaveOneOut:
    """ArviZ's PSIS-LOO, over blocks of rows so that memory stays bounded.

    A Gaussian posterior is scored through its linearised network, with the hyperparameters held. That
    flatters a network that has bent its features to single rows, so a committee is scored by the rows that it
    really held out. A weighted row is left out whole.

    Parameters
    ----------
    fit : Fit
    groups : array, optional
        A label for each training row; by default the fit's own groups. Each row is then scored with its
        whole group left out. A committee's Gaussian processes count only for the fit's own groups.
    """
    check_instance("fit", fit, Fit, "the result of bayesreg.fit")
    data = fit.data.grouped_by(groups)
    if fit.held_out_density is None or not np.array_equal(data.groups, fit.data.groups):  # type: ignore[arg-type]
        return _by_importance_sampling(fit, data)
    pointwise = np.where(data.counts > 0, fit.held_out_density * data.counts, 0)
    if not (is_known := ~np.isnan(pointwise)).all():
        # The rows that were held out show by how much the linearised estimate flatters the others.
        linearised = _by_importance_sampling(fit, data).pointwise
        excess = np.sum((linearised - pointwise)[is_known]) / data.counts[is_known].sum()
        pointwise = np.where(is_known, pointwise, linearised - excess * data.counts)
    return LeaveOneOut(pointwise, np.zeros(len(pointwise)), data.groups, "held-out rows")


def _by_importance_sampling(fit: Fit, data: Dataset) -> LeaveOneOut:
    from arviz_stats.base import array_stats

    # A process all but passes through its rows, so no draw of it resembles one that has not seen them.
    if isinstance(fit.posterior, KernelPosterior):
        raise ValueError("a GaussianProcess cannot leave out groups of rows; use assess.cross_validate")
    draws, rows = (fit.without_kernels or fit).draws(), len(data.X)
    count, through = draws.shape[0] * draws.shape[1], "linearised" if fit.diagnostics is None else "draws"
    if isinstance(fit.posterior, ProgramDraws) and fit.posterior.tangent is None:
        through = "draws"
    pointwise, pareto_k = np.full(rows, np.nan), np.full(rows, np.nan)
    if count < _LEAST_DRAWS:
        return LeaveOneOut(pointwise, pareto_k, data.groups, through)
    unit = np.arange(rows) if data.groups is None else np.unique(data.groups, return_inverse=True)[1]
    order, counts = np.argsort(unit, kind="stable"), data.counts
    seen = data.row_weights * ~np.isin(np.arange(rows), [] if fit.held_out is None else fit.held_out)

    def log_densities(at: Array) -> Iterator[tuple[Array, Array]]:
        """Of these rows, a block at a time, as (rows, draws)."""
        for block in (at[piece] for piece in row_blocks(len(at), count)):
            yield (
                block,
                draws.log_likelihood(data.X[block], data.y[block], np.ones(len(block))).reshape(count, -1).T,
            )

    for units in row_blocks(unit.max() + 1, count):
        at = order[slice(*np.searchsorted(unit, [units.start, units.stop], sorter=order))]
        kept = list(log_densities(at)) if len(row_blocks(len(at), count)) == 1 else None
        totals = np.zeros((unit[at].max() + 1 - units.start, count))
        for block, values in kept or log_densities(at):
            present, first = np.unique(unit[block], return_index=True)
            totals[present - units.start] += np.add.reduceat(values * seen[block, None], first)
        # Equal weights are exact for rows that the fit never saw, and for those on which all draws agree.
        log_weights, k = np.full(totals.shape, -np.log(count)), np.zeros(len(totals))
        if (varies := np.ptp(totals, axis=1) > 1e-9).any():
            log_weights[varies], k[varies] = array_stats.psislw(totals[varies])
        for block, values in kept or log_densities(at):
            own = unit[block] - units.start
            pointwise[block] = special.logsumexp(log_weights[own] + values * counts[block, None], axis=1)
            pareto_k[block] = k[own]
    return LeaveOneOut(pointwise, pareto_k, data.groups, through, min(1 - 1 / np.log10(count), _RELIABLE_K))
