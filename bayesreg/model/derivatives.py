"""Derivatives of a user's function, which is often finite where a step in computing them is not.

At a dose of zero, ``(x / k) ** h`` is zero for every k and h, yet its automatic derivative is infinity times
zero. Differences take the place of such entries.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

_Apply = Callable[[jax.Array, jax.Array], jax.Array]


def row_jacobian(apply: _Apply, weights: jax.Array, X: jax.Array) -> jax.Array:
    """Of ``apply(weights, X)``, which is (outputs, rows), by the weights: (weights, outputs, rows)."""
    one_row = jax.jacrev(lambda w, x: apply(w, x[None])[:, 0])
    return jax.vmap(one_row, (None, 0))(weights, X).T


def mended_jacobian(apply: _Apply, weights: jax.Array, X: jax.Array) -> jax.Array:
    exact = row_jacobian(apply, weights, X)
    steps = jnp.finfo(weights.dtype).eps ** (1 / 3) * jnp.where(weights == 0, 1, jnp.abs(weights))

    def difference(number: jax.Array) -> jax.Array:
        above, below = (apply(weights.at[number].add(sign * steps[number]), X) for sign in (1, -1))
        return ((above - below) / (2 * steps[number])).astype(exact.dtype)

    def mended() -> jax.Array:
        return jnp.where(jnp.isfinite(exact), exact, jax.lax.map(difference, jnp.arange(len(weights))))

    return jax.lax.cond(jnp.isfinite(exact).all(), lambda: exact, mended)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def with_mended_derivatives(apply: _Apply, weights: jax.Array, X: jax.Array) -> jax.Array:
    return apply(weights, X)


@partial(with_mended_derivatives.defjvp, symbolic_zeros=True)
def _tangent(
    apply: _Apply, primals: tuple[jax.Array, ...], tangents: tuple[jax.Array, ...]
) -> tuple[jax.Array, jax.Array]:
    (weights, X), (of_weights, of_X) = primals, tangents
    values = with_mended_derivatives(apply, weights, X)
    change = jnp.zeros_like(values)
    if not isinstance(of_weights, SymbolicZero):
        change += jnp.tensordot(of_weights, mended_jacobian(apply, weights, X), 1)
    if not isinstance(of_X, SymbolicZero):
        change += jax.jvp(partial(apply, weights), (X,), (of_X,))[1]
    return values, change
