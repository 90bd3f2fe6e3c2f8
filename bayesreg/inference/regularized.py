"""The plain regularised cost, at a strength that the user chooses."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayesreg.data.options import check_instance, check_positive
from bayesreg.data.tables import Array
from bayesreg.inference.cost import Cost, Smoothing
from bayesreg.inference.descent import MLP_TOLERANCE, Descent
from bayesreg.inference.early_stopping import EarlyStopping, equivalent_strength
from bayesreg.inference.general import backends
from bayesreg.inference.loop import Settling
from bayesreg.inference.method import Optimizing
from bayesreg.inference.noise_levels import NoiseLevel
from bayesreg.inference.problem import Problem
from bayesreg.inference.program_problem import ProgramProblem
from bayesreg.inference.results import Outcome, gaussian_fit
from bayesreg.inference.search import Mode, Search, tolerance_for
from bayesreg.model import noise
from bayesreg.model.model import Model
from bayesreg.model.networks import Function
from bayesreg.optimize.optimizers import ConjugateGradient, LevenbergMarquardt, Optimizer
from bayesreg.results.fit import Fit
from bayesreg.runtime.run import Run

_USUAL_STRENGTH = 1e-3


@dataclass(frozen=True)
class Regularized(Optimizing):
    """Minimise C = S + sum of xi R, where S is the mean squared error.

    R is a group's sum of squared weights under a Gaussian prior, and of absolute weights under a Laplace
    prior, which gives exact zeros. Intercepts are free and the hyperprior plays no part. Error bars use
    the noise estimate N S / (N - gamma). Under other noise than the Gaussian, S is the negative
    log-likelihood times 2 / (beta N), with the noise estimated along the way, and only `strength` applies.

    Parameters
    ----------
    strength : float or mapping from group name to float, optional
        xi, for the standardised data. Another fit's `strength` will do. The default is 1e-3, or zero under
        a flat prior such as a `Function` has.
    optimizer : one of `bayesreg.optimizers`, optional
        Levenberg-Marquardt by default, or with `early_stopping` the slower conjugate gradient.
    jitter : float
        The deviation of normal noise on the standardised inputs.
    slope_penalty, curvature_penalty : float
        Strengths on the mean over the rows of the squared first, and second, derivatives by the inputs.
    early_stopping : EarlyStopping, optional

    See `Optimizing` for the other options. The default tolerance for an MLP is 1e-9.
    """

    strength: Any = None
    _: KW_ONLY
    optimizer: Optimizer | None = None
    jitter: float = 0.0
    slope_penalty: float = 0.0
    curvature_penalty: float = 0.0
    early_stopping: EarlyStopping | None = None
    notices_replicates: ClassVar[bool] = False
    uses_hyperprior: ClassVar[bool] = False
    _estimating_tolerance: ClassVar[float] = 3e-5

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.strength, Mapping):
            object.__setattr__(self, "strength", dict(self.strength))
            for group, value in self.strength.items():
                check_positive(f"strength[{group!r}]", value, allow_zero=True)
        elif self.strength is not None:
            check_positive("strength", self.strength, allow_zero=True)
        for name in ("jitter", "slope_penalty", "curvature_penalty"):
            check_positive(name, getattr(self, name), allow_zero=True)
        check_instance(
            "optimizer", self.optimizer, Optimizer | None, "one of bayesreg.optimizers, such as BFGS()"
        )
        check_instance("early_stopping", self.early_stopping, EarlyStopping | None, "EarlyStopping(...)")

    def check(self, problem: Problem) -> None:
        super().check(problem)
        cost = self.cost(problem)
        cost.check_size()
        is_plain = self.optimizer in (None, LevenbergMarquardt()) and not (
            any(cost.smoothing) or self.early_stopping
        )
        if not is_plain and not isinstance(problem.model.noise, noise.Gaussian):
            raise ValueError(
                "other optimizers, jitter, derivative penalties and early stopping need noise.Gaussian()"
            )
        if self.early_stopping and problem.model.prior.is_sparse:
            raise ValueError(
                "early_stopping would stop before the Laplace prior prunes; use priors.Gaussian()"
            )

    def cost(self, problem: Problem) -> Cost:
        names, strength = problem.group_names, self.strength
        if strength is None:
            strength = 0.0 if problem.model.prior.is_flat else _USUAL_STRENGTH
        by_name = strength if isinstance(strength, Mapping) else dict.fromkeys(names, strength)
        if set(by_name) != set(names):
            raise ValueError(f"strength has the groups {list(by_name)}, but the model has {list(names)}")
        smoothing = Smoothing(self.jitter, self.slope_penalty, self.curvature_penalty)
        return Cost(problem, np.array([by_name[name] for name in names], float), smoothing)

    def for_estimates(self, model: Model) -> Self:
        # A slower optimiser gains little in a step long before it is near the minimum.
        return self if self.optimizer or self.early_stopping else super().for_estimates(model)

    def descend(self, descent: Descent, run: Run) -> Descent:
        optimizer = self.optimizer or (ConjugateGradient() if self.early_stopping else LevenbergMarquardt())
        return descent.run(optimizer, run, self.tolerance, self.max_steps)

    def fit(self, problem: Problem, run: Run) -> Fit:
        with run.bar("regularised cost", " steps") as bar:
            if not isinstance(problem.model.noise, noise.Gaussian):
                return self._fit_with_noise(problem, run, bar.update)
            if self.early_stopping:
                return self._fit_and_stop(problem, self.early_stopping, run, bar.update)
            cost = self.cost(problem)
            start = self.starting_weights(problem, run.rng(0))[cost.free]
            descent = self.descend(Descent(cost, start, on_step=bar.update), run)
            if not (descent.converged or self.optimizer) and isinstance(problem.model.network, Function):
                other = replace(self, optimizer=LevenbergMarquardt(relative=True))
                again = other.descend(Descent(cost, start, on_step=bar.update), run)
                descent = min(descent, again, key=lambda done: cost.total(done.weights))
            return self.result(descent)

    def check_program(self, problem: ProgramProblem) -> None:
        super().check_program(problem)
        penalties = self.jitter or self.slope_penalty or self.curvature_penalty
        if self.optimizer or self.early_stopping or penalties or isinstance(self.strength, Mapping):
            raise ValueError(
                "with a NumPyro model or a part of your own, Regularized takes one strength, and no "
                "optimizer, jitter, derivative penalty or early stopping"
            )

    def fit_program(self, problem: ProgramProblem, run: Run) -> Fit:
        strength = self.strength
        if strength is None and problem.stock is not None:
            strength = 0.0 if problem.model.prior.is_flat else _USUAL_STRENGTH
        return backends.regularized(self, problem, run, strength)

    def _fit_and_stop(
        self, problem: Problem, stopping: EarlyStopping, run: Run, on_step: Callable[[], object]
    ) -> Fit:
        training, held_out, rows = stopping.split(problem, run.rng(2**23))
        cost = self.cost(training)
        judge = Cost(replace(problem, data=held_out), cost.strengths)
        start = self.starting_weights(training, run.rng(0))[cost.free]
        descent = Descent(
            cost, start, lambda whole: judge.training_error(whole[cost.free]), stopping.patience, on_step
        )
        self.descend(descent, run)
        extra = equivalent_strength(cost, start, descent.weights, descent.total_rate)
        descent.cost = replace(cost, strengths=cost.strengths + extra)
        descent.reason += f"; stopping there is worth about xi = {extra:.3g}"
        return replace(self.result(descent), data=problem.data, held_out=rows)

    def result(self, descent: Descent) -> Fit:
        """The fit at the end of a descent, with error bars."""
        search = _AtMinimum(descent.cost, descent.weights)
        for _ in range(2):
            _estimate_noise(search, descent.cost.strengths)
        search.record()
        fit = self._fit(
            Outcome(search, search.mode(), descent.converged, descent.reason), descent.cost.strengths
        )
        assert fit.weight_precision is not None
        alphas = {f"alpha {name}": alpha for name, alpha in fit.weight_precision.items()}
        return replace(
            fit, history=pd.DataFrame(descent.history).assign(**alphas), pinned=search.problem.pinned
        )

    def _fit_with_noise(self, problem: Problem, run: Run, on_step: Callable[[], object]) -> Fit:
        strengths, rng = self.cost(problem).strengths, run.rng(0)
        search = Search.fresh(
            problem, self.starting_weights(problem, rng), rng, flat_intercept=True, on_step=on_step
        )
        _set_noise(search, strengths, search.level)
        tolerance = tolerance_for(problem, self.tolerance, MLP_TOLERANCE)
        settling, progress = Settling(search, run, tolerance, self.max_steps), np.inf
        search.record()
        while not settling.is_over(progress):
            progress = search.descend(2) + _estimate_noise(search, strengths)
            search.record()
        return self._fit(Outcome(search, search.mode(), settling.converged, settling.reason), strengths)

    def _fit(self, outcome: Outcome, strengths: Array) -> Fit:
        return replace(
            gaussian_fit(self, outcome, tuned=False), strength=outcome.search.problem.by_group(strengths)
        )


def _set_noise(search: Search, strengths: Array, level: NoiseLevel) -> float:
    return search.set(strengths * search.problem.precision_per_strength(level.precision), level)


def _estimate_noise(search: Search, strengths: Array) -> float:
    leverage = search.leverage(search.mode().approximation)
    return _set_noise(search, strengths, search.problem.noise.update(search.level, search.residual, leverage))


class _AtMinimum(Search):
    """A search that takes no steps, and whose Gaussian also has the cost's other penalties and its pins."""

    def __init__(self, cost: Cost, weights: Array) -> None:
        problem, self._cost, self._weights = cost.problem, cost, weights
        variance = max(cost.training_error(weights), 1e-30 * np.mean(problem.y**2), 1e-200)
        level = NoiseLevel(np.full((len(problem.y), 1), np.sqrt(variance)), None)
        precision = cost.strengths * problem.precision_per_strength(level.precision)
        super().__init__(problem, cost.whole(weights), precision, level, flat_intercept=True)

    @cached_property
    def _smoothing_curvature(self) -> Array:
        return self._cost.loss_curvature(self._weights) - self._cost.data_curvature(self._weights)

    def mode(self) -> Mode:
        cost, problem = self._cost, self.problem
        if problem.pinned is None and not any(cost.smoothing):
            return super().mode()
        free, data = np.ix_(cost.free, cost.free), np.asarray(self.expansion.curvature)
        curvature = np.eye(len(data))
        curvature[free] = data[free]
        if any(cost.smoothing):
            beta = np.exp(np.log(self.level.precision).mean())
            values, vectors = np.linalg.eigh(self._smoothing_curvature * beta * problem.count / 2)
            curvature[free] += (vectors * np.maximum(values, 0)) @ vectors.T  # jitter's part may be negative
        approximation = self.prior.approximate(self.point.weights, self.precision, curvature)
        root = approximation.root * cost.whole(np.ones(len(cost.free)))
        determined = np.sum(root * (root @ data), axis=0)
        approximation = replace(
            approximation,
            held_root=root,
            determined=self.prior.groups.sum(determined),
            effective=float(determined.sum()),
        )
        return Mode(self.point, self.precision, self.level, approximation, np.nan, 0)
