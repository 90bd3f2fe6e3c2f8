"""Leave-one-out predictive densities by Pareto-smoothed importance sampling."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesreg.data.options import check_instance
from bayesreg.data.tables import Array
from bayesreg.posterior.base import row_blocks
from bayesreg.posterior.fit import Fit

_LEAST_DRAWS = 25
RELIABLE_K = 0.7


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    """For each training row, its log density in y's units when left out, and that estimate's Pareto k."""

    pointwise: Array
    pareto_k: Array

    @property
    def elpd(self) -> float:
        return float(self.pointwise.sum())

    @property
    def standard_error(self) -> float:
        return float(np.sqrt(len(self.pointwise) * self.pointwise.var()))


def loo(fit: Fit) -> LeaveOneOut:
    """ArviZ's PSIS-LOO, over blocks of rows so that memory stays bounded.

    A Gaussian posterior is scored through its linearised network, with the hyperparameters held. That
    flatters a network that has bent its features to single rows. A weighted row is left out whole.
    Estimates with a Pareto k above 0.7 are unreliable.
    """
    from arviz_stats.base import array_stats

    check_instance("fit", fit, Fit, "the result of bayesreg.fit")
    draws, data = fit.draws(), fit.data
    count = draws.shape[0] * draws.shape[1]
    pointwise, pareto_k = np.zeros(len(data.X)), np.zeros(len(data.X))
    if count < _LEAST_DRAWS:
        return LeaveOneOut(pointwise * np.nan, pareto_k * np.nan)
    was_seen = ~np.isin(np.arange(len(data.X)), [] if fit.held_out is None else fit.held_out)
    for rows in row_blocks(len(data.X), count):
        part = data.take(rows)
        log_likelihood = draws.log_likelihood(part.X, part.y, part.row_weights).reshape(count, -1).T
        # Exact for a row that the fit never saw, and for one on which all draws agree.
        pointwise[rows] = special.logsumexp(log_likelihood, axis=1, b=1 / count)
        varies = np.flatnonzero((np.ptp(log_likelihood, axis=1) > 1e-9) & was_seen[rows])
        if len(varies):
            log_weights, pareto_k[rows.start + varies] = array_stats.psislw(log_likelihood[varies])
            pointwise[rows.start + varies] = special.logsumexp(log_weights + log_likelihood[varies], axis=1)
    return LeaveOneOut(pointwise, pareto_k)
