"""The kernels of `Rows` for our own networks on a CPU, in NumPy and BLAS.

They need no compiling, cost microseconds to call, and build the Jacobian from its structure: a layer's part
is the product of its units' slopes and its inputs. Tests hold each against the compiled one.
"""

import threading
from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from bayesreg.curvature.cholesky import triangular_product
from bayesreg.curvature.rows import Rows
from bayesreg.data.tables import Array
from bayesreg.model.activations import ACTIVATIONS
from bayesreg.model.layout import Layout
from bayesreg.model.networks import MLP
from bayesreg.runtime import threads

_BLOCK_ELEMENTS, _LEAST_BLOCK_ROWS = 2**20, 512
_WORTH_TWO_BLOCKS = 6e7  # rows x weights**2
_MOST_KEPT = 2**21


class _Pass:
    """The network run on one block of rows. With a stack of weights, only `values` is of use."""

    def __init__(self, layout: Layout, weights: Array, inputs: Array) -> None:
        network = layout.network
        self.layout, self.blocks = layout, layout.unpack(weights)
        self.depth = len(network.hidden) if isinstance(network, MLP) else 0
        self.activation = ACTIVATIONS[getattr(network, "activation", "tanh")]
        self.totals, self.layers = [], [inputs]
        for level in range(0, 2 * self.depth, 2):
            total = self.blocks[level] @ self.layers[-1]
            total += self.blocks[level + 1][..., None]
            self.totals.append(total)
            self.layers.append(self.activation.in_numpy(total))
        self.features = [self.layers[-1], inputs][: 1 + getattr(network, "bypass", False)]
        self.values = self.blocks[2 * self.depth] @ self.layers[-1]
        if len(self.features) > 1:
            self.values += self.blocks[2 * self.depth + 1] @ inputs
        if layout.intercepts:
            self.values += self.blocks[-1][..., None]

    @cached_property
    def gains(self) -> list[Array]:
        return list(map(self.activation.slope, self.totals, self.layers[1:]))

    def _slopes(self, factor: Array) -> list[Array]:
        """Of the sum of `factor` times the values, by each hidden layer's totals."""
        slopes = [factor]
        for level in reversed(range(self.depth)):
            matrix = self.blocks[2 * level + 2].T
            pulled = matrix * slopes[0] if matrix.shape[1] == 1 else matrix @ slopes[0]
            slopes.insert(0, np.multiply(pulled, self.gains[level], out=pulled))
        return slopes[:-1]

    def gradient(self, factor: Array) -> Array:
        parts = []
        for slope, below in zip(self._slopes(factor), self.layers, strict=False):
            parts += [(slope @ below.T).ravel(), np.add.reduce(slope, 1)]
        parts += [(factor @ feature.T).ravel() for feature in self.features]
        return np.concatenate([*parts, np.add.reduce(factor, 1)] if self.layout.intercepts else parts)

    def jacobians(self, scale: Array, kind: DTypeLike = float) -> Iterator[Array]:
        """For each output in turn, (weights, rows) times that output's `scale`."""
        layout, rows = self.layout, self.values.shape[1]
        layers = [layer.astype(kind, copy=False) for layer in self.layers]
        for output in range(layout.outputs):
            factor = scale if layout.outputs == 1 else scale * (np.arange(layout.outputs) == output)[:, None]
            J = np.empty((layout.size, rows), kind)
            places = (J[at] for at in layout.slices)
            for slope, below in zip(self._slopes(factor), layers, strict=False):
                products, of_bias = next(places), next(places)
                of_bias[:] = slope
                np.multiply(of_bias[:, None], below, out=products.reshape(len(slope), -1, rows))
            factor = factor.astype(kind, copy=False)
            for feature in (layers[-1], layers[0])[: len(self.features)]:
                np.multiply(factor[:, None], feature, out=next(places).reshape(layout.outputs, -1, rows))
            if layout.intercepts:
                next(places)[:] = factor
            yield J

    def second_derivative(self, direction: Array) -> Array:
        """Of the values, along a move of the weights."""
        moves, first, second = self.layout.unpack(direction), None, None
        for level, gain in enumerate(self.gains):
            matrix, move = self.blocks[2 * level], moves[2 * level]
            speed = move @ self.layers[level]
            speed += moves[2 * level + 1][:, None]
            if first is not None:
                speed += matrix @ first
            curve = self.activation.curvature(self.totals[level], self.layers[level + 1], gain)
            curve *= speed
            curve *= speed
            if first is not None:
                curve += gain * (2 * move @ first + matrix @ second)
            first, second = np.multiply(speed, gain, out=speed), curve
        if first is None:
            return np.zeros_like(self.values)
        return 2 * moves[2 * self.depth] @ first + self.blocks[2 * self.depth] @ second


