"""Updates of the noise's parameters, given the residuals.

A fitted function has used up part of each observation: its leverage h. Counting each row as 1 - h
observations is the evidence framework's update, and gives beta = (N - gamma) / (N S) for Gaussian noise.
"""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.curvature.binding import bind
from bayesreg.curvature.rows import Rows
from bayesreg.data.tables import Array
from bayesreg.data.typing import Floats
from bayesreg.inference.weight_prior import Approximation, WeightPrior
from bayesreg.model.families import NORMAL, Family
from bayesreg.model.hyperpriors import Fixed
from bayesreg.model.noise import EXCESS_DF_PRIOR, MIN_DF, AdditiveNoise, ConstantNoise, Heteroscedastic
from bayesreg.optimize.levenberg_marquardt import Expansion, LevenbergMarquardt, Point

_START_DF = 4.0
# Fewer observations than this, left over by a model that can pass through them all, do not show the noise.
FEW_LEFT = 8.0
_LEAST_DF = 0.7  # at which 90% intervals hold for a plain cost that interpolates; fewer only widen them


@dataclass(frozen=True, eq=False)
class NoiseLevel:
    """`scale` is (outputs, 1) or (outputs, rows). The last three belong to input-dependent noise."""

    scale: Array
    df: Array | None
    weights: Array | None = None
    weight_precision: Array | None = None
    approximation: Approximation | None = None

    @property
    def precision(self) -> Array:
        """Beta for each output: the geometric mean over the rows, where it varies."""
        return np.exp(-2 * np.log(self.scale).mean(axis=1))


class NoiseEstimator:
    """Estimates a level that is the same for every row, and the degrees of freedom.

    `can_interpolate` says that the model has as many weights as there are targets.
    """

    def __init__(
        self, noise: AdditiveNoise, row_weights: Array, y_scale: Array, can_interpolate: bool = False
    ) -> None:
        self.can_interpolate = can_interpolate
        self.noise, self.family, self.row_weights = noise, noise.family, row_weights
        self.count = float(row_weights.sum())
        constant = noise.base if isinstance(noise, Heteroscedastic) else noise
        assert isinstance(constant, ConstantNoise)
        self.hyperprior = constant.hyperprior_for(y_scale)

    def start(self, variance: Array, rng: np.random.Generator) -> NoiseLevel:
        df = None
        if self.noise.learns_df or self.noise.fixed_df:
            df = np.full((len(variance), 1), self.noise.fixed_df or _START_DF)
        half = np.full(len(variance), self.count / 2)
        precision = self.hyperprior.mode(
            half, half * variance / self.family.variance(self.noise.fixed_df or _START_DF)
        )
        return NoiseLevel(precision[:, None] ** -0.5, df)

    def update(
        self, level: NoiseLevel, residual: Array, leverage: Floats, integrate: bool = False
    ) -> NoiseLevel:
        """With `integrate`, beta is its conditional mean, as in the MAP framework, and not its mode."""
        left = np.broadcast_to(1 - leverage, residual.shape)
        half_count = np.maximum(left @ self.row_weights, min(0.5, self.count / 2)) / 2
        reserve = self._reserve(2 * half_count)
        estimate = self.hyperprior.mean if integrate else self.hyperprior.mode
        level = self._with_df(level, residual, leverage)
        scale = level.scale
        for _ in range(1 if self.family is NORMAL else 4):
            squares = self.family.reweighting(residual / scale, level.df) * residual**2
            total = squares @ self.row_weights + reserve * scale[:, 0] ** 2
            scale = estimate(half_count, total / 2)[:, None] ** -0.5
        return replace(level, scale=scale)

    def _reserve(self, left: Array) -> Array:
        """Observations taken off the count, so that the level stays where the data can still tell it.

        Once a model passes through every row, its evidence is the same for any smaller noise, and under
        1/beta it would slide there. Jeffreys' prior for beta falls off on that plateau; its slope is worth
        two observations there, and nothing where many are left.
        """
        return self.can_interpolate * 2 * np.maximum(1 - left / FEW_LEFT, 0)

    def degrees_of_freedom(self, level: NoiseLevel, left: float) -> float | None:
        """Of the level's posterior, if so many observations of each output are left. None if it is known."""
        if isinstance(self.hyperprior, Fixed):
            return None
        # Twice the curvature in ln(beta) at the mode. A Gamma hyperprior adds twice its shape.
        gap = 1e-3
        below, at, above = (self.hyperprior.log_density(level.precision * np.exp(s)) for s in (-gap, 0, gap))
        added = np.mean((above - below) / gap - 2 * (above - 2 * at + below) / gap**2)
        each = np.mean(self.family.log_scale_information(level.df)) / 2
        return float(max(left * each + (added if np.isfinite(added) else 0), _LEAST_DF))

    def adopt(self, level: NoiseLevel) -> NoiseLevel:
        """A level that was estimated on other rows, for these."""
        return level

    def greatest_precision(self, level: NoiseLevel, left: float) -> float | None:
        """A bound on beta that keeps a sampler off the same plateau, if the data themselves may not."""
        return float(level.precision.max() * max(left, 2) ** 2) if self.is_short(left / 2) else None

    def is_short(self, left: float) -> bool:
        """Whether a fit that leaves so many observations of each output is close to interpolating."""
        return self.can_interpolate and left < FEW_LEFT

    def log_prior(self, level: NoiseLevel, left: float) -> float:
        """The log hyperprior at `level`, up to a constant."""
        total = float(self.hyperprior.log_density(level.precision).sum())
        if self.is_short(left):  # the density whose slope is `_reserve`
            share = max(left, 1e-9) / FEW_LEFT
            total += len(level.scale) * (np.log(share) + 1 - share)
        if self.noise.learns_df and level.df is not None:
            total += float(EXCESS_DF_PRIOR.log_density(level.df - MIN_DF).sum())
        return total

    def _with_df(self, level: NoiseLevel, residual: Array, leverage: Floats) -> NoiseLevel:
        if not self.noise.learns_df or level.df is None:
            return level
        z = residual / level.scale
        used = np.broadcast_to(leverage, z.shape) @ self.row_weights

        def height(log_excess: Array) -> Array:
            df = MIN_DF + np.exp(log_excess)
            fit = self.family.log_pdf(z, df[:, None]) @ self.row_weights
            return (
                fit
                - used / 2 * np.log(self.family.information(df))
                + EXCESS_DF_PRIOR.log_density(df - MIN_DF)
            )

        # One Newton step for each output, by differences; updates are repeated until they settle.
        here, gap = np.log(level.df[:, 0] - MIN_DF), 1e-2
        below, at, above = height(here - gap), height(here), height(here + gap)
        slope, curvature = (above - below) / (2 * gap), (2 * at - above - below) / gap**2
        move = np.clip(slope / np.maximum(curvature, 1e-3), -1, 1)
        return replace(level, df=MIN_DF + np.exp(here + move)[:, None])


