"""Kernels whose width follows the density of the inputs, and metrics that weigh the inputs."""

from dataclasses import replace

import numpy as np
from scipy import optimize

from bayesreg.data.options import check_choice, check_count, check_positive
from bayesreg.data.tables import Array
from bayesreg.smoothers.base import Smoother, best_scale, errors_of
from bayesreg.smoothers.kernel import best_bandwidth, grid_points
from bayesreg.smoothers.sources import Queries, Sources, in_blocks
from bayesreg.smoothers.weighting import BLOCK, KERNELS, kernel_weights, patches, smoothed


def _floor(sources: Sources) -> float:
    """Inputs may repeat, which would leave a width of zero."""
    return 1e-6 * float(np.linalg.norm(np.ptp(sources.points, axis=0))) or 1.0


def local_widths(sources: Sources, queries: Queries, counts: Array) -> Array:
    """The mean distance to the k nearest cases, as (queries, values of k)."""

    def job(block: Queries, rows: Array) -> Array:
        near = sources.nearest(block, counts[-1])
        return np.column_stack([near.mean_distance(k) for k in counts])

    return np.maximum(in_blocks(queries, BLOCK, job), _floor(sources))


def _best_factor(kernel: str, sources: Sources, scored: Queries, neighbors: int) -> float:
    widths = local_widths(sources, scored, np.array([neighbors]))

    def errors(factors: Array) -> Array:
        return errors_of(smoothed(sources, scored, kernel, widths * factors), scored)

    return best_scale(errors, 1 / 16, 16, grid_points(kernel, sources, scored) | 1)


class VariableKernel(Smoother):
    """A kernel smoother whose width at x is `factor` times the mean distance to its nearest cases.

    Parameters
    ----------
    kernel : {"gaussian", "epanechnikov", "quartic", "uniform"}
    neighbors : int, optional
    factor : float, optional
        Each is chosen by leave-one-out if it is not given, and kept as `neighbors_` and `factor_`. If
        neither is, the neighbours are chosen first, at a factor of one.

    See `Smoother` for the other options.
    """

    def __init__(
        self,
        kernel: str = "gaussian",
        neighbors: int | None = None,
        factor: float | None = None,
        *,
        standardize: bool = True,
        trim: float = 0.0,
        scored_rows: int = 3000,
    ) -> None:
        super().__init__(standardize=standardize, trim=trim, scored_rows=scored_rows)
        self.kernel, self.neighbors, self.factor = kernel, neighbors, factor

    def _tune(self, scored: Queries) -> None:
        check_choice("kernel", self.kernel, KERNELS)
        if self.factor is not None:
            check_positive("factor", self.factor)
        sources, counts = self._sources, self._neighbor_counts(self.neighbors)
        widths = (self.factor or 1.0) * local_widths(sources, scored, counts)
        self.neighbors_ = int(
            counts[np.argmin(errors_of(smoothed(sources, scored, self.kernel, widths), scored))]
        )
        self.factor_ = self.factor or _best_factor(self.kernel, sources, scored, self.neighbors_)

    def _smooth(self, queries: Queries) -> Array:
        widths = self.factor_ * local_widths(self._sources, queries, np.array([self.neighbors_]))
        return smoothed(self._sources, queries, self.kernel, widths)[:, 0]


