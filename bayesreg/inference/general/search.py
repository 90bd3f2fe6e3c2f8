"""A descent on a program's weights whose hyperparameters may change along the way."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np

from bayesreg.curvature.cholesky import Cholesky
from bayesreg.data.tables import Array
from bayesreg.data.typing import Floats
from bayesreg.inference.general import kernels
from bayesreg.inference.noise_levels import FEW_LEFT
from bayesreg.inference.program_problem import ProgramProblem
from bayesreg.model.families import LOG_2PI
from bayesreg.optimize.levenberg_marquardt import Expansion, LevenbergMarquardt, Point, initial_damping
from bayesreg.optimize.newton import descend_by_newton
from bayesreg.optimize.penalty import Penalty
from bayesreg.program.split import Split, split_of
from bayesreg.runtime.typing import PyTree

_NEWTON_STEPS = 4  # for each update; the weights move before more would matter
_MOST_LINKED_STEP = 3.0
_SPREAD_DRAWS = 128  # which give a deviation to within 6%


@dataclass(frozen=True, eq=False)
class Mode:
    """A search's state, with the Gaussian approximation there. `terms` are those of `kernels`."""

    weights: Array
    hyperparameters: Array
    power: float
    terms: Array
    factor: Cholesky
    prior_curvature: Array
    step: int

    @cached_property
    def root(self) -> Array:
        return self.factor.inverse_root()

    @cached_property
    def covariance(self) -> Array:
        return self.root.T @ self.root

    @cached_property
    def determined(self) -> Array:
        """Gamma, for each weight."""
        return 1 - np.einsum("ij,ij->i", self.covariance, self.prior_curvature)

    @property
    def condition(self) -> float:
        """The most by which the other weights inflate one weight's variance."""
        return float(np.max(np.sum(np.tril(self.factor.packed) ** 2, axis=1) * self.covariance.diagonal()))

    @property
    def log_evidence(self) -> float:
        return float(len(self.weights) * LOG_2PI - self.factor.log_determinant) / 2 - self.terms[:2].sum()

    @property
    def score(self) -> float:
        return self.log_evidence - self.terms[2]


