"""An optimiser's run down a fixed cost: its history, and when it stops."""

from collections.abc import Callable

import numpy as np

from bayesreg.data.tables import Array
from bayesreg.inference.cost import Cost
from bayesreg.inference.loop import Settling
from bayesreg.inference.search import check_finite_start, tolerance_for
from bayesreg.optimize.optimizers import LevenbergMarquardt, Optimizer
from bayesreg.runtime.run import Run

MLP_TOLERANCE = 1e-9


class Descent:
    """With `validation`, a function of the whole weights, the best weights are kept and not the last."""

    def __init__(
        self,
        cost: Cost,
        weights: Array,
        validation: Callable[[Array], float] | None = None,
        patience: int = 0,
        on_step: Callable[[], object] = lambda: None,
    ) -> None:
        self.cost, self.problem, self.weights = cost, cost.problem, weights
        self._validation, self._patience, self._on_step = validation, patience, on_step
        self.steps, self.kept_step, self.history = 0, 0, list[dict[str, float]]()
        self.converged, self.reason = True, ""
        self.total_rate = self._rates = 0.0
        check_finite_start(cost.residual(weights))
        self._record(weights)

    @property
    def count(self) -> float:
        return self.problem.count

    def run(self, optimizer: Optimizer, run: Run, tolerance: float | None, max_steps: int) -> "Descent":
        needs_zeros = self.cost.penalty.lasso is not None and not isinstance(optimizer, LevenbergMarquardt)
        for stage in [optimizer] + [LevenbergMarquardt()] * needs_zeros:
            wanted = tolerance_for(self.problem, tolerance, MLP_TOLERANCE)
            self._settling, self.reason = Settling(self, run, wanted, max_steps), ""
            self._last_step = self.steps + max_steps
            if len(self.weights):
                stage.minimize(self.cost, self.weights, self._report, run.rng(2**22))
            if not self.reason:
                self.converged, self.reason = True, f"settled after {self.steps} steps"
        return self

    def _record(self, weights: Array) -> None:
        row = {"step": self.steps, "training_error": self.cost.training_error(weights)}
        row["cost"] = self.cost.total(weights)
        if self.history and not row["cost"] < 1e6 * (self.history[0]["cost"] + self.problem.y_variance.max()):
            raise ValueError(f"the optimizer diverged at step {self.steps}; give it a smaller rate")
        if self._validation is not None:
            row["validation_error"] = self._validation(self.cost.whole(weights))
        self.history.append(row)
        if (
            self._validation is None
            or row["validation_error"] <= self.history[self.kept_step]["validation_error"]
        ):
            self.weights, self.kept_step, self.total_rate = weights, self.steps, self._rates

    def _report(self, weights: Array, rate: float | None) -> bool:
        self.steps, self._rates = self.steps + 1, self._rates + (rate or 0.0)
        self._record(weights)
        self._on_step()
        if self._validation is not None and self.steps - self.kept_step >= self._patience:
            self.converged, self.reason = True, f"the validation error was least at step {self.kept_step}"
        elif self.steps % 2 == 0 or self.steps >= self._last_step:
            latest, earlier = self.history[-1], self.history[max(self.steps - 2, 0)]
            # In nats, with the training error as the noise's variance.
            variance = max(latest["training_error"], 1e-30 * np.mean(self.problem.y**2), 1e-200)
            if self._settling.is_over(
                abs(earlier["cost"] - latest["cost"]) * self.problem.count / (2 * variance)
            ):
                self.converged, self.reason = self._settling.converged, self._settling.reason
        return bool(self.reason)
