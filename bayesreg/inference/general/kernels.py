"""A program's density and curvature, compiled. `w` and `h` are the flat weights and hyperparameters.

The cost is U = misfit + power * penalty + hyperpenalty, each a negative log density in unconstrained terms.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayesreg.program import sites
from bayesreg.program.bound import Inputs, Trace
from bayesreg.program.fisher import parametrization_of
from bayesreg.program.split import Split, unflattened
from bayesreg.runtime.typing import AnyArray, PyTree

_BLOCK_ELEMENTS = 2**21  # of a Jacobian, or of a batch of products with a Hessian


class At(NamedTuple):
    """What is held while the weights move."""

    inputs: Inputs
    h: Any
    power: jax.Array | float


def _trace(split: Split, at: At, w: jax.Array, **known: PyTree) -> Trace:
    return split.bound.trace(at.inputs._replace(known=at.inputs.known | known), split.free(w, at.h))


def _terms(split: Split, at: At, w: jax.Array) -> list[Any]:
    """Kept apart, so that the derivatives of one do not run the others."""
    trace, free, hyper = _trace(split, at, w), split.free(w, at.h), {s.name for s in split.hyperparameters}
    totals: list[Any] = [0.0, 0.0, 0.0]
    for name, site in trace.items():
        if site["type"] == "sample":
            part = 0 if name in split.bound.likelihood else 2 if name in hyper else 1
            totals[part] -= sites.total_log_density(site, free.get(name))
    return totals


def _cost(split: Split, at: At, w: jax.Array) -> jax.Array:
    misfit, penalty, hyperpenalty = _terms(split, at, w)
    return misfit + at.power * penalty + hyperpenalty


@partial(jax.jit, static_argnums=0)
def terms(split: Split, at: At, w: jax.Array) -> tuple[jax.Array, jax.Array | float]:
    """The three terms; and, under a link such as the logarithm, the mean of what it gives."""
    return jnp.array(_terms(split, at, w)), _pulled(split, _trace(split, at, w))[
        :, 0
    ].mean() if split.is_linked else 0.0


def _pulled(split: Split, trace: Trace) -> jax.Array:
    """What the likelihood's curvature is pulled back through, as (rows, values)."""
    site = trace[split.bound.observed]
    if split.through == "function":
        return split.bound.function_in(trace).reshape(len(site["value"]), -1)
    distribution = sites.bare(site).distribution
    return _by_row(site, split.varying, parametrization_of(distribution).parameters(distribution))  # type: ignore[union-attr]


def _by_row(site: sites.Site, chosen: tuple[int, ...], arrays: Any) -> jax.Array:
    y = site["value"]
    return jnp.hstack([jnp.broadcast_to(arrays[at], y.shape).reshape(len(y), -1) for at in chosen])


def _information(split: Split, at: At, w: jax.Array, for_step: bool | jax.Array) -> jax.Array:
    """About each value of `_pulled`."""
    bound, trace = split.bound, _trace(split, at, w)
    site = trace[bound.observed]
    if split.through == "parameters":
        distribution, counts = sites.bare(site)
        family: Any = parametrization_of(distribution)
        parts = list(family.information(distribution))
        if family.step_weight:
            parts[0] = jnp.where(for_step, family.step_weight(distribution, site["value"]), parts[0])
        return _by_row(site, split.varying, [part * counts for part in parts])

    def log_likelihood(f: jax.Array) -> jax.Array:
        return bound.row_log_likelihood(_trace(split, at, w, **{str(bound.function): f})).sum()

    f = bound.function_in(trace)
    score, second = jax.jvp(jax.grad(log_likelihood), (f,), (jnp.ones_like(f),))
    # A density with a kink has no second derivative to speak of, but its squared score has the same mean.
    counts = 1.0 if at.inputs.row_weights is None else at.inputs.row_weights[:, None]
    score, information = score.reshape(len(f), -1), jnp.maximum(-second, 0).reshape(len(f), -1)
    return jnp.where(information.any(), information, score**2 / jnp.maximum(counts, 1e-300))


