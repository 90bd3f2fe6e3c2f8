"""What the smoothers share: checking, scaling, and the rows on which leave-one-out is scored."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self

import numpy as np
from scipy import optimize
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from bayesreg.data.labels import check_same_order, labels_of
from bayesreg.data.options import check_count, check_instance, check_positive
from bayesreg.data.rounding import is_constant
from bayesreg.data.tables import Array
from bayesreg.data.typing import TableLike
from bayesreg.smoothers.sources import Queries, Sources

_MOST_NEIGHBORS = 1024


class Smoother(MultiOutputMixin, RegressorMixin, BaseEstimator, ABC):
    """The options that every smoother has.

    Parameters
    ----------
    standardize : bool
        Give all columns one deviation, the geometric mean of theirs. A single column keeps its units.
    trim : float
        With one input, the share of the rows at each end that is left unscored. They still are neighbours.
    scored_rows : int
        Leave-one-out is scored on at most this many rows, each against all the others.

    Attributes
    ----------
    loo_error_ : float
        The mean squared leave-one-out error at the values chosen.
    """

    def __init__(self, *, standardize: bool = True, trim: float = 0.0, scored_rows: int = 3000) -> None:
        self.standardize, self.trim, self.scored_rows = standardize, trim, scored_rows

    @abstractmethod
    def _tune(self, scored: Queries) -> None:
        """Check the options and choose those left open."""

    @abstractmethod
    def _smooth(self, queries: Queries) -> Array: ...

    def _group(self, X: Array) -> tuple[Array, Array]:
        """The sources' points, and each row's source."""
        points, owner = np.unique(X, axis=0, return_inverse=True)
        return points, owner.ravel()

    def fit(self, X: TableLike, y: TableLike) -> Self:
        check_instance("standardize", self.standardize, bool, "True or False")
        check_count("scored_rows", self.scored_rows)
        check_positive("trim", self.trim, allow_zero=True)
        check_same_order(X=labels_of(X), y=labels_of(y))
        X, y = validate_data(self, X, y, dtype=float, multi_output=True, y_numeric=True, ensure_min_samples=2)
        if self.trim and (X.shape[1] > 1 or self.trim >= 0.5):
            raise ValueError(f"trim needs a single input and must be below 0.5; it is {self.trim}")
        varies = ~is_constant(X)
        self._y_shape, self._centre, self._gain = y.shape[1:], X.mean(axis=0), varies.astype(float)
        if self.standardize and varies.sum() > 1:
            log_std = np.log(X[:, varies].std(axis=0))
            self._gain[varies] = np.exp(log_std.mean() - log_std)
        X, y = (X - self._centre) * self._gain, np.asarray(y, float).reshape(len(y), -1)
        points, owner = self._group(X)
        self._sources = Sources.grouped(points, owner, y)
        # In an order that the values decide, so that the order of the rows does not matter.
        ends = min(round(self.trim * len(X)), (len(X) - 1) // 2)
        rows = np.lexsort([*y.T, *X.T])[ends : len(X) - ends]
        self._cases = Queries(X, y, owner)
        scored = self._cases.take(np.random.default_rng(0).permutation(rows)[: self.scored_rows])
        self._tune(scored)
        self.loo_error_ = float(np.mean((self._smooth(scored) - scored.y) ** 2))
        return self

    def predict(self, X: TableLike) -> Array:
        check_is_fitted(self)
        X = (validate_data(self, X, dtype=float, reset=False) - self._centre) * self._gain
        return self._smooth(Queries(X)).reshape(len(X), *self._y_shape)

    def leave_one_out(self) -> Array:
        """The prediction for each training row from all the others."""
        check_is_fitted(self)
        return self._smooth(self._cases).reshape(-1, *self._y_shape)

    def _neighbor_counts(self, given: int | None) -> Array:
        """The values of k to try: every one up to 30, and then steps of a tenth."""
        others = int(self._sources.counts.sum()) - 1
        if given is None:
            counts = np.unique(np.append(np.arange(1, 31), np.geomspace(30, _MOST_NEIGHBORS, 38).round()))
            return counts[counts <= others].astype(int)
        check_count("neighbors", given)
        if given > others:
            raise ValueError(f"neighbors is {given}, but a row that is left out has only {others}")
        return np.array([given])


def errors_of(predictions: Array, scored: Queries) -> Array:
    """For each candidate in (queries, candidates, outputs)."""
    assert scored.y is not None
    return np.mean((predictions - scored.y[:, None]) ** 2, axis=(0, 2))


def best_scale(errors: Callable[[Array], Array], low: float, high: float, points: int) -> float:
    """The error has several minima, so a grid comes first and then Brent's search."""
    grid = np.geomspace(low, high, points)
    on_grid = errors(grid)
    index = int(np.argmin(on_grid))
    bounds = np.log(grid[np.clip([index - 1, index + 1], 0, points - 1)])
    found = optimize.minimize_scalar(lambda x: errors(np.exp([x]))[0], bounds=bounds, options={"xatol": 1e-4})
    return float(np.exp(found.x) if found.fun < on_grid[index] else grid[index])
