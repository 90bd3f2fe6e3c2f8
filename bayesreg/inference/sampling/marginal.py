"""A linear regression with normal noise and normal weights, integrated in closed form."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap
from jax.scipy.linalg import solve_triangular

# Of the Gram matrix's diagonal: at the level of rounding, it keeps the factor real with almost no noise.
_DIAGONAL_JITTER = 1e-13


class Regression(NamedTuple):
    """`features` is (features, rows), in either precision; the rest is double.

    The noise's precision is `level * multiplier`, each one number or one a row. The multiplier is a
    constant: no derivative is taken by it.
    """

    features: jax.Array
    level: jax.Array
    multiplier: jax.Array
    ridge: jax.Array
    y: jax.Array

    def conditional(self) -> tuple[jax.Array, jax.Array]:
        """R, where R' R is the weights' covariance, and their mean."""
        # The Gram matrix squares the condition number, so it is double whatever the features are.
        features, precision = self.features.astype(self.ridge.dtype), self.level * self.multiplier
        # On a CPU, XLA's own transposition within a product is four times slower on long rows.
        other = jax.lax.platform_dependent(features.T, cpu=jax.lax.optimization_barrier, default=jnp.asarray)
        gram = (features @ other) * precision if precision.size == 1 else (features * precision) @ other
        diagonal = self.ridge + _DIAGONAL_JITTER * jnp.diagonal(gram)
        # On a CPU, a batch of LAPACK calls waits on the thread pool that it runs in, and two can deadlock.
        root = jax.lax.platform_dependent(
            gram + jnp.diag(diagonal), cpu=sequential_vmap(_inverse_factor), default=_inverse_factor
        )
        return root, (root @ (features @ (precision * self.y))) @ root

    def residual(self, weights: jax.Array) -> jax.Array:
        return self.y - (weights.astype(self.features.dtype)[None] @ self.features)[0]


_Saved = tuple[Regression, jax.Array, jax.Array, jax.Array]  # with the covariance, mean and residual


def _inverse_factor(matrix: jax.Array) -> jax.Array:
    factor = jax.lax.linalg.cholesky(matrix, symmetrize_input=False)
    return solve_triangular(factor, jnp.eye(len(matrix)), lower=True)


@jax.custom_vjp
def log_marginal(regression: Regression) -> jax.Array:
    """ln p(y), less the noise's normalising constant."""
    return _forward(regression)[0]


def _forward(regression: Regression) -> tuple[jax.Array, _Saved]:
    root, mean = regression.conditional()
    residual, ridge = regression.residual(mean), regression.ridge
    misfit = (regression.level * regression.multiplier * residual) @ residual + ridge @ mean**2
    value = jnp.sum(jnp.log(jnp.diagonal(root)) + jnp.log(ridge) / 2) - misfit / 2
    return value, (regression, root.T @ root, mean, residual)


def _backward(saved: _Saved, cotangent: jax.Array) -> tuple[Regression]:
    # The misfit is least at the mean, so nothing flows through the solve: one product gives it all.
    (features, level, multiplier, ridge, _), covariance, mean, residual = saved
    precision = level * multiplier

    def narrowed(values: jax.Array) -> jax.Array:
        return values.astype(features.dtype)

    spread = narrowed(covariance) @ features
    by_features = (jnp.outer(narrowed(mean), narrowed(residual)) - spread) * narrowed(cotangent * precision)
    if level.size == 1:
        determined = jnp.sum(1 - ridge * jnp.diagonal(covariance))
        by_level = -((multiplier * residual) @ residual + determined / level) / 2
    else:
        by_level = -multiplier * (residual**2 + jnp.sum(spread * features, axis=0)) / 2
    by_ridge = (1 / ridge - mean**2 - jnp.diagonal(covariance)) / 2
    by_y = -cotangent * precision * residual
    return (Regression(by_features, cotangent * by_level, 0 * multiplier, cotangent * by_ridge, by_y),)


log_marginal.defvjp(_forward, _backward)
