"""Everything whose cost grows with the rows, compiled once and run over blocks of them.

No array of rows x weights is ever held whole. Results are NumPy arrays of shape (outputs, rows).
"""

from collections.abc import Callable, Iterator
from functools import lru_cache, reduce
from itertools import pairwise
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import DTypeLike

from bayesreg.curvature import device
from bayesreg.curvature.row_space import LowRankRoot, RowSpace
from bayesreg.data.tables import Array
from bayesreg.runtime.devices import row_mesh
from bayesreg.runtime.typing import PyTree

# Of a block's Jacobian: a CPU's stays near its cache, and a GPU's takes far longer than its launch.
_BLOCK_ELEMENTS, _ACCELERATOR_BLOCK_ELEMENTS = 2**20, 2**25
_STRIP = 128
_BATCH_BLOCKS, _MOST_BATCH = 2, 1024  # of weight vectors, on an accelerator
_LEAST_TO_HOLD = 256  # weights; the host factors fewer in less time than the calls to a device take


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
def _values_in_turn(function: Differentiable, inputs: jax.Array, weights: jax.Array) -> jax.Array:
    return jax.lax.map(lambda one: function(one, inputs.T), weights)


@jax.jit
def _values_at_once(function: Differentiable, inputs: jax.Array, weights: jax.Array) -> jax.Array:
    return jax.vmap(lambda one: function(one, inputs.T))(weights)


