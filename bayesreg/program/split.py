"""Which sites of a program are weights and which hyperparameters, and how the weights reach y."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, TypeVar

import jax
import numpy as np
import numpyro.distributions as dist

from bayesreg.data.tables import Array
from bayesreg.program import sites
from bayesreg.program.bound import INPUTS, BoundProgram, Latent, Trace, Values
from bayesreg.program.dataflow import Flow, merged
from bayesreg.program.fisher import parametrization_of
from bayesreg.runtime.typing import PyTree

_NORMAL = (dist.Normal, dist.MultivariateNormal)
# A larger site that only shapes the noise is the weights of a model for the noise.
_MOST_IN_A_NOISE_SITE = 16
MOST_TO_PROBE = 24  # each hyperparameter costs a fit of the weights, at every step

_Array = TypeVar("_Array", np.ndarray, jax.Array)


@jax.tree_util.register_static
@dataclass(frozen=True)
class Split:
    """Weights and hyperparameters are each one flat vector of unconstrained values.

    Of the hyperparameters, `in_function` enter the function itself, as the scale of a non-centred effect
    does, and `in_noise` enter only the rest of the likelihood.

    The likelihood's curvature is pulled back `through` the "parameters" of y's distribution (those numbered
    in `varying`), or through the "function" if that distribution is not known. Otherwise it is the Hessian.
    """

    bound: BoundProgram
    weights: tuple[Latent, ...]
    hyperparameters: tuple[Latent, ...]
    in_function: frozenset[str]
    in_noise: frozenset[str]
    through: Literal["parameters", "function"] | None
    varying: tuple[int, ...]
    is_network: bool
    is_linear: bool
    is_location: bool
    has_lookups: bool
    has_heavy_tails: bool
    heavy_tailed_priors: tuple[str, ...]
    is_quadratic: bool

    @property
    def has_smooth_marginal(self) -> bool:
        """Whether the weights have one mode that can be tracked, for few enough hyperparameters to probe."""
        return not self.is_network and 0 < sum(site.size for site in self.hyperparameters) <= MOST_TO_PROBE

    @property
    def is_linked(self) -> bool:
        """Whether the curvature passes through the logarithm or the logit of y's mean."""
        return self.through == "parameters" and not self.is_location

    @property
    def weight_count(self) -> int:
        return sum(site.size for site in self.weights)

    @property
    def is_linearized(self) -> bool:
        """Whether draws from a Gaussian around the mode should predict through the tangent there."""
        is_curved = self.through == "parameters" and self.is_location and not self.is_linear
        return (self.is_network or is_curved) and not self.bound.has_row_latents

    def among_hyperparameters(self, names: Collection[str]) -> Array:
        """A mask for the flat hyperparameters."""
        return np.array([s.name in names for s in self.hyperparameters for _ in range(s.size)], bool)

    def free(self, weights: _Array, hyperparameters: _Array) -> dict[str, _Array]:
        return unflattened(self.weights, weights) | unflattened(self.hyperparameters, hyperparameters)


def unflattened(latent: tuple[Latent, ...], flat: _Array) -> dict[str, _Array]:
    ends = np.cumsum([site.size for site in latent]).tolist()
    spans = zip(latent, ends, strict=True)
    return {s.name: flat[..., end - s.size : end].reshape(flat.shape[:-1] + s.shape) for s, end in spans}


def flattened(latent: tuple[Latent, ...], values: Values) -> Any:
    return np.concatenate([np.zeros(0), *(np.ravel(values[site.name]) for site in latent)])