@dataclass(frozen=True, eq=False)
class _LogScaleLoss:
    """The negative log evidence as a function of the noise network's weights."""

    rows: Rows
    family: Family
    df: Array | None
    residual: Array
    left: Array
    row_weights: Array

    def at(self, weights: Array) -> Point:
        return Point(weights, self.rows.values(weights))

    def __call__(self, point: Point) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            log_pdf = self.family.log_pdf(self.residual * np.exp(-point.values), self.df)
        return float(((self.left * point.values - log_pdf) @ self.row_weights).sum())

    @property
    def information(self) -> Array:
        return self.family.log_scale_information(self.df) * self.left

    def expand(self, point: Point) -> Expansion:
        z = self.residual * np.exp(-point.values)
        weighted_square = self.family.reweighting(z, self.df) * z * z
        # A row far outside its level would ask Fisher scoring for a leap; this keeps its step below one.
        curvature = np.maximum(self.information, weighted_square)
        precision = curvature * self.row_weights
        step = (weighted_square - self.left) / curvature
        return Expansion(*self.rows.normal_equations(point.weights, precision, step), precision)

    def geodesic_term(self, point: Point, direction: Array, expansion: Expansion) -> None:
        return None


class NoiseNetworkEstimator(NoiseEstimator):
    """Estimates input-dependent noise, with an evidence update for its network's own alphas."""

    def __init__(self, noise: Heteroscedastic, X: Array, row_weights: Array, y_scale: Array) -> None:
        super().__init__(noise, row_weights, y_scale)
        self._unit = getattr(noise.network, "unit", np.ones((1, 1)))
        self.hyperprior = noise.base.for_deviations(self._unit).hyperprior_for(y_scale)
        self.X, self.layout = X, noise.layout(X.shape[1], len(y_scale))
        self.rows, self.prior = bind(self.layout, X), WeightPrior(noise.prior, self.layout)

    def start(self, variance: Array, rng: np.random.Generator) -> NoiseLevel:
        level = super().start(variance, rng)
        weights = self.layout.random_weights(rng, self.X)
        weights[-self.layout.intercepts :] = np.log(level.scale / self._unit)[:, 0]
        half = self.prior.groups.sizes / 2
        return replace(level, weights=weights, weight_precision=self.prior.hyperprior.mode(half, half / 4))

    def update(
        self, level: NoiseLevel, residual: Array, leverage: Floats, integrate: bool = False
    ) -> NoiseLevel:
        level = self._with_df(level, residual, leverage)
        left = np.clip(np.broadcast_to(1 - leverage, residual.shape), 1e-3, 1)
        # A floor keeps the level finite where the data are fitted exactly.
        residual = np.hypot(residual, 1e-10 * self._unit)
        loss = _LogScaleLoss(self.rows, self.family, level.df, residual, left, self.row_weights)
        assert level.weights is not None and level.weight_precision is not None
        point, penalty = loss.at(level.weights), self.prior.penalty(level.weight_precision)
        minimiser = LevenbergMarquardt(1e-2)
        for _ in range(2):
            point, _ = minimiser.step(loss, penalty, point, loss.expand(point))
        fisher, _ = self.rows.normal_equations(point.weights, loss.information * self.row_weights, residual)
        approximation = self.prior.approximate(point.weights, level.weight_precision, fisher)
        precision = self.prior.hyperprior.mode(approximation.determined / 2, self.prior.totals(point.weights))
        return NoiseLevel(np.exp(point.values), level.df, point.weights, precision, approximation)

    def adopt(self, level: NoiseLevel) -> NoiseLevel:
        assert level.weights is not None
        return replace(level, scale=np.exp(self.rows.values(level.weights)))
