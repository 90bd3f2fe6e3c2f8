"""A program run on new rows at one draw of its latent sites."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

from bayesreg.program import sites
from bayesreg.program.bound import BoundProgram, Inputs, Trace, Values
from bayesreg.program.fisher import parametrization_of
from bayesreg.program.split import split_of
from bayesreg.runtime.typing import AnyArray, PyTree

# Over which a row's density is averaged if it has a latent of its own. With 32, LOO lost 0.04 a row.
_LATENT_DRAWS = 256


class SiteValues(NamedTuple):
    """Values by site. With a `tangent`, the weights are unconstrained, as a mode and a move from it."""

    known: dict[str, Any]
    tangent: tuple[Values, Values] | None = None


class Evaluation(NamedTuple):
    """The function, the distribution of a new y, and a run whose observed site has that distribution."""

    function: jax.Array
    distribution: dist.Distribution
    trace: Trace

    def mean(self, shape: tuple[int, ...]) -> jax.Array:
        """That of y; or its centre, if it has no mean."""
        try:
            mean = jnp.broadcast_to(sites.moment(self.distribution, "mean"), shape)
        except NotImplementedError:
            return jnp.full(shape, jnp.nan)
        return jnp.where(jnp.isfinite(mean), mean, getattr(self.distribution, "loc", mean))

    def simulated(self, key: jax.Array) -> jax.Array:
        shape = self.function.shape
        return self.distribution.expand(shape[: len(shape) - self.distribution.event_dim]).sample(key)


def run(bound: BoundProgram, state: SiteValues, X: jax.Array, y: jax.Array, key: jax.Array) -> Evaluation:
    """Sites that `state` lacks are drawn afresh. The distribution does not depend on y."""

    def trace_at(free: Values, **known: jax.Array) -> Trace:
        return bound.trace(Inputs(X, y, None, state.known | known), free, key)

    if state.tangent is None:
        trace = trace_at({})
        return Evaluation(bound.function_in(trace), sites.predictive(trace[bound.observed]), trace)
    (mode, move), is_by_function = state.tangent, split_of(bound).through == "function"

    def linearised(free: dict[str, AnyArray]) -> PyTree:
        trace = trace_at(free)
        distribution = sites.bare(trace[bound.observed]).distribution
        family: Any = parametrization_of(distribution)
        parameters = () if is_by_function else family.parameters(distribution)
        return bound.function_in(trace), tuple(jnp.asarray(part, float) for part in parameters)

    f, parameters = jax.tree.map(jnp.add, *jax.jvp(linearised, (mode,), (move,)))
    if is_by_function:
        trace = trace_at(mode, **{str(bound.function): f})
        return Evaluation(f, sites.predictive(trace[bound.observed]), trace)
    trace = trace_at(mode)
    site = trace[bound.observed]
    distribution, counts = sites.bare(site)
    distribution = parametrization_of(distribution).rebuilt(distribution, *parameters)  # type: ignore[union-attr]
    scale = jnp.broadcast_to(counts, f.shape)[(..., *[0] * distribution.event_dim)]
    trace[bound.observed] = site | {"fn": distribution, "scale": scale}
    return Evaluation(f, distribution, trace)


def log_likelihood(
    bound: BoundProgram, state: SiteValues, X: jax.Array, y: jax.Array, key: jax.Array
) -> jax.Array:
    """Each row's, from every site that observes it."""

    def of_rows(X: jax.Array, y: jax.Array, key: jax.Array) -> jax.Array:
        return bound.row_log_likelihood(run(bound, state, X, y, key).trace)

    def once(key: jax.Array) -> jax.Array:
        if not bound.pooled:
            return of_rows(X, y, key)
        return jax.vmap(lambda x, value: of_rows(x[None], value[None], key)[0])(X, y)

    if not bound.has_row_latents:
        return once(key)
    terms = jax.vmap(once)(jax.random.split(key, _LATENT_DRAWS))
    return jax.nn.logsumexp(terms, axis=0) - jnp.log(_LATENT_DRAWS)
