"""Posteriors held as draws."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import jax
import numpy as np

from bayesreg.curvature.binding import bind
from bayesreg.data.scaling import Scaling
from bayesreg.data.tables import Array
from bayesreg.model.layout import Layout
from bayesreg.model.noise import AdditiveNoise, Heteroscedastic
from bayesreg.posterior.base import Draws, Posterior
from bayesreg.posterior.components import NoisyComponents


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

    def taken(self, numbers: Array) -> Self:
        """These of the pooled draws, as one chain."""
        return replace(self, sites={name: values[numbers][None] for name, values in self.pooled.items()})

    def sample(self, X: Array, count: int, rng: np.random.Generator) -> Array:
        return Posterior.sample(self.taken(np.resize(rng.permutation(self.size), count)), X, count, rng)


@dataclass(frozen=True, eq=False)
class NetworkDraws(SampledPosterior):
    layout: Layout
    noise: AdditiveNoise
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
