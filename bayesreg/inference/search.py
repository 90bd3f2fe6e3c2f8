"""A descent on the weights whose hyperparameters may change along the way.

The three optimising backends differ only in how they set the hyperparameters between steps.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from bayesreg.data.tables import Array
from bayesreg.data.typing import Floats
from bayesreg.inference.noise_levels import NoiseLevel
from bayesreg.inference.problem import Problem
from bayesreg.inference.weight_prior import Approximation, WeightPrior
from bayesreg.model.layout import Layout
from bayesreg.model.networks import MLP, Function
from bayesreg.optimize.levenberg_marquardt import Expansion, LevenbergMarquardt, Point, initial_damping

_VERY_WIDE = 4000  # weights
# Single precision pays from this many rows x weights squared, and is safe to this condition and tolerance.
_WORTH_FLOAT32, _MOST_CONDITION, _LEAST_FLOAT32_TOLERANCE = 8e6, 2e5, 1e-6
_WEAK = 5  # a first prior is this many times as wide as the starting weights, so that the data lead
_UNKNOWN_UNITS = 20  # times wider still, for parameters that the scaling of the data does not reach
_MOST_REVERSALS = 20  # of a group's count of live weights, which show a cycle that will not settle


@dataclass(frozen=True, eq=False)
class Mode:
    """A search's state, with the Gaussian approximation there. `log_evidence` is of the scaled data."""

    point: Point
    precision: Array
    level: NoiseLevel
    approximation: Approximation
    log_evidence: float
    step: int


def minimiser_for(layout: Layout) -> LevenbergMarquardt:
    is_mlp = isinstance(layout.network, MLP)
    return LevenbergMarquardt(initial_damping(layout.is_linear, is_mlp), per_weight=not is_mlp)


def check_finite_start(values: Array) -> None:
    if not np.isfinite(values).all():
        row = int(np.argwhere(~np.isfinite(values))[0, 1])
        raise ValueError(f"the function is not finite at its starting weights (init), at row {row} of X")


