"""Mistakes in a user's NumPyro model that would otherwise give a wrong fit without an error."""

from functools import lru_cache, partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import checkify

from bayesreg.data.tables import Array
from bayesreg.program import running, sites
from bayesreg.program.bound import INPUTS, TARGETS, BoundProgram, Inputs, Trace
from bayesreg.program.dataflow import merged
from bayesreg.runtime.typing import AnyArray, PyTree

_NO_CODE = -1


@lru_cache(maxsize=128)
@jax.enable_x64(True)
def check_structure(bound: BoundProgram) -> None:
    """What can be seen from shapes alone."""
    if not bound.latent:
        raise ValueError("the NumPyro model has no latent sample site to fit")
    others = [name for name in bound.likelihood if name != bound.observed]

    def measure(trace: Trace) -> dict[str, PyTree]:
        site = trace[bound.observed]
        shape, terms = jnp.shape(site["value"]), jnp.shape(sites.log_density(site))
        if shape != bound.y_shape:
            raise ValueError(
                f"the site {bound.observed!r} must observe all of y, {bound.y_shape}, not {shape}"
            )
        if terms != shape[: len(shape) - site["fn"].event_dim]:
            raise ValueError(
                f"the distribution at the site {bound.observed!r} has shape {site['fn'].shape()}, but y has "
                f"{shape}. A data frame, as X or as y, is a matrix even if it has one column"
            )
        if sites.predictive(site).event_dim >= len(shape):
            raise ValueError(
                f"the site {bound.observed!r} has one joint distribution for all the rows. They must be "
                "independent given the latent sites; write what they share as a latent site"
            )
        try:
            function = bound.function_in(trace)
        except NotImplementedError:
            raise ValueError(
                f'the distribution at {bound.observed!r} has no mean, so name a deterministic site "f"'
            ) from None
        return {
            "prediction": (function, jax.tree.leaves(sites.predictive(site))),
            "others": {name: trace[name]["value"] for name in others},
        }

    flow = bound.flows(measure)
    if TARGETS in merged(flow["prediction"]).sources:
        raise ValueError("the NumPyro model uses y to predict y. Pass what it needs, such as lags of y, in X")
    of_inputs = [name for name in others if INPUTS in flow["others"][name].sources]
    if bound.has_row_latents and of_inputs:
        raise ValueError(
            f"the site {of_inputs[0]!r} observes part of X, which a prediction could not take into account. "
            "Draw the true value around the measured one, as in sample('x_true', Normal(x, error))"
        )


def check_values(bound: BoundProgram, inputs: Inputs, free: dict[str, Array], likelihood: str) -> None:
    """What needs a run on the data, at these unconstrained values. `likelihood` is its name in messages."""
    error, (value, is_possible, function, moved) = _probe(bound, inputs, free)
    check_indices(error)
    if (inputs.X == _NO_CODE).any() and _has_indices(bound):
        check_indices(_probe(bound, inputs._replace(X=_far_off(inputs.X)), free)[0], is_of_no_code=True)
    y = np.asarray(inputs.y).reshape(bound.y_shape)
    if not np.allclose(value, y, rtol=1e-6, atol=0):
        raise ValueError(
            f"the site {bound.observed!r} must observe y as it is. For obs=log(y) use a LogNormal, or "
            "transform y before the fit"
        )
    is_possible = np.asarray(is_possible).reshape(len(y), -1).all(axis=1)
    if not is_possible.all():
        row, others = np.argmin(is_possible), np.sum(~is_possible) - 1
        ends = " and ".join(f"{limit:g}" for limit in bound.limits)
        allowed = ("whole numbers" if bound.is_discrete else "values") + f" bounded by {ends}" * bool(ends)
        advice = ""
        if np.isin(y[row], bound.limits).any():
            advice = ", and none on a bound" + ". For zeros, see noise.ZeroInflated" * (bound.limits == (0,))
        rest = f", and {others} more rows are ruled out" * bool(others)
        raise ValueError(f"y is {y[row]} at row {row}{rest}: {likelihood} takes {allowed}{advice}")
    function = np.asarray(function)[np.arange(len(y)) // 2]
    if np.isfinite(function).all() and not np.allclose(moved, function, 1e-6, 1e-6 * np.ptp(function)):
        raise ValueError(
            "the NumPyro model gives a row another value when the other rows change, as x - x.mean() or a "
            "cumulative sum would. Work out such things before the fit, and pass them in X"
        )


def check_new_rows(bound: BoundProgram, state: running.SiteValues, X: Array, y: Array) -> None:
    if _has_indices(bound):
        check_indices(_index_error(bound, state, X, y))
        if (X == _NO_CODE).any():
            check_indices(_index_error(bound, state, _far_off(X), y), is_of_no_code=True)


def _far_off(X: Array) -> Array:
    """As an index -1 is the last element, so it is moved to where the check will see it."""
    return np.where(X == _NO_CODE, -(2.0**30), X)


@lru_cache(maxsize=128)
def _has_indices(bound: BoundProgram) -> bool:
    return bool(bound.flows(bound.row_log_likelihood).looked_up)


@partial(jax.jit, static_argnums=0)
def _index_error(
    bound: BoundProgram, state: running.SiteValues, X: jax.Array, y: jax.Array
) -> checkify.Error:
    def function() -> jax.Array:
        return running.run(bound, state, X, y, jax.random.key(0)).function

    return checkify.checkify(function, checkify.index_checks)()[0]


def check_indices(error: checkify.Error, is_of_no_code: bool = False) -> None:
    """JAX answers an index past the end with the last element."""
    if message := error.get():
        fault = (
            "an index from a -1 in X, which is pandas' code for a missing label."
            if is_of_no_code
            else message.strip()
        )
        raise ValueError(
            f"the NumPyro model has {fault} Codes for groups run from 0 to one below their number"
        )


@partial(jax.jit, static_argnums=0)
def _probe(bound: BoundProgram, inputs: Inputs, free: dict[str, AnyArray]) -> PyTree:
    # NumPyro's own transforms may index past the end, so they run before the check.
    inputs = inputs._replace(known=inputs.known | bound.recorded(bound.trace(inputs, free)))

    def measure() -> tuple[PyTree, ...]:
        trace = bound.trace(inputs, {})
        site, rows = trace[bound.observed], jnp.arange(len(inputs.X)) // 2
        function, (distribution, counts) = bound.function_in(trace), sites.bare(site)
        is_possible = sites.predictive(site).support(site["value"])
        if not distribution.event_dim:  # a Beta's support has its ends, but its density does not
            is_at_limit = jnp.isin(site["value"], jnp.array(bound.limits))
            is_possible &= ~is_at_limit | jnp.isfinite(distribution.log_prob(site["value"]))
        # A bound that a latent site sets may only need moving, and a masked value does not count.
        if distribution.event_dim or _has_moving_support(bound):
            is_possible = jnp.ones(bound.y_shape, bool)
        if bound.has_row_latents:
            return site["value"], is_possible | (counts == 0), function, function[rows]
        shuffled = Inputs(inputs.X[rows], inputs.y[rows], None, inputs.known)
        return (
            site["value"],
            is_possible | (counts == 0),
            function,
            bound.function_in(bound.trace(shuffled, {})),
        )

    return checkify.checkify(measure, checkify.index_checks)()


def _has_moving_support(bound: BoundProgram) -> bool:
    flow = bound.flows(lambda trace: jax.tree.leaves(sites.predictive(trace[bound.observed]).support))
    return bool(merged(flow).sources - {INPUTS, TARGETS})
