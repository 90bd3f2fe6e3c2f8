"""Finding gross outliers, and telling them from the long tail of a skewed or zero-heavy y."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesreg.data.dataset import Dataset
from bayesreg.data.tables import Array
from bayesreg.inference.committee.recipes import Recipe
from bayesreg.inference.evidence import Evidence
from bayesreg.inference.problem import Problem
from bayesreg.inference.results import gaussian_posterior
from bayesreg.model.families import STUDENT
from bayesreg.runtime.run import Run

_ERROR_BARS, _DEVIATIONS_OF_Y = 4.0, 2.0
_MOST_SUSPECTS = 0.25
# Rows that all lie to one side move the mean, so only this share of them can be set aside, or a handful.
_MOST_ONE_SIDED, _HANDFUL = 0.03, 5
_TIED = 0.25  # of the rows at one value: a zero-heavy y
_UNLIKELY, _USUAL = (
    0.02,
    0.4,
)  # how often a tail leaves a gap that sets rows aside, and one that counts in full
# Pareto tail indices: about that of a normal's upper tail, and that of a tail with no mean.
_LIGHTEST_TAIL, _HEAVY_TAIL = 0.25, 1.0
_INDEX_BY_LEAN = 0.6  # gives log-normal and exponential noise about their tails' own indices
_LEAST_GAP, _LEAST_TAIL_ROWS = 1.5, 3
_SPREAD_OF_OUTLIERS = 3.0  # gross errors of one cause differ in size by about this factor


class FarRows(NamedTuple):
    """No skewed noise would put the `outliers` where they are, so their share in the mean of y is zero.

    The `suspects` include them, and perhaps a handful more that could be real. Those count towards the mean,
    but members are also tried without them, so that they cannot bend the function.
    """

    suspects: Array
    shares: Array

    @property
    def outliers(self) -> Array:
        return self.shares == 0


def far_rows(recipes: list[Recipe], data: Dataset, fitted_rows: int, run: Run) -> FarRows:
    """The few rows that lie far from robust fits.

    A robust line misses them by far, as does a robust network fitted without them. "Far" is against both the
    error bars and the spread of y. The fits use the first `fitted_rows` rows.
    """
    is_far, none = np.ones(data.y.shape, bool), FarRows(np.zeros(len(data.X), bool), np.ones(len(data.X)))
    for is_linear in (True, False):
        if run.is_out_of_time():
            return none
        recipe = next(
            r for r in recipes if r.is_linear == is_linear and r.model.additive_noise.family is STUDENT
        )
        suspect = is_far.any(axis=1)
        trusted = data if is_linear else replace(data, row_weights=data.row_weights * ~suspect)
        problem = Problem(recipe.model, trusted.take(slice(fitted_rows)), recipe.scaling)
        mode = Evidence(max_steps=20, tolerance=1e-4).search(problem, run, 0).mode
        (fitted,) = gaussian_posterior(problem, mode).components(data.X)
        assert fitted.function_variance is not None
        # The line has seen these rows, so its uncertainty about them is no excuse for missing them.
        error_bar = np.sqrt(fitted.scale**2 + fitted.function_variance * (not is_linear))[0].T
        residual = data.y - fitted.mean[0].T
        is_far &= np.abs(residual) > np.maximum(
            _ERROR_BARS * error_bar, _DEVIATIONS_OF_Y * recipe.scaling.y_scale
        )
        if not 0 < is_far.any(axis=1).mean() < _MOST_SUSPECTS:
            return none
    outputs = zip(data.y.T, residual.T, is_far.T, strict=True)
    shares = np.min([shares_in_mean(*output, data.row_weights) for output in outputs], axis=0)
    suspects, outliers = np.asarray(is_far.any(axis=1)), shares == 0
    if np.sum(suspects & ~outliers) > _HANDFUL:  # so many are a tail, and a well-known one
        return FarRows(outliers, 1.0 - outliers)
    return FarRows(suspects, shares)


def shares_in_mean(y: Array, residual: Array, is_far: Array, counts: Array) -> Array:
    """For one output. Zero for far rows that are no part of a skewed or zero-heavy distribution.

    A row that may or may not be such a part counts as if it lay no further out than the tail usually reaches.
    """
    values, numbers = np.unique(y, return_inverse=True)
    step = np.full(len(y), np.diff(values).min() if len(values) > 1 else 0.0)
    is_tied = (np.bincount(numbers, counts) >= _TIED * counts.sum())[numbers]
    shares = _shares_by_tail(residual, step, is_far, is_tied, counts)
    if y.min() >= 0 and shares.min() < 1:  # noise in proportion to the mean is the other usual account
        size = np.maximum(y - residual, np.quantile(y[y > 0], 0.25))
        shares = np.maximum(
            shares, (residual > 0) * _shares_by_tail(residual / size, step / size, is_far, is_tied, counts)
        )
    if is_tied.any():  # the few large values of a zero-heavy y are most of its mean
        shares = np.ceil(shares)
    if is_tied.all():
        return shares
    # Of a y that is mostly zero, the other values say what is ordinary.
    return shares * ~_on_both_sides(y, residual, is_far, shares == 0, counts * ~is_tied)


def _shares_by_tail(residual: Array, step: Array, is_far: Array, is_tied: Array, counts: Array) -> Array:
    """`step` is the least by which values differ. From one count to the next is no gap."""
    shares, rows = np.ones(len(residual)), counts.sum()
    most = max(_MOST_ONE_SIDED * rows, min(_HANDFUL, np.ceil(rows / 10)))
    for signed in (residual, -residual):
        side = np.flatnonzero((signed > 0) & ~is_tied)
        side = side[np.argsort(-signed[side])]
        candidates = int(np.sum(np.logical_and.accumulate(is_far[side]) & (np.cumsum(counts[side]) <= most)))
        if not candidates or len(side) - candidates <= _LEAST_TAIL_ROWS:
            continue
        sizes, below = signed[side], -signed[(signed < 0) & ~is_far]
        # A few rows say little about a tail, but a bulk that leans that way shows that it is long.
        lean = max(np.log(sizes[candidates:].mean() / below.mean()), 0) if len(below) else np.inf
        index = _HEAVY_TAIL if is_tied.any() else min(_LIGHTEST_TAIL + _INDEX_BY_LEAN * lean, _HEAVY_TAIL)
        shares[side[:candidates]] = _shares_by_gaps(sizes, step[side], candidates, index)
    return shares


def _on_both_sides(y: Array, residual: Array, is_far: Array, is_apart: Array, counts: Array) -> Array:
    """Far rows about as often below all the rest as above them. A skewed y has only one such tail."""
    low, high = np.quantile(y, [0.15, 0.85], weights=counts, method="inverted_cdf")
    below, above = is_far & (y < 2 * low - high), is_far & (y > 2 * high - low)
    fewer = min(below, above, key=lambda side: (side.sum(), not is_apart[side].any()))
    if fewer.sum() < 2 and not is_apart[fewer].any():
        return np.zeros(len(y), bool)
    # On the side with more, the smaller ones may be the y's own tail.
    as_far = is_far & (np.abs(residual) >= np.abs(residual[fewer]).min() / _SPREAD_OF_OUTLIERS)
    sides = [np.sum(as_far & (sign * residual > 0)) for sign in (1, -1)]
    return as_far & (special.bdtr(min(sides), sum(sides), 0.5) > _UNLIKELY / 20)


def _shares_by_gaps(sizes: Array, step: Array, candidates: int, least_index: float) -> Array:
    """For the first of the falling `sizes`: zero beyond an unlikely gap, and less than one beyond a wide one.

    In a Pareto tail the log gap below the k largest, times k, is exponential with the tail's index for its
    mean. Hill's estimate from the next values gives that index.
    """
    logs, shares = np.log(sizes), np.ones(candidates)
    for count in range(candidates, 0, -1):
        gap, rest = logs[count - 1] - np.log(sizes[count] + step[count]), logs[count:]
        used = max(min(len(rest) // 3, 4 * int(np.sqrt(len(rest)))), _LEAST_TAIL_ROWS)
        mean_gap = max(np.mean(rest[:used]) - rest[used], least_index) / count
        usual, unlikely = np.maximum(-np.log([_USUAL, _UNLIKELY]) * mean_gap, np.log(_LEAST_GAP))
        shares[:count] *= 0 if gap > unlikely else np.exp(min(usual - gap, 0))
    return shares
