"""A NumPyro program bound to the shapes of some data, with the role of each site worked out."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from numpyro import handlers, primitives
from numpyro.distributions import MaskedDistribution
from numpyro.distributions.transforms import IdentityTransform, IndependentTransform, biject_to

from bayesreg.data.dataset import Dataset
from bayesreg.data.fields import Fields
from bayesreg.data.tables import Array
from bayesreg.data.typing import NumPyroModel
from bayesreg.model.handlers import HANDLER_LOCK, written_in_jax
from bayesreg.model.model import count_rows
from bayesreg.model.noise.base import bounds_of
from bayesreg.model.program import INPUT_GAIN, INPUT_MEAN, RAW_INPUTS, Program
from bayesreg.program import sites
from bayesreg.program.dataflow import flows, merged
from bayesreg.program.fisher import parametrization_of
from bayesreg.runtime.typing import AnyArray, Numeric, PyTree

Trace = dict[str, sites.Site]
Values = Mapping[str, Any]
INPUTS, TARGETS = 0, 1  # the labels of X and y among the sites' names, in a `Flow`


class Inputs(NamedTuple):
    """The data, and values for sites that are held; none of it is compiled in.

    `row_weights` is None where all are one.
    """

    X: Any
    y: Any
    row_weights: AnyArray | None
    known: dict[str, Any]


def uneven_weights(data: Dataset) -> Array | None:
    return None if (data.row_weights == 1).all() else data.row_weights


@dataclass(frozen=True)
class Latent:
    """A latent site. `shape` is that of its unconstrained value."""

    name: str
    shape: tuple[int, ...]
    is_constrained: bool
    is_by_row: bool

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class BoundProgram:
    """Hashable, so that it keys compiled code. Its methods take X and y as matrices.

    The likelihood is the sum of the sites `by_row`, which have a term for each row, and of those that are
    `pooled` over the rows. `derived` are the deterministic sites worth keeping with the draws. `unobserved`
    is what `obs_mask` adds for the rows that it hides, which nothing needs. `networks` names each
    `latent_function`, and `limits` are the fixed bounds on y.
    """

    program: Program
    fields: Fields
    x_shape: tuple[int, ...]
    y_shape: tuple[int, ...]
    observed: str = ""
    function: str | None = None
    latent: tuple[Latent, ...] = ()
    by_row: tuple[str, ...] = ()
    pooled: tuple[str, ...] = ()
    derived: tuple[str, ...] = ()
    unobserved: tuple[str, ...] = ()
    networks: tuple[str, ...] = ()
    is_discrete: bool = False
    has_factors: bool = False
    limits: tuple[float, ...] = ()

    def __call__(self, X: AnyArray, y: AnyArray, sample_weight: AnyArray | None = None) -> None:
        y = y.reshape(len(X), *self.y_shape[1:])
        with (
            _Observing(self.by_row, sample_weight),
            handlers.block(hide_fn=lambda site: site.get("name") in self.unobserved),
            handlers.substitute(data=dict.fromkeys(self.unobserved, y)),
        ):
            self.program(self.fields.unpack(X), y)

    @property
    def likelihood(self) -> tuple[str, ...]:
        return (*self.by_row, *self.pooled)

    @property
    def has_row_latents(self) -> bool:
        return any(site.is_by_row for site in self.latent)

    def trace(self, inputs: Inputs, free: Values, key: jax.Array | None = None) -> Trace:
        """A run at these unconstrained values. With a `key`, the sites that have none are drawn."""

        def value(site: sites.Site) -> Numeric | None:
            if site["type"] == "sample" and site["name"] in free:
                return biject_to(site["fn"].support)(free[site["name"]])
            return inputs.known.get(site["name"])

        program = handlers.substitute(self if key is None else handlers.seed(self, key), substitute_fn=value)
        with HANDLER_LOCK:
            return handlers.trace(program).get_trace(inputs.X, inputs.y, inputs.row_weights)

    @property
    def kept(self) -> tuple[str, ...]:
        return (*(site.name for site in self.latent), *self.derived)

    def recorded(self, trace: Trace) -> dict[str, jax.Array]:
        return {name: trace[name]["value"] for name in self.kept}

    def function_in(self, trace: Trace) -> jax.Array:
        """The regression function, in the shape of the observed site."""
        if self.function is not None:
            return trace[self.function]["value"]
        site = trace[self.observed]
        distribution = sites.predictive(site)
        is_heavy_tailed = getattr(parametrization_of(distribution), "step_weight", None)
        return jnp.broadcast_to(
            distribution.loc if is_heavy_tailed else sites.moment(distribution, "mean"), site["value"].shape
        )

    def row_log_likelihood(self, trace: Trace) -> jax.Array:
        """For each row. The `pooled` sites are counted too, which is right if the trace is of one row."""
        rows = len(trace[self.observed]["value"])
        terms = [sites.log_density(trace[name]).reshape(rows, -1).sum(axis=1) for name in self.by_row]
        return sum([*terms[1:], *(sites.log_density(trace[name]).sum() for name in self.pooled)], terms[0])

    def flows(self, measure: Callable[[Trace], PyTree], *held: str) -> PyTree:
        """What the arrays of ``measure(trace)`` depend on. The deterministic sites `held` are sources too."""
        shapes = {site.name: site.shape for site in self.latent} | dict.fromkeys(held, self.y_shape)

        def run(given: Mapping[Any, PyTree]) -> PyTree:
            inputs = Inputs(given[INPUTS], given[TARGETS], None, {name: given[name] for name in held})
            return measure(self.trace(inputs, given))

        labelled: dict[Any, PyTree] = {**shapes, INPUTS: self.x_shape, TARGETS: self.y_shape}
        return flows(run, {label: jax.ShapeDtypeStruct(shape, float) for label, shape in labelled.items()})


class _Observing(primitives.Messenger):
    def __init__(self, names: tuple[str, ...], sample_weight: AnyArray | None) -> None:
        super().__init__()
        self.names, self.sample_weight = names, sample_weight

    def process_message(self, site: sites.Site) -> None:
        if (
            site["type"] == "sample"
            and site["is_observed"]
            and sites.is_categorical(sites.bare(site).distribution)
        ):
            site["value"] = jnp.asarray(site["value"], int)  # y is held as floats, and these index with it
        if site["type"] == "sample" and site["name"] in self.names and self.sample_weight is not None:
            count_rows(self.sample_weight, len(_batch_shape(site))).process_message(site)


def _batch_shape(site: sites.Site) -> tuple[int, ...]:
    shape = jnp.shape(site["value"])
    return jnp.broadcast_shapes(shape[: len(shape) - site["fn"].event_dim], site["fn"].batch_shape)


class _Seen(NamedTuple):
    """`shape` is unconstrained for a latent site, and that of the log density for an observed one."""

    kind: str
    shape: tuple[int, ...]
    is_constrained: bool = False
    is_discrete: bool = False
    limits: tuple[float, ...] = ()


def _observed(site: sites.Site) -> _Seen:
    support = site["fn"].support
    limits = tuple(filter(math.isfinite, bounds_of(support)))
    return _Seen("observed", _batch_shape(site), False, support.is_discrete, limits)


def bind(program: NumPyroModel, data: Dataset, x_shape: tuple[int, ...] | None = None) -> BoundProgram:
    """`x_shape` is given if the program reads scaled inputs, as a matrix, and not the user's own."""
    fields = Fields() if x_shape else data.fields
    y_shape = data.shaped_like_y(data.y).shape
    return _with_roles(BoundProgram(Program.of(program), fields, x_shape or data.X.shape, y_shape))