class Search:
    def __init__(
        self,
        problem: Problem,
        weights: Array,
        precision: Array,
        level: NoiseLevel,
        flat_intercept: bool = False,
        on_step: Callable[[], object] = lambda: None,
    ) -> None:
        self.problem, self.precision, self.level, self.on_step = problem, precision, level, on_step
        self.prior = WeightPrior(problem.model.prior, problem.layout, flat_intercept)
        self.likelihood = problem.likelihood(level)
        self.point = self.likelihood.at(weights)
        check_finite_start(self.point.values)
        self.minimiser = minimiser_for(problem.layout)
        self.steps, self.history = 0, list[dict[str, Any]]()
        self._expansion: Expansion | None = None
        self.use_float32, self._condition = False, 0.0

    @classmethod
    def fresh(cls, problem: Problem, weights: Array, rng: np.random.Generator, **options: Any) -> "Search":
        """A weakly regularised start, with all the variation of y taken for noise."""
        level = problem.noise.start(problem.y_variance, rng)
        groups = problem.model.prior.partition(problem.layout)
        search = cls(problem, weights, np.ones(len(groups)), level, **options)
        size = np.sqrt(groups.sum(weights**2) / groups.sizes)
        std = np.maximum(size, 1)
        if isinstance(problem.model.network, MLP) and problem.layout.size > _VERY_WIDE:
            # So many weak priors would fit all the noise in the first steps.
            std = np.maximum(size, 0.1) / _WEAK
        elif not isinstance(problem.model.network, MLP) and not problem.model.prior.is_flat:
            # Parameters in unknown units: be far weaker than the data on every one that they touch.
            information = search.expansion.curvature.diagonal()[: len(groups.index)] / problem.count
            std = _UNKNOWN_UNITS * np.maximum(std, np.min(information[information > 0], initial=1.0) ** -0.5)
            if problem.is_linear and problem.layout.size > problem.count / 2 and information.any():
                # A weak start would interpolate, and updates cannot leave a fit that has no residuals.
                std = np.full(len(groups), information.sum() ** -0.5 / _WEAK)
        search.precision = problem.model.prior.precision_for(_WEAK * std)
        return search

    @property
    def expansion(self) -> Expansion:
        if self._expansion is None:
            self._expansion = self.likelihood.expand(self.point, self._kind)
        return self._expansion

    def allow_float32(self, tolerance: float | None) -> None:
        """Let a large network's curvature be in single precision, at twice the speed, while that is safe."""
        problem = self.problem
        is_large = problem.y.size * problem.layout.size**2 >= _WORTH_FLOAT32
        is_plain = isinstance(problem.model.network, MLP) and problem.columns is None
        self.use_float32 = (
            is_large and is_plain and (tolerance is None or tolerance >= _LEAST_FLOAT32_TOLERANCE)
        )

    @property
    def _kind(self) -> DTypeLike:
        return np.float32 if self.use_float32 and self._condition < _MOST_CONDITION else float

    def exactly(self, mode: Mode) -> Mode:
        """The same mode, with its Gaussian in double precision."""
        if getattr(mode.approximation.held_root, "dtype", None) != np.float32:
            return mode
        again = Search(self.problem, mode.point.weights, mode.precision, mode.level)
        again.steps = mode.step
        return again.mode()

    @property
    def count(self) -> float:
        return self.problem.count

    def score(self, mode: Mode) -> float:
        of_noise = self.problem.noise.log_prior(mode.level, observations_left(self.problem, mode))
        return mode.log_evidence + of_noise + float(self.prior.hyperprior.log_density(mode.precision).sum())

    def noise_share(self, mode: Mode) -> float:
        return float(np.mean(mode.level.precision**-1 / self.problem.y_variance))

    def is_short(self, mode: Mode) -> bool:
        return self.problem.noise.is_short(observations_left(self.problem, mode))

    @property
    def residual(self) -> Array:
        return self.problem.y - self.point.values

    @property
    def mean_squared_error(self) -> float:
        return float((self.residual**2 @ self.problem.data.row_weights).sum()) / self.problem.count

    def descend(self, steps: int) -> float:
        """Take up to `steps` steps, and return the fall in the negative log posterior."""
        penalty, total = self.prior.penalty(self.precision), 0.0
        for _ in range(steps):
            point, gain = self.minimiser.step(self.likelihood, penalty, self.point, self.expansion)
            if point is not self.point:
                self.point, self._expansion = point, None
            self.steps += 1
            self.on_step()
            total += gain
            if gain == 0:
                break
        return total

    def set(self, precision: Array, level: NoiseLevel, counts: Array | None = None) -> float:
        """Change the hyperparameters. Returns about how many nats that is worth, with `counts` by group."""
        change = self.problem.count * float(np.mean(np.log(level.scale / self.level.scale) ** 2))
        if counts is not None and not self.prior.prior.is_flat:
            change += float(np.sum(counts * np.log(precision / self.precision) ** 2)) / 2
        likelihood = self.likelihood.with_noise(level.scale, level.df)
        if self._expansion is not None:
            self._expansion = likelihood.rescaled(self.likelihood, self._expansion)
        self.precision, self.level, self.likelihood = precision, level, likelihood
        return change

    def mode(self) -> Mode:
        curvature = self.likelihood.fisher(self.point, lambda: self.expansion, self._kind)
        is_rounded = getattr(curvature, "dtype", None) == np.float32
        try:
            approximation = self.prior.approximate(
                self.point.weights, self.precision, curvature, self.problem.count
            )
            self._condition = approximation.condition
        except FloatingPointError:
            if not is_rounded:
                raise
            self._condition = np.inf
        if is_rounded and self._condition > 2 * _MOST_CONDITION:
            self._expansion = None
            return self.mode()
        log_evidence = approximation.log_occam - self.likelihood(self.point)
        if self.level.approximation is not None:
            log_evidence += self.level.approximation.log_occam
        return Mode(self.point, self.precision, self.level, approximation, log_evidence, self.steps)

    def leverage(self, approximation: Approximation) -> Floats:
        """The share of each observation that the fit has used up; its average, where that is enough."""
        if self.level.scale.size == 1 and self.level.weights is None:
            return approximation.effective / self.problem.count
        variances = self.problem.rows.variances(self.point.weights, approximation.held_root)
        return variances * self.likelihood.information

    def record(self, mode: Mode | None = None) -> None:
        row = {"step": self.steps, "training_error": self.mean_squared_error, "precision": self.precision}
        if mode is not None:
            row["effective_parameters"] = mode.approximation.effective
            row["log_evidence"] = mode.log_evidence + self.problem.log_jacobian
        self.history.append(row)


class CycleBreaker:
    """The count of non-zero weights jumps, so its update can circle a fixed point that does not exist."""

    def __init__(self) -> None:
        self._last: Array | None = None
        self._directions: Floats = 0
        self._reversals: Floats = 0

    def is_cycling(self, search: Search) -> bool:
        if not search.prior.prior.is_sparse:
            return False
        counts = search.prior.counts(search.point.weights)
        if self._last is not None:
            direction = np.sign(counts - self._last)
            self._reversals = self._reversals + (direction * self._directions < 0)
            self._directions = np.where(direction != 0, direction, self._directions)
        self._last = counts
        return bool(np.max(self._reversals) >= _MOST_REVERSALS)


def observations_left(problem: Problem, mode: Mode) -> float:
    """N - gamma, for each output."""
    return (problem.count - mode.approximation.effective) / len(problem.y)


def tolerance_for(problem: Problem, given: float | None, for_mlp: float) -> float:
    """By default linear models and functions run to rounding error."""
    network = problem.model.network
    default = for_mlp if isinstance(network, MLP) else 1e-16 if isinstance(network, Function) else 1e-22
    return default if given is None else given