def _hessian(function: Callable[[jax.Array], jax.Array], w: jax.Array, width: int) -> jax.Array:
    """`width` is about how many numbers one run of the function holds."""
    _, times = jax.linearize(jax.grad(function), w)
    batch = _BLOCK_ELEMENTS // width
    if batch >= len(w):
        return jax.vmap(times)(jnp.eye(len(w)))
    return jax.lax.map(times, jnp.eye(len(w)), batch_size=max(batch, 1))


def _quadratic(value: jax.Array, at_centre: jax.Array, precision: AnyArray) -> jax.Array:
    return jnp.sum(precision * (value - at_centre) ** 2) / 2


def _data_curvature(split: Split, at: At, w: jax.Array, for_step: bool | jax.Array) -> jax.Array:
    bound, width = split.bound, at.inputs.y.size + len(w)
    if split.through is None:
        return _hessian(lambda v: _terms(split, at, v)[0], w, width)
    information = _information(split, at, w, for_step)
    others = [name for name in bound.likelihood if name != bound.observed and split.through == "parameters"]
    if not (split.has_lookups or others):
        return _gram(split, at, w, information)
    # Where a row reads few of the weights, a product with the Hessian costs far less than a dense Jacobian.
    centre = _pulled(split, _trace(split, at, w))

    def surrogate(v: jax.Array) -> jax.Array:
        trace = _trace(split, at, v)
        rest = sum(sites.total_log_density(trace[name]) for name in others)
        return _quadratic(_pulled(split, trace), centre, information) - rest

    return _hessian(surrogate, w, width)


