"""A model with its output layer integrated out.

Under normal noise the last layer is a linear regression on the hidden features. The sampler moves only
what is left, with far larger steps, and the last layer is drawn afterwards from its exact conditional.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.linalg import solve_triangular
from numpyro import handlers

from bayesreg.data.tables import Array
from bayesreg.model.families import LOG_2PI, NORMAL
from bayesreg.model.layout import Layout
from bayesreg.model.model import Model
from bayesreg.model.networks import FeatureNetwork


def can_collapse(model: Model) -> bool:
    return isinstance(model.network, FeatureNetwork) and model.noise.family is NORMAL


def _conditional(
    features: jax.Array, precision: jax.Array, ridge: jax.Array, y: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """R, where R' R is the last layer's covariance, and its mean. `precision` is one number or one a row."""
    gram = (features @ features.T) * precision if precision.size == 1 else (features * precision) @ features.T
    # The second term, at the level of rounding, keeps the factor real when there is almost no noise.
    diagonal = ridge + 1e-13 * jnp.diagonal(gram)
    factor = jax.lax.linalg.cholesky(gram + jnp.diag(diagonal), symmetrize_input=False)
    root = solve_triangular(factor, jnp.eye(len(ridge)), lower=True)
    return root, (root @ (features @ (precision * y))) @ root


@jax.custom_vjp
def _log_marginal(features: jax.Array, precision: jax.Array, ridge: jax.Array, y: jax.Array) -> jax.Array:
    """ln p(y) for one output, less the noise's normalising constant. `features` is (features, rows)."""
    return _forward(features, precision, ridge, y)[0]


def _forward(
    features: jax.Array, precision: jax.Array, ridge: jax.Array, y: jax.Array
) -> tuple[jax.Array, Any]:
    root, mean = _conditional(features, precision, ridge, y)
    residual = y - (mean[None] @ features)[0]
    misfit = jnp.sum(precision * residual**2) + ridge @ mean**2
    value = jnp.sum(jnp.log(jnp.diagonal(root)) + jnp.log(ridge) / 2) - misfit / 2
    return value, (features, precision, ridge, root.T @ root, mean, residual)


def _backward(saved: Any, cotangent: jax.Array) -> tuple[jax.Array, ...]:
    # The misfit is least at the mean, so nothing flows through the solve: one product gives it all.
    features, precision, ridge, covariance, mean, residual = saved
    spread = covariance @ features
    by_features = (jnp.outer(mean, residual) - spread) * (cotangent * precision)
    if precision.size == 1:
        determined = jnp.sum(1 - ridge * jnp.diagonal(covariance))
        by_precision = -(residual @ residual + determined / precision) / 2
    else:
        by_precision = -(residual**2 + jnp.sum(spread * features, axis=0)) / 2
    by_ridge = (1 / ridge - mean**2 - jnp.diagonal(covariance)) / 2
    return by_features, cotangent * by_precision, cotangent * by_ridge, -cotangent * precision * residual


_log_marginal.defvjp(_forward, _backward)


@dataclass(frozen=True)
class Collapsed:
    """The NumPyro program of `model` without its last layer. It takes y as (rows, outputs)."""

    model: Model
    layout: Layout

    @property
    def hidden_size(self) -> int:
        return sum(block.size for block in self.layout.blocks if block.role in ("hidden", "bias"))

    @property
    def last_layer(self) -> Array:
        """The positions, in the flat weights, of each output's last layer: (outputs, features)."""
        blocks = zip(self.layout.blocks, self.layout.unpack(np.arange(self.layout.size)), strict=True)
        parts = [at for block, at in blocks if block.role not in ("hidden", "bias")]
        return np.hstack([at.reshape(self.layout.outputs, -1) for at in parts])

    def _regressions(self, X: jax.Array, y: jax.Array, sample_weight: Any) -> tuple[list[Any], jax.Array]:
        """Sample what is left. Returns each output's regression, and the noise's normalising constant."""
        layout, prior, network = self.layout, self.model.prior, self.model.network
        assert isinstance(network, FeatureNetwork)
        groups = prior.partition(layout)
        precision = prior.hyperprior_for(layout).site("weight_precision", len(groups))
        hidden, ridge = jnp.zeros(0), precision[groups.index[self.hidden_size :]]
        if self.hidden_size:
            each = precision[groups.index[: self.hidden_size]]
            hidden = numpyro.sample("hidden_weights", prior.distribution(each).to_event(1))
        if prior.is_sparse:
            # A Laplace weight is a normal one whose variance is exponential.
            mixing = numpyro.sample("mixing", dist.Exponential(1.0).expand(ridge.shape).to_event(1))
            ridge = ridge**2 / (2 * mixing)
        ridge = jnp.concatenate([ridge, jnp.full(layout.intercepts, prior.intercept_std**-2)])
        blocks = [
            hidden[at].reshape(b.shape)
            for b, at in zip(layout.blocks, layout.slices, strict=True)
            if at.stop <= self.hidden_size
        ]
        features = jnp.concatenate([*network.features(blocks, X), jnp.ones((int(network.intercept), len(X)))])
        scale = self.model.noise.scale_sites(X, layout.outputs)
        counts = 1.0 if sample_weight is None else sample_weight
        constant = -jnp.mean(counts * (jnp.log(scale) + LOG_2PI / 2)) * y.size
        positions = self.last_layer - self.hidden_size
        return [
            (features, counts / scale[o] ** 2, ridge[positions[o]], y[:, o]) for o in range(layout.outputs)
        ], constant

    def __call__(self, X: jax.Array, y: jax.Array, sample_weight: Any = None) -> None:
        regressions, constant = self._regressions(X, y, sample_weight)
        numpyro.factor("y", constant + sum(_log_marginal(*regression) for regression in regressions))


@dataclass(frozen=True)
class DrawLastLayer:
    """Completes a draw of the collapsed program to one of the whole model."""

    collapsed: Collapsed

    def __call__(self, sites: dict[str, jax.Array], key: jax.Array, *arguments: Any) -> dict[str, jax.Array]:
        collapsed = self.collapsed
        regressions, _ = handlers.substitute(collapsed._regressions, sites)(*arguments)
        noise = jax.random.normal(key, collapsed.last_layer.shape)
        weights = (
            jnp.zeros(collapsed.layout.size).at[: collapsed.hidden_size].set(sites.get("hidden_weights", 0))
        )
        for at, regression, z in zip(collapsed.last_layer, regressions, noise, strict=True):
            root, mean = _conditional(*regression)
            weights = weights.at[at].set(mean + z @ root)
        kept = {name: value for name, value in sites.items() if name not in ("hidden_weights", "mixing")}
        return kept | collapsed.layout.sites(weights)
