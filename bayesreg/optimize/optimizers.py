"""Optimisers for `Regularized`. A step is one line search, or for `StochasticGradient` one epoch."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any, Protocol

import numpy as np
from scipy import optimize

from bayesreg.curvature.cholesky import Cholesky
from bayesreg.data.options import check_choice, check_count, check_positive
from bayesreg.data.tables import Array
from bayesreg.optimize import levenberg_marquardt
from bayesreg.optimize.levenberg_marquardt import Expansion, Loss, Point
from bayesreg.optimize.line_search import line_minimum
from bayesreg.optimize.penalty import Penalty

__all__ = [
    "BFGS",
    "LBFGS",
    "ConjugateGradient",
    "GaussNewton",
    "LevenbergMarquardt",
    "Newton",
    "Optimizer",
    "SteepestDescent",
    "StochasticGradient",
]

# Takes the weights after a step, and the sum of its learning rates if it has any. Says whether to stop.
Report = Callable[[Array, float | None], bool]
_UNLIMITED = 2**30


class Objective(Loss, Protocol):
    """A loss and its penalty. `smooth` and `curvature` are of their sum, with any kinks rounded off."""

    @property
    def penalty(self) -> Penalty: ...

    @property
    def rows(self) -> int: ...

    def expand(self, point: Point) -> Expansion: ...

    def damped(self) -> levenberg_marquardt.LevenbergMarquardt: ...

    def smooth(self, weights: Array) -> tuple[float, Array]: ...

    def curvature(self, weights: Array, exact: bool = False) -> Array: ...

    def stochastic_steps(
        self, weights: Array, rates: Array, batch: int, rng: np.random.Generator
    ) -> Array: ...


class Optimizer(ABC):
    @abstractmethod
    def minimize(self, cost: Objective, weights: Array, report: Report, rng: np.random.Generator) -> None:
        """Step until `report` says to stop, or rounding leaves no way down."""


@dataclass(frozen=True)
class LevenbergMarquardt(Optimizer):
    """Damped Gauss-Newton steps with geodesic acceleration. The default, and nearly always the quickest.

    With `relative`, a `Function`'s parameters are damped by their changes relative to their starting values,
    and not by their curvature. The default falls back on that if it runs out of steps.
    """

    relative: bool = False

    def minimize(self, cost: Objective, weights: Array, report: Report, rng: np.random.Generator) -> None:
        point, minimiser = cost.at(weights), cost.damped()
        if self.relative:
            minimiser.typical = np.where(weights != 0, np.abs(weights), 1)
        while True:
            point, _ = minimiser.step(cost, cost.penalty, point, cost.expand(point))
            if report(point.weights, None):
                return


def _by_scipy(method: str, cost: Objective, weights: Array, report: Report, **arguments: Any) -> None:
    def callback(intermediate_result: optimize.OptimizeResult) -> None:
        # A trust region repeats its point after a step that it rejects.
        if not np.array_equal(intermediate_result.x, reported[0]):
            reported[0] = intermediate_result.x.copy()
            if report(reported[0], None):
                raise StopIteration

    reported, options = [weights], {"maxiter": _UNLIMITED, "gtol": 1e-300, **arguments.pop("options", {})}
    optimize.minimize(
        cost.smooth, weights, jac=True, method=method, callback=callback, options=options, **arguments
    )


@dataclass(frozen=True)
class Newton(Optimizer):
    """The exact Hessian, in SciPy's trust region, which copes where it is not positive definite."""

    def minimize(self, cost: Objective, weights: Array, report: Report, rng: np.random.Generator) -> None:
        options = {"initial_trust_radius": max(np.linalg.norm(weights), 1), "max_trust_radius": np.inf}
        _by_scipy(
            "trust-exact", cost, weights, report, hess=lambda w: cost.curvature(w, True), options=options
        )


@dataclass(frozen=True)
class BFGS(Optimizer):
    """SciPy's dense quasi-Newton method."""

    def minimize(self, cost: Objective, weights: Array, report: Report, rng: np.random.Generator) -> None:
        _by_scipy("BFGS", cost, weights, report)


