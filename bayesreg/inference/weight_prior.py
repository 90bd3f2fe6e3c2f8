"""A prior's part in the optimising backends: its penalty, and the Gaussian approximation at a mode."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np

from bayesreg.curvature.cholesky import Cholesky
from bayesreg.curvature.factors import factored
from bayesreg.data.tables import Array
from bayesreg.model.families import LOG_2PI
from bayesreg.model.layout import Layout
from bayesreg.model.priors import Prior
from bayesreg.optimize.penalty import Penalty


@dataclass(frozen=True, eq=False)
class Approximation:
    """A Gaussian of covariance root' root around a mode.

    `determined` is gamma by group and `effective` its total with the intercepts. `log_occam` is what
    the log evidence adds to the log-likelihood at the mode. `condition` is how far the rounding of the
    curvature is magnified. `held_root` may be on an accelerator, which `root` fetches it from.
    """

    held_root: Any
    determined: Array
    effective: float
    log_occam: float
    condition: float = 0.0

    @cached_property
    def root(self) -> Any:
        return jax.device_get(self.held_root) if isinstance(self.held_root, jax.Array) else self.held_root


class WeightPrior:
    """A prior bound to a layout. With `flat_intercept` the intercepts carry no penalty at all."""

    def __init__(self, prior: Prior, layout: Layout, flat_intercept: bool = False) -> None:
        self.prior, self.layout = prior, layout
        self.groups = prior.partition(layout)
        self.hyperprior = prior.hyperprior_for(layout)
        self._latest: tuple[Any, Any] = None, None
        self.grouped = len(self.groups.index)
        self._intercept_precision = np.full(
            layout.intercepts, 0 if flat_intercept or prior.is_flat else prior.intercept_std**-2
        )

    def penalty(self, precision: Array) -> Penalty:
        if self._latest[0] is not precision:
            self._latest = precision, self._penalty(precision)
        return self._latest[1]

    def _penalty(self, precision: Array) -> Penalty:
        each = precision[self.groups.index]
        if not self.prior.is_sparse:
            return Penalty(np.concatenate([each, self._intercept_precision]))
        ridge = np.concatenate([np.zeros(self.grouped), self._intercept_precision])
        return Penalty(ridge, np.concatenate([each, np.zeros(self.layout.intercepts)]))

    def totals(self, weights: Array) -> Array:
        """What multiplies -alpha in each group's log density."""
        return self.groups.sum(np.abs(weights) ** self.prior.power) / self.prior.power

    def counts(self, weights: Array) -> Array:
        """The weights of each group that are in the model: under the Laplace prior, the non-zero ones."""
        return self.groups.sum(weights != 0) if self.prior.is_sparse else self.groups.sizes

    def log_density(self, weights: Array, precision: Array) -> float:
        """The log prior of the weights that are in the model."""
        unit = np.log(2) if self.prior.is_sparse else LOG_2PI / 2
        with np.errstate(divide="ignore", invalid="ignore"):  # a flat prior has no density
            grouped = self.counts(weights) @ (np.log(precision) / self.prior.power - unit)
            intercepts = np.sum(np.log(self._intercept_precision) - LOG_2PI) / 2
        return float(grouped + intercepts) - self.penalty(precision)(weights)

    def approximate(
        self, weights: Array, precision: Array, curvature: Array, count: float = 1
    ) -> Approximation:
        """`curvature` is the likelihood's Gauss-Newton matrix at `weights`, from `count` observations."""
        if self.prior.is_sparse:
            return self._approximate_sparse(weights, precision, np.asarray(curvature, float))
        ridge = self.penalty(precision).ridge
        factor = factored(curvature, ridge, must=True)
        diagonal = curvature.diagonal()
        root, variances = factor.inverse()
        determined = np.clip(1 - ridge * variances, 0, diagonal > 0)
        log_volume = (len(weights) * LOG_2PI - factor.log_determinant) / 2
        log_occam = self.log_density(weights, precision) + log_volume
        condition = float((diagonal + ridge) @ variances) / np.sqrt(len(weights))
        if self.prior.is_flat:
            # A flat density has no height of its own. That of a prior worth one observation is free of units.
            log_occam = -float(determined.sum()) / 2 * np.log1p(count)
            condition = condition if diagonal.all() else np.inf
        return Approximation(root, self.groups.sum(determined), float(determined.sum()), log_occam, condition)

    def _approximate_sparse(self, weights: Array, precision: Array, curvature: Array) -> Approximation:
        live = np.flatnonzero((weights != 0) | (np.arange(len(weights)) >= self.grouped))
        # The Laplace prior adds no curvature, so a direction that the data do not fix would have no
        # bound. Widths are therefore capped at the prior's; where the data fix all, nothing changes.
        floor = self.penalty(precision).ridge.copy()
        floor[: self.grouped] = precision[self.groups.index] ** 2 / 2
        matrix = curvature[np.ix_(live, live)]
        unit = np.sqrt(np.maximum(floor[live], 1e-12 * matrix.diagonal() + 1e-100))
        values, vectors = np.linalg.eigh(matrix / np.outer(unit, unit))
        weak = vectors[:, values < 1] * unit[:, None] * np.sqrt(1 - values[values < 1])
        factor = Cholesky.of(matrix + weak @ weak.T, 0.0)
        root = np.zeros_like(curvature)
        root[np.ix_(live, live)] = factor.inverse_root()
        log_occam = self.log_density(weights, precision) + (len(live) * LOG_2PI - factor.log_determinant) / 2
        return Approximation(root, self.counts(weights), float(len(live)), log_occam)