@lru_cache(maxsize=128)
@jax.enable_x64(True)
def split_of(bound: BoundProgram) -> Split:
    facts: dict[str, PyTree] = {}

    def measure(trace: Trace) -> dict[str, PyTree]:
        distribution = sites.bare(trace[bound.observed]).distribution
        facts["family"] = family = parametrization_of(distribution)
        facts["heavy"] = {
            name
            for name in [bound.observed, *(site.name for site in bound.latent)]
            if getattr(parametrization_of(sites.bare(trace[name]).distribution), "step_weight", None)
        }
        priors = {site.name: sites.bare(trace[site.name]).distribution for site in bound.latent}
        facts["normal"] = {name for name, prior in priors.items() if type(prior) in _NORMAL}
        facts["normal"] |= {bound.observed} if type(distribution) in _NORMAL else set()
        placed = {name: prior for name, prior in priors.items() if hasattr(prior, "loc")}
        return {
            "centres": {name: prior.loc for name, prior in placed.items()},
            "widths": [
                leaf for prior in placed.values() for leaf in jax.tree.leaves(prior) if leaf is not prior.loc
            ],
            "function": bound.function_in(trace),
            "parameters": family.parameters(distribution) if family else (),
            "likelihood": bound.row_log_likelihood(trace),
            "priors": {site.name: sites.log_density(trace[site.name]) for site in bound.latent},
        }

    flow, family = bound.flows(measure), facts["family"]
    function = flow["function"]
    names = _stated(bound) if bound.program.hyperparameters is not None else _found(bound, flow)
    weights = tuple(site for site in bound.latent if site.name not in names)
    if not weights:
        raise ValueError(
            f"the NumPyro model has no weights: its latent sites, {sorted(names)}, all count as "
            "hyperparameters, and a numpyro.param is not fitted. Name the hyperparameters, in "
            "Program(model, hyperparameters=[...]), or use NUTS()"
        )
    moving = frozenset(site.name for site in weights)
    through: Any = "parameters" if family else None
    if (not family or len(bound.likelihood) > 1) and _passes_through_function(bound, moving):
        through = "function"
    is_network = _is_network(function, weights)
    if is_network and through is None:
        raise ValueError(
            "the NumPyro model has a network, so this backend needs the one site through which the weights "
            'reach y. Put that value in numpyro.deterministic("f", ...), in the shape of y, or use NUTS()'
        )
    pulled = merged(flow["parameters"]) if through == "parameters" else function
    has_products = any(p.first.sources & moving and p.second.sources & moving for p in pulled.products)
    is_linear, varying = not (pulled.nonlinear & moving or has_products), _varying(flow, moving)
    centres, widths = merged(flow["centres"]), merged(flow["widths"])
    is_normal = {*moving, *bound.likelihood} <= facts["normal"] and not (
        centres.nonlinear | widths.sources
    ) & moving
    in_function = frozenset(names & _placing(flow))
    return Split(
        bound,
        weights,
        tuple(site for site in bound.latent if site.name in names),
        in_function,
        frozenset(names & flow["likelihood"].sources) - in_function,
        through,
        varying,
        is_network,
        is_linear=is_linear,
        is_location=bool(family and family.is_location),
        has_lookups=bool(function.looked_up & moving) or bound.has_row_latents,
        has_heavy_tails=bool(facts["heavy"] & {bound.observed, *moving}),
        heavy_tailed_priors=tuple(sorted(facts["heavy"] & moving)),
        is_quadratic=is_linear and is_normal and varying == (0,) and not bound.has_factors,
    )


def _varying(flow: dict[str, PyTree], weights: frozenset[str]) -> tuple[int, ...]:
    return tuple(at for at, parameter in enumerate(flow["parameters"]) if parameter.sources & weights) or (0,)


def _stated(bound: BoundProgram) -> set[str]:
    names, latent = set(bound.program.hyperparameters or ()), [site.name for site in bound.latent]
    if unknown := names - set(latent):
        raise ValueError(f"hyperparameters names {sorted(unknown)}, but the latent sites are {latent}")
    return names


def _placing(flow: dict[str, PyTree]) -> frozenset[Hashable]:
    """What moves the function. A constant shape such as a Gamma's cancels out of a mean written with it."""
    shapes = merged([part for part in flow["parameters"][1:] if INPUTS not in part.sources])
    has_rows = INPUTS in flow["function"].sources
    return flow["function"].sources - (shapes.sources if has_rows else frozenset())


def _found(bound: BoundProgram, flow: dict[str, PyTree]) -> set[str]:
    latent, placing = {site.name: site for site in bound.latent}, _placing(flow)
    parents = {name: (flow["priors"][name].sources - {name}) & latent.keys() for name in latent}
    names = set()
    for name, site in latent.items():
        if name not in placing:
            is_many = bool(parents[name]) or site.size > _MOST_IN_A_NOISE_SITE
            is_weight = name in flow["likelihood"].sources and is_many and not site.is_constrained
            # The common mean of some effects is integrated with them, as restricted maximum likelihood does.
            is_centre = name in merged(flow["centres"]).linear - merged(flow["widths"]).sources
            is_weight |= is_centre and not site.is_constrained and name not in flow["likelihood"].sources
        else:
            is_weight = not _scales_another(site, latent, flow["function"])
            children = [child for child in latent if name in parents[child] and child in placing]
            if is_weight and site.is_constrained and children:
                raise ValueError(
                    f"the site {name!r} sets the prior of {children[0]!r} and also enters the function, "
                    "so it could be a weight or a hyperparameter. Say which, in "
                    "Program(model, hyperparameters=[...])"
                )
        names |= set() if is_weight else {name}
    return names


def _scales_another(site: Latent, latent: dict[str, Latent], function: Flow) -> bool:
    """Whether it multiplies a vector of standard effects, as tau does in the non-centred ``tau * z``.

    The joint mode of the two is of no use: it has tau as large as it may be, and no shrinkage.
    """
    return any(
        not other.is_constrained and other.size > 1 and (site.is_constrained or other.size > site.size)
        for product in function.products
        if site.name in product.first.sources and INPUTS not in product.first.sources
        for other in (latent[name] for name in latent if name in product.second.linear and name != site.name)
    )


def _passes_through_function(bound: BoundProgram, weights: frozenset[str]) -> bool:
    if bound.function is None or bound.pooled:
        return False
    return not bound.flows(bound.row_log_likelihood, bound.function).sources & weights


def _is_network(function: Flow, weights: tuple[Latent, ...]) -> bool:
    """Whether one array of weights combines features that are nonlinear in an array of weights."""
    arrays = {site.name for site in weights if site.size > 1} - function.looked_up
    for features, mixing, is_matrix_product in function.products:
        inner, outer = features.nonlinear & arrays, mixing.linear & arrays
        if INPUTS in features.sources and inner and (outer if is_matrix_product else outer - inner):
            return True
    return False
