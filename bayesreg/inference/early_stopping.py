"""Stopping when the error on held-out rows no longer falls."""

from dataclasses import dataclass, field

import numpy as np
from scipy import optimize

from bayesreg.data.dataset import Dataset
from bayesreg.data.options import check_count, check_probability
from bayesreg.data.tables import Array
from bayesreg.data.typing import Pair
from bayesreg.inference.cost import Cost
from bayesreg.inference.problem import Problem


@dataclass(frozen=True)
class EarlyStopping:
    """Keep the weights with the least validation error.

    Parameters
    ----------
    fraction : float
        The share of the rows that is held out at random, if no `validation` is given. Groups stay whole.
    patience : int
        Stop after this many steps without a new best.
    validation : (X, y), optional
    """

    fraction: float = 0.15
    patience: int = 50
    validation: Pair | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        check_probability("fraction", self.fraction)
        check_count("patience", self.patience)

    def split(self, problem: Problem, rng: np.random.Generator) -> tuple[Problem, Dataset, Array | None]:
        """The problem to train on, the validation data, and their rows if they came from the problem."""
        if self.validation is not None:
            return problem, problem.data.new_rows("validation", self.validation), None
        counted = np.flatnonzero(problem.data.row_weights)
        if len(counted) < 3:
            raise ValueError(
                f"early stopping needs at least 3 rows, or validation data; there are {len(counted)}"
            )
        groups = problem.data.together
        units = counted if groups is None else np.unique(groups[counted])
        size = np.clip(round(self.fraction * len(units)), 1, max(len(units) - 2, 1))
        rows = rng.permutation(units)[:size]
        rows = rows if groups is None else counted[np.isin(groups[counted], rows)]
        return problem.without_rows(rows), problem.data.take(rows), np.sort(rows)


def equivalent_strength(cost: Cost, start: Array, weights: Array, total_rate: float | None) -> float:
    """The xi of a decay towards the starting weights that holds the fit back about as much.

    For gradient steps it is one over twice the sum of their rates. For other optimisers it is the xi at
    which the linearised network has the same training error.
    """
    if total_rate:
        return 1 / (2 * total_rate)
    expansion, moved = cost.expand(cost.at(weights)), weights - start
    values, vectors = np.linalg.eigh(expansion.curvature)
    is_seen = values > 1e-12 * values[-1]
    if not is_seen.any():
        return 0.0
    values, vectors = values[is_seen], vectors[:, is_seen]
    still_to_go = vectors.T @ expansion.descent / values
    whole_way = still_to_go + vectors.T @ moved

    def excess(log_strength: float) -> float:
        return values @ ((whole_way / (1 + values / (2 * np.exp(log_strength)))) ** 2 - still_to_go**2)

    low, high = np.log(values[-1]) + np.array([-28, 14])
    if excess(low) >= 0 or excess(high) <= 0:
        return float(np.exp(low if excess(low) >= 0 else high))
    return float(np.exp(optimize.brentq(excess, low, high)))