@dataclass(frozen=True)
class LBFGS(Optimizer):
    """SciPy's quasi-Newton method that remembers only the last `memory` steps."""

    memory: int = 20

    def __post_init__(self) -> None:
        check_count("memory", self.memory)

    def minimize(self, cost: Objective, weights: Array, report: Report, rng: np.random.Generator) -> None:
        options = {"maxcor": self.memory, "ftol": 0.0, "maxfun": _UNLIMITED}
        _by_scipy("L-BFGS-B", cost, weights, report, options=options)


class _AlongLines(Optimizer):
    @abstractmethod
    def _direction(self, cost: Objective, weights: Array, gradient: Array, last: Any) -> Array:
        """`last` is the previous gradient and direction, or None."""

    def minimize(self, cost: Objective, weights: Array, report: Report, rng: np.random.Generator) -> None:
        (value, gradient), last, rate = cost.smooth(weights), None, 1.0
        while True:
            direction = self._direction(cost, weights, gradient, last)
            found = line_minimum(cost.smooth, weights, value, gradient, direction, rate)
            if found is None and not np.array_equal(direction, -gradient):
                direction = -gradient
                found = line_minimum(cost.smooth, weights, value, gradient, direction, 1.0)
            if found is None:
                return
            last, (rate, value, gradient) = (gradient, direction), found
            weights = weights + rate * direction
            if report(weights, rate if isinstance(self, SteepestDescent) else None):
                return


@dataclass(frozen=True)
class GaussNewton(_AlongLines):
    """Undamped Gauss-Newton directions, with a line search."""

    def _direction(self, cost: Objective, weights: Array, gradient: Array, last: Any) -> Array:
        return -Cholesky.of(cost.curvature(weights), 0.0).solve(gradient)


@dataclass(frozen=True)
class ConjugateGradient(_AlongLines):
    """`formula` is "polak-ribiere", "fletcher-reeves" or "hestenes-stiefel"."""

    formula: str = "polak-ribiere"

    def __post_init__(self) -> None:
        check_choice("formula", self.formula, ("polak-ribiere", "fletcher-reeves", "hestenes-stiefel"))

    def _direction(self, cost: Objective, weights: Array, gradient: Array, last: Any) -> Array:
        if last is None:
            return -gradient
        (before, direction), change = last, gradient - last[0]
        above = gradient @ (gradient if self.formula == "fletcher-reeves" else change)
        below = direction @ change if self.formula == "hestenes-stiefel" else before @ before
        return above / below * direction - gradient if below > 0 else -gradient


@dataclass(frozen=True)
class SteepestDescent(_AlongLines):
    """Down the gradient of the cost, by a line search or at a fixed learning `rate`."""

    rate: float | None = None

    def __post_init__(self) -> None:
        if self.rate is not None:
            check_positive("rate", self.rate)

    def _direction(self, cost: Objective, weights: Array, gradient: Array, last: Any) -> Array:
        return -gradient

    def minimize(self, cost: Objective, weights: Array, report: Report, rng: np.random.Generator) -> None:
        if self.rate is None:
            return super().minimize(cost, weights, report, rng)
        while not report(weights := weights - self.rate * cost.smooth(weights)[1], self.rate):
            pass


@dataclass(frozen=True)
class StochasticGradient(Optimizer):
    """Steps on rows drawn at random, at the rate ``rate / (1 + epoch / delay)**decay``.

    Parameters
    ----------
    rate : float, optional
        By default it is taken from the curvature at the start.
    delay : float
        In epochs.
    decay : float
        Above a half and at most one: the Robbins-Monro conditions.
    batch : int
        Rows in one step.
    """

    rate: float | None = None
    delay: float = 20.0
    decay: float = 0.75
    batch: int = 1

    def __post_init__(self) -> None:
        if self.rate is not None:
            check_positive("rate", self.rate)
        check_positive("delay", self.delay)
        check_positive("decay", self.decay)
        check_count("batch", self.batch)
        if not 0.5 < self.decay <= 1:
            raise ValueError(
                f"decay must be above 0.5 and at most 1, or the steps do not converge; it is {self.decay}"
            )

    def minimize(self, cost: Objective, weights: Array, report: Report, rng: np.random.Generator) -> None:
        rate, steps = self.rate or 0.25 / np.trace(cost.curvature(weights)), -(-cost.rows // self.batch)
        for epoch in count():
            rates = rate / (1 + (epoch + np.arange(steps) / steps) / self.delay) ** self.decay
            weights = cost.stochastic_steps(weights, rates, self.batch, rng)
            if report(weights, float(rates.sum())):
                return
