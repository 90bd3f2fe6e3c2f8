"""A network at fixed numbers of inputs and outputs, as a function of one flat weight vector."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from bayesreg.data.tables import Array
from bayesreg.model.activations import ACTIVATIONS
from bayesreg.model.derivatives import mended_jacobian, row_jacobian, with_mended_derivatives
from bayesreg.model.networks import MLP, Block, Function, Linear, Network, Standardizing

_RESTART_JITTER = 0.3  # relative, so that a law's parameters keep their signs and sizes
_START_BIAS, _START_OUTPUT = 0.6, 0.3  # units spread over the data, and a function well inside y's range
_STEEPNESS, _MOST_STEEP_UNITS = 0.3, 15  # below Nguyen and Widrow's 0.7, so that no unit starts as a step

_Array = TypeVar("_Array", np.ndarray, jax.Array)


@jax.tree_util.register_static
@dataclass(frozen=True)
class Layout:
    """Hashable, so that equal layouts share compiled code."""

    network: Network
    inputs: int
    outputs: int

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        return self.network.blocks(self.inputs, self.outputs)

    @cached_property
    def slices(self) -> tuple[slice, ...]:
        ends = np.cumsum([block.size for block in self.blocks]).tolist()
        return tuple(map(slice, [0, *ends], ends))

    @cached_property
    def size(self) -> int:
        return self.slices[-1].stop

    @cached_property
    def intercepts(self) -> int:
        """How many weights, at the end of the vector, belong to no group."""
        return self.outputs if self.blocks[-1].role == "intercept" else 0

    @property
    def is_linear(self) -> bool:
        return type(self.network) is Linear

    @property
    def is_stock(self) -> bool:
        """Whether closed forms for our own networks apply. A subclass may compute anything."""
        return type(self.network) in (MLP, Linear)

    def unpack(self, weights: _Array) -> list[_Array]:
        stack = weights.shape[:-1]
        return [
            weights[..., at].reshape(stack + block.shape)
            for block, at in zip(self.blocks, self.slices, strict=True)
        ]

    def sites(self, weights: _Array, prefix: str = "") -> dict[str, _Array]:
        """Flat weights, along the last axis, split into the model's sample sites."""
        grouped = self.size - self.intercepts
        intercept = {f"{prefix}intercept": weights[..., grouped:]} if self.intercepts else {}
        return {f"{prefix}weights": weights[..., :grouped], **intercept}

    def from_sites(self, sites: Mapping[str, Array], prefix: str = "") -> Array:
        names = ["weights", "intercept"] if self.intercepts else ["weights"]
        return np.concatenate([sites[prefix + name] for name in names], axis=-1)

    def __call__(self, weights: jax.Array, X: jax.Array) -> jax.Array:
        """The function as (outputs, rows)."""
        if isinstance(self.network, Function):
            return with_mended_derivatives(self._apply, weights, X)
        return self._apply(weights, X)

    def _apply(self, weights: jax.Array, X: jax.Array) -> jax.Array:
        return self.network.apply(self.unpack(weights), X)

    def jacobian(self, weights: jax.Array, X: jax.Array) -> jax.Array:
        """Derivatives of the function by the weights, as (weights, outputs, rows)."""
        if type(self.network) is MLP:
            return self._backpropagate(self.network, self.unpack(weights), X)
        if isinstance(self.network, Function):
            return mended_jacobian(self._apply, weights, X)
        return row_jacobian(self._apply, weights, X)

    def _backpropagate(self, network: MLP, blocks: list[jax.Array], X: jax.Array) -> jax.Array:
        # Each layer's rows are a product of unit slopes and inputs; writing that out keeps rows last.
        def spread(slopes: jax.Array, below: jax.Array) -> jax.Array:
            return (slopes[:, None] * below[None, :, None]).reshape(-1, self.outputs, len(X))

        layers = network.activities(blocks, X)
        slopes = jnp.broadcast_to(np.eye(self.outputs)[..., None], (self.outputs, self.outputs, len(X)))
        parts = [spread(slopes, layers[-1])]
        parts += [spread(slopes, layers[0])] if network.bypass else []
        parts += [slopes] if network.intercept else []
        pulled = blocks[2 * len(network.hidden)].T[..., None]
        for depth in reversed(range(len(network.hidden))):
            matrix, bias = blocks[2 * depth : 2 * depth + 2]
            total = matrix @ layers[depth] + bias[:, None]
            _, gain = jax.jvp(ACTIVATIONS[network.activation].in_jax, (total,), (jnp.ones_like(total),))
            slopes = pulled * gain[:, None]
            parts = [spread(slopes, layers[depth]), slopes, *parts]
            pulled = jnp.tensordot(matrix, slopes, (0, 0))
        return jnp.concatenate(parts)

    def random_weights(self, rng: np.random.Generator, X: Array, restart: int = 0) -> Array:
        """A start for optimisation. A user's function starts at its `init`, or near it on restarts."""
        if isinstance(self.network, Function):
            start = self.network.start()
            return start * (1 + _RESTART_JITTER * (restart > 0) * rng.normal(size=self.size))
        if isinstance(self.network, Standardizing):
            X = self.network.inputs(X)
        input_size = np.maximum(np.sqrt(np.mean(X**2, axis=0)), 1)
        # With few inputs, many units must be steep and far apart to differ (Nguyen and Widrow's rule).
        steepness = max(
            1.0, _STEEPNESS * min(self.blocks[0].shape[0], _MOST_STEEP_UNITS) ** (1 / self.inputs)
        )
        parts = []
        for number, block in enumerate(self.blocks):
            fan_in = block.shape[-1]
            std = {"hidden": fan_in**-0.5, "bias": _START_BIAS, "output": _START_OUTPUT * fan_in**-0.5}.get(
                block.role, 0.0
            )
            gain = steepness if number < 2 else 1
            parts.append(
                rng.normal(size=block.shape) * std * gain / (input_size if block.reads_inputs else 1)
            )
        return np.concatenate([part.ravel() for part in parts])
