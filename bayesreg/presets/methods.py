"""Foresee and Hagan's algorithm with the settings and stopping rules of trainbr and of brnn.

Here alpha and beta are theirs, which are half of ours: the objective is F = beta E_D + alpha E_W.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayesreg.curvature.cholesky import Cholesky
from bayesreg.data.dataset import Dataset
from bayesreg.data.options import check_count, check_instance, check_positive, check_probability
from bayesreg.data.scaling import Scaling
from bayesreg.data.tables import Array
from bayesreg.inference.method import Method
from bayesreg.inference.noise_levels import NoiseLevel
from bayesreg.inference.problem import Problem
from bayesreg.inference.results import Outcome, gaussian_fit
from bayesreg.inference.search import Search
from bayesreg.model import noise, priors
from bayesreg.model.model import Model
from bayesreg.model.networks import MLP
from bayesreg.results.fit import Fit
from bayesreg.runtime.run import Run

_LEAST_MU, _MIN_GRAD = 1e-20, 1e-7
_TINY = 1e-280
Record = list[dict[str, float]]


@dataclass(frozen=True)
class _ForeseeHagan(Method):
    hidden: Any = 10
    epochs: int = 1000
    mu: float = 0.005
    mu_dec: float = 0.1
    mu_inc: float = 10.0
    mu_max: float = 1e10
    notices_replicates: ClassVar[bool] = False
    uses_hyperprior: ClassVar[bool] = False
    # brnn has no output bias, adds mu to twice the curvature, and counts gamma at the weights before a step.
    _is_brnn: ClassVar[bool] = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "hidden", MLP(self.hidden).hidden)
        check_count("epochs", self.epochs)
        check_probability("mu_dec", self.mu_dec)
        for name in ("mu", "mu_inc", "mu_max"):
            check_positive(name, getattr(self, name))
        if self.mu_inc <= 1:
            raise ValueError(f"mu_inc must be above 1, not {self.mu_inc}")

    def default_model(self, inputs: int) -> Model:
        return Model(MLP(self.hidden, intercept=not self._is_brnn), priors.Gaussian("all"))

    def scaling(self, data: Dataset, model: Model) -> Scaling:
        return Scaling.unit_range(data)

    def check(self, problem: Problem) -> None:
        model = problem.model
        is_plain = (
            model.prior in (priors.Gaussian(), priors.Gaussian("all")) and model.noise == noise.Gaussian()
        )
        if type(model.network) is not MLP or not is_plain:
            raise ValueError(
                f"{type(self).__name__} fits an MLP with a Gaussian prior and noise, and with one alpha "
                "that has no hyperprior; leave out model"
            )

    @abstractmethod
    def _reason_to_stop(self, record: Record) -> str | None: ...

    def fit(self, problem: Problem, run: Run) -> Fit:
        with run.bar(type(self).__name__, " epochs") as bar:
            weights, record, reason = self._train(problem, run, bar.update)
        last = record[-1]
        alpha, beta = 2 * last["alpha"], 2 * last["beta"]
        problem = problem.with_prior(priors.Gaussian("all", intercept_std=alpha**-0.5))
        search = Search(
            problem, weights, np.array([alpha]), NoiseLevel(np.full((len(problem.y), 1), beta**-0.5), None)
        )
        search.record()
        is_done = not reason.startswith(("reached the most", "the time"))
        fit = gaussian_fit(
            self, Outcome(search, search.mode(), is_done, reason), has_evidence=True, tuned=False
        )
        history = pd.DataFrame(record).rename(columns={"epoch": "step", "gamma": "effective_parameters"})
        history = history.assign(
            training_error=history["E_D"] / problem.count, **{"alpha all": 2 * history["alpha"]}
        )
        return replace(fit, history=history, effective_parameters=last["gamma"])

    def _train(self, problem: Problem, run: Run, on_epoch: Callable[[], object]) -> tuple[Array, Record, str]:
        rows, counts, size = problem.rows, problem.data.row_weights, problem.layout.size

        def sums(weights: Array) -> tuple[Array, float, float]:
            errors = problem.y - rows.values(weights)
            return errors, max(float(np.sum(errors**2 @ counts)), _TINY), max(float(weights @ weights), _TINY)

        weights, mu, record = self._start(problem, run.rng(0)), self.mu, Record()
        errors, data_sum, weight_sum = sums(weights)
        gamma = float(size)
        alpha, beta = gamma / (2 * weight_sum), (problem.count - gamma) / (2 * data_sum)
        beta = beta if beta > 0 else 1.0
        objective = beta * data_sum + alpha * weight_sum
        curvature, downhill = rows.normal_equations(weights, counts, errors)
        while True:
            state = {"gamma": gamma, "alpha": alpha, "beta": beta, "mu": mu}
            state |= _in_users_units(problem, weights, errors, downhill)
            record.append({"epoch": len(record), "E_D": data_sum, "E_W": weight_sum, "F": objective} | state)
            if reason := self._common_reason(record, run):
                return weights, record, reason
            objective = beta * data_sum + alpha * weight_sum
            while mu <= self.mu_max:
                factor = Cholesky.attempt(beta * curvature, alpha + mu / (1 + self._is_brnn))
                if factor is not None:
                    trial = weights + factor.solve(beta * downhill - alpha * weights)
                    found = sums(trial)
                    if (lower := beta * found[1] + alpha * found[2]) < objective:
                        weights, (errors, data_sum, weight_sum), objective = trial, found, lower
                        mu = max(mu * self.mu_dec, _LEAST_MU)
                        break
                mu *= self.mu_inc
            before, (curvature, downhill) = curvature, rows.normal_equations(weights, counts, errors)
            root = Cholesky.of(beta * (before if self._is_brnn else curvature), alpha).inverse_root()
            gamma = max(size - alpha * float(np.sum(root**2)), 1e-12)
            alpha, beta = (
                min(gamma / (2 * weight_sum), 1e100),
                min(max(problem.count - gamma, 1e-12) / (2 * data_sum), 1e100),
            )
            on_epoch()

    def _common_reason(self, record: Record, run: Run) -> str | None:
        last = record[-1]
        if last["mu"] > self.mu_max:
            return f"reached the maximum mu after {last['epoch']} epochs"
        if reason := self._reason_to_stop(record[-4:]):
            return f"{reason} after {last['epoch']} epochs"
        if last["epoch"] >= self.epochs:
            return f"reached the most epochs, {self.epochs}"
        return f"the time budget ended after {last['epoch']} epochs" if run.is_out_of_time() else None

    def _start(self, problem: Problem, rng: np.random.Generator) -> Array:
        """Nguyen and Widrow's: each unit's weights have one length, and the biases are spread evenly."""
        layout = problem.layout
        assert isinstance(layout.network, MLP)
        blocks = layout.unpack(weights := rng.uniform(-0.5, 0.5, layout.size))
        for depth in range(len(layout.network.hidden)):
            matrix, bias = blocks[2 * depth : 2 * depth + 2]
            units, inputs = matrix.shape
            # With several inputs, brnn takes this root by the number of rows.
            length = 0.7 * units ** (1 / (len(problem.X) if self._is_brnn and inputs > 1 else inputs))
            length *= 1 if self._is_brnn else 2
            matrix *= length / np.linalg.norm(matrix, axis=1, keepdims=True)
            bias[:] = length * np.linspace(-1, 1, units) * np.sign(matrix[:, 0])
        return weights


def _in_users_units(problem: Problem, weights: Array, errors: Array, downhill: Array) -> dict[str, float]:
    """The mean squared error and the size of its gradient; and the latter for the scaled y too."""
    squared_unit, counts = problem.scaling.y_scale[:, None] ** 2, problem.data.row_weights
    is_single = len(squared_unit) == 1
    slope = (
        downhill * squared_unit[0]
        if is_single
        else problem.rows.gradient(weights, squared_unit * counts * errors)
    )
    return {
        "performance": float(np.sum(squared_unit * errors**2 @ counts)) / problem.count,
        "gradient": 2 * float(np.linalg.norm(slope)) / problem.count,
        "scaled_gradient": 2 * float(np.linalg.norm(downhill)) / problem.count,
    }


@dataclass(frozen=True)
class TrainBR(_ForeseeHagan):
    """MATLAB's `trainbr` on a `fitnet`: tanh units, X and y mapped to [-1, 1], one alpha for every weight.

    It stops at `epochs`, at `mu_max`, when the mean squared error in y's units reaches `goal`, or when that
    error's gradient falls to `min_grad`. The parameters have `trainParam`'s names and defaults. Unless you
    give `min_grad`, the gradient for the scaled y must fall to 1e-7 too, or a y in small units would stop
    at once.
    """

    goal: float = 0.0
    min_grad: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive("goal", self.goal, allow_zero=True)
        if self.min_grad is not None:
            check_positive("min_grad", self.min_grad, allow_zero=True)

    def _reason_to_stop(self, record: Record) -> str | None:
        if record[-1]["performance"] <= self.goal:
            return "met the performance goal"
        gradient, least = record[-1]["gradient"], self.min_grad
        if least is None:
            gradient, least = max(gradient, record[-1]["scaled_gradient"]), _MIN_GRAD
        return "reached the minimum gradient" if gradient <= least else None


@dataclass(frozen=True)
class BRNN(_ForeseeHagan):
    """R's `brnn`: as `TrainBR`, but with no output bias. `hidden` is its `neurons`.

    It stops at `epochs`, at `mu_max`, when F has moved by less than `change` three times running, or when
    E_D falls below 0.01.
    """

    hidden: Any = 2
    change: float = 1e-3
    _is_brnn: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive("change", self.change, allow_zero=True)

    def _reason_to_stop(self, record: Record) -> str | None:
        if record[-1]["epoch"] and record[-1]["E_D"] < 0.01:
            return "E_D fell below 0.01"
        changes = np.abs(np.diff([row["F"] for row in record]))
        return (
            f"F changed by less than {self.change}"
            if len(changes) == 3 and changes.max() < self.change
            else None
        )


def report(fit: Fit) -> pd.Series:
    """What trainbr and brnn report at the end, in their convention and on their scale of [-1, 1].

    `gamma`, `alpha`, `beta`, `E_D`, `E_W`, `performance` and `gradient` (in y's units),
    `mu`, `epochs`, `weights` (their number) and `reason`. `fit.history` has them for every epoch.
    """
    check_instance("fit", fit, Fit, "the result of bayesreg.fit")
    check_instance("the fit's method", fit.method, _ForeseeHagan, "TrainBR or BRNN")
    assert fit.history is not None and fit.weight_vector is not None
    last, data = fit.history.iloc[-1], fit.data
    squares = (fit.predict(data.inputs).mean.reshape(data.y.shape) - data.y) ** 2
    return pd.Series(
        {
            "gamma": fit.effective_parameters,
            **last[["alpha", "beta", "E_D", "E_W"]],
            "performance": float(np.average(squares.mean(axis=1), weights=data.row_weights)),
            **last[["gradient", "mu"]],
            "epochs": int(last["step"]),
            "weights": len(fit.weight_vector),
            "reason": fit.stop_reason,
        }
    )