class Search:
    """It is its own `Loss`. `power` multiplies the weights' log prior.

    `linear_term` times the weights is added to the log density, which moves a normal prior's centre.
    """

    def __init__(
        self, problem: ProgramProblem, weights: Array, hyperparameters: Array, on_step: Callable[[], object]
    ) -> None:
        self.problem, self.on_step, self.count = problem, on_step, problem.count
        self.split: Split = split_of(problem.bound)
        self.steps, self.history, self._no_penalty = (
            0,
            list[dict[str, Any]](),
            Penalty(np.zeros(len(weights))),
        )
        self._inputs, self.power = jax.device_put(problem.inputs), 1.0
        self.linear_term = np.zeros(len(weights))
        self.reset_damping()
        self.move_to(weights, hyperparameters)

    def reset_damping(self) -> None:
        split = self.split
        # An array of a network's weights is in no units, but any single parameter may be in its own.
        arrays = np.array(
            [split.is_network and site.size > 1 for site in split.weights for _ in range(site.size)]
        )
        damping = initial_damping(split.is_linear and not split.is_network, split.is_network)
        self._minimiser = LevenbergMarquardt(damping, per_weight=not split.is_network, alike=arrays)

    def move_to(self, weights: Array, hyperparameters: Array, power: float | None = None) -> None:
        self.hyperparameters, self.power = hyperparameters, self.power if power is None else power
        self.point, self._expansions = self.at(weights), dict[bool, Any]()

    def _ask(
        self, kernel: Callable[..., PyTree], weights: Array, *others: PyTree, h: Array | None = None
    ) -> PyTree:
        at = kernels.At(self._inputs, self.hyperparameters if h is None else h, np.float64(self.power))
        return jax.tree.map(np.asarray, kernel(self.split, at, weights, *others))

    def at(self, weights: Array) -> Point:
        return Point(weights, np.append(*self._ask(kernels.terms, weights)))

    def __call__(self, point: Point) -> float:
        # Under a log link the cost is flat on one side, so a leap far past the data looks like a gain.
        if abs(point.values[-1] - self.point.values[-1]) > _MOST_LINKED_STEP:
            return np.inf
        return float(point.values[0] + self.power * point.values[1] - self.linear_term @ point.weights)

    def geodesic_term(self, point: Point, direction: Array, expansion: Expansion) -> Array | None:
        if self.split.is_linear or self.split.through is None:
            return None
        return self._ask(kernels.geodesic_term, point.weights, direction) * expansion.precision

    def _expansion(self, for_step: bool) -> tuple[Array, Array, Array]:
        for_step = for_step and self.split.has_heavy_tails
        if for_step not in self._expansions:
            self._expansions[for_step] = self._ask(kernels.expansion, self.point.weights, np.bool_(for_step))
        return self._expansions[for_step]

    def descend(self, steps: int, only: Array | None = None, enough: float = 0.0) -> float:
        """`only` marks the weights that move. It stops after a step that gains `enough` or less."""
        total = 0.0
        for _ in range(steps):
            curvature, _, descent = self._expansion(for_step=True)
            moves = np.ones(len(descent), bool) if only is None else only
            if only is not None:
                curvature = np.where(np.outer(only, only), curvature, np.diag(curvature.diagonal()))
            expansion = Expansion(curvature, (descent + self.linear_term) * moves, moves)
            point, gain = self._minimiser.step(self, self._no_penalty, self.point, expansion)
            if point is not self.point:
                self.point, self._expansions = point, {}
            self.steps += 1
            self.on_step()
            total += gain
            if gain <= enough:
                break
        return total

    def mode(self) -> Mode:
        curvature, prior, _ = self._expansion(for_step=False)
        state = self.point.weights, self.hyperparameters, self.power, self.point.values[:3]
        return Mode(*state, Cholesky.of(curvature, 0.0), prior, self.steps)

    def data_for_prior(self) -> float:
        """The data's curvature over the prior's, for the middle weight among those that have both."""
        whole, prior = (matrix.diagonal() for matrix in self._expansion(for_step=False)[:2])
        ratios = ((whole - prior) / np.where(prior > 0, prior, np.nan))[whole > prior]
        return float(np.median(ratios[np.isfinite(ratios)])) if np.isfinite(ratios).any() else np.inf

    def slopes(self, mode: Mode) -> kernels.Slopes:
        return self._ask(kernels.slopes, mode.weights, mode.covariance, h=mode.hyperparameters)

    def update(
        self, among: Array, tilt: Floats = 0.0, radius: float = 2.0, steps: int = _NEWTON_STEPS
    ) -> float:
        """Lower the cost plus ``tilt @ h`` over the hyperparameters marked `among`; returns the fall.

        With the slope of half the log determinant as the tilt, this is MacKay's update, for any prior.
        """
        if not among.any():
            return 0.0
        weights, h = self.point.weights, self.hyperparameters
        tilt, factors = (tilt + np.zeros(len(h)))[among], np.array([1, self.power, 1])

        def whole(part: Array) -> Array:
            (placed := h.copy())[among] = part
            return placed

        def cost(part: Array) -> float:
            return float(self._ask(kernels.terms, weights, h=whole(part))[0] @ factors + tilt @ part)

        def derivatives(part: Array) -> tuple[Array, Array]:
            gradient, hessian = self._ask(kernels.by_hyperparameters, weights, h=whole(part))
            return gradient[among] + tilt, hessian[np.ix_(among, among)]

        found, gain = descend_by_newton(cost, derivatives, h[among], steps, radius)
        self.move_to(weights, whole(found))
        return gain

    def hyperparameter_curvature(self, mode: Mode) -> Array:
        """With the weights held."""
        return self._ask(kernels.by_hyperparameters, mode.weights, h=mode.hyperparameters)[1]

    def fitted(self, mode: Mode | None = None) -> tuple[Array, Array]:
        """See `kernels.fitted`."""
        if mode is None:
            return self._ask(kernels.fitted, self.point.weights)
        return self._ask(kernels.fitted, mode.weights, h=mode.hyperparameters)

    def linked_spread(self, mode: Mode) -> float:
        """See `kernels.linked_spread`."""
        moves = np.random.default_rng(0).normal(size=(_SPREAD_DRAWS, len(mode.weights))) @ mode.root
        return float(self._ask(kernels.linked_spread, mode.weights, moves, h=mode.hyperparameters))

    def score(self, mode: Mode) -> float:
        return mode.score

    def noise_share(self, mode: Mode) -> float:
        if not (self.split.is_network and self.split.is_location):
            return 1.0
        return float(1 / (self.fitted(mode)[1] * max(np.var(self.problem.inputs.y), 1e-300)))

    def is_short(self, mode: Mode) -> bool:
        return len(mode.weights) >= self.count and self.count - mode.determined.sum() < FEW_LEFT

    def record(self, mode: Mode) -> None:
        row = {"step": self.steps, "effective_parameters": mode.determined.sum()}
        self.history.append(row | {"log_evidence": mode.log_evidence})
