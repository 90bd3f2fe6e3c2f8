"""Choosing the strength of the regularisation."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from bayesreg.assess.estimates import Solution, check_solution
from bayesreg.assess.paths import (
    STRENGTHS,
    Criterion,
    Path,
    least,
    regularization_path,
    solved,
    validation_cost,
    warm_started,
)
from bayesreg.assess.resampling import Folds
from bayesreg.data.options import check_count
from bayesreg.data.tables import Array
from bayesreg.data.typing import Pair, TableLike
from bayesreg.inference.cost import Cost
from bayesreg.inference.refitting import working_on
from bayesreg.inference.regularized import Regularized
from bayesreg.model.model import Model
from bayesreg.results.fit import Fit

_LOG_STRENGTHS = (np.log(1e-12), np.log(1e4))


def tune(
    X: TableLike,
    y: TableLike,
    model: Model | None = None,
    by: str = "loo",
    *,
    validation: Pair | None = None,
    folds: Folds = 10,
    strengths: ArrayLike = STRENGTHS,
    method: Regularized | None = None,
    **options: Any,
) -> Fit:
    """The regularised fit at the one xi with the least estimated error: a grid, then Brent's search.

    `by` is a key of `generalization`, "validation" or "kfold". See `regularization_path` for the rest.
    """
    began, criterion = time.perf_counter(), Criterion(by, validation, folds)
    path = regularization_path(X, y, model, strengths, method, **options)
    scores = path.scores(by, validation=validation, folds=folds)
    index = least(scores, by)
    weaker, stronger = (path.solutions[at] for at in np.clip([index - 1, index + 1], 0, len(path) - 1))
    tried = [(scores[index], path.solutions[index])]
    with working_on(path.origin) as run:

        def score(log_strength: float) -> float:
            (solution,) = warm_started(path.method, weaker, [np.exp(log_strength)], run)
            tried.append((criterion(path, solution, run), solution))
            return min(tried[-1][0], 1e100)

        bounds = np.log([weaker.cost.strengths[0], stronger.cost.strengths[0]])
        optimize.minimize_scalar(score, bounds=bounds, options={"xatol": 0.02})
        error, solution = min(tried, key=lambda pair: pair[0])
        fit = path.finished(solution, run)
    note = f'xi was chosen by "{by}", which is {error:.4g} there.'
    if solution is path.solutions[0] or solution is path.solutions[-1]:
        note += " It is at the end of the strengths tried."
    return replace(fit, notes=(note,), seconds=time.perf_counter() - began)


def as_regularized(fit: Fit) -> tuple[Regularized, Solution]:
    """The method with which to train a fit further, and where it stands. Use it inside `working_on`."""
    solution = Solution.of(fit)
    method = (
        replace(fit.method, init=None, early_stopping=None)
        if isinstance(fit.method, Regularized)
        else Regularized()
    )
    return method, replace(solution, cost=replace(solution.cost, emphasis=1.0))


def validation_gradient(solution: Solution, judge: Cost) -> tuple[float, Array]:
    """The validation error, and its derivative by each group's ln xi as the weights follow their minimum."""
    cost, weights = solution.cost, solution.weights
    (error, gradient), live, penalty = judge.smooth(weights), cost.live(weights), cost.penalty
    hessian = (cost.loss_curvature(weights, exact=True) + np.diag(penalty.ridge))[live][:, live]
    penalty_gradient = penalty.ridge * weights + (
        0.0 if penalty.lasso is None else penalty.lasso * np.sign(weights)
    )
    response = np.linalg.lstsq(hessian, gradient[live])[0]
    return error, -np.bincount(
        cost.group_of[live], response * penalty_gradient[live], len(cost.strengths) + 1
    )[:-1]


def tune_groups(fit: Fit, validation: Pair, *, max_steps: int = 30) -> Fit:
    """A regularised fit with a xi for each group, found by descending the validation error's gradient.

    Parameters
    ----------
    fit : Fit
        The start: one network with Gaussian noise. Its prior's `groups` says which weights share a xi.
    validation : (X, y)
        These rows are fitted in effect, so judge the result on others.
    """
    check_solution(fit)
    check_count("max_steps", max_steps)
    held_out = fit.data.new_rows("validation", validation)
    with working_on(fit) as run:
        method, start = as_regularized(fit)
        judge, tried = (
            validation_cost(start.cost, held_out),
            [(np.inf, start)],
        )

        def log_error(log_strengths: Array) -> tuple[float, Array]:
            nearest = min(tried, key=lambda pair: pair[0])[1]
            solution = solved(
                method, replace(start.cost, strengths=np.exp(log_strengths)), nearest.weights, run
            )
            error, gradient = validation_gradient(solution, judge)
            tried.append((error, solution))
            return np.log(error + 1e-300), gradient / (error + 1e-300)

        first = np.clip(np.log(start.cost.strengths + 1e-300), *_LOG_STRENGTHS)
        options = {"maxiter": max_steps, "maxfun": 2 * max_steps, "ftol": 1e-6}
        optimize.minimize(log_error, first, jac=True, bounds=[_LOG_STRENGTHS] * len(first), options=options)
        error, best = min(tried, key=lambda pair: pair[0])
        note = (
            f"Each xi was chosen on validation rows, whose error fell from {tried[1][0]:.4g} to {error:.4g}."
        )
        return replace(Path(fit, method, (best,)).finished(best, run), notes=(note,))