def _gram(split: Split, at: At, w: jax.Array, information: jax.Array) -> jax.Array:
    """J' diag(information) J, from each row's own Jacobian."""

    def of_row(weights: dict[str, jax.Array], x: jax.Array, y: jax.Array) -> jax.Array:
        row = Inputs(x[None], y[None], None, at.inputs.known)
        return _pulled(split, split.bound.trace(row, split.free(w, at.h) | weights))[0]

    def of_block(X: jax.Array, y: jax.Array, precision: jax.Array) -> jax.Array:
        # By site and with rows last, as XLA's product is then three times quicker.
        parts = jax.vmap(jax.jacrev(of_row), (None, 0, 0), -1)(unflattened(split.weights, w), X, y)
        J = jnp.hstack(
            [parts[site.name].reshape(precision.shape[1], site.size, -1) for site in split.weights]
        )
        J = J.swapaxes(0, 1).reshape(len(w), -1)
        J, weighted = jax.lax.optimization_barrier((J, J * precision.T.ravel()))
        return weighted @ J.T

    rows, blocks = len(information), -(-information.size * len(w) // _BLOCK_ELEMENTS)
    if blocks == 1:
        return of_block(at.inputs.X, at.inputs.y, information)
    order = np.arange(rows + -rows % blocks).reshape(blocks, -1)
    real = np.minimum(order, rows - 1)  # repeating a real row is safe for any program
    parts = at.inputs.X[real], at.inputs.y[real], information[real] * (order < rows)[..., None]
    adding = jax.checkpoint(lambda total, part: (total + of_block(*part), None))
    return jax.lax.scan(adding, jnp.zeros((len(w), len(w))), parts)[0]


def _prior_curvature(split: Split, at: At, w: jax.Array, for_step: bool | jax.Array) -> jax.Array:
    centre = _trace(split, at, w)

    def surrogate(v: jax.Array) -> jax.Array:
        trace, total = _trace(split, at, v), _terms(split, at, v)[1]
        for name in split.heavy_tailed_priors:  # their own second derivative is zero or negative
            distribution, counts = sites.bare(centre[name])
            family: Any = parametrization_of(distribution)
            weight = family.step_weight(distribution, centre[name]["value"])
            # Fisher's information is that of a weight near the centre. One in the tail is held far less.
            excess = 1 / weight - 1 / family.step_weight(distribution, distribution.loc)
            precision = counts * jnp.where(
                for_step, weight, 1 / (1 / family.information(distribution)[0] + excess)
            )
            now, then = (t[name]["value"] - sites.bare(t[name]).distribution.loc for t in (trace, centre))
            total += sites.total_log_density(trace[name]) + _quadratic(now, then, precision)
        return total

    return at.power * _hessian(surrogate, w, len(w))


def _bound_curvature(split: Split, at: At, w: jax.Array) -> jax.Array:
    """The misfit's slope times the curvature of each constrained weight's transform, where that is positive.

    Fisher's information leaves it out, yet it is all that holds a weight which the data push against a bound.
    """
    constrained = [site.name for site in split.weights if site.is_constrained]
    if not constrained:
        return jnp.zeros(len(w))

    def log_jacobian(v: jax.Array) -> jax.Array:
        trace, free = _trace(split, at, v), split.free(v, at.h)
        return sum(sites.log_jacobian(trace[name], free[name]) for name in constrained)  # type: ignore[return-value]

    return jnp.maximum(jax.grad(lambda v: _terms(split, at, v)[0])(w) * jax.grad(log_jacobian)(w), 0)


@partial(jax.jit, static_argnums=0)
def expansion(split: Split, at: At, w: jax.Array, for_step: jax.Array) -> tuple[jax.Array, ...]:
    """The curvature, the prior's part of it, and the negative gradient.

    Under heavy tails a step takes the curvature of reweighted least squares, and the Gaussian takes Fisher's.
    """
    prior = _prior_curvature(split, at, w, for_step) + jnp.diag(_bound_curvature(split, at, w))
    return _data_curvature(split, at, w, for_step) + prior, prior, -jax.grad(_cost, 2)(split, at, w)


@partial(jax.jit, static_argnums=0)
def geodesic_term(split: Split, at: At, w: jax.Array, direction: jax.Array) -> jax.Array:
    def values(v: jax.Array) -> jax.Array:
        return _pulled(split, _trace(split, at, v))

    _, second = jax.jvp(lambda v: jax.jvp(values, (v,), (direction,))[1], (w,), (direction,))
    return jax.vjp(values, w)[1](_information(split, at, w, True) * jnp.nan_to_num(second))[0]


class Slopes(NamedTuple):
    """By the hyperparameters: of half the log determinant, with the weights held; and, except for a network,
    of the whole negative log marginal, and of the weights' mode."""

    volume: Any
    marginal: Any = None
    mode: Any = None


@partial(jax.jit, static_argnums=0)
def slopes(split: Split, at: At, w: jax.Array, covariance: jax.Array) -> Slopes:
    def volume(h: jax.Array, v: jax.Array) -> jax.Array:
        return jnp.sum(expansion(split, at._replace(h=h), v, jnp.array(False))[0] * covariance) / 2

    if split.is_network:
        return Slopes(jax.grad(volume)(at.h, w))
    by_h, by_w = jax.grad(volume, (0, 1))(at.h, w)
    gradient = jax.grad(lambda h, v: _cost(split, at._replace(h=h), v), (0, 1))
    mode = -covariance @ jax.jacfwd(lambda h: gradient(h, w)[1])(at.h)
    # The last term also makes up, to first order, for weights that are a little short of their mode.
    direct, left = gradient(at.h, w)
    return Slopes(by_h, direct + by_h + (by_w + left) @ mode, mode)


@partial(jax.jit, static_argnums=0)
def by_hyperparameters(split: Split, at: At, w: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The cost's gradient and Hessian."""
    gradient, times = jax.linearize(jax.grad(lambda h: _cost(split, at._replace(h=h), w)), at.h)
    return gradient, jax.lax.map(
        times, jnp.eye(len(at.h)), batch_size=max(_BLOCK_ELEMENTS // at.inputs.y.size, 1)
    )


@partial(jax.jit, static_argnums=0)
def fitted(split: Split, at: At, w: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The function, and the mean information about it, or about what its link gives, in one observation."""
    function = split.bound.function_in(_trace(split, at, w))
    if split.through is None:
        return function, jnp.ones(())
    rows = len(function) if at.inputs.row_weights is None else at.inputs.row_weights.sum()
    return function, _information(split, at, w, False)[:, : at.inputs.y.shape[1]].mean(axis=1).sum() / rows


@partial(jax.jit, static_argnums=0)
def linked_spread(split: Split, at: At, w: jax.Array, moves: jax.Array) -> jax.Array:
    """The greatest deviation, at any row, of what the link gives, over these moves of the weights."""
    _, tangent = jax.linearize(lambda v: _pulled(split, _trace(split, at, v))[:, 0], w)
    return jnp.sqrt(jnp.mean(jax.lax.map(tangent, moves) ** 2, axis=0)).max()
