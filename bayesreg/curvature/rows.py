"""Everything whose cost grows with the rows, compiled once and run over blocks of them.

No array of rows x weights is ever held whole. Results are NumPy arrays of shape (outputs, rows).
"""

from collections.abc import Callable, Iterator
from functools import reduce
from itertools import pairwise
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from bayesreg.data.tables import Array

_BLOCK_ELEMENTS = 2**20
_STRIP = 128


class Differentiable(Protocol):
    """A function of flat weights and a block of rows. It is a pytree, so that kernels can take it."""

    @property
    def size(self) -> int: ...

    @property
    def outputs(self) -> int: ...

    def __call__(self, weights: jax.Array, X: jax.Array) -> jax.Array: ...

    def jacobian(self, weights: jax.Array, X: jax.Array) -> jax.Array: ...


def _strips(size: int) -> list[tuple[int, int]]:
    """Cuts of the weights. Products by strips skip most of a symmetric or triangular matrix's idle half."""
    return list(pairwise(np.linspace(0, size, min(max(size // _STRIP, 1), 4) + 1).astype(int).tolist()))


@jax.jit
def _values(function: Differentiable, inputs: jax.Array, weights: jax.Array) -> jax.Array:
    return function(weights, inputs.T)


@jax.jit
def _values_of_many(function: Differentiable, inputs: jax.Array, weights: jax.Array) -> jax.Array:
    return jax.lax.map(lambda one: function(one, inputs.T), weights)


@jax.jit
def _normal_equations(
    function: Differentiable, inputs: jax.Array, weights: jax.Array, precision: jax.Array, residual: jax.Array
) -> tuple[jax.Array, jax.Array]:
    root = jnp.sqrt(precision)
    J = (function.jacobian(weights, inputs.T) * root).reshape(function.size, -1)
    cuts = _strips(function.size)
    strips = [J[a:b] @ J[:b].T for a, b in cuts]
    full = [[strips[i], *(lower[:, a:b].T for lower in strips[i + 1 :])] for i, (a, b) in enumerate(cuts)]
    return jnp.block(full), J @ (root * residual).ravel()


@jax.jit
def _bend(
    function: Differentiable,
    inputs: jax.Array,
    weights: jax.Array,
    direction: jax.Array,
    precision: jax.Array,
) -> jax.Array:
    def evaluate(w: jax.Array) -> jax.Array:
        return function(w, inputs.T)

    _, second = jax.jvp(lambda w: jax.jvp(evaluate, (w,), (direction,))[1], (weights,), (direction,))
    return jax.vjp(evaluate, weights)[1](precision * second)[0]


@jax.jit
def _variances(function: Differentiable, inputs: jax.Array, weights: jax.Array, root: jax.Array) -> jax.Array:
    J = function.jacobian(weights, inputs.T).reshape(function.size, -1)
    parts = [jnp.sum((root[a:b, :b] @ J[:b]) ** 2, axis=0) for a, b in _strips(function.size)]
    return sum(parts[1:], parts[0]).reshape(function.outputs, -1)


@jax.jit
def _tangents(function: Differentiable, inputs: jax.Array, weights: jax.Array, moves: jax.Array) -> jax.Array:
    return jnp.tensordot(moves, function.jacobian(weights, inputs.T), 1)


@jax.jit
def _gradient(
    function: Differentiable, inputs: jax.Array, weights: jax.Array, factor: jax.Array
) -> jax.Array:
    return jax.grad(lambda w: jnp.sum(factor * function(w, inputs.T)))(weights)


@jax.jit
def _hessian(function: Differentiable, inputs: jax.Array, weights: jax.Array, factor: jax.Array) -> jax.Array:
    _, times = jax.linearize(lambda w: _gradient(function, inputs, w, factor), weights)
    return jax.lax.map(times, jnp.eye(function.size), batch_size=32)


def padded_size(rows: int) -> int:
    """Round up by at most an eighth, so that nearby sizes share compiled code."""
    unit = max(32, 2 ** (rows.bit_length() - 4))
    return -(-rows // unit) * unit


def most_block_rows(function: Differentiable) -> int:
    return max(_BLOCK_ELEMENTS // (function.size * function.outputs), 512 // function.outputs, 1)


class Rows:
    """A function bound to a matrix of inputs. Use it inside ``jax.enable_x64(True)``."""

    def __init__(self, function: Differentiable, X: Array, block_rows: int | None = None) -> None:
        self.function, self.count = function, len(X)
        if block_rows is None:
            block_rows = padded_size(-(-self.count // -(-self.count // most_block_rows(function))))
        self.block_rows = block_rows
        self._padding = -self.count % block_rows
        # Repeating a real row is safe for any function; a row of zeros may not be.
        padded = np.pad(X, ((0, self._padding), (0, 0)), mode="edge")
        self._blocks = [jax.device_put(part.T.copy()) for part in np.split(padded, len(padded) // block_rows)]

    @classmethod
    def for_prediction(cls, function: Differentiable, X: Array) -> "Rows":
        """With one block size for any number of rows, so that only the first prediction compiles."""
        return cls(function, X, 256)

    def _split(self, per_row: Any) -> Iterator[Array]:
        padded = np.zeros((self.function.outputs, self.count + self._padding))
        padded[:, : self.count] = per_row
        return (padded[:, at : at + self.block_rows] for at in range(0, self.count, self.block_rows))

    def _joined(self, kernel: Callable[..., jax.Array], *shared: Array) -> Array:
        if len(self._blocks) == 1:
            return np.asarray(kernel(self.function, self._blocks[0], *shared))[..., : self.count]
        on_device = jax.device_put(shared)
        parts = [np.asarray(kernel(self.function, block, *on_device)) for block in self._blocks]
        return np.concatenate(parts, axis=-1)[..., : self.count]

    def values(self, weights: Array) -> Array:
        """The function at one weight vector, or at a stack of them."""
        return self._joined(_values if weights.ndim == 1 else _values_of_many, weights)

    def variances(self, weights: Array, root: Array) -> Array:
        """j' C j for each row's Jacobian j, where C = root' root and root is lower triangular."""
        return self._joined(_variances, weights, root)

    def tangents(self, weights: Array, moves: Array) -> Array:
        """The first-order change in the function for each of a stack of moves of the weights."""
        return self._joined(_tangents, weights, moves)

    def normal_equations(self, weights: Array, precision: Array, residual: Array) -> tuple[Array, Array]:
        """J' diag(precision) J and J' diag(precision) residual."""
        matrix: Any = None
        vector: Any = None
        for block, *per_row in zip(self._blocks, self._split(precision), self._split(residual), strict=True):
            a, b = map(np.asarray, _normal_equations(self.function, block, weights, *per_row))
            matrix, vector = (a, b) if matrix is None else (matrix + a, vector + b)
        return matrix, vector

    def bend(self, weights: Array, direction: Array, precision: Array) -> Array:
        """J' diag(precision) times the function's second derivative along `direction`."""
        return self._summed(_bend, precision, weights, direction)

    def gradient(self, weights: Array, factor: Array) -> Array:
        """Of the sum of `factor` times the function."""
        return self._summed(_gradient, factor, weights)

    def hessian(self, weights: Array, factor: Array) -> Array:
        """Of the sum of `factor` times the function."""
        return self._summed(_hessian, factor, weights)

    def _summed(self, kernel: Callable[..., jax.Array], per_row: Array, *shared: Array) -> Array:
        parts = zip(self._blocks, self._split(per_row), strict=True)
        return reduce(
            np.add, (np.asarray(kernel(self.function, block, *shared, part)) for block, part in parts)
        )
