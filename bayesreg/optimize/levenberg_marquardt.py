"""Levenberg-Marquardt with geodesic acceleration, one step at a time so that the cost may change."""

from dataclasses import dataclass
from typing import Protocol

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
    """A loss's Gauss-Newton matrix and negative gradient, and the rows' weights in that matrix."""

    curvature: Array
    descent: Array
    precision: Array


class Loss(Protocol):
    def at(self, weights: Array) -> Point: ...

    def __call__(self, point: Point) -> float: ...

    def bend(self, point: Point, direction: Array, expansion: Expansion) -> Array | None:
        """J' times the weighted second derivative of the values along `direction`; None if linear."""


class LevenbergMarquardt:
    """Holds the damping between steps.

    With `per_weight`, each weight is damped in proportion to its own curvature, which suits parameters
    in different units. Otherwise all are damped alike, which keeps idle hidden units from leaping.
    """

    def __init__(self, damping: float = 1e-2, per_weight: bool = False) -> None:
        self.damping, self.per_weight = max(damping, _LEAST_DAMPING), per_weight

    def step(self, loss: Loss, penalty: Penalty, point: Point, expansion: Expansion) -> tuple[Point, float]:
        """A better point and the fall in cost, which is zero when rounding leaves nothing to gain."""
        value, charge = loss(point), penalty(point.weights)
        resolution = _ROUNDING * (abs(value) + charge)
        size = expansion.curvature.diagonal()
        size = np.maximum(size, 1e-30 * size.max()) if self.per_weight else np.full(len(size), size.mean())
        if not size.any():
            size = np.ones(len(size))
        damping, growth = self.damping, 2.0
        while damping < _MOST_DAMPING:
            step = penalty.step(point.weights, expansion.curvature, expansion.descent, damping * size)
            if step is not None and step.predicted_gain >= -resolution:
                trial = loss.at(self._accelerated(loss, penalty, point, expansion, step, size))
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
    ) -> Array:
        plain = point.weights + step.move
        bend = loss.bend(point, step.move, expansion)
        if bend is None:
            return plain
        correction = np.zeros(len(plain))
        correction[step.free] = -0.5 * step.factor.solve(bend[step.free])
        if not size @ correction**2 < 0.25 * size @ step.move**2:
            return plain  # the second-order term is too large to trust
        return penalty.keep_signs(plain, plain + correction)
