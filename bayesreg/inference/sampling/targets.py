"""The densities that samplers move on: NumPyro programs, flattened to one unconstrained vector."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.distributions.transforms import biject_to
from numpyro.infer.util import potential_energy

from bayesreg.data.tables import Array
from bayesreg.data.typing import NumPyroModel
from bayesreg.model.handlers import HANDLER_LOCK
from bayesreg.program import sites as reading
from bayesreg.program.bound import BoundProgram, Inputs, Trace
from bayesreg.program.sites import Site
from bayesreg.runtime.typing import AnyArray, Numeric, PyTree

_FAR = 100.0  # stands for an infinite unconstrained value, from which no chain could move

# A program's keyword arguments, and whatever else stays fixed over one transition.
Given = dict[str, PyTree]


class Draw(NamedTuple):
    """The sites of the whole model, the untempered log-likelihood, and what the next transition needs."""

    sites: dict[str, jax.Array]
    log_likelihood: Numeric
    memory: dict[str, jax.Array]


@dataclass(frozen=True)
class Target:
    """A program of (X, y, sample_weight). Hashable, so that a second fit reuses the compiled sampler.

    `latent` lists the sites that are sampled, with their unconstrained shapes. What `condition` returns
    is `given` to the other methods, and stays fixed over one transition.
    """

    program: Any
    latent: tuple[tuple[str, tuple[int, ...]], ...]

    @classmethod
    def of(cls, program: NumPyroModel, inputs: Inputs) -> Self:
        shapes = site_shapes(program, inputs).items()
        return cls(program, tuple((name, shape) for name, (shape, is_latent) in shapes if is_latent))

    @property
    def slices(self) -> dict[str, slice]:
        ends = np.cumsum([int(np.prod(shape)) for _, shape in self.latent]).tolist()
        return {name: slice(a, b) for (name, _), a, b in zip(self.latent, [0, *ends], ends, strict=False)}

    @property
    def size(self) -> int:
        return sum(int(np.prod(shape)) for _, shape in self.latent)

    def condition(
        self, inputs: Inputs, power: Numeric | None, memory: dict[str, jax.Array], key: jax.Array
    ) -> Given:
        """The program's other arguments, with the likelihood raised to `power` if that is not None."""
        if power is None:
            return {"sample_weight": inputs.row_weights}
        return {"sample_weight": power * (1.0 if inputs.row_weights is None else inputs.row_weights)}

    def potential(self, inputs: Inputs, given: Given, position: jax.Array) -> jax.Array:
        program = handlers.substitute(self.program, inputs.known)
        with HANDLER_LOCK:
            return potential_energy(program, (inputs.X, inputs.y), given, self._unflatten(position))

    def draw(self, inputs: Inputs, given: Given, position: jax.Array, key: jax.Array) -> Draw:
        trace = self._traced(self.program, inputs, position, sample_weight=inputs.row_weights)[0]
        if isinstance(self.program, BoundProgram):
            total = sum(reading.total_log_density(trace[name]) for name in self.program.by_row)
            return Draw(self.program.recorded(trace), total, {})
        return Draw(self._recorded(trace, inputs), reading.total_log_density(trace["y"]), {})

    def position(self, inputs: Inputs, sites: dict[str, Array]) -> Array:
        """The flat unconstrained vector for constrained values of the sites."""
        return np.asarray(_position(self, inputs, {name: sites[name] for name, _ in self.latent}))

    def _unflatten(self, position: jax.Array) -> dict[str, jax.Array]:
        return {name: position[self.slices[name]].reshape(shape) for name, shape in self.latent}

    def _traced(
        self, program: NumPyroModel, inputs: Inputs, position: jax.Array, **given: Numeric | None
    ) -> tuple[Trace, PyTree]:
        """The trace of a program at a position, and what it returned."""
        free = self._unflatten(position)

        def value(site: Site) -> Numeric | None:
            if site["name"] in free:
                return biject_to(site["fn"].support)(free[site["name"]])
            return inputs.known.get(site["name"])

        with HANDLER_LOCK, handlers.trace() as trace:
            result = handlers.substitute(program, substitute_fn=value)(inputs.X, inputs.y, **given)
        return trace, result

    def _recorded(self, trace: Trace, inputs: Inputs) -> dict[str, jax.Array]:
        """The latent and deterministic sites, without deterministic ones that have a value for each row."""

        def is_kept(name: str, site: Site) -> bool:
            if site["type"] != "deterministic":
                return site["type"] == "sample" and not site["is_observed"]
            is_by_row = jnp.shape(site["value"])[:1] == (len(inputs.X),)
            return name != "f" and (name.endswith(("precision", "df")) or not is_by_row)

        return {name: site["value"] for name, site in trace.items() if is_kept(name, site)}


@partial(jax.jit, static_argnums=0)
def _position(target: Target, inputs: Inputs, sites: dict[str, jax.Array]) -> jax.Array:
    program = handlers.substitute(target.program, inputs.known | sites)
    with HANDLER_LOCK:
        trace = handlers.trace(program).get_trace(inputs.X, inputs.y, inputs.row_weights)
    parts = [biject_to(trace[name]["fn"].support).inv(sites[name]).ravel() for name, _ in target.latent]
    # A value on a bound of its support is at infinity.
    return jnp.nan_to_num(jnp.concatenate([jnp.zeros(0), *parts]), nan=0.0, posinf=_FAR, neginf=-_FAR)


@partial(jax.jit, static_argnums=0)
def potential_and_gradient(
    target: Target, inputs: Inputs, position: jax.Array
) -> tuple[jax.Array, jax.Array]:
    given = {"sample_weight": inputs.row_weights}
    return jax.value_and_grad(target.potential, argnums=2)(inputs, given, position)


def site_shapes(program: NumPyroModel, inputs: Inputs) -> dict[str, tuple[tuple[int, ...], bool]]:
    """Each site's shape (unconstrained, if it is latent) and whether it is latent; nothing is compiled."""
    found: dict[str, tuple[tuple[int, ...], bool]] = {}

    def placeholder(site: Site) -> Numeric | None:
        if site["type"] != "sample" or site["is_observed"]:
            return None
        transform = biject_to(site["fn"].support)
        shape = transform.inverse_shape(site["fn"].shape(site["kwargs"].get("sample_shape", ())))
        found[site["name"]] = (tuple(shape), site["name"] not in inputs.known)
        return transform(jnp.zeros(shape))

    def run(*arguments: AnyArray | None) -> None:
        trace = handlers.trace(handlers.substitute(program, substitute_fn=placeholder)).get_trace(*arguments)
        for name, site in trace.items():
            found.setdefault(name, (jnp.shape(site["value"]), False))

    with HANDLER_LOCK:
        jax.eval_shape(run, inputs.X, inputs.y, inputs.row_weights)
    return found
