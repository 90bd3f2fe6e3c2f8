"""Curvature that stays on an accelerator and is factored there, so that a step moves only vectors."""

from dataclasses import dataclass, replace
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve, solve_triangular
from numpy.typing import DTypeLike

from bayesreg.curvature.cholesky import Factor
from bayesreg.data.tables import Array
from bayesreg.data.typing import Floats


def current() -> jax.Device:
    """The device that JAX computes on in this thread."""
    chosen = jax.config.values["jax_default_device"]
    return chosen if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)[0]


def is_accelerator() -> bool:
    return current().platform != "cpu"


def memory() -> float:
    """The bytes that JAX may use on the current device."""
    return (current().memory_stats() or {}).get("bytes_limit", np.inf)


@dataclass(frozen=True, eq=False)
class DeviceMatrix:
    """`gain * matrix`. `unscaled_diagonal` is the matrix's, on the host."""

    matrix: jax.Array
    unscaled_diagonal: Array
    gain: float = 1.0
    dtype = np.dtype(float)

    def __mul__(self, ratio: float) -> Self:
        return replace(self, gain=self.gain * ratio)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self.gain * jax.device_get(self.matrix), dtype)

    def diagonal(self) -> Array:
        return self.gain * self.unscaled_diagonal


@jax.jit
def _factor(matrix: jax.Array, gain: jax.Array, diagonal: jax.Array) -> tuple[jax.Array, jax.Array]:
    lower = jnp.linalg.cholesky(gain * matrix + jnp.diag(diagonal), symmetrize_input=False)
    return lower, 2 * jnp.log(jnp.diagonal(lower)).sum()


@jax.jit
def _solve(lower: jax.Array, vector: jax.Array) -> jax.Array:
    return cho_solve((lower, True), vector)


@jax.jit
def _inverse(lower: jax.Array) -> tuple[jax.Array, jax.Array]:
    root = solve_triangular(lower, jnp.eye(len(lower)), lower=True)
    return root, jnp.sum(root**2, axis=0)


@dataclass(frozen=True, eq=False)
class DeviceCholesky(Factor):
    """What `Cholesky` is for an array."""

    lower: jax.Array
    log_determinant: float

    @classmethod
    def attempt(cls, matrix: DeviceMatrix, diagonal: Floats) -> Self | None:
        lower, log_determinant = _factor(matrix.matrix, np.float64(matrix.gain), diagonal)
        found = float(jax.device_get(log_determinant))
        return cls(lower, found) if np.isfinite(found) else None

    def solve(self, vector: Array) -> Array:
        return jax.device_get(_solve(self.lower, vector))

    def inverse(self) -> tuple[jax.Array, Array]:
        """A root of the inverse, left on the device, and the inverse's diagonal."""
        root, variances = _inverse(self.lower)
        return root, jax.device_get(variances)