def metric_error(
    metric: Array, sources: Sources, scored: Queries, neighbors: int | None, factor: float
) -> tuple[float, Array]:
    """The Gaussian smoother's leave-one-out error, and its gradient by the inputs' multipliers."""
    stretched = replace(sources, points=sources.points * metric)

    def job(block: Queries, rows: Array) -> Array:
        assert block.y is not None
        X, width, growth = scored.X[rows], np.full(len(rows), factor), np.zeros(block.X.shape)
        if neighbors:
            near = stretched.nearest(block, neighbors)
            distance, floor = near.mean_distance(neighbors), _floor(stretched)
            share = near.taken(neighbors) / np.where(near.distance > 0, near.distance, np.inf) / neighbors
            growth = (
                factor
                * metric
                * np.einsum("qn,qnm->qm", share, (X[:, None] - sources.points[near.source]) ** 2)
            )
            width, growth = factor * np.maximum(distance, floor), growth * (distance > floor)[:, None]
        result = np.empty((len(rows), 1 + len(metric)))
        for patch in patches(stretched, block, "gaussian", width.max()):
            here, d, points = X[patch.rows], width[patch.rows, None], sources.points[patch.near]
            weights = kernel_weights("gaussian", patch.squares - patch.squares.min(axis=1, keepdims=True), d)
            sums = patch.sums(weights)
            mean = sums[:, :-1] / sums[:, -1:]
            miss = mean - block.y[patch.rows]
            # The error's derivative by each log weight. The row's own source stays at distance zero.
            terms = np.column_stack([miss, -np.sum(miss * mean, axis=1)]) * 2 / sums[:, -1:]
            influence = (terms @ patch.values.T) * weights[:, :-1]
            spread = (
                influence.sum(axis=1)[:, None] * here**2
                - 2 * here * (influence @ points)
                + influence @ points**2
            )
            gradient = (spread @ metric**2)[:, None] * growth[patch.rows] / d**3 - metric * spread / d**2
            result[patch.rows] = np.column_stack([np.sum(miss**2, axis=1), gradient])
        return result / block.y.shape[1]

    means = in_blocks(scored._replace(X=scored.X * metric), BLOCK, job).mean(axis=0)
    return float(means[0]), means[1:]


class VariableMetric(Smoother):
    """A Gaussian kernel smoother that learns a multiplier for each input; one near zero removes it.

    Parameters
    ----------
    neighbors : int, optional
        Let the width vary as in `VariableKernel`. By default it is the same everywhere.
    max_steps : int
        Of L-BFGS on the leave-one-out error.

    Attributes
    ----------
    metric_ : ndarray
        The multipliers of the standardised inputs. All start at one.
    bandwidth_ : float
        The width, or with `neighbors` the factor on the mean distance.

    See `Smoother` for the other options.
    """

    def __init__(
        self,
        neighbors: int | None = None,
        max_steps: int = 50,
        *,
        standardize: bool = True,
        trim: float = 0.0,
        scored_rows: int = 3000,
    ) -> None:
        super().__init__(standardize=standardize, trim=trim, scored_rows=scored_rows)
        self.neighbors, self.max_steps = neighbors, max_steps

    def _tune(self, scored: Queries) -> None:
        check_count("max_steps", self.max_steps)
        sources, start = self._sources, np.ones(scored.X.shape[1])
        if self.neighbors is None:
            # From a very wide kernel, which predicts the mean, no gradient leads anywhere.
            widest = float(sources.points.std(axis=0).max()) or 1.0
            self.bandwidth_ = min(best_bandwidth("gaussian", sources, scored), widest)
        else:
            self.bandwidth_ = _best_factor(
                "gaussian", sources, scored, self._neighbor_counts(self.neighbors)[0]
            )

        def log_error(metric: Array) -> tuple[float, Array]:
            error, gradient = metric_error(metric, sources, scored, self.neighbors, self.bandwidth_)
            return np.log(error + 1e-300), gradient / (error + 1e-300)

        options = {"maxiter": self.max_steps, "ftol": 1e-6}
        self.metric_ = np.abs(
            optimize.minimize(log_error, start, jac=True, method="L-BFGS-B", options=options).x
        )
        self._sources = replace(sources, points=sources.points * self.metric_)

    def _smooth(self, queries: Queries) -> Array:
        queries, widths = queries._replace(X=queries.X * self.metric_), np.ones((1, 1))
        if self.neighbors:
            widths = local_widths(self._sources, queries, np.array([self.neighbors]))
        return smoothed(self._sources, queries, "gaussian", self.bandwidth_ * widths)[:, 0]
