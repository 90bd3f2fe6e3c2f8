"""The samplers' inverse mass matrix, and how warm-up revises it."""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.data.tables import Array


@dataclass(frozen=True, eq=False)
class Metric:
    """A covariance, or its diagonal, in unconstrained coordinates.

    Coordinates with the same non-negative number in `pools` belong to hidden units that can take each
    other's place. They share their mean square, since one unit's recent spread says little about its next.
    """

    matrix: Array
    pools: Array

    def updated(self, positions: Array) -> "Metric":
        """Revise from a window of draws, (chain, draw, coordinates)."""
        positions = positions[:, positions.shape[1] // 4 :]
        chains, draws, size = positions.shape
        if draws < 4:
            return self
        centred = (positions - positions.mean(axis=1, keepdims=True)).reshape(-1, size)
        variance = np.mean(centred**2, axis=0)
        pooled = self.pools >= 0
        if pooled.any():
            pools, squares = self.pools[pooled], np.mean(positions[..., pooled] ** 2, axis=(0, 1))
            variance[pooled] = np.bincount(pools, squares)[pools] / np.bincount(pools)[pools]
        old = self.matrix if self.matrix.ndim == 1 else self.matrix.diagonal()
        variance = np.where(variance > 0, variance, old / 100)
        # Averaging logarithms lets a scale that was wrong by orders of magnitude recover in one window.
        trust = chains * draws / (chains * draws + 10)
        variance = variance**trust * old ** (1 - trust)
        if self.matrix.ndim == 1:
            return replace(self, matrix=variance)
        trust = chains * draws / (chains * draws + 3 * size)
        correlation = trust * _correlation(centred.T @ centred) + (1 - trust) * _correlation(self.matrix)
        return replace(self, matrix=correlation * np.sqrt(np.outer(variance, variance)))


def _correlation(covariance: Array) -> Array:
    std = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    correlation = covariance / np.outer(std, std)
    np.fill_diagonal(correlation, 1)
    return correlation
