"""A metric and a covariance as one vector to optimise, and the chain rule back to it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from bayesreg.data.tables import Array
from bayesreg.model.gaussian_process import Covariance, GaussianProcess, Metric, distances_within

_SEGMENTS = 16  # of a warp; three times as many gained nothing
_STARTING_VARIANCES, _STARTING_NOISE = (0.1, 1.0), 0.1
_FLAG_HEIGHT = 1.5  # between the two values of a flag, which would be huge for a rare one if standardised
# Prior precisions: of each input's log gain, of a segment's log stretch, and of the mixing of the inputs.
_GAIN_PRECISION, _STRETCH_PRECISION, _MIXING_PRECISION = 2.0, 5.0, 10.0
_SMOOTH_GAIN_PRECISION = 0.2  # a simulator's inputs differ in effect by orders of magnitude
_MIXING_PACE = 0.3  # an entry of the mixing changes distances more than a logarithm does


class Parts(NamedTuple):
    """Views of the vector. All but `mixing`, which is added to the identity, are logarithms."""

    variances: Array
    rates: Array
    noise: Array
    gains: Array
    stretches: Array
    mixing: Array


class Parametrization:
    """Of a process on the scaled inputs X. A smooth one has no stretches or mixing."""

    def __init__(self, model: GaussianProcess, X: Array) -> None:
        self.model, inputs = model, X.shape[1]
        segments = _SEGMENTS if model.warp and not model.smooth else 1
        self._knots = np.array([_knots(column, segments) for column in X.T])
        widths = np.diff(self._knots)
        found = [np.searchsorted(knots[1:-1], x) for knots, x in zip(self._knots, X.T, strict=True)]
        self._segment = np.transpose(found) + segments * np.arange(inputs)
        start, width = self._knots[:, :-1].ravel()[self._segment], widths.ravel()[self._segment]
        self._fraction = np.divide(X - start, width, out=np.zeros_like(X), where=width > 0)
        # Halfway between the values and their ranks, which tames long tails and keeps real gaps.
        rises = np.sqrt(widths)
        spread = self._warped(rises, slice(None)).std(axis=0)
        is_flag = np.all((self._fraction == 0) | (self._fraction == 1), axis=0) & ((widths > 0).sum(1) == 1)
        spread = np.where(is_flag, rises.max(axis=1) / _FLAG_HEIGHT, spread)
        self._rises = rises / np.where(spread > 0, spread, 1)[:, None] / np.sqrt(inputs)
        self._sizes = [2, 2, 1, inputs, rises.size * (segments > 1), inputs**2 * (not model.smooth)]
        gain = _SMOOTH_GAIN_PRECISION if model.smooth else _GAIN_PRECISION
        self.precision = np.repeat(
            [0, 0, 0, gain, _STRETCH_PRECISION, _MIXING_PRECISION * inputs], self._sizes
        )
        self.pace = np.repeat([1, 1, 1, 1, 1, _MIXING_PACE], self._sizes)

    def start(self) -> Array:
        parts = self.parts(vector := np.zeros(len(self.pace)))
        parts.variances[:], parts.noise[:] = np.log(_STARTING_VARIANCES), np.log(_STARTING_NOISE)
        return vector

    def parts(self, vector: Array) -> Parts:
        return Parts(*np.split(vector, np.cumsum(self._sizes)[:-1]))

    def _rises_and_matrix(self, parts: Parts) -> tuple[Array, Array]:
        stretches = parts.stretches.reshape(self._rises.shape) if parts.stretches.size else 0.0
        matrix = np.eye(len(parts.gains))
        matrix += parts.mixing.reshape(matrix.shape) if parts.mixing.size else 0.0
        return self._rises * np.exp(parts.gains[:, None] + stretches), matrix

    def _warped(self, rises: Array, rows: Array | slice) -> Array:
        at = self._segment[rows]
        return (rises.cumsum(axis=1) - rises).ravel()[at] + rises.ravel()[at] * self._fraction[rows]

    def points(self, vector: Array) -> Array:
        rises, matrix = self._rises_and_matrix(self.parts(vector))
        return self._warped(rises, slice(None)) @ matrix

    def metric(self, vector: Array) -> Metric:
        rises, matrix = self._rises_and_matrix(self.parts(vector))
        return Metric(self._knots, np.pad(rises.cumsum(axis=1), ((0, 0), (1, 0))), matrix)

    def covariance(self, vector: Array) -> Covariance:
        parts = self.parts(vector)
        noise = float(np.exp(parts.noise[0]))
        return Covariance(self.model.smooth, np.exp(parts.variances), np.exp(parts.rates), noise)

    def matrices(
        self, vector: Array, blocks: Array, row_weights: Array
    ) -> tuple[Array, Callable[[Array], Array]]:
        """The covariance of y in each block of rows; and what turns a slope by those into one by `vector`."""
        parts, covariance = self.parts(vector), self.covariance(vector)
        rises, matrix = self._rises_and_matrix(parts)
        warped = self._warped(rises, blocks)
        points = warped @ matrix
        # With hardly any noise, distances from inner products are too rough for the matrix to stay positive.
        distances = (
            np.array(list(map(cdist, points, points))) if self.model.smooth else distances_within(points)
        )
        values, slopes = covariance.terms(distances, with_slopes=True)
        matrices = values[0] + values[1] + (covariance.height - covariance.variances.sum())
        np.einsum("brr->br", matrices)[:] += covariance.noise_at(row_weights[blocks])

        def pull_back(by_matrices: Array) -> Array:
            by = self.parts(gradient := np.zeros(len(vector)))
            by.variances[:] = [np.vdot(by_matrices, part) for part in values]
            by.rates[:] = [-float(np.vdot(by_matrices, part)) for part in slopes]
            by.noise[:] = covariance.noise * np.einsum("brr,br->", by_matrices, 1 / row_weights[blocks])
            pairs = by_matrices * (slopes[0] + slopes[1]) / (distances**2 + 1e-12)
            by_points = 2 * (pairs @ points - pairs.sum(axis=-1)[..., None] * points).reshape(-1, len(matrix))
            by_warped, at = (by_points @ matrix.T).ravel(), self._segment[blocks].ravel()
            whole = np.bincount(at, by_warped, rises.size).reshape(rises.shape)
            partly = np.bincount(at, by_warped * self._fraction[blocks].ravel(), rises.size)
            # A segment's rise lifts every row in the later segments in full.
            later = whole.sum(axis=1, keepdims=True) - whole.cumsum(axis=1)
            by_log_rises = (later + partly.reshape(rises.shape)) * rises
            by.gains[:] = by_log_rises.sum(axis=1)
            by.stretches[:] = by_log_rises.ravel()[: by.stretches.size]
            by.mixing[:] = (warped.reshape(by_points.shape).T @ by_points).ravel()[: by.mixing.size]
            return gradient

        return matrices, pull_back


def _knots(column: Array, segments: int) -> Array:
    """Every value of a column that has few, or else quantiles; padded with the greatest."""
    knots = np.unique(column)
    if len(knots) > segments + 1:
        knots = np.unique(np.quantile(column, np.linspace(0, 1, segments + 1), method="inverted_cdf"))
    return np.pad(knots, (0, segments + 1 - len(knots)), "edge")
