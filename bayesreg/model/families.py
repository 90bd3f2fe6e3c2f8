"""Shapes of noise at unit scale: each one's density, and the closed forms that backends take from it.

`z` is a residual divided by the scale. `df` matters to Student's t alone.
"""

from abc import ABC, abstractmethod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy import special

from bayesreg.data.tables import Array
from bayesreg.data.typing import Floats
from bayesreg.runtime.typing import Numeric

LOG_2PI = float(np.log(2 * np.pi))


class Family(ABC):
    def __reduce__(self) -> str:
        """Families are told apart by identity, which copies and worker processes must keep."""
        return next(name for name, family in FAMILIES.items() if family is self)

    @abstractmethod
    def distribution(self, loc: Numeric, scale: Numeric, df: Numeric | None) -> dist.Distribution: ...

    @abstractmethod
    def log_pdf(self, z: Array, df: Floats | None) -> Array: ...

    @abstractmethod
    def cdf(self, z: Array, df: Floats | None) -> Array: ...

    @abstractmethod
    def simulate(self, rng: np.random.Generator, shape: tuple[int, ...], df: Floats | None) -> Array: ...

    @abstractmethod
    def variance(self, df: Floats | None) -> Floats: ...

    @abstractmethod
    def reweighting(self, z: Array, df: Floats | None) -> Floats:
        """u, where -d log_pdf/dz = u z: the row's weight in a least-squares step."""

    @abstractmethod
    def multiplier(
        self, key: jax.Array, z: jax.Array, counts: jax.Array | float, df: Numeric | None
    ) -> jax.Array:
        """Draw u given z, where the density to the power `counts` is a mixture of exp(-u z**2 / 2)."""

    def information(self, df: Floats | None) -> Floats:
        """Fisher information about the location."""
        return 1.0

    @abstractmethod
    def log_scale_information(self, df: Floats | None) -> Floats: ...

    @abstractmethod
    def convolved_log_pdf(self, z: Array, added_variance: Array, df: Floats | None) -> Array:
        """The log density of the noise plus independent Normal(0, added_variance)."""

    @abstractmethod
    def convolved_cdf(self, z: Array, added_variance: Array, df: Floats | None) -> Array: ...


class Normal(Family):
    def distribution(self, loc: Numeric, scale: Numeric, df: Numeric | None) -> dist.Distribution:
        return dist.Normal(loc, scale)

    def log_pdf(self, z: Array, df: Floats | None) -> Array:
        return -0.5 * (z * z + LOG_2PI)

    def cdf(self, z: Array, df: Floats | None) -> Array:
        return special.ndtr(z)

    def simulate(self, rng: np.random.Generator, shape: tuple[int, ...], df: Floats | None) -> Array:
        return rng.standard_normal(shape)

    def variance(self, df: Floats | None) -> Floats:
        return 1.0

    def reweighting(self, z: Array, df: Floats | None) -> Floats:
        return 1.0

    def multiplier(
        self, key: jax.Array, z: jax.Array, counts: jax.Array | float, df: Numeric | None
    ) -> jax.Array:
        return counts * jnp.ones_like(z)

    def log_scale_information(self, df: Floats | None) -> Floats:
        return 2.0

    def convolved_log_pdf(self, z: Array, added_variance: Array, df: Floats | None) -> Array:
        return -0.5 * (z * z / (1 + added_variance) + np.log1p(added_variance) + LOG_2PI)

    def convolved_cdf(self, z: Array, added_variance: Array, df: Floats | None) -> Array:
        return special.ndtr(z / np.sqrt(1 + added_variance))


