"""Where the search of a program begins, when nothing but its priors says what units it is in."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.distributions.transforms import biject_to

from bayesreg.data.tables import Array
from bayesreg.inference.general.search import Search
from bayesreg.inference.program_problem import ProgramProblem
from bayesreg.model.handlers import HANDLER_LOCK
from bayesreg.program import sites
from bayesreg.program.bound import BoundProgram, Inputs
from bayesreg.program.split import flattened, split_of
from bayesreg.results.fit import Fit
from bayesreg.runtime.run import Run
from bayesreg.runtime.typing import AnyArray, Numeric, PyTree

# In prior deviations, or in units if those are less. Hidden units must differ, and a product of two
# parameters must leave its saddle at zero.
_NETWORK_JITTER, _FIRST_JITTER, _RESTART_JITTER = 0.8, 0.1, 1.0
_WEAK_PRIOR = 2e-3  # its power while a network finds the rough shape
_NOISE_STEPS, _MOST_WIDENINGS, _ATTEMPTS = 60, 40, 20  # the first two span any choice of units
# A start needs only the rough shape: its rounds, their steps, and the least gain for each observation.
_ROUGH_ROUNDS, _ROUGH_STEPS, _ROUGH_GAIN = 20, 5, 0.01


def _finite_or(fallback: jax.Array, *attempts: Callable[[], Numeric]) -> jax.Array:
    """The last of the attempts that NumPyro implements and that is finite."""
    for attempt in attempts:
        with suppress(NotImplementedError, ImportError, AttributeError):
            found = jnp.broadcast_to(attempt(), fallback.shape)
            fallback = jnp.where(jnp.isfinite(found), found, fallback)
    return fallback


@partial(jax.jit, static_argnums=0)
def _typical(
    bound: BoundProgram, inputs: Inputs, given: Mapping[str, AnyArray]
) -> tuple[Mapping[str, AnyArray], ...]:
    """Each latent site's unconstrained prior median, or the `given` value; and its spread, if under one."""
    latent, centres, spreads = {site.name: site for site in bound.latent}, {}, {}

    def value(site: sites.Site) -> Numeric | None:
        if site["type"] != "sample" or site["name"] not in latent:
            return inputs.known.get(site["name"])
        name, prior, transform = site["name"], sites.bare(site).distribution, biject_to(site["fn"].support)
        zeros = jnp.zeros(latent[name].shape)

        def free(constrained: Numeric) -> jax.Array:
            return transform.inv(jnp.broadcast_to(constrained, transform.forward_shape(zeros.shape)))

        attempts = [lambda: free(prior.mean), lambda: free(prior.icdf(0.5))]
        centres[name] = free(given[name]) if name in given else _finite_or(zeros, *attempts)
        spreads[name] = zeros + 1
        if not latent[name].is_constrained:
            spreads[name] = jnp.minimum(_finite_or(zeros + 1, lambda: jnp.sqrt(prior.variance)), 1)
        return transform(centres[name])

    with HANDLER_LOCK:
        handlers.substitute(bound, substitute_fn=value)(inputs.X, inputs.y)
    return centres, spreads


def given_values(init: PyTree, problem: ProgramProblem) -> dict[str, Array]:
    """A backend's `init`, as values by site."""
    if init is None:
        return {}
    values = getattr(init.posterior, "mode", None) if isinstance(init, Fit) else init
    if not isinstance(values, Mapping):
        raise TypeError(
            "init for a NumPyro model must be a dict of values by site, or its fit by an optimising backend"
        )
    latent = {site.name: site for site in problem.bound.latent}
    if isinstance(init, Fit):
        values = {name: value for name, value in values.items() if name in latent}
    for name, value in values.items():
        if name not in latent:
            raise ValueError(f"init has {name!r}, but the latent sites are {list(latent)}")
        if not np.isfinite(value).all():
            raise ValueError(f"init[{name!r}] is not finite")
        if not latent[name].is_constrained and np.shape(value) not in ((), latent[name].shape):
            raise ValueError(
                f"init[{name!r}] has shape {np.shape(value)}, but the site has {latent[name].shape}"
            )
    return {name: np.asarray(value, float) for name, value in values.items()}


