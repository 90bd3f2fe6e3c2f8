"""A network with more outputs, whose squares are the penalties that depend on the inputs."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from bayesreg.data.tables import Array
from bayesreg.model.layout import Layout


@jax.tree_util.register_static
@dataclass(frozen=True)
class Stacked:
    """Copies of the function, then its first derivatives by the inputs, then its second ones.

    With `jitter` the copies are at points on the axes that have the mean and covariance of that noise, so
    that their mean squared error is the expected one up to the fourth power of the jitter.
    """

    layout: Layout
    jitter: float
    slopes: bool
    bends: bool

    @property
    def size(self) -> int:
        return self.layout.size

    @property
    def copies(self) -> int:
        return 2 * self.layout.inputs if self.jitter else 1

    @property
    def outputs(self) -> int:
        return len(self.shares(0.0, 0.0))

    def shares(self, slope: float, curvature: float) -> Array:
        """What multiplies each output's square in the cost, for these strengths of the two penalties."""
        first, second = np.triu_indices(self.layout.inputs)
        parts = [np.full(self.copies, 1 / self.copies)]
        parts += [np.full(self.layout.inputs, slope)] * self.slopes
        parts += [np.where(first == second, curvature, 2 * curvature)] * self.bends
        return np.repeat(np.concatenate(parts), self.layout.outputs)

    def targets(self, y: Array) -> Array:
        return np.pad(np.tile(y, (self.copies, 1)), ((0, self.outputs - self.copies * len(y)), (0, 0)))

    def __call__(self, weights: jax.Array, X: jax.Array) -> jax.Array:
        return self._stack(lambda X: self.layout(weights, X), X)

    def jacobian(self, weights: jax.Array, X: jax.Array) -> jax.Array:
        # Derivatives by the weights and by the inputs commute, which keeps the network's quick Jacobian.
        return self._stack(lambda X: self.layout.jacobian(weights, X), X)

    def _stack(self, function: Callable[[jax.Array], jax.Array], X: jax.Array) -> jax.Array:
        def along(
            inner: Callable[[jax.Array], jax.Array], axis: jax.Array
        ) -> Callable[[jax.Array], jax.Array]:
            return lambda X: jax.jvp(inner, (X,), (jnp.broadcast_to(axis, X.shape),))[1]

        axes = np.eye(self.layout.inputs)
        shifts = self.jitter * np.sqrt(len(axes)) * np.vstack([axes, -axes])[: self.copies]
        parts = [jax.vmap(lambda shift: function(X + shift), out_axes=-3)(shifts)]
        if self.slopes:
            parts.append(jax.vmap(lambda a: along(function, a)(X), out_axes=-3)(axes))
        if self.bends:
            pairs = (axes[index] for index in np.triu_indices(len(axes)))
            parts.append(jax.vmap(lambda a, b: along(along(function, a), b)(X), out_axes=-3)(*pairs))
        stacked = jnp.concatenate(parts, axis=-3)
        return stacked.reshape(*stacked.shape[:-3], -1, len(X))
