"""The posterior of a Gaussian process, given every training row or only the nearest."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.spatial.distance import cdist

from bayesreg.data.scaling import Scaling
from bayesreg.data.tables import Array
from bayesreg.model.families import NORMAL
from bayesreg.model.gaussian_process import Covariance, Metric, distances_within
from bayesreg.posterior.base import Draws, Posterior
from bayesreg.posterior.components import NoisyComponents
from bayesreg.posterior.unknown_level import random_factors
from bayesreg.runtime.threads import each, single_threaded_blas

if TYPE_CHECKING:
    from sklearn.neighbors import NearestNeighbors

NEIGHBORS = 48  # twice as many gain under 1% in error, at five times the cost
LEVEL_NEIGHBORS = 24  # the nearest, whose errors say how large errors are hereabouts
_CACHED_ROWS = 32  # whose matrices fit in a core's cache
_SEARCHED_ROWS = 2048
_FEATURES = 512


class Kriging(NamedTuple):
    """For each new row: the training `rows` that it reads, their `weights`, and the variance that is left."""

    rows: Array
    weights: Array
    variance: Array


@dataclass(frozen=True, eq=False)
class KernelPosterior(Posterior):
    """`points` are the training rows under the metric, and `targets`, (rows, outputs), their scaled y.

    The covariance is multiplied by a level, for each output and new row. That is the mean of `levels` over
    the nearest rows, and has `level_df` degrees of freedom. `calibration` multiplies the deviations.

    Of the kriging variance only `function_share` is the function's. The rest varies too finely to be told
    from noise, and is part of `noise_variance`.
    """

    scaling: Scaling
    metric: Metric
    covariance: Covariance
    points: Array
    targets: Array
    row_weights: Array
    levels: Array
    function_share: float
    noise_variance: float
    level_df: float | None = None
    calibration: Array | float = 1.0

    @property
    def size(self) -> int:
        return 1

    @cached_property
    def _search(self) -> "NearestNeighbors":
        from sklearn.neighbors import NearestNeighbors

        return NearestNeighbors(algorithm="brute").fit(self.points)

    @cached_property
    def _factor(self) -> Array:
        matrix = self.covariance(cdist(self.points, self.points))
        return linalg.cholesky(matrix + np.diag(self.covariance.noise_at(self.row_weights)), lower=True)

    def _exact(self, points: Array) -> Kriging:
        half = linalg.solve_triangular(self._factor, self.covariance(cdist(self.points, points)), lower=True)
        weights = linalg.solve_triangular(self._factor, half, lower=True, trans="T").T
        rows = np.broadcast_to(np.arange(len(self.points)), weights.shape)
        return Kriging(rows, weights, np.maximum(self.covariance.height - np.sum(half**2, axis=0), 0))

    def _local(self, points: Array, rows: Array) -> Kriging:
        def solved(at: slice) -> tuple[Array, Array]:
            block = np.concatenate([points[at, None], self.points[rows[at]]], axis=1)
            matrix = self.covariance(distances_within(block))
            between, among = matrix[:, 1:, :1], matrix[:, 1:, 1:]
            np.einsum("brr->br", among)[:] += self.covariance.noise_at(self.row_weights[rows[at]])
            weights = np.linalg.solve(among, between)
            return weights[..., 0], self.covariance.height - np.sum(weights * between, axis=(1, 2))

        pieces = [slice(start, start + _CACHED_ROWS) for start in range(0, len(points), _CACHED_ROWS)]
        with single_threaded_blas():
            weights, variance = map(np.concatenate, zip(*each(solved, pieces), strict=True))
        return Kriging(rows, weights, np.maximum(variance, 0))

    def _nearest(self, points: Array, count: int) -> Array:
        return self._search.kneighbors(points, min(count, len(self.points)), return_distance=False)

    def _kriging(self, points: Array) -> Kriging:
        if self.covariance.is_smooth:
            return self._exact(points)
        return self._local(points, self._nearest(points, NEIGHBORS))

    def left_out(self) -> Kriging:
        """Each training row, from the others or the nearest of them."""
        if self.covariance.is_smooth:
            inverse = linalg.cho_solve((self._factor, True), eye := np.eye(len(self.points)))
            variance = 1 / inverse.diagonal() - self.covariance.noise_at(self.row_weights)
            return Kriging(
                np.indices(eye.shape)[1], eye - inverse / inverse.diagonal()[:, None], variance.clip(0)
            )
        rows = self._nearest(self.points, NEIGHBORS + 1)
        is_self = rows == np.arange(len(rows))[:, None]
        is_self[:, -1] |= ~is_self.any(axis=1)  # among many equal rows it may not have been found
        return self._local(self.points, rows[~is_self].reshape(len(rows), -1))

    def mean_of(self, kriging: Kriging) -> Array:
        return np.einsum("rk,rko->or", kriging.weights, self.targets[kriging.rows])

    def _moments(self, kriging: Kriging) -> tuple[Array, Array, Array]:
        """The mean, and the deviations of the function and the noise, in y's units: (outputs, rows)."""
        level = self.levels[kriging.rows[:, :LEVEL_NEIGHBORS]].mean(axis=1).T
        unit = self.scaling.y_scale[:, None] * np.sqrt(level) * self.calibration
        mean = self.scaling.restore(self.mean_of(kriging).T).T
        return (
            mean,
            unit * np.sqrt(self.function_share * kriging.variance),
            unit * np.sqrt(self.noise_variance),
        )

    def _points_of(self, X: Array) -> list[Array]:
        points = self.metric(self.scaling.inputs(X))
        return np.array_split(points, -(-len(points) // _SEARCHED_ROWS))

    def components(self, X: Array) -> list[NoisyComponents]:
        return self.components_of(map(self._kriging, self._points_of(X)))

    def components_of(self, pieces: Iterable[Kriging]) -> list[NoisyComponents]:
        mean, function, noise = np.concatenate(list(map(self._moments, pieces)), axis=-1)[:, None]
        return [NoisyComponents(np.ones(1), mean, function**2, NORMAL, noise, None, self.level_df)]

    def draws(self, shape: tuple[int, int], rng: np.random.Generator) -> Draws:
        """A draw from the prior, less its own kriging, is one of the posterior's error.

        The prior is drawn by random features. They set only the correlations: each row's variance is exact.
        """
        count, outputs = shape[0] * shape[1], self.targets.shape[1]
        waves = self.covariance.random_features(self.points.shape[1], _FEATURES, rng)
        of_waves = rng.standard_normal((_FEATURES + 1, count * outputs))
        of_noise = rng.standard_normal((len(self.points), count * outputs), np.float32)
        factor = random_factors(self.level_df, (count, outputs, 1), rng)

        def drawn(points: Array) -> tuple[Array, Array]:
            kriging = self._kriging(points)
            used, columns = np.unique(kriging.rows, return_inverse=True)
            starts = np.arange(len(points) + 1) * kriging.rows.shape[1]
            reading = sparse.csr_array((kriging.weights.ravel(), columns.ravel(), starts))
            smooth = waves(points) - reading @ waves(self.points[used])
            rough = reading * np.sqrt(self.covariance.noise_at(self.row_weights[used]))
            size = np.sqrt(np.sum(smooth**2, axis=1) + (rough * rough).sum(axis=1))
            errors = ((smooth @ of_waves + rough @ of_noise[used]).T / size).reshape(count, outputs, -1)
            mean, function, noise = self._moments(kriging)
            return mean + factor * function * errors, factor * noise

        def components(X: Array) -> list[NoisyComponents]:
            mean, noise = np.concatenate(list(map(drawn, self._points_of(X))), axis=-1)
            return [NoisyComponents(np.full(count, 1 / count), mean, None, NORMAL, noise, None)]

        variance = self.levels.mean(axis=0) * self.noise_variance
        precision = 1 / (variance * (factor * self.calibration)[..., 0] ** 2)
        return Draws(shape, {"noise_precision": precision.reshape(*shape, -1)}, components)

    def shifted(self, by: Array) -> "KernelPosterior":
        """With this added to its mean, in y's units."""
        return replace(self, scaling=replace(self.scaling, y_mean=self.scaling.y_mean + by))