@lru_cache(maxsize=128)
@jax.enable_x64(True)
def _with_roles(blank: BoundProgram) -> BoundProgram:
    rows = blank.x_shape[0]
    seen = _survey(blank, rows)
    try:
        longer = _survey(blank, rows + 1)
    except (TypeError, ValueError, AssertionError, IndexError) as error:
        raise ValueError(
            "the NumPyro model runs only for the number of rows that it was fitted to. Take the size of each "
            "plate over the rows from X, and pass everything that has a value for each row in X"
        ) from error
    growing = {name for name in seen if name not in longer or longer[name].shape != seen[name].shape}

    def named(kind: str) -> list[str]:
        return [name for name, site in seen.items() if site.kind == kind]

    latent = [Latent(name, *seen[name][1:3], name in growing) for name in named("latent")]
    blank = replace(blank, latent=tuple(latent), unobserved=tuple(named("unobserved")))
    uses = blank.flows(
        lambda trace: {
            name: (trace[name]["value"], sites.log_density(trace[name])) for name in named("observed")
        }
    )
    observed = _observed_site(blank.program, seen, [n for n in uses if TARGETS in uses[n][0].sources])
    of_data = [name for name in named("observed") if {INPUTS, TARGETS} & merged(uses[name]).sources]
    by_row = [name for name in of_data if name in growing and seen[name].shape[0] == rows]
    constants = (f"/{INPUT_MEAN}", f"/{INPUT_GAIN}")
    return replace(
        blank,
        observed=observed,
        function=_function_site(blank, seen),
        by_row=tuple(by_row),
        pooled=tuple(name for name in of_data if name not in by_row),
        derived=tuple(n for n in named("deterministic") if n not in growing and not n.endswith(constants)),
        networks=tuple(n.rpartition("/")[0] for n in named("deterministic") if n.endswith(f"/{RAW_INPUTS}")),
        has_factors=len(of_data) < len(named("observed")),
        limits=seen[observed].limits,
        is_discrete=seen[observed].is_discrete,
    )


