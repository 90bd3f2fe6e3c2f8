"""Errors on rows that a fit has not seen: validation, cross-validation, bias and variance."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Protocol

import numpy as np

from bayesreg.data.dataset import Dataset
from bayesreg.data.groups import dealt, members_of
from bayesreg.data.options import check_count, check_instance
from bayesreg.data.tables import Array, encoded
from bayesreg.data.typing import Indices, Pair, TableLike
from bayesreg.inference.method import Optimizing
from bayesreg.inference.refitting import refit, working_on
from bayesreg.results.fit import Fit


class Splitter(Protocol):
    """As scikit-learn's."""

    def split(self, X: Array, y: Array, groups: Array = ..., /) -> Iterable[tuple[Array, Array]]: ...


# A number of folds, "loo", a splitter, or the training and test rows of each fold.
Folds = int | str | Splitter | Iterable[tuple[Indices, Indices]]


def validation_error(fit: Fit, validation: Pair) -> float:
    """The mean squared error on a pair (X, y)."""
    data = fit.data.new_rows("validation", validation)
    return float(np.mean((fit.predict(data.inputs).mean - data.shaped_like_y(data.y)) ** 2))


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """`error` is the mean squared error over all held-out rows, and `converged` holds for every fold.

    `predictions` has the shape of y, with NaN for a row that no fold held out.
    """

    error: float
    predictions: Array
    converged: bool


def cross_validate(
    fit: Fit, folds: Folds = 10, *, groups: TableLike = None, seed: int = 0, progress: bool = True
) -> CrossValidation:
    """Fit again without each fold in turn, by the same method but from a fresh start.

    Parameters
    ----------
    fit : Fit
        Of any kind. Its standardisation, and the mask of a pruned network, are kept.
    folds : int, "loo" or a scikit-learn splitter
        A number of folds of shuffled rows, or one for each row. For rows in time order, give a splitter,
        or a list of its (training, test) rows. A weighted row is left out whole.
    groups : array, optional
        A label for each training row; by default the fit's own groups. Folds then keep each group whole, and
        "loo" leaves out one at a time. Without groups, a number of folds keeps replicates together.
    """
    check_instance("fit", fit, Fit, "the result of bayesreg.fit")
    data = fit.data.grouped_by(groups)
    splits = _splits(data, folds, seed)
    predictions, squares, weight = np.full(data.y.shape, np.nan), 0.0, 0.0

    def task(number: int) -> tuple[Dataset, Array]:
        training, test = splits[number]
        # Zero weights keep the shapes, so nothing is compiled again.
        is_used = (
            ~np.isin(np.arange(len(data.X)), test)
            if training is None
            else np.isin(np.arange(len(data.X)), training)
        )
        return replace(data, row_weights=data.row_weights * is_used), data.X[test]

    results = _refit_and_predict(fit, task, len(splits), seed, progress)
    for (_, test), (mean, _) in zip(splits, results, strict=True):
        predictions[test] = mean
        squares += data.counts[test] @ np.mean((mean - data.y[test]) ** 2, axis=1)
        weight += data.counts[test].sum()
    return CrossValidation(
        float(squares / weight), data.shaped_like_y(predictions), all(ok for _, ok in results)
    )


def _splits(data: Dataset, folds: Any, seed: int) -> list[tuple[Array | None, Array]]:
    """Training and test rows. None stands for all the other rows, which keeps leave-one-out small."""
    counted = np.flatnonzero(data.row_weights)
    if isinstance(folds, Integral) or (isinstance(folds, str) and folds == "loo"):
        groups = data.groups if folds == "loo" else data.together
        units = len(counted) if groups is None else len(np.unique(groups[counted]))
        count = units if folds == "loo" else folds
        check_count("folds", count, 2)
        if groups is not None:
            parts = dealt(groups[counted], min(int(count), units), np.random.default_rng(seed))
            return [(None, counted[part]) for part in members_of(parts)]
        if int(count) > len(counted):
            raise ValueError(f"folds is {count}, but there are only {len(counted)} rows")
        return [
            (None, test)
            for test in np.array_split(np.random.default_rng(seed).permutation(counted), int(count))
        ]
    if isinstance(folds, str) or not (hasattr(folds, "split") or isinstance(folds, Iterable)):
        raise TypeError(f'folds must be a number, "loo", a splitter or a list of splits, not {folds!r}')
    rows = np.arange(len(data.X))
    if hasattr(folds, "split"):
        folds = folds.split(data.X, data.y, *([] if data.groups is None else [data.groups]))
    splits = [(rows[a], rows[b]) for a, b in folds]
    for training, test in splits:
        if np.intersect1d(training, test).size or not (data.row_weights[training].any() and len(test)):
            raise ValueError("each of folds must have training rows, and test rows that are not among them")
    if not splits:
        raise ValueError("folds is empty")
    return list(splits)


def _refit_and_predict(
    fit: Fit, task: Callable[[int], tuple[Dataset, Array]], count: int, seed: int, progress: bool
) -> list[tuple[Array, bool]]:
    """`task(number)` gives the training data and the rows to predict."""
    with working_on(fit, seed, progress=progress) as run, run.bar("refitting", " fits", count) as bar:

        def predict(number: int) -> tuple[Array, bool]:
            data, X = task(number)
            again = replace(refit(fit, data, run.afresh()), devices=fit.devices)
            bar.update()
            return again.predict(encoded(X)).mean.reshape(len(X), -1), again.converged

        if not isinstance(fit.method, Optimizing):  # these use every core themselves
            return [predict(number) for number in range(count)]
        return run.map(predict, range(count))


@dataclass(frozen=True)
class BiasVariance:
    """Means over the rows; `error` is the sum of the other two."""

    squared_bias: float
    variance: float
    error: float


def bias_variance(
    fit: Fit,
    X: TableLike,
    truth: TableLike,
    training_sets: int | Sequence[Pair] = 30,
    *,
    seed: int = 0,
    progress: bool = True,
) -> BiasVariance:
    """Split the error at X into that of the average fit, and the fits' scatter about that average.

    Parameters
    ----------
    truth : array
        The true function at X. If these are noisy targets, `squared_bias` includes the noise's variance.
    training_sets : int or a list of (X, y)
        A number of bootstrap resamples of the fit's rows or groups, or fresh training sets.
    """
    check_instance("fit", fit, Fit, "the result of bayesreg.fit")
    data, test = fit.data, fit.data.new_rows("X and truth", (X, truth))
    fresh = (
        [data.new_rows("training_sets", pair) for pair in training_sets]
        if isinstance(training_sets, Iterable)
        else []
    )
    count = len(fresh) if isinstance(training_sets, Iterable) else training_sets
    check_count("training_sets", count, 2)

    def task(number: int) -> tuple[Dataset, Array]:
        if fresh:
            return fresh[number], test.X
        rng, total = np.random.default_rng([seed, number]), data.row_weights.sum()
        if data.groups is not None:
            size = data.groups.max() + 1
            drawn = np.bincount(rng.integers(size, size=size), minlength=size)
            return replace(data, row_weights=data.row_weights * drawn[data.groups]), test.X
        counts = rng.multinomial(round(total), data.row_weights / total)
        return replace(data, row_weights=counts.astype(float)), test.X

    means = np.array([mean for mean, _ in _refit_and_predict(fit, task, count, seed, progress)])
    squared_bias, variance = (
        float(np.mean((means.mean(axis=0) - test.y) ** 2)),
        float(means.var(axis=0).mean()),
    )
    return BiasVariance(squared_bias, variance, squared_bias + variance)