@jax.jit
def _normal_equations(
    function: Differentiable, inputs: jax.Array, weights: jax.Array, precision: jax.Array, residual: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The matrix, its diagonal and the vector."""
    root = jnp.sqrt(precision)
    J = (function.jacobian(weights, inputs.T) * root).reshape(function.size, -1)
    cuts = _strips(function.size)
    strips = [J[a:b] @ J[:b].T for a, b in cuts]
    full = [[strips[i], *(lower[:, a:b].T for lower in strips[i + 1 :])] for i, (a, b) in enumerate(cuts)]
    matrix = jnp.block(full)
    return matrix, jnp.diagonal(matrix), J @ (root * residual).ravel()


@jax.jit
def _geodesic_term(
    function: Differentiable,
    inputs: jax.Array,
    weights: jax.Array,
    direction: jax.Array,
    precision: jax.Array,
) -> jax.Array:
    def evaluate(w: jax.Array) -> jax.Array:
        return function(w, inputs.T)

    _, second = jax.jvp(lambda w: jax.jvp(evaluate, (w,), (direction,))[1], (weights,), (direction,))
    return jax.vjp(evaluate, weights)[1](precision * jnp.nan_to_num(second))[0]  # a row at a singular point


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


@jax.jit
def _product(
    function: Differentiable,
    inputs: jax.Array,
    weights: jax.Array,
    direction: jax.Array,
    precision: jax.Array,
) -> jax.Array:
    _, linear = jax.linearize(lambda w: function(w, inputs.T), weights)
    return jax.linear_transpose(linear, weights)(precision * linear(direction))[0]


@jax.jit
def _jacobian(function: Differentiable, inputs: jax.Array, weights: jax.Array) -> jax.Array:
    return function.jacobian(weights, inputs.T)


@jax.jit
def _added(total: PyTree, part: PyTree) -> PyTree:
    return jax.tree.map(jnp.add, total, part)


@lru_cache(maxsize=64)
def _gathering(kernel: Callable[..., PyTree], mesh: Mesh) -> Callable[..., PyTree]:
    """The kernel with its result on every device, so that every process can read it."""
    return jax.jit(kernel, out_shardings=NamedSharding(mesh, PartitionSpec()))


def padded_size(rows: int) -> int:
    """Round up by at most an eighth, so that nearby sizes share compiled code."""
    unit = max(32, 2 ** (rows.bit_length() - 4))
    return -(-rows // unit) * unit


def most_block_rows(function: Differentiable) -> int:
    elements = _ACCELERATOR_BLOCK_ELEMENTS if device.is_accelerator() else _BLOCK_ELEMENTS
    return max(elements // (function.size * function.outputs), 512 // function.outputs, 1)


class Rows:
    """A function bound to a matrix of inputs. Use it inside ``jax.enable_x64(True)``.

    Each method queues the work on all its blocks, and then waits for the device once.
    """

    _is_on_accelerator = False

    def __init__(self, function: Differentiable, X: Array, block_rows: int | None = None) -> None:
        self.function, self.count, self._is_on_accelerator = function, len(X), device.is_accelerator()
        if block_rows is None:
            block_rows = padded_size(-(-self.count // -(-self.count // most_block_rows(function))))
        self._mesh = row_mesh.get()
        if self._mesh is not None:  # each device takes an equal part of each block
            block_rows = min(block_rows, padded_size(-(-self.count // self._mesh.size))) * self._mesh.size
        self.block_rows = block_rows
        self._padding = -self.count % block_rows
        # Repeating a real row is safe for any function; a row of zeros may not be.
        padded = np.pad(X, ((0, self._padding), (0, 0)), mode="edge")
        self._blocks = [self._put(part.T.copy()) for part in np.split(padded, len(padded) // block_rows)]

    def _put(self, block: Array) -> jax.Array:
        if self._mesh is None:
            return jax.device_put(block)
        sharding = NamedSharding(self._mesh, PartitionSpec(None, "rows"))
        return jax.make_array_from_callback(block.shape, sharding, block.__getitem__)

    def _run(self, kernel: Callable[..., PyTree], block: jax.Array, *arguments: PyTree) -> PyTree:
        if self._mesh is not None:
            kernel = _gathering(kernel, self._mesh)
        return kernel(self.function, block, *arguments)

    def _split(self, per_row: Array) -> Iterator[Array]:
        padded = np.zeros((self.function.outputs, self.count + self._padding))
        padded[:, : self.count] = per_row
        return (padded[:, at : at + self.block_rows] for at in range(0, self.count, self.block_rows))

    def _queued(self, kernel: Callable[..., jax.Array], *shared: PyTree) -> list[jax.Array]:
        if len(self._blocks) > 1 and self._mesh is None:
            shared = jax.device_put(shared)
        return [self._run(kernel, block, *shared) for block in self._blocks]

    def _joined(self, kernel: Callable[..., jax.Array], *shared: PyTree) -> Array:
        return np.concatenate(jax.device_get(self._queued(kernel, *shared)), axis=-1)[..., : self.count]

    def values(self, weights: Array) -> Array:
        """The function at one weight vector, or at a stack of them."""
        if weights.ndim == 1 or not self._is_on_accelerator:
            return self._joined(_values if weights.ndim == 1 else _values_in_turn, weights)
        # Batches of one size share their code. A row's activities are far fewer than the weights.
        batch = max(_BATCH_BLOCKS * _ACCELERATOR_BLOCK_ELEMENTS // (self.block_rows * self.function.size), 1)
        batch = min(batch, _MOST_BATCH)
        batches = [weights[at : at + batch] for at in range(0, len(weights), batch)]
        batches[-1] = np.pad(batches[-1], ((0, -len(weights) % batch), (0, 0)), mode="edge")
        parts = jax.device_get([self._queued(_values_at_once, part) for part in batches])
        return np.block([[blocks] for blocks in parts])[: len(weights), :, : self.count]

    def variances(self, weights: Array, root: Any) -> Array:
        """j' C j for each row's Jacobian j, where C = root' root and root is lower triangular or low-rank."""
        if not isinstance(root, LowRankRoot):
            return self._joined(_variances, weights, root if root.dtype == float else root.astype(float))
        jacobians = (jax.device_get(self._run(_jacobian, block, weights)) for block in self._blocks)
        parts = [np.sum((root @ J.reshape(len(J), -1)) ** 2, axis=0).reshape(J.shape[1:]) for J in jacobians]
        return np.hstack(parts)[:, : self.count]

    def tangents(self, weights: Array, moves: Array) -> Array:
        """The first-order change in the function for each of a stack of moves of the weights."""
        return self._joined(_tangents, weights, moves)

    def normal_equations(
        self, weights: Array, precision: Array, residual: Array, kind: DTypeLike = float
    ) -> tuple[Array, Array]:
        """J' diag(precision) J, for which the precision `kind` is enough, and J' diag(precision) residual."""
        matrix, _, vector = jax.device_get(self._total(_normal_equations, (weights,), precision, residual))
        return matrix, vector

    def held_normal_equations(
        self, weights: Array, precision: Array, residual: Array, kind: DTypeLike = float
    ) -> tuple[Array | device.DeviceMatrix, Array]:
        """The same, but a large matrix is left on an accelerator."""
        if not self._is_on_accelerator or self.function.size < _LEAST_TO_HOLD:
            return self.normal_equations(weights, precision, residual, kind)
        matrix, *vectors = self._total(_normal_equations, (weights,), precision, residual)
        diagonal, vector = jax.device_get(vectors)
        return device.DeviceMatrix(matrix, diagonal), vector

    def row_space(self, weights: Array, precision: Array, intercepts: int, most_columns: int) -> RowSpace:
        """J' diag(precision) J without its matrix; a sketch, if the rows are more than `most_columns`."""
        shape = self.function.outputs, self.count
        fold = -(-shape[0] * shape[1] // most_columns)
        scale = np.sqrt(precision) * np.random.default_rng(0).choice([-1.0, 1.0], shape)
        columns = np.hstack(list(self._folded(weights, scale, fold)))
        times = None if fold == 1 else lambda move: self.product(weights, move, precision)
        return RowSpace(columns, intercepts, fold, times)

    def _folded(self, weights: Array, scale: Array, fold: int) -> Iterator[Array]:
        for block, part in zip(self._blocks, self._split(scale), strict=True):
            J = jax.device_get(self._run(_jacobian, block, weights)) * part
            yield np.add.reduceat(J, np.arange(0, self.block_rows, fold), axis=2).reshape(len(J), -1)

    def product(self, weights: Array, direction: Array, precision: Array) -> Array:
        """J' diag(precision) J times `direction`."""
        return self._summed(_product, precision, weights, direction)

    def geodesic_term(self, weights: Array, direction: Array, precision: Array) -> Array:
        """J' diag(precision) times the function's second derivative along `direction`."""
        return self._summed(_geodesic_term, precision, weights, direction)

    def gradient(self, weights: Array, factor: Array) -> Array:
        """Of the sum of `factor` times the function."""
        return self._summed(_gradient, factor, weights)

    def hessian(self, weights: Array, factor: Array) -> Array:
        """Of the sum of `factor` times the function."""
        return self._summed(_hessian, factor, weights)

    def _summed(self, kernel: Callable[..., jax.Array], per_row: Array, *shared: Array) -> Array:
        return jax.device_get(self._total(kernel, shared, per_row))

    def _total(self, kernel: Callable[..., PyTree], shared: tuple[Array, ...], *per_row: Array) -> PyTree:
        parts = zip(self._blocks, *map(self._split, per_row), strict=True)
        return reduce(_added, (self._run(kernel, block, *shared, *part) for block, *part in parts))
