"""Posteriors held as draws: of one of our models, or of a NumPyro model that the user wrote."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import handlers

from bayesreg.curvature import device
from bayesreg.curvature.binding import bind
from bayesreg.data.dataset import Dataset
from bayesreg.data.scaling import Scaling
from bayesreg.data.tables import Array
from bayesreg.model.layout import Layout
from bayesreg.model.noise import Heteroscedastic, Noise
from bayesreg.posterior.base import Draws, Posterior
from bayesreg.posterior.components import Components, NoisyComponents
from bayesreg.posterior.devices import computing_on, name_of

_BATCH_ROWS = 2**17  # draws x rows that an accelerator takes at once; a program may be wide in each


@dataclass(frozen=True, eq=False)
class SampledPosterior(Posterior):
    """`sites` are (chain, draw, ...), by the model's site names."""

    sites: dict[str, Array]

    @property
    def shape(self) -> tuple[int, int]:
        chains, draws = next(iter(self.sites.values())).shape[:2]
        return chains, draws

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @cached_property
    def pooled(self) -> dict[str, Array]:
        return {name: value.reshape(self.size, *value.shape[2:]) for name, value in self.sites.items()}

    def draws(self, shape: tuple[int, int], rng: np.random.Generator) -> Draws:
        return Draws(self.shape, dict(self.sites), self.components)


@dataclass(frozen=True, eq=False)
class NetworkDraws(SampledPosterior):
    layout: Layout
    noise: Noise
    scaling: Scaling

    @cached_property
    def weights(self) -> Array:
        return self.layout.from_sites(self.pooled)

    @jax.enable_x64(True)
    def components(self, X: Array) -> list[NoisyComponents]:
        inputs, unit = self.scaling.inputs(X), self.scaling.y_scale[:, None]
        f = bind(self.layout, inputs, for_prediction=True).values(self.weights)
        if isinstance(self.noise, Heteroscedastic):
            layout = self.noise.layout(self.layout.inputs, self.layout.outputs)
            scale = np.exp(
                bind(layout, inputs, for_prediction=True).values(layout.from_sites(self.pooled, "noise_"))
            )
        else:
            scale = self.pooled["noise_precision"][..., None] ** -0.5
        df = self.pooled["noise_df"][..., None] if "noise_df" in self.pooled else None
        mean = f * unit + self.scaling.y_mean[:, None]
        return [
            NoisyComponents(
                np.full(self.size, 1 / self.size), mean, None, self.noise.family, scale * unit, df
            )
        ]


@dataclass(frozen=True, eq=False)
class ProgramDraws(SampledPosterior):
    """`latent` names the sites that were sampled; the others are recomputed for each X.

    With a `scaling`, the program is of the scaled data.
    """

    program: Callable[..., Any]
    latent: tuple[str, ...]
    data: Dataset
    scaling: Scaling | None = None

    def components(self, X: Array) -> list[Components]:
        if self.scaling is not None:
            return [_Unscaled(_ProgramComponents(self, self.scaling.inputs(X)), self.scaling)]
        return [_ProgramComponents(self, X[:, 0] if self.data.inputs.is_vector else X)]


def run_program(
    program: Callable[..., Any], sites: Any, key: jax.Array, X: jax.Array
) -> tuple[Any, Any, Any]:
    """At one draw of the sites: f, the distribution of each y, and a y drawn from it."""
    trace = handlers.trace(handlers.substitute(handlers.seed(program, key), sites)).get_trace(X, None)
    f, observation = trace["f"]["value"], trace["y"]["fn"]
    while isinstance(observation, dist.Independent | dist.ExpandedDistribution):
        observation = observation.base_dist
    return f, observation, observation.expand(f.shape[: f.ndim - observation.event_dim]).sample(key)


@partial(jax.jit, static_argnums=(0, 1, 2))
def _query(
    program: Callable[..., Any],
    what: str,
    batch: int | None,
    sites: Any,
    keys: jax.Array,
    X: jax.Array,
    y: Any,
) -> Any:
    """Run the program for each draw and ask its distribution of y for something, row by row."""

    def one(draw: tuple[Any, jax.Array]) -> jax.Array:
        f, observation, drawn = run_program(program, *draw, X)
        if what in ("f", "sample"):
            return f if what == "f" else drawn
        if what == "variance":
            return jnp.broadcast_to(observation.variance, f.shape)
        return getattr(observation, what)(y.reshape(f.shape))

    result = jax.lax.map(one, (sites, keys), batch_size=batch)
    return result.reshape(len(keys), len(X), -1).swapaxes(1, 2)


class _Unscaled(Components):
    def __init__(self, scaled: Components, scaling: Scaling) -> None:
        self._scaled, self._centre, self._unit = scaled, scaling.y_mean[:, None], scaling.y_scale[:, None]
        self.weight, self.function_variance = scaled.weight, None
        self.mean = scaled.mean * self._unit + self._centre

    @property
    def noise_variance(self) -> Array:
        return self._scaled.noise_variance * self._unit**2

    def log_density(self, y: Array, at: Any = slice(None)) -> Array:
        return self._scaled.log_density((y - self._centre) / self._unit, at) - np.log(self._unit)

    def cdf(self, y: Array, at: Any = slice(None)) -> Array:
        return self._scaled.cdf((y - self._centre) / self._unit, at)

    def simulate(self, rng: np.random.Generator) -> Array:
        return self._scaled.simulate(rng) * self._unit + self._centre


class _ProgramComponents(Components):
    def __init__(self, posterior: ProgramDraws, X: Array) -> None:
        self._posterior, self._X = posterior, X
        self._device = name_of(device.current())  # later questions come from outside the fit's context
        self.weight, self.function_variance = np.full(posterior.size, 1 / posterior.size), None
        self.mean = self._ask("f")

    def _ask(self, what: str, y: Array | None = None, seed: int = 0) -> Array:
        posterior = self._posterior
        sites = {name: posterior.pooled[name] for name in posterior.latent}
        try:
            with computing_on([self._device]):
                keys = jax.random.split(jax.random.key(seed), posterior.size)
                batch = max(_BATCH_ROWS // len(self._X), 1) if device.is_accelerator() else None
                return np.asarray(_query(posterior.program, what, batch, sites, keys, self._X, y), float)
        except NotImplementedError as error:
            raise TypeError(f'the distribution at the site "y" has no {what}, which this needs') from error

    def _ask_at(self, what: str, y: Array, at: Any) -> Array:
        # Always run all the rows, so that nothing is compiled again for a subset of them.
        rows = np.arange(len(self._X))[at]
        result = None
        waiting = np.arange(len(rows))
        while len(waiting):
            now = waiting[np.unique(rows[waiting], return_index=True)[1]]
            whole = self.mean[0].copy()
            whole[:, rows[now]] = y[:, now]
            answer = self._ask(what, whole.T)
            result = np.empty((*answer.shape[:2], len(rows))) if result is None else result
            result[..., now] = answer[..., rows[now]]
            waiting = np.setdiff1d(waiting, now)
        assert result is not None
        return result

    @property
    def noise_variance(self) -> Array:
        return self._ask("variance")

    def log_density(self, y: Array, at: Any = slice(None)) -> Array:
        return self._ask_at("log_prob", y, at)

    def cdf(self, y: Array, at: Any = slice(None)) -> Array:
        return self._ask_at("cdf", y, at)

    def simulate(self, rng: np.random.Generator) -> Array:
        return self._ask("sample", seed=int(rng.integers(2**31)))