class DoubleExponential(Family):
    def distribution(self, loc: Numeric, scale: Numeric, df: Numeric | None) -> dist.Distribution:
        return dist.Laplace(loc, scale)

    def log_pdf(self, z: Array, df: Floats | None) -> Array:
        return -np.abs(z) - np.log(2)

    def cdf(self, z: Array, df: Floats | None) -> Array:
        return 0.5 - 0.5 * np.sign(z) * np.expm1(-np.abs(z))

    def simulate(self, rng: np.random.Generator, shape: tuple[int, ...], df: Floats | None) -> Array:
        return rng.laplace(size=shape)

    def variance(self, df: Floats | None) -> Floats:
        return 2.0

    def reweighting(self, z: Array, df: Floats | None) -> Floats:
        return 1 / np.maximum(np.abs(z), 1e-3)  # a floor, so that a fitted row can be left again

    def multiplier(
        self, key: jax.Array, z: jax.Array, counts: jax.Array | float, df: Numeric | None
    ) -> jax.Array:
        # An inverse Gaussian. JAX's own loses all its digits where the mean, 1 / size, is large.
        normal_key, choice_key = jax.random.split(key)
        size, half = counts * jnp.abs(z), jax.random.normal(normal_key, z.shape) ** 2 / 2
        root = size + half + jnp.sqrt(half * (2 * size + half))
        is_small = jax.random.uniform(choice_key, z.shape) * (root + size) <= root
        return counts**2 * jnp.where(is_small, 1 / root, root / size**2)

    def log_scale_information(self, df: Floats | None) -> Floats:
        return 1.0

    def _log_side(self, z: Array, added_variance: Array) -> Array:
        """The part of the convolved density that comes from positive noise."""
        std = np.sqrt(np.maximum(added_variance, 1e-30))
        return added_variance / 2 - z + special.log_ndtr(z / std - std) - np.log(2)

    def convolved_log_pdf(self, z: Array, added_variance: Array, df: Floats | None) -> Array:
        return np.logaddexp(self._log_side(z, added_variance), self._log_side(-z, added_variance))

    def convolved_cdf(self, z: Array, added_variance: Array, df: Floats | None) -> Array:
        step = special.ndtr(z / np.sqrt(np.maximum(added_variance, 1e-30)))
        return step - np.exp(self._log_side(z, added_variance)) + np.exp(self._log_side(-z, added_variance))


class Student(Family):
    def distribution(self, loc: Numeric, scale: Numeric, df: Numeric | None) -> dist.Distribution:
        return dist.StudentT(df, loc, scale)

    def log_pdf(self, z: Array, df: Any) -> Array:
        return -special.betaln(0.5, df / 2) - 0.5 * np.log(df) - (df + 1) / 2 * np.log1p(z * z / df)

    def cdf(self, z: Array, df: Floats | None) -> Array:
        return special.stdtr(df, z)

    def simulate(self, rng: np.random.Generator, shape: tuple[int, ...], df: Any) -> Array:
        return rng.standard_t(df, shape)

    def variance(self, df: Any) -> Floats:
        return df / (df - 2)

    def reweighting(self, z: Array, df: Any) -> Floats:
        return (df + 1) / (df + z * z)

    def multiplier(self, key: jax.Array, z: jax.Array, counts: jax.Array | float, df: Any) -> jax.Array:
        shape = jnp.broadcast_to(counts * (df + 1) / 2, z.shape)
        return jnp.where(shape > 0, 2 * jax.random.gamma(key, jnp.where(shape > 0, shape, 1)), 0) / (
            df + z * z
        )

    def information(self, df: Any) -> Floats:
        return (df + 1) / (df + 3)

    def log_scale_information(self, df: Any) -> Floats:
        return 2 * df / (df + 3)

    def _normal_mixture(self, df: Floats | None, reach: Floats, nodes: int) -> tuple[Array, Array]:
        """Variances and log weights of normals that mix to a t, good out to z**2 = reach; nodes last."""
        half = np.asarray(df)[..., None] / 2
        low = np.log(special.gammaincinv(half, 1e-8) / (half + np.asarray(reach)[..., None] / 2))
        high = np.log(special.gammainccinv(half, 1e-8) / half)
        log_precision = low + (high - low) * np.linspace(0, 1, nodes)
        precision = np.exp(log_precision)
        return 1 / precision, special.log_softmax(half * (log_precision - precision), axis=-1)

    def convolved_log_pdf(self, z: Array, added_variance: Array, df: Floats | None) -> Array:
        variance, log_weight = self._normal_mixture(df, z * z, 64)
        variance = variance + added_variance[..., None]
        terms = log_weight - 0.5 * ((z * z)[..., None] / variance + np.log(variance) + LOG_2PI)
        return special.logsumexp(terms, axis=-1)

    def convolved_cdf(self, z: Array, added_variance: Array, df: Floats | None) -> Array:
        variance, log_weight = self._normal_mixture(df, 0.0, 24)
        return np.sum(
            np.exp(log_weight) * special.ndtr(z[..., None] / np.sqrt(variance + added_variance[..., None])),
            -1,
        )


NORMAL, DOUBLE_EXPONENTIAL, STUDENT = Normal(), DoubleExponential(), Student()
FAMILIES = {"NORMAL": NORMAL, "DOUBLE_EXPONENTIAL": DOUBLE_EXPONENTIAL, "STUDENT": STUDENT}