def begin(
    problem: ProgramProblem,
    init: PyTree,
    run: Run,
    restart: int = 0,
    on_step: Callable[[], object] = lambda: None,
) -> Search:
    """A search with its weights fitted roughly, the noise to match, and its priors at typical widths."""
    split, rng = split_of(problem.bound), run.rng(restart)
    given = {} if restart and split.is_network else given_values(init, problem)
    seeded = given or problem.seeds(rng, restart)
    centres, spreads = jax.device_get(_typical(problem.bound, problem.inputs, seeded))
    if outside := [name for name in given if not np.isfinite(centres[name]).all()]:
        raise ValueError(f"init[{outside[0]!r}] must lie within the bounds of that site's prior")
    is_array = np.array([site.size > 1 for site in split.weights for _ in range(site.size)])
    jitter = np.where(
        is_array & split.is_network, _NETWORK_JITTER, _RESTART_JITTER if restart else _FIRST_JITTER
    )
    if not (restart and given):
        jitter *= flattened(
            split.weights, {s.name: np.full(s.shape, s.name not in seeded) for s in split.weights}
        )
    for attempt in range(_ATTEMPTS):
        moves = (
            (jitter + attempt / 4) * flattened(split.weights, spreads) * rng.normal(size=split.weight_count)
        )
        weights = flattened(split.weights, centres) + moves
        search = Search(problem, weights, flattened(split.hyperparameters, centres), on_step)
        if np.isfinite(search.point.values).all():
            break
    else:
        raise ValueError(
            "the NumPyro model's density is not finite near the middle of its priors. Give each deviation "
            "or rate a prior on positive numbers, such as HalfNormal; or give a start, as in "
            "Evidence(init={'rate': 2.0})"
        )
    noise = split.among_hyperparameters(split.in_noise - given.keys())
    _fit_noise(search, noise)
    if not split.is_network:
        _fit_roughly(search, noise, run)
        if split.is_linear and split.weight_count < search.count / 2:
            _fit_priors_to_weights(search, ~split.among_hyperparameters({*split.in_function, *given}))
        _widen_priors(search, ~split.among_hyperparameters({*split.in_noise, *given}))
    elif not all(site.name in given for site in split.weights if site.size > 1):
        _fit_roughly(search, noise, run, only=~is_array)  # an offset would otherwise pass for noise
        search.reset_damping()
        search.move_to(search.point.weights, search.hyperparameters, _WEAK_PRIOR)
        search.descend(4)
        search.move_to(search.point.weights, search.hyperparameters, 1.0)
    return search


def _fit_noise(search: Search, noise: Array) -> float:
    """Without the weights' prior, which a site that also sets it would shrink onto the starting weights."""
    search.move_to(search.point.weights, search.hyperparameters, power=0.0)
    gain = search.update(noise, steps=_NOISE_STEPS)
    search.move_to(search.point.weights, search.hyperparameters, power=1.0)
    return gain


def _widen_priors(search: Search, among: Array) -> None:
    """Until the data count as much. Under a far tighter prior the evidence is flat, or has a false peak."""
    # A wider prior lowers the curvature, unless its scale multiplies the weights.
    sign = np.where(search.split.among_hyperparameters(search.split.in_function), 1, -1) * among
    for _ in range(_MOST_WIDENINGS if among.any() else 0):
        if search.data_for_prior() >= 1:
            break
        slope = sign * search.slopes(search.mode()).volume
        if not np.abs(slope).max() > 0:
            break
        search.move_to(search.point.weights, search.hyperparameters + slope / np.abs(slope).max())
        search.descend(1)


def _fit_priors_to_weights(search: Search, among: Array) -> None:
    """If the priors are too tight and the rows are plenty, set them from a fit that all but ignores them."""
    ratio = search.data_for_prior()
    if ratio < 1 and among.any():
        search.move_to(search.point.weights, search.hyperparameters, power=ratio / 10)
        search.descend(3, enough=1e-3)
        search.move_to(search.point.weights, search.hyperparameters, power=1.0)
        search.update(among, steps=_NOISE_STEPS)


def _fit_roughly(search: Search, noise: Array, run: Run, only: Array | None = None) -> None:
    """Steps with the priors' widths held. The noise follows unless the weights could fit it all."""
    moving = search.split.weight_count if only is None else only.sum()
    for _ in range(_ROUGH_ROUNDS if moving else 0):
        gain = search.descend(_ROUGH_STEPS, only, enough=1e-3)
        if moving < search.count / 2:
            gain += _fit_noise(search, noise)
        if gain < _ROUGH_GAIN * search.count or run.is_out_of_time():
            break