def _observed_site(program: Program, seen: Mapping[str, _Seen], of_y: list[str]) -> str:
    wanted = program.observed or "y"
    found = [name for name in (wanted, f"{wanted}_observed") if name in of_y]
    if found or (program.observed is None and len(of_y) == 1):
        return (found or of_y)[0]
    if program.observed is not None:
        raise ValueError(f"observed={wanted!r} must name a site with obs=y; those are {of_y}")
    if of_y:
        raise ValueError(f"the sites {of_y} all observe y; name the one to predict, in Program(observed=...)")
    raise ValueError(f"the NumPyro model has no sample site with obs=y; its sites are {list(seen)}")


def _function_site(bound: BoundProgram, seen: Mapping[str, _Seen]) -> str | None:
    name = bound.program.function or "f"
    deterministic = [name for name, site in seen.items() if site.kind == "deterministic"]
    if name not in deterministic:
        if bound.program.function is None:
            return None
        raise ValueError(f"function={name!r} must name a deterministic site; those are {deterministic}")
    if seen[name].shape != bound.y_shape:
        raise ValueError(f'the site "{name}" has shape {seen[name].shape}, but y has {bound.y_shape}')
    return name


def _survey(blank: BoundProgram, rows: int) -> dict[str, _Seen]:
    """Each site, in the order of the program, from a run on shapes alone."""
    latent: dict[str, _Seen] = {}
    found: dict[str, _Seen] = {}

    def placeholder(site: sites.Site) -> Numeric | None:
        if site["type"] != "sample" or site["is_observed"]:
            return None
        if site["name"].endswith("_unobserved") and isinstance(site["fn"], MaskedDistribution):
            latent[site["name"]] = _Seen("unobserved", ())
            return jnp.zeros((rows, *blank.y_shape[1:]))
        if site["fn"].support.is_discrete:
            raise ValueError(
                f"the site {site['name']!r} is discrete, and every backend needs gradients. Sum it out, as "
                "NumPyro's MixtureSameFamily does"
            )
        transform = biject_to(site["fn"].support)
        shape = transform.inverse_shape(site["fn"].shape(site["kwargs"].get("sample_shape", ())))
        inner = transform
        while isinstance(inner, IndependentTransform):
            inner = inner.base_transform
        latent[site["name"]] = _Seen("latent", tuple(shape), not isinstance(inner, IdentityTransform))
        return transform(jnp.zeros(shape))

    def run(X: jax.Array, y: jax.Array) -> None:
        trace = handlers.trace(handlers.substitute(blank, substitute_fn=placeholder)).get_trace(X, y)
        for name, site in trace.items():
            if site["type"] == "sample":
                found[name] = latent.get(name) or _observed(site)
            elif site["type"] == "deterministic":
                found[name] = _Seen("deterministic", jnp.shape(site["value"]))

    with written_in_jax(), HANDLER_LOCK:
        jax.eval_shape(
            run, *(jax.ShapeDtypeStruct((rows, *s[1:]), float) for s in (blank.x_shape, blank.y_shape))
        )
    return found
