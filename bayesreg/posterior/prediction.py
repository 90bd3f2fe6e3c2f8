"""The predictive distribution at new rows."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special
from scipy.optimize import elementwise

from bayesreg.data.dataset import Dataset
from bayesreg.data.labels import check_same_order, labels_of
from bayesreg.data.options import check_count, check_probability
from bayesreg.data.tables import Array
from bayesreg.model.families import NORMAL
from bayesreg.posterior.base import LEAST_ROWS, Predictor, row_blocks
from bayesreg.posterior.components import Components, NoisyComponents
from bayesreg.posterior.unknown_level import variance_factor

_SMALL_BLOCK = 2**16
# The score's integral takes so many nodes on each side of y, and leaves out so much of each tail.
_CRPS_NODES, _CRPS_TAIL = 24, 1e-3


class Prediction:
    """Predictions in y's units. Each array is (rows,), or (rows, outputs) if y was two-dimensional.

    Attributes
    ----------
    mean : ndarray
        The mean of y.
    std : ndarray
        The deviation of a new observation: the root of ``function_std**2 + noise_std**2``.
    function_std : ndarray
        The uncertainty about the regression function alone.
    noise_std : ndarray
    extrapolating : ndarray of bool, (rows,)
        Rows outside the training data or in a hole within them, where no error bar is reliable.
    """

    def __init__(
        self,
        posterior: Predictor,
        data: Dataset,
        X: Array,
        is_outside: Callable[[Array], Array],
        labels: Any = None,
    ) -> None:
        self._labels = labels
        self._posterior, self._data, self._X, self._is_outside = posterior, data, X, is_outside
        self._terms = posterior.size * data.y.shape[1]
        self._blocks = row_blocks(len(X), self._terms, least=LEAST_ROWS)
        # A large prediction recomputes its components on demand, which bounds its memory.
        self._kept = posterior.components(X) if len(self._blocks) == 1 else None
        self._moments = np.concatenate([_moments(parts) for _, parts in self._each_block()], axis=-1)
        mean, function_variance, noise_variance = self._moments
        self.mean = self._shaped(mean)
        self.function_std = self._shaped(np.sqrt(function_variance))
        self.noise_std = self._shaped(np.sqrt(noise_variance))
        self.std = self._shaped(np.sqrt(function_variance + noise_variance))

    def __repr__(self) -> str:
        with np.printoptions(precision=4, threshold=6):
            return f"Prediction(mean={self.mean}, std={self.std})"

    @cached_property
    def extrapolating(self) -> Array:
        return self._is_outside(self._X)

    def log_density(self, y: Any) -> Array:
        """The log predictive density of each row of `y`, joint over the outputs: shape (rows,)."""
        targets = self._targets(y)
        pieces = [mixture_log_density(parts, targets[:, rows], at) for parts, at, rows in self._each_piece()]
        return np.concatenate(pieces)

    def cdf(self, y: Any) -> Array:
        """The probability of an observation below `y`. It is uniform if the error bars are calibrated."""
        targets = self._targets(y)
        pieces = [mixture_cdf(parts, targets[:, rows], at) for parts, at, rows in self._each_piece()]
        return self._shaped(np.concatenate(pieces, axis=-1))

    def quantile(self, probability: float) -> Array:
        """The value below which a new observation falls with this probability."""
        check_probability("probability", probability)
        pieces = []
        for parts, at, rows in self._each_piece():
            mean, function_variance, noise_variance = self._moments[..., rows]
            pieces.append(
                _quantile(parts, at, probability, mean, np.sqrt(function_variance + noise_variance))
            )
        return self._shaped(np.concatenate(pieces, axis=-1))

    def interval(self, probability: float = 0.9) -> tuple[Array, Array]:
        """The central interval that holds a new observation with this probability."""
        check_probability("probability", probability)
        return self.quantile((1 - probability) / 2), self.quantile((1 + probability) / 2)

    @cached_property
    def median(self) -> Array:
        return self.quantile(0.5)

    def sample(self, n: int = 1, seed: int = 0) -> Array:
        """Draws of y, as (n, rows[, outputs]). Each is joint over the rows, so it serves for their total."""
        check_count("n", n)
        return self._data.shaped_like_y(self._posterior.sample(self._X, n, np.random.default_rng(seed)))

    def crps(self, y: Any) -> Array:
        """The continuous ranked probability score of each value of `y`, in y's units. Lower is better."""
        targets, pieces = self._targets(y), []
        for parts, at, rows in self._each_piece():
            mean, *variances = self._moments[..., rows]
            pieces.append(_crps(parts, at, targets[:, rows], mean, np.sqrt(sum(variances))))
        return self._shaped(np.concatenate(pieces, axis=-1))

    def _targets(self, y: Any) -> Array:
        check_same_order(X=self._labels, y=labels_of(y))
        return self._data.new_targets(y, len(self._X)).T

    def _shaped(self, values: Array) -> Array:
        return self._data.shaped_like_y(values.T).copy()

    def _each_block(self) -> Iterator[tuple[slice, Sequence[Components]]]:
        for block in self._blocks:
            yield block, self._kept or self._posterior.components(self._X[block])

    def _each_piece(self) -> Iterator[tuple[Sequence[Components], Array, Array]]:
        """Components, a few of their rows, and those rows' numbers in the whole prediction."""
        for block, parts in self._each_block():
            rows = np.arange(len(self._X))[block]
            size = _SMALL_BLOCK if isinstance(parts[0], NoisyComponents) else self._terms * len(rows)
            for piece in row_blocks(len(rows), self._terms, size):
                yield parts, rows[piece] - block.start, rows[piece]


