"""Draws from a fit's prior, and the prior's density at its posterior draws, for ArviZ's checks."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from bayesreg.data.tables import Array
from bayesreg.model.handlers import HANDLER_LOCK
from bayesreg.model.model import Model
from bayesreg.model.program import Program
from bayesreg.model.simulation import NarrowedDefaults, default_sites
from bayesreg.posterior.base import Draws
from bayesreg.posterior.on_device import OnDevice
from bayesreg.posterior.programs import ProgramDraws
from bayesreg.posterior.record import FitRecord
from bayesreg.program import sites
from bayesreg.program.bound import BoundProgram, Inputs
from bayesreg.runtime.devices import computing_on


class FitPrior:
    def __init__(self, fit: FitRecord) -> None:
        self._devices, posterior = fit.devices, fit.posterior
        if not isinstance(posterior, ProgramDraws):
            model = fit.model.for_scaled(fit.scaling.y_scale)
            posterior = ProgramDraws({}, Program(model), (), fit.data, fit.scaling)
        self._bound = posterior.bound
        self._blank = replace(posterior, latent=tuple(site.name for site in self._bound.latent), tangent=None)
        self._inputs = Inputs(
            fit.scaling.inputs(fit.data.X), fit.scaling.targets(fit.data.y), None, posterior.known
        )
        is_standard = isinstance(fit.model, Model) and fit.scaling.is_standardizing
        self._sizes = _sizes(fit, self._inputs) if is_standard else ()
        self._layout, self._narrowed = fit.layout, tuple[str, ...]()
        if fit.layout is not None and self._sizes:
            self._narrowed = default_sites(fit.layout, fit.model.prior, fit.model.noise)

    def draws(self, count: int, rng: np.random.Generator) -> Draws | None:
        """One chain. None if a prior is improper."""
        try:
            with computing_on(self._devices):
                static = self._bound, self._layout, self._narrowed, count
                drawn = jax.device_get(_drawn(*static, self._inputs, self._sizes, rng.integers(2**31)))
        except NotImplementedError:
            return None
        kept = {name: values[None] for name, values in drawn.items() if name not in self._blank.known}
        return OnDevice(replace(self._blank, sites=kept), self._devices).draws((1, count), rng)

    def log_density(self, draws: Draws) -> dict[str, Array]:
        """Of each latent site, as (chain, draw). Empty if the draws do not have them all."""
        if not set(self._blank.latent) <= set(draws.variables):
            return {}
        pooled = {name: np.concatenate(draws.variables[name]) for name in self._blank.latent}
        with computing_on(self._devices):
            found = jax.device_get(_log_densities(self._bound, self._inputs, pooled))
        return {name: values.reshape(draws.shape) for name, values in found.items()}


def _sizes(fit: FitRecord, inputs: Inputs) -> tuple[Any, ...]:
    """The `level` and the `unit` of `NarrowedDefaults`; neither if the likelihood's link is not known."""
    if "y_scale" in inputs.known:
        return 0.0, inputs.known["y_scale"]
    noise, y_mean = fit.model.noise, np.average(inputs.y, axis=0, weights=fit.data.row_weights)
    support = noise.support(inputs.X.shape[1], fit.data.shaped_like_y(inputs.y).shape)
    is_known = support == (-np.inf, np.inf) or type(noise).__module__.startswith("bayesreg.")
    return (noise.linked(y_mean, support), 1.0) if is_known else ()


@partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _drawn(
    bound: BoundProgram,
    layout: Any,
    narrowed: tuple[str, ...],
    count: int,
    inputs: Inputs,
    sizes: tuple[Any, ...],
    seed: Any,
) -> dict[str, jax.Array]:
    def draw(key: jax.Array) -> dict[str, jax.Array]:
        with HANDLER_LOCK, NarrowedDefaults(layout, narrowed, inputs.X, *sizes):
            return bound.recorded(bound.trace(inputs, {}, key))

    return jax.lax.map(draw, jax.random.split(jax.random.key(seed), count))


@partial(jax.jit, static_argnums=0)
def _log_densities(bound: BoundProgram, inputs: Inputs, draws: dict[str, jax.Array]) -> dict[str, jax.Array]:
    def of_draw(values: dict[str, jax.Array]) -> dict[str, jax.Array]:
        trace = bound.trace(inputs._replace(known=inputs.known | values), {})
        return {name: sites.total_log_density(trace[name]) for name in values}

    return jax.lax.map(of_draw, draws)
