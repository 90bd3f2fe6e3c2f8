"""Weight penalties, and the damped Newton step under each."""

from dataclasses import dataclass

import numpy as np

from bayesreg.curvature.cholesky import Cholesky
from bayesreg.curvature.device import DeviceCholesky
from bayesreg.curvature.factors import Curvature, factored
from bayesreg.curvature.row_space import RowFactor
from bayesreg.data.tables import Array


@dataclass(frozen=True, eq=False)
class Step:
    """A move of the weights. `factor` is that of the damped curvature on the weights marked `free`."""

    move: Array
    predicted_gain: float
    factor: Cholesky | DeviceCholesky | RowFactor
    free: Array | slice


@dataclass(frozen=True, eq=False)
class Penalty:
    """``sum(ridge * w**2 / 2 + lasso * |w|)``, with a coefficient for each weight."""

    ridge: Array
    lasso: Array | None = None

    def __call__(self, weights: Array) -> float:
        absolute = 0.0 if self.lasso is None else self.lasso @ np.abs(weights)
        return float(0.5 * self.ridge @ weights**2 + absolute)

    def step(self, weights: Array, curvature: Curvature, descent: Array, damping: Array) -> Step | None:
        """Minimise the damped quadratic model of the loss plus this penalty; None if it is singular."""
        descent = descent - self.ridge * weights
        if self.lasso is not None:
            return self._orthant_step(self.lasso, weights, np.asarray(curvature), descent, damping)
        factor = factored(curvature, self.ridge + damping)
        if factor is None:
            return None
        move = factor.solve(descent)
        return Step(move, 0.5 * float(move @ (descent + damping * move)), factor, slice(None))

    def _orthant_step(
        self, lasso: Array, weights: Array, curvature: Array, descent: Array, damping: Array
    ) -> Step | None:
        # With the signs fixed the penalty is linear. A zero weight is freed if its slope beats the
        # penalty; one that would change sign is pinned at exactly zero and the rest are solved again.
        signs = np.where(weights != 0, np.sign(weights), np.sign(descent))
        free = (weights != 0) | (np.abs(descent) > lasso) | (lasso == 0)
        downhill = descent - lasso * signs
        while True:
            move = np.where(free, 0.0, -weights)
            factor = Cholesky.attempt(curvature[free][:, free], (self.ridge + damping)[free])
            if factor is None:
                return None
            move[free] = factor.solve((downhill - curvature @ move)[free])
            crossed = free & (lasso > 0) & ((weights + move) * signs < 0)
            if not crossed.any():
                break
            newly_freed = crossed & (weights == 0)
            free &= ~(newly_freed if newly_freed.any() else crossed)
        gain = move @ downhill - 0.5 * move @ (curvature @ move + self.ridge * move)
        return Step(move, float(gain), factor, free)

    def keep_signs(self, reference: Array, weights: Array) -> Array:
        """`weights`, with zeros wherever an absolute penalty applies and the sign is not `reference`'s."""
        if self.lasso is None:
            return weights
        return np.where((self.lasso > 0) & (reference * weights <= 0), 0.0, weights)