class HostRows(Rows):
    def __init__(self, function: Layout, X: Array) -> None:
        self.function, self._layout, self._X, self.count = function, function, X, len(X)
        most = max(_BLOCK_ELEMENTS // function.size, _LEAST_BLOCK_ROWS)
        least = 1 + (self.count * function.size**2 > _WORTH_TWO_BLOCKS and self.count >= _LEAST_BLOCK_ROWS)
        blocks = max(-(-self.count // most), least)
        size = -(-self.count // (blocks + blocks % least))
        self._cuts = [slice(start, start + size) for start in range(0, self.count, size)]
        self._inputs = [X[rows].T.copy() for rows in self._cuts]
        self._keeps = self.count * sum(getattr(function.network, "hidden", ())) <= _MOST_KEPT
        self._latest = threading.local()

    def __reduce__(self) -> tuple[object, ...]:
        return HostRows, (self._layout, self._X)

    def _each(
        self, weights: Array, job: Callable[[_Pass, slice], Any], is_heavy: bool = False
    ) -> Iterator[Any]:
        """A step asks several things of one set of weights, so each thread keeps its latest passes."""
        latest, key = self._latest, weights.tobytes()
        if getattr(latest, "key", None) != key:
            latest.key, latest.passes, latest.weights = key, {}, weights.copy()
        passes, weights = latest.passes, latest.weights

        def run(number: int) -> Any:
            done = passes.get(number) or _Pass(self._layout, weights, self._inputs[number])
            if self._keeps:
                passes[number] = done
            return job(done, self._cuts[number])

        numbers = range(len(self._cuts))
        return threads.each(run, numbers) if is_heavy or len(numbers) > 2 else map(run, numbers)

    def _per_row(self, values: Array) -> Array:
        shape = self._layout.outputs, self.count
        return values if values.shape == shape else np.zeros(shape) + values

    def values(self, weights: Array) -> Array:
        if weights.ndim == 1:
            parts = list(self._each(weights, lambda done, _: done.values))
            return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        inputs, width = self._X.T.copy(), max(getattr(self._layout.network, "hidden", (1,)))
        stacks = np.array_split(weights, min(-(-len(weights) * self.count * width // 2**16), len(weights)))
        return np.concatenate(
            list(threads.each(lambda stack: _Pass(self._layout, stack, inputs).values, stacks))
        )

    def _with_jacobians(self, weights: Array, job: Callable[[Array], Array]) -> Array:
        """`job` for each output, as (..., outputs, rows)."""

        def of_block(done: _Pass, _: slice) -> Array:
            return np.stack([job(J) for J in done.jacobians(np.ones_like(done.values))], axis=-2)

        return np.concatenate(list(self._each(weights, of_block, True)), axis=-1)

    def variances(self, weights: Array, root: Any) -> Array:
        def of(J: Array) -> Array:
            spread = triangular_product(root, J) if isinstance(root, np.ndarray) else root @ J
            return np.einsum("ij,ij->j", spread, spread)

        return self._with_jacobians(weights, of)

    def tangents(self, weights: Array, moves: Array) -> Array:
        return self._with_jacobians(weights, moves.__matmul__)

    def _folded(self, weights: Array, scale: Array, fold: int) -> Iterator[Array]:
        def of_block(done: _Pass, rows: slice) -> Array:
            parts = [
                np.add.reduceat(J, np.arange(0, J.shape[1], fold), axis=1)
                for J in done.jacobians(scale[:, rows])
            ]
            return np.hstack(parts)

        return self._each(weights, of_block, True)

    def normal_equations(
        self, weights: Array, precision: Array, residual: Array, kind: DTypeLike = float
    ) -> tuple[Array, Array]:
        root, factor = self._per_row(np.sqrt(precision)), self._per_row(precision * residual)

        def of_block(done: _Pass, rows: slice) -> tuple[Array, Array]:
            matrix = reduce(_accumulated, (J @ J.T for J in done.jacobians(root[:, rows], kind)))
            return matrix, done.gradient(factor[:, rows])

        parts = self._each(weights, of_block, True)
        return reduce(lambda a, b: (_accumulated(a[0], b[0]), a[1] + b[1]), parts)

    def geodesic_term(self, weights: Array, direction: Array, precision: Array) -> Array:
        precision = self._per_row(precision)

        def of_block(done: _Pass, rows: slice) -> Array:
            return done.gradient(precision[:, rows] * done.second_derivative(direction))

        return reduce(np.add, self._each(weights, of_block))

    def gradient(self, weights: Array, factor: Array) -> Array:
        factor = self._per_row(factor)
        return reduce(np.add, self._each(weights, lambda done, rows: done.gradient(factor[:, rows])))

    @cached_property
    def _compiled(self) -> Rows:
        return Rows(self.function, self._X)

    def hessian(self, weights: Array, factor: Array) -> Array:
        return self._compiled.hessian(weights, factor)

    def product(self, weights: Array, direction: Array, precision: Array) -> Array:
        return self._compiled.product(weights, direction, precision)


def _accumulated(total: Array, part: Array) -> Array:
    total += part
    return total
