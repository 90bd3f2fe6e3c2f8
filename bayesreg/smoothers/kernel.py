"""Nadaraya-Watson regression at one bandwidth, and the general regression neural network."""

import numpy as np
from sklearn.cluster import KMeans

from bayesreg.data.options import check_choice, check_count, check_positive
from bayesreg.data.tables import Array
from bayesreg.smoothers.base import Smoother, best_scale, errors_of
from bayesreg.smoothers.sources import Queries, Sources
from bayesreg.smoothers.weighting import KERNELS, smoothed


def grid_points(kernel: str, sources: Sources, scored: Queries) -> int:
    """A compact kernel's error has a kink at every distance, which matters most when rows are few."""
    return 16 if kernel == "gaussian" else int(np.clip(1e8 / (len(sources.points) * len(scored.X)), 24, 300))


def best_bandwidth(kernel: str, sources: Sources, scored: Queries) -> float:
    extent = float(np.linalg.norm(np.ptp(sources.points, axis=0)))
    if not extent:
        return 1.0
    spacing = float(np.quantile(sources.tree.query(scored.X, [2])[0], 0.25))

    def errors(widths: Array) -> Array:
        return errors_of(smoothed(sources, scored, kernel, widths[None]), scored)

    low = min(max(spacing, 1e-6 * extent), extent) / (8 if kernel == "gaussian" else 2)
    return best_scale(errors, low, 2 * extent, grid_points(kernel, sources, scored))


class KernelSmoother(Smoother):
    """A kernel-weighted mean of the targets. Where a kernel reaches no case, it gives the mean target.

    Parameters
    ----------
    kernel : {"gaussian", "epanechnikov", "quartic", "uniform"}
    bandwidth : float, optional
        The Gaussian's deviation, or how far the others reach. By default it is chosen by leave-one-out,
        and kept as `bandwidth_`.

    See `Smoother` for the other options.
    """

    def __init__(
        self,
        kernel: str = "gaussian",
        bandwidth: float | None = None,
        *,
        standardize: bool = True,
        trim: float = 0.0,
        scored_rows: int = 3000,
    ) -> None:
        super().__init__(standardize=standardize, trim=trim, scored_rows=scored_rows)
        self.kernel, self.bandwidth = kernel, bandwidth

    def _tune(self, scored: Queries) -> None:
        check_choice("kernel", self.kernel, KERNELS)
        if self.bandwidth is not None:
            check_positive("bandwidth", self.bandwidth)
        self.bandwidth_ = self.bandwidth or best_bandwidth(self.kernel, self._sources, scored)

    def _smooth(self, queries: Queries) -> Array:
        return smoothed(self._sources, queries, self.kernel, np.full((1, 1), self.bandwidth_))[:, 0]


class GRNN(KernelSmoother):
    """The general regression neural network: a Gaussian `KernelSmoother`, on cases or on clusters.

    Parameters
    ----------
    clusters : int, optional
        Keep only this many k-means centres, each with its count and the sum of its targets. Leave-one-out
        then takes a case out of its cluster's sums, and leaves the centre where it is.
    random_state : int
        For k-means.
    """

    def __init__(
        self,
        clusters: int | None = None,
        bandwidth: float | None = None,
        *,
        random_state: int = 0,
        standardize: bool = True,
        trim: float = 0.0,
        scored_rows: int = 3000,
    ) -> None:
        self.clusters, self.bandwidth, self.random_state = clusters, bandwidth, random_state
        Smoother.__init__(self, standardize=standardize, trim=trim, scored_rows=scored_rows)

    kernel = "gaussian"

    def _group(self, X: Array) -> tuple[Array, Array]:
        points, owner = super()._group(X)
        if self.clusters is not None:
            check_count("clusters", self.clusters)
        if self.clusters is None or self.clusters >= len(points):
            return points, owner
        found = KMeans(self.clusters, random_state=self.random_state).fit(
            points, sample_weight=np.bincount(owner)
        )
        used, cluster = np.unique(found.labels_, return_inverse=True)
        return found.cluster_centers_[used], cluster[owner]
