"""Nadaraya-Watson averages, over blocks small enough for the cache and only over sources within reach."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from bayesreg.data.tables import Array
from bayesreg.smoothers.sources import Queries, Sources, in_blocks

KERNELS = ("gaussian", "epanechnikov", "quartic", "uniform")
BLOCK = 128
_ELEMENTS = 2**16
_NEGLIGIBLE = 32.0  # a Gaussian weight of exp(-32) beside one


class Patch(NamedTuple):
    """Squared distances from some `rows` of a block to the sources `near` them.

    For leave-one-out, each row's own source is at infinity, and a last column has what is left of it.
    """

    rows: slice
    near: Array
    squares: Array
    values: Array
    own_values: Array | None

    def sums(self, weights: Array) -> Array:
        """Weighted sums of the targets and, last, of the counts."""
        if self.own_values is None:
            return weights @ self.values
        return weights[:, :-1] @ self.values + weights[:, -1:] * self.own_values


def patches(sources: Sources, block: Queries, kernel: str, width: float) -> Iterator[Patch]:
    """`width` is the greatest that will be used."""
    reach = width**2
    if kernel == "gaussian":
        second = sources.tree.query(block.X, [min(2, len(sources.points))])[0].max()
        reach = second**2 + 2 * _NEGLIGIBLE * width**2
    outside = np.maximum(
        np.maximum(block.X.min(axis=0) - sources.points, sources.points - block.X.max(axis=0)), 0
    )
    is_near = np.einsum("ij,ij->i", outside, outside) <= reach * (1 + 1e-9)
    if block.owner is not None:
        is_near[block.owner] = True
    near = np.flatnonzero(is_near)
    points, values = sources.points[near], np.column_stack([sources.totals[near], sources.counts[near]])
    step = max(_ELEMENTS // max(len(near), 1), 1)
    for rows in (slice(start, start + step) for start in range(0, len(block.X), step)):
        squares = cdist(block.X[rows], points, "sqeuclidean")
        if block.owner is None or block.y is None:
            yield Patch(rows, near, squares, values, None)
            continue
        own = np.arange(len(squares)), np.searchsorted(near, block.owner[rows])
        left = values[own[1]] - np.column_stack([block.y[rows], np.ones(len(squares))])
        last, squares[own] = np.where(left[:, -1] > 0, squares[own], np.inf), np.inf
        yield Patch(rows, near, np.column_stack([squares, last]), values, left)


def kernel_weights(kernel: str, squares: Array, width: Array) -> Array:
    """Up to a factor for each row. Gaussian ones need `squares` less each row's least."""
    if kernel == "gaussian":
        exponent = squares * (-0.5 / width**2)
        return np.exp(np.maximum(exponent, -200, out=exponent), out=exponent)  # underflow is slow
    room = np.maximum(1 - squares / width**2, 0)
    return (
        room if kernel == "epanechnikov" else room**2 if kernel == "quartic" else (room > 1e-12).astype(float)
    )


def smoothed(sources: Sources, queries: Queries, kernel: str, widths: Array) -> Array:
    """As (queries, candidates, outputs), for `widths` of shape (queries or 1, candidates)."""
    widths = np.broadcast_to(widths, (len(queries.X), widths.shape[1]))

    def job(block: Queries, rows: Array) -> Array:
        own_widths = widths[rows]
        sums = np.empty((*own_widths.shape, sources.totals.shape[1] + 1))
        for patch in patches(sources, block, kernel, own_widths.max()):
            squares = patch.squares
            if kernel == "gaussian":
                squares -= squares.min(axis=1, keepdims=True)
            for number, width in enumerate(own_widths[patch.rows].T):
                sums[patch.rows, number] = patch.sums(kernel_weights(kernel, squares, width[:, None]))
        mass = sums[..., -1:]
        return np.where(
            mass > 0, sums[..., :-1] / np.where(mass > 0, mass, 1), sources.mean_target(block)[:, None]
        )

    return in_blocks(queries, BLOCK, job)
