"""Sequences of networks, each started from the one before, and the choice among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesreg.assess.estimates import ALGEBRAIC, Solution
from bayesreg.assess.resampling import Folds, cross_validate
from bayesreg.data.dataset import Dataset
from bayesreg.data.options import check_choice, check_instance
from bayesreg.data.tables import Array
from bayesreg.data.typing import Pair, TableLike
from bayesreg.inference import fitting
from bayesreg.inference.cost import Cost
from bayesreg.inference.descent import Descent
from bayesreg.inference.refitting import working_on
from bayesreg.inference.regularized import Regularized
from bayesreg.model import noise
from bayesreg.model.hyperpriors import as_positive
from bayesreg.model.model import Model
from bayesreg.results.fit import Fit
from bayesreg.runtime.run import Run

STRENGTHS = tuple(np.geomspace(1e-6, 1, 25))


@dataclass(frozen=True)
class Criterion:
    """One estimate of the error, with what it needs."""

    by: str
    validation: Pair | None = None
    folds: Folds = 10

    def __post_init__(self) -> None:
        check_choice("by", self.by, (*ALGEBRAIC, "validation", "kfold"))
        if (self.by == "validation") != (self.validation is not None):
            raise ValueError('by="validation" and validation=(X, y) go together')

    def __call__(self, path: "Path", solution: Solution, run: Run) -> float:
        if self.by == "kfold":
            return cross_validate(path.finished(solution, run), self.folds, progress=False).error
        if self.by != "validation":
            return solution.estimates[self.by]
        judge = validation_cost(
            solution.cost, solution.cost.problem.data.new_rows("validation", self.validation)
        )
        return judge(judge.at(solution.weights))


def validation_cost(cost: Cost, data: Dataset) -> Cost:
    """As a loss, the mean squared error on other rows in y's units."""
    problem = cost.problem
    return Cost(
        replace(problem, data=data), 0 * cost.strengths, emphasis=problem.scaling.y_scale[:, None] ** 2
    )


@dataclass(frozen=True, eq=False, repr=False)
class Path(Sequence[Fit]):
    """Networks along a path. `path[i]` is a `Fit`, made on demand, and `table` has each one's estimates."""

    origin: Fit
    method: Regularized
    solutions: tuple[Solution, ...]
    simplify: Callable[[Solution], Solution] | None = None

    def __len__(self) -> int:
        return len(self.solutions)

    def __getitem__(self, index: int) -> Fit:  # type: ignore[override]
        check_instance("index", index, int | np.integer, "a whole number")
        with working_on(self.origin) as run:
            return self.finished(self.solutions[index], run)

    def __repr__(self) -> str:
        return f"<Path of {len(self)} networks>"

    def finished(self, solution: Solution, run: Run) -> Fit:
        solution = self.simplify(solution) if self.simplify else solution
        method = replace(
            self.method, strength=solution.cost.problem.by_group(solution.cost.strengths), init=None
        )
        fit = method.result(method.descend(Descent(solution.cost, solution.weights), run))
        return replace(fit, seconds=run.elapsed, devices=run.device_names)

    @cached_property
    def table(self) -> pd.DataFrame:
        """`strength`, as a geometric mean over the groups, and the columns of `generalization`."""
        with working_on(self.origin) as run, np.errstate(divide="ignore"):
            table = pd.DataFrame(run.map(lambda solution: solution.estimates, self.solutions))
            table.insert(0, "strength", [np.exp(np.log(s.cost.strengths).mean()) for s in self.solutions])
        return table

    def scores(self, by: str = "loo", *, validation: Pair | None = None, folds: Folds = 10) -> Array:
        """Each network's estimated error: `by` is a key of `generalization`, "validation" or "kfold"."""
        criterion = Criterion(by, validation, folds)
        if by in ALGEBRAIC:
            return self.table[by].to_numpy()
        with working_on(self.origin) as run:
            return np.array([criterion(self, solution, run) for solution in self.solutions])

    def best(self, by: str = "loo", *, validation: Pair | None = None, folds: Folds = 10) -> Fit:
        """The network with the least of `scores`."""
        return self[least(self.scores(by, validation=validation, folds=folds), by)]


def least(scores: Array, by: str) -> int:
    """Of equal scores the last, which is the simplest network."""
    if not np.isfinite(scores).any():
        raise ValueError(
            f'"{by}" has no degrees of freedom left anywhere on the path; choose by another estimate'
        )
    return len(scores) - 1 - int(np.nanargmin(scores[::-1]))


def solved(method: Regularized, cost: Cost, start: Array, run: Run) -> Solution:
    return Solution(cost, method.descend(Descent(cost, start), run).weights)


def check_strengths(strengths: ArrayLike) -> list[float]:
    values = sorted(np.atleast_1d(as_positive("strengths", strengths)).tolist())
    if not values:
        raise ValueError("strengths is empty")
    return values


def warm_started(
    method: Regularized, first: Solution, strengths: Sequence[float], run: Run
) -> tuple[Solution, ...]:
    """From weak to strong, because a unit that has decayed to nothing does not come back."""
    solutions = [first]
    with run.bar("path", " fits", len(strengths)) as bar:
        for strength in strengths:
            cost = replace(first.cost, strengths=np.full(len(first.cost.strengths), strength))
            solutions.append(solved(method, cost, solutions[-1].weights, run))
            bar.update()
    return tuple(solutions[1:])


def regularization_path(
    X: TableLike,
    y: TableLike,
    model: Model | None = None,
    strengths: ArrayLike = STRENGTHS,
    method: Regularized | None = None,
    **options: Any,
) -> Path:
    """Fits of the regularised cost at rising strengths, each started from the last.

    Parameters
    ----------
    model : Model, optional
        With Gaussian noise. Its prior makes the penalty weight decay or L1.
    strengths : sequence of float
        Values of xi; by default 25, from 1e-6 to 1.
    method : Regularized, optional
        For its other options.
    **options
        Those of `bayesreg.fit`.
    """
    method, strengths = method or Regularized(), check_strengths(strengths)
    check_instance("method", method, Regularized, "Regularized(...)")
    check_instance("model", model, Model | None, "a Model(...)")
    if method.early_stopping or not isinstance((model or Model()).noise, noise.Gaussian):
        raise ValueError("a path needs noise.Gaussian(), and a method without early_stopping")
    rough = method.for_estimates(model or Model())
    first = fitting.fit(X, y, model, replace(rough, strength=strengths[0]), **options)
    with working_on(first, options.get("seed", 0), progress=options.get("progress", True)) as run:
        solution = Solution.of(first)
        return Path(first, method, (solution, *warm_started(rough, solution, strengths[1:], run)))
