"""The terms of a predictive mixture over some rows, in the user's units."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayesreg.data.tables import Array
from bayesreg.model.families import NORMAL, STUDENT, Family
from bayesreg.posterior import unknown_level


class Components(ABC):
    """Arrays are, or broadcast to, (components, outputs, rows); `weight` is (components,).

    `function_variance` is at the estimated noise level, which has `level_df` degrees of freedom; see
    `unknown_level`. The methods take y for the rows numbered `at`, as (outputs, rows).
    """

    weight: Array
    mean: Array
    function_variance: Array | None
    level_df: float | None = None
    is_discrete: bool = False
    limits: tuple[float, ...] = ()  # bounds on y, which may have some probability of their own

    @property
    def function(self) -> Array:
        """The regression function, where `mean` is that of y."""
        return self.mean

    def weighted(self, share: float) -> Self:
        other = copy.copy(self)
        vars(other)["weight"] = self.weight * share
        return other

    @property
    @abstractmethod
    def noise_variance(self) -> Array: ...

    @abstractmethod
    def log_density(self, y: Array, at: Any = slice(None)) -> Array: ...

    @abstractmethod
    def cdf(self, y: Array, at: Any = slice(None)) -> Array: ...

    @abstractmethod
    def simulate(self, rng: np.random.Generator) -> Array:
        """One y for each component, which must have no function variance."""


@dataclass(frozen=True, eq=False)
class NoisyComponents(Components):
    """A normal (or exact) function value plus noise of one of the built-in families."""

    weight: Array
    mean: Array
    function_variance: Array | None
    family: Family
    scale: Array
    df: Array | None
    level_df: float | None = None

    @property
    def noise_variance(self) -> Array:
        variance = (
            self.scale**2 * self.family.variance(self.df) * unknown_level.variance_factor(self.level_df)
        )
        return np.broadcast_to(variance, (len(self.weight), *variance.shape[1:]))

    def _unit(self, y: Array, at: Any) -> tuple[Array, Array | None, Array]:
        scale = self.scale[..., at] if self.scale.shape[-1] > 1 else self.scale
        added_variance = (
            None if self.function_variance is None else self.function_variance[..., at] / scale**2
        )
        return (y - self.mean[..., at]) / scale, added_variance, scale

    def log_density(self, y: Array, at: Any = slice(None)) -> Array:
        z, added_variance, scale = self._unit(y, at)
        if added_variance is None:
            unit = self.family.log_pdf(z, self.df)
        elif self.level_df is None:
            unit = self.family.convolved_log_pdf(z, added_variance, self.df)
        elif self.family is NORMAL:
            unit = (
                STUDENT.log_pdf(z / np.sqrt(1 + added_variance), self.level_df) - np.log1p(added_variance) / 2
            )
        else:
            terms = [
                self.family.convolved_log_pdf(z / factor, added_variance, self.df) + np.log(weight / factor)
                for factor, weight in unknown_level.quadrature(self.level_df)
            ]
            unit = np.logaddexp.reduce(terms)
        return unit - np.log(scale)

    def cdf(self, y: Array, at: Any = slice(None)) -> Array:
        z, added_variance, _ = self._unit(y, at)
        if added_variance is None:
            return self.family.cdf(z, self.df)
        if self.level_df is None:
            return self.family.convolved_cdf(z, added_variance, self.df)
        if self.family is NORMAL:
            return STUDENT.cdf(z / np.sqrt(1 + added_variance), self.level_df)
        nodes = unknown_level.quadrature(self.level_df)
        return np.sum(
            [w * self.family.convolved_cdf(z / factor, added_variance, self.df) for factor, w in nodes],
            axis=0,
        )

    def simulate(self, rng: np.random.Generator) -> Array:
        return self.mean + self.scale * self.family.simulate(rng, self.mean.shape, self.df)
