"""Levenberg-Marquardt with geodesic acceleration, one step at a time so that the cost may change."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from bayesreg.data.tables import Array
from bayesreg.optimize.penalty import Penalty, Step

_ROUNDING = 16 * np.finfo(float).eps
_LEAST_DAMPING, _MOST_DAMPING = 1e-30, 1e12


@dataclass(frozen=True, eq=False)
class Point:
    """Weights, and the function's values there."""

    weights: Array
    values: Array


@dataclass(frozen=True, eq=False)
class Expansion:
    """A loss's Gauss-Newton matrix and negative gradient, and the rows' weights in that matrix.

    The matrix is in any of the forms that `factored` takes.
    """

    curvature: Any
    descent: Array
    precision: Array


class Loss(Protocol):
    def at(self, weights: Array) -> Point: ...

    def __call__(self, point: Point) -> float: ...

    def geodesic_term(self, point: Point, direction: Array, expansion: Expansion) -> Array | None:
        """J' times the weighted second derivative of the values along `direction`; None if linear."""


def initial_damping(is_linear: bool, is_network: bool) -> float:
    """A line is solved in one step. A network starts at random, and a law from the user's guess."""
    return 0.0 if is_linear else 0.1 if is_network else 1e-3


class LevenbergMarquardt:
    """Holds the damping between steps.

    With `per_weight`, each weight is damped in proportion to the greatest curvature that it has had, which
    suits parameters in different units and keeps one from running off along a plateau; or, given their
    `typical` sizes, in proportion to its relative change. Otherwise all are damped alike, which keeps idle
    hidden units from leaping; given a mask `alike`, only those that it marks are.
    """

    def __init__(
        self,
        damping: float = 1e-2,
        per_weight: bool = False,
        typical: Array | None = None,
        alike: Array | None = None,
    ) -> None:
        self._alike = alike
        self.damping, self.per_weight, self.typical = max(damping, _LEAST_DAMPING), per_weight, typical
        self._greatest: Array | float = 0.0

    def _sizes(self, curvature: Any) -> Array:
        if self._alike is not None and self._alike.any():
            sizes = np.where(self._alike, np.abs(curvature[self._alike]).mean(), np.abs(curvature))
            return np.where(sizes > 0, sizes, 1.0)
        total = float(curvature.sum())
        if not (total and self.per_weight):
            return np.full(len(curvature), total / len(curvature) or 1.0)
        if self.typical is not None:
            return np.mean(curvature * self.typical**2) / self.typical**2
        self._greatest = np.maximum(self._greatest, curvature)
        return np.where(self._greatest > 0, self._greatest, 1.0)  # a weight with no effect takes no step

    def step(self, loss: Loss, penalty: Penalty, point: Point, expansion: Expansion) -> tuple[Point, float]:
        """A better point and the fall in cost, which is zero when rounding leaves nothing to gain."""
        value, charge = loss(point), penalty(point.weights)
        resolution = _ROUNDING * (abs(value) + charge)
        size = self._sizes(expansion.curvature.diagonal())
        damping, growth = self.damping, 2.0
        while damping < _MOST_DAMPING:
            step = penalty.step(point.weights, expansion.curvature, expansion.descent, damping * size)
            is_downhill = step is not None and step.predicted_gain >= -resolution
            weights = (
                self._accelerated(loss, penalty, point, expansion, step, size)
                if step and is_downhill
                else None
            )
            if step is not None and weights is not None:
                trial = loss.at(weights)
                gain = value + charge - loss(trial) - penalty(trial.weights)
                if step.predicted_gain <= resolution:
                    # The cost cannot tell these points apart, but the gradient can.
                    return (trial if gain >= -resolution else point), 0.0
                if gain > 0:
                    ratio = min(gain / step.predicted_gain, 1)
                    self.damping = max(damping * max(1 / 3, 1 - (2 * ratio - 1) ** 3), _LEAST_DAMPING)
                    return trial, gain
            damping, growth = damping * growth, growth * 2
        return point, 0.0

    def _accelerated(
        self, loss: Loss, penalty: Penalty, point: Point, expansion: Expansion, step: Step, size: Array
    ) -> Array | None:
        plain = point.weights + step.move
        second_order = loss.geodesic_term(point, step.move, expansion)
        if second_order is None:
            return plain
        correction = np.zeros(len(plain))
        correction[step.free] = -0.5 * step.factor.solve(second_order[step.free])
        if not size @ correction**2 <= 0.25 * size @ step.move**2:
            # The second-order term is too large to trust. A network can still take the plain step, but a
            # parametric function might leap to a plateau that it never leaves.
            return None if self.per_weight else plain
        return penalty.keep_signs(plain, plain + correction)
