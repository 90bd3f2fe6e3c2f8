"""Readings that stop at a detection limit, or at the end of an instrument's range."""

import math
from dataclasses import dataclass, field
from numbers import Real

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import log_ndtr, ndtr
from numpyro.distributions import constraints

from bayesreg.data.options import check_instance
from bayesreg.data.tables import Array
from bayesreg.model.noise.additive import Gaussian
from bayesreg.model.noise.base import Noise
from bayesreg.model.noise.linked import LogNormal
from bayesreg.runtime.typing import Numeric

_FAR = 38.0  # normal deviations, beyond which a tail is below the least double


@dataclass(frozen=True)
class Censored(Noise):
    """A value beyond `low` or `high` is recorded as that limit.

    Predictions are of the recorded y. `function_draws` gives f, which is not held to the limits.

    Parameters
    ----------
    base : Gaussian or LogNormal
        The distribution of the value before it is limited. Its options are in y's units.
    low, high : float, optional
        In y's units. Give at least one.
    """

    base: Noise = field(default_factory=Gaussian)
    low: float | None = None
    high: float | None = None

    def __post_init__(self) -> None:
        check_instance("base", self.base, Gaussian | LogNormal, "noise.Gaussian() or noise.LogNormal()")
        if not all(isinstance(limit, Real | None) for limit in (self.low, self.high)):
            raise TypeError(
                "low and high are each one number; for limits that differ by row, write a NumPyro model"
            )
        low, high = self._limits
        if not low < high or (low, high) == self._widest:
            raise ValueError(
                f"Censored needs a limit within {self._widest}, and low below high; "
                f"they are {self.low} and {self.high}"
            )

    @property
    def _widest(self) -> tuple[float, float]:
        return 0.0 if isinstance(self.base, LogNormal) else -math.inf, math.inf

    @property
    def _limits(self) -> tuple[float, float]:
        low, high = self._widest
        return low if self.low is None else max(float(self.low), low), high if self.high is None else float(
            self.high
        )

    def function(self, output: jax.Array) -> jax.Array:
        """Probabilities at the limits have no units to convert, so y stays as it is and f is scaled to it."""
        if isinstance(self.base, LogNormal):
            return output
        ones = jnp.ones(output.size // len(output))
        return numpyro.deterministic("y_mean", 0 * ones) + numpyro.deterministic("y_scale", ones) * output

    def known_sites(self, y: Array, row_weights: Array) -> dict[str, Array]:
        if isinstance(self.base, LogNormal):
            return {}
        mean = np.average(y, 0, row_weights)
        std = np.sqrt(np.average((y - mean) ** 2, 0, row_weights))
        return {"y_mean": mean, "y_scale": np.where(std > 0, std, 1.0)}

    def linked(self, y: Array, support: tuple[float, float]) -> Array:
        return super().linked(y, self._widest)

    def distribution(self, f: jax.Array, X: jax.Array) -> dist.Distribution:
        unlimited: dist.Distribution = self.base.distribution(f, X)
        if isinstance(self.base, Gaussian):
            numpyro.deterministic("noise_sigma", jnp.ravel(unlimited.scale))
        return Clipped(unlimited, *self._limits)


class Clipped(dist.Distribution):
    """A normal or log-normal value held between limits. At a limit, `log_prob` is that of its probability."""

    pytree_data_fields = ("base_dist",)
    pytree_aux_fields = ("low", "high")

    def __init__(self, base_dist: dist.Distribution, low: float, high: float) -> None:
        self.base_dist, self.low, self.high = base_dist, low, high
        super().__init__(base_dist.batch_shape)

    @property
    def support(self) -> constraints.Constraint:
        return constraints.interval(self.low, self.high)

    @property
    def _is_logarithmic(self) -> bool:
        return isinstance(self.base_dist, dist.LogNormal)

    def _z(self, value: Numeric) -> jax.Array:
        return (
            (jnp.log(value) if self._is_logarithmic else value) - self.base_dist.loc
        ) / self.base_dist.scale

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        return jnp.clip(self.base_dist.sample(key, sample_shape), self.low, self.high)

    def log_prob(self, value: jax.Array) -> jax.Array:
        tail = log_ndtr(jnp.where(value <= self.low, 1, -1) * self._z(value))
        return jnp.where((value <= self.low) | (value >= self.high), tail, self.base_dist.log_prob(value))

    def cdf(self, value: jax.Array) -> jax.Array:
        return jnp.where(value >= self.high, 1, jnp.where(value < self.low, 0, ndtr(self._z(value))))

    def _moment(self, power: int) -> jax.Array:
        """Of y over its median before clipping if it is log-normal, and otherwise of its standard score."""
        a, b = (jnp.clip(self._z(limit), -_FAR, _FAR) for limit in (self.low, self.high))
        if self._is_logarithmic:
            s = power * self.base_dist.scale
            ends = jnp.exp(s * a + log_ndtr(a)) + jnp.exp(s * b + log_ndtr(-b))
            return ends + jnp.exp(s**2 / 2) * (ndtr(b - s) - ndtr(a - s))
        at_a, at_b = (end ** (power - 1) * jax.scipy.stats.norm.pdf(end) for end in (a, b))
        return a**power * ndtr(a) + b**power * ndtr(-b) + at_a - at_b + (power - 1) * (ndtr(b) - ndtr(a))

    @property
    def mean(self) -> jax.Array:
        loc, scale, moment = self.base_dist.loc, self.base_dist.scale, self._moment(1)
        return jnp.clip(
            jnp.exp(loc) * moment if self._is_logarithmic else loc + scale * moment, self.low, self.high
        )

    @property
    def variance(self) -> jax.Array:
        unit = jnp.exp(self.base_dist.loc) if self._is_logarithmic else self.base_dist.scale
        return unit**2 * jnp.maximum(self._moment(2) - self._moment(1) ** 2, 0)
