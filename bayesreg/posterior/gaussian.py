"""Gaussian posteriors, which predict through the linearised network, and mixtures of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from bayesreg.curvature.binding import bind
from bayesreg.data.scaling import Scaling
from bayesreg.data.tables import Array
from bayesreg.model.families import Family
from bayesreg.model.layout import Layout
from bayesreg.posterior.base import Draws, Posterior
from bayesreg.posterior.components import Components, NoisyComponents
from bayesreg.posterior.unknown_level import random_factors


@dataclass(frozen=True, eq=False)
class LinearizedNetwork:
    """A network with normal weights of covariance root' root: lower triangular, or a `LowRankRoot`."""

    layout: Layout
    weights: Array
    root: Any

    @jax.enable_x64(True)
    def moments(self, X: Array) -> tuple[Array, Array]:
        rows = bind(self.layout, X, for_prediction=True)
        return rows.values(self.weights), rows.variances(self.weights, self.root)

    @jax.enable_x64(True)
    def moved(self, X: Array, moves: Array, factor: Array | float) -> Array:
        rows = bind(self.layout, X, for_prediction=True)
        return rows.values(self.weights) + factor * rows.tangents(self.weights, moves)


@dataclass(frozen=True, eq=False)
class NoiseField:
    """Input-dependent noise: a network for the log scale, held within the range that it was fitted to."""

    network: LinearizedNetwork
    low: Array
    high: Array
    weight_precision: Array

    def scale(self, X: Array) -> Array:
        mean, variance = self.network.moments(X)
        # Adding the variance gives the root mean square of a log-normal scale.
        return np.exp(np.clip(mean + variance, self.low, self.high))


@dataclass(frozen=True, eq=False)
class GaussianPosterior(Posterior):
    """Everything is on the scaled data. `df` is (outputs, 1), as is `calibration`, which
    multiplies the deviations of both the function and the noise.

    The noise level is integrated out, with `level_df` degrees of freedom, unless that is None.
    """

    scaling: Scaling
    network: LinearizedNetwork
    weight_precision: Array
    family: Family
    noise_precision: Array
    df: Array | None
    noise_field: NoiseField | None
    calibration: Array | float = 1.0
    level_df: float | None = None

    @property
    def size(self) -> int:
        return 1

    def _in_user_units(
        self, inputs: Array, mean: Array, variance: Array | None, factor: Any
    ) -> NoisyComponents:
        scale = self.noise_field.scale(inputs) if self.noise_field else self.noise_precision[:, None] ** -0.5
        unit = self.scaling.y_scale[:, None]
        return NoisyComponents(
            weight=np.full(len(mean), 1 / len(mean)),
            mean=mean * unit + self.scaling.y_mean[:, None],
            function_variance=None if variance is None else variance * (unit * factor) ** 2,
            family=self.family,
            scale=(scale * unit)[None] * factor,
            df=self.df,
            level_df=None if variance is None else self.level_df,
        )

    def components(self, X: Array) -> list[NoisyComponents]:
        inputs = self.scaling.inputs(X)
        mean, variance = self.network.moments(inputs)
        return [self._in_user_units(inputs, mean[None], variance[None], self.calibration)]

    def draws(self, shape: tuple[int, int], rng: np.random.Generator) -> Draws:
        layout, count = self.network.layout, shape[0] * shape[1]
        moves = rng.standard_normal((count, layout.size)) @ self.network.root
        factor = self.calibration * random_factors(self.level_df, (count, layout.outputs, 1), rng)

        def components(X: Array) -> list[NoisyComponents]:
            inputs = self.scaling.inputs(X)
            return [self._in_user_units(inputs, self.network.moved(inputs, moves, factor), None, factor)]

        constants = {"weight_precision": self.weight_precision}
        if self.df is not None:
            constants["noise_df"] = self.df[:, 0]
        variables = layout.sites((self.network.weights + factor.mean(axis=1) * moves).reshape(*shape, -1))
        variables["noise_precision"] = (self.noise_precision / factor[..., 0] ** 2).reshape(*shape, -1)
        variables |= {name: np.tile(value, (*shape, 1)) for name, value in constants.items()}
        return Draws(shape, variables, components)


@dataclass(frozen=True, eq=False)
class Mixture(Posterior):
    """Gaussian posteriors, of weights or of a process, with shares that sum to one."""

    members: Sequence[Posterior]
    shares: Array

    @classmethod
    def of(cls, posterior: Posterior) -> "Mixture":
        """One Gaussian is a mixture of itself."""
        return posterior if isinstance(posterior, Mixture) else cls([posterior], np.ones(1))

    @property
    def size(self) -> int:
        return len(self.members)

    def components(self, X: Array) -> list[Components]:
        pairs = zip(self.members, self.shares, strict=True)
        return [member.components(X)[0].weighted(share) for member, share in pairs]

    def draws(self, shape: tuple[int, int], rng: np.random.Generator) -> Draws:
        total = shape[0] * shape[1]
        counts = np.diff(np.round(np.cumsum(self.shares) * total).astype(int), prepend=0)
        parts = [member.draws((1, n), rng) for member, n in zip(self.members, counts, strict=True) if n]
        order = rng.permutation(total)
        # Weights and their precisions can be pooled only if they mean the same in every member.
        kinds = {
            (member.network.layout, len(member.weight_precision))
            if isinstance(member, GaussianPosterior)
            else None
            for member in self.members
        }
        names = [name for name in parts[0].variables if all(name in part.variables for part in parts)]
        variables = {
            name: np.concatenate([part.variables[name][0] for part in parts])[order].reshape(*shape, -1)
            for name in (names if len(kinds) == 1 else ["noise_precision"])
        }
        return Draws(shape, variables, lambda X: [c for part in parts for c in part.components(X)], order)