def mixture_log_density(parts: Sequence[Components], y: Array, at: Any = slice(None)) -> Array:
    terms = [np.log(part.weight)[:, None] + part.log_density(y, at).sum(axis=1) for part in parts]
    return special.logsumexp(np.concatenate(terms), axis=0)


def mixture_cdf(parts: Sequence[Components], y: Array, at: Any = slice(None)) -> Array:
    return np.sum([_average(part, part.cdf(y, at)) for part in parts], axis=0)


def _average(part: Components, values: Array) -> Array:
    return np.einsum("c,c...->...", part.weight, values)


def _moments(parts: Sequence[Components]) -> Array:
    """The mean, the function's variance and the noise's, as (3, outputs, rows)."""
    mean = np.sum([_average(part, part.mean) for part in parts], axis=0)
    function, noise = np.zeros_like(mean), np.zeros_like(mean)
    for part in parts:
        function += _average(part, (part.mean - mean) ** 2)
        if part.function_variance is not None:
            function += _average(part, part.function_variance) * variance_factor(part.level_df)
        noise += _average(part, part.noise_variance)
    return np.stack([mean, function, noise])


def _crps(parts: Sequence[Components], at: Array, y: Array, mean: Array, std: Array) -> Array:
    low, high = (_quantile(parts, at, tail, mean, std) for tail in (_CRPS_TAIL, 1 - _CRPS_TAIL))
    inner = np.clip(y, low, high)
    total = np.abs(y - inner)
    if parts[0].is_discrete and (widest := int(np.max(high - low))) <= 4 * _CRPS_NODES:
        for x in (low + step for step in range(widest)):
            total += (x < high) * (mixture_cdf(parts, x, at) - (x >= inner)) ** 2
        return total
    for node, weight in zip(*np.polynomial.legendre.leggauss(_CRPS_NODES), strict=True):
        for end, step in ((low, 0), (high, 1)):
            cdf = mixture_cdf(parts, inner + (end - inner) * (node + 1) / 2, at)
            total += weight * np.abs(end - inner) / 2 * (cdf - step) ** 2
    return total


def _whole_quantile(
    parts: Sequence[Components], at: Array, probability: float, mean: Array, std: Array
) -> Array:
    """The least whole number whose cdf reaches the probability, by bisection within Cantelli's bounds."""
    odds = np.sqrt(probability / (1 - probability))
    below, above = np.floor(mean - std / odds) - 1, np.ceil(mean + std * odds)
    while (is_open := above - below > np.maximum(1, 1e-12 * np.abs(above))).any():
        middle = np.floor((below + above) / 2)
        reaches = mixture_cdf(parts, middle, at) >= probability
        below, above = np.where(is_open & ~reaches, middle, below), np.where(is_open & reaches, middle, above)
    return above + 0.0  # not minus zero


def _quantile(parts: Sequence[Components], at: Array, probability: float, mean: Array, std: Array) -> Array:
    normal = float(special.ndtri(probability))
    only = parts[0]
    if len(parts) == len(only.weight) == 1 and isinstance(only, NoisyComponents) and only.family is NORMAL:
        if only.level_df is None:
            return mean + normal * std
        return (
            mean + special.stdtrit(only.level_df, probability) * std / variance_factor(only.level_df) ** 0.5
        )
    if only.is_discrete and np.isfinite(std).all():
        return _whole_quantile(parts, at, probability, mean, std)
    unit = np.where(np.isfinite(std) & (std > 0), std, 1.0)

    def excess(z: Array, output: Array, row: Array) -> Array:
        y = mean[:, row.ravel()] + z.ravel() * unit[:, row.ravel()]
        cdf = mixture_cdf(parts, y, at[row.ravel()])
        return cdf[output.ravel(), np.arange(z.size)].reshape(z.shape) - probability

    cells = tuple(np.indices(mean.shape))
    bracket = elementwise.bracket_root(excess, normal - 0.3, normal + 0.3, args=cells).bracket
    tolerances = {"xatol": 1e-9, "fatol": 1e-7 * min(probability, 1 - probability)}
    found = mean + unit * elementwise.find_root(excess, bracket, args=cells, tolerances=tolerances).x
    for limit in only.limits:
        found = np.where(np.abs(found - limit) <= 2 * tolerances["xatol"] * unit, limit, found)
    return found
