"""The points that a smoother averages over, and the search for those near a query."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from bayesreg.data.tables import Array
from bayesreg.data.typing import Indices
from bayesreg.runtime.threads import cores

TIE = 1e-9  # distances this close, relatively, differ only by rounding


class Queries(NamedTuple):
    """Points to predict. For leave-one-out, each has its target `y` and is part of the source `owner`."""

    X: Array
    y: Array | None = None
    owner: Array | None = None

    def take(self, rows: Indices) -> "Queries":
        return Queries(*(None if part is None else part[rows] for part in self))  # type: ignore[arg-type]


class Neighbors(NamedTuple):
    """Each query's nearest sources in order, as (queries, neighbours), less the query's own case."""

    source: Array
    distance: Array
    counts: Array
    totals: Array

    def taken(self, k: int) -> Array:
        """How many cases of each source are among the k nearest."""
        return np.clip(k - (self.counts.cumsum(axis=1) - self.counts), 0, self.counts)

    def mean_distance(self, k: int) -> Array:
        return np.sum(self.taken(k) * self.distance, axis=1) / k


@dataclass(frozen=True, eq=False)
class Sources:
    """`counts` cases lie at each of `points`, and `totals` are the sums of their targets."""

    points: Array
    counts: Array
    totals: Array

    @classmethod
    def grouped(cls, points: Array, owner: Array, y: Array) -> "Sources":
        totals = np.column_stack([np.bincount(owner, column, len(points)) for column in y.T])
        return cls(points, np.bincount(owner, minlength=len(points)).astype(float), totals)

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.points)

    def mean_target(self, queries: Queries) -> Array:
        if queries.y is None:
            return np.tile(self.totals.sum(axis=0) / self.counts.sum(), (len(queries.X), 1))
        return (self.totals.sum(axis=0) - queries.y) / (self.counts.sum() - 1)

    def nearest(self, queries: Queries, k: int) -> Neighbors:
        """At least the k nearest cases, and all that tie with the last of those."""
        width = k + 2
        while True:
            width = min(width, len(self.points))
            distance, index = self.tree.query(queries.X, np.arange(1, width + 1))
            if width == len(self.points) or (distance[:, -1] > distance[:, k] * (1 + TIE)).all():
                break
            width *= 2
        counts, totals = self.counts[index], self.totals[index]
        if queries.owner is not None and queries.y is not None:
            is_own = index == queries.owner[:, None]
            counts, totals = counts - is_own, totals - is_own[..., None] * queries.y[:, None]
        return Neighbors(index, distance, counts, totals)


def in_blocks(queries: Queries, size: int, job: Callable[[Queries, Array], Array]) -> Array:
    """`job(block, rows)` on all cores, for blocks of queries that lie close together; rows come first."""
    order = KDTree(queries.X).indices
    blocks = np.array_split(order, -(-len(order) // max(size, 1)))
    with ThreadPoolExecutor(cores()) as pool:
        results = np.concatenate(list(pool.map(lambda rows: job(queries.take(rows), rows), blocks)))
    return results[np.argsort(order)]
