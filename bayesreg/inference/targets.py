"""The densities that samplers move on: NumPyro programs, flattened to one unconstrained vector."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.distributions.transforms import biject_to
from numpyro.infer.util import potential_energy

from bayesreg.data.tables import Array


@partial(jax.tree_util.register_dataclass, data_fields=["arguments", "known"], meta_fields=[])
@dataclass(frozen=True, eq=False)
class Inputs:
    """A program's arguments, and values for deterministic sites; neither is compiled in."""

    arguments: tuple[Any, ...]
    known: dict[str, Any]


@dataclass(frozen=True)
class Target:
    """Hashable, so that a second fit reuses the compiled sampler.

    `latent` lists the sample sites with their unconstrained shapes. `complete` turns the sites of one draw
    into those of the full model, for a program that has some of them integrated out.
    """

    program: Callable[..., Any]
    latent: tuple[tuple[str, tuple[int, ...]], ...]
    complete: Callable[..., dict[str, jax.Array]] | None = None

    @classmethod
    def of(cls, program: Callable[..., Any], inputs: Inputs, complete: Any = None) -> "Target":
        shapes = {
            name: shape for name, (shape, is_latent) in site_shapes(program, inputs).items() if is_latent
        }
        return cls(program, tuple(shapes.items()), complete)

    @property
    def slices(self) -> dict[str, slice]:
        ends = np.cumsum([int(np.prod(shape)) for _, shape in self.latent]).tolist()
        return {name: slice(a, b) for (name, _), a, b in zip(self.latent, [0, *ends], ends, strict=False)}

    @property
    def size(self) -> int:
        return sum(int(np.prod(shape)) for _, shape in self.latent)

    def _unflatten(self, position: jax.Array) -> dict[str, jax.Array]:
        return {name: position[self.slices[name]].reshape(shape) for name, shape in self.latent}

    def potential(self, inputs: Inputs, position: jax.Array) -> jax.Array:
        program = handlers.substitute(self.program, inputs.known)
        return potential_energy(program, inputs.arguments, {}, self._unflatten(position))

    def sites(self, inputs: Inputs, position: jax.Array, key: jax.Array) -> dict[str, jax.Array]:
        """One draw's constrained and deterministic sites, without those that have a value for each row."""
        free = self._unflatten(position)

        def value(site: dict[str, Any]) -> Any:
            if site["name"] in free:
                return biject_to(site["fn"].support)(free[site["name"]])
            return inputs.known.get(site["name"])

        trace = handlers.trace(handlers.substitute(self.program, substitute_fn=value)).get_trace(
            *inputs.arguments
        )
        rows = len(inputs.arguments[0])
        sites = {
            name: site["value"]
            for name, site in trace.items()
            if name in free or (site["type"] == "deterministic" and name != "f")
            if name in free or name.endswith(("precision", "df")) or jnp.shape(site["value"])[:1] != (rows,)
        }
        return self.complete(sites, key, *inputs.arguments) if self.complete else sites

    def position(self, inputs: Inputs, sites: dict[str, Array]) -> Array:
        """The flat unconstrained vector for constrained values of the sites."""
        return np.asarray(_position(self, inputs, {name: sites[name] for name, _ in self.latent}))


@partial(jax.jit, static_argnums=0)
def _position(target: Target, inputs: Inputs, sites: dict[str, jax.Array]) -> jax.Array:
    trace = handlers.trace(handlers.substitute(target.program, sites)).get_trace(*inputs.arguments)
    parts = [biject_to(trace[name]["fn"].support).inv(sites[name]).ravel() for name, _ in target.latent]
    # A value on a bound of its support is at infinity.
    return jnp.nan_to_num(jnp.concatenate([jnp.zeros(0), *parts]), nan=0.0, posinf=100.0, neginf=-100.0)


def site_shapes(program: Callable[..., Any], inputs: Inputs) -> dict[str, tuple[tuple[int, ...], bool]]:
    """Each site's shape (unconstrained, if it is latent) and whether it is latent; nothing is compiled."""
    found: dict[str, tuple[tuple[int, ...], bool]] = {}

    def placeholder(site: dict[str, Any]) -> Any:
        if site["type"] != "sample" or site["is_observed"]:
            return None
        if site["fn"].support.is_discrete:
            raise ValueError(
                f"the site {site['name']!r} is discrete, and gradient-based samplers cannot move it"
            )
        transform = biject_to(site["fn"].support)
        shape = transform.inverse_shape(site["fn"].shape(site["kwargs"].get("sample_shape", ())))
        found[site["name"]] = (tuple(shape), True)
        return transform(jnp.zeros(shape))

    def run(arguments: tuple[Any, ...]) -> None:
        trace = handlers.trace(handlers.substitute(program, substitute_fn=placeholder)).get_trace(*arguments)
        for name, site in trace.items():
            found.setdefault(name, (jnp.shape(site["value"]), False))

    jax.eval_shape(run, inputs.arguments)
    return found
