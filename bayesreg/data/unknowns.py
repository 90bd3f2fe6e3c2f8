"""Values that a fit has never met take those of the most similar training rows."""

import numpy as np

from bayesreg.data.rounding import is_constant
from bayesreg.data.tables import Array

DONORS = 8
_MOST_CANDIDATES, _BLOCK_ROWS = 4000, 512


def completions(X: Array, training: Array) -> Array:
    """(DONORS, rows, inputs): X with its NaN filled from each of the rows nearest in its other inputs."""
    candidates = np.random.default_rng(0).permutation(len(training))[:_MOST_CANDIDATES]
    pool = training[candidates]
    centre, spread = pool.mean(axis=0), np.where(is_constant(pool), np.inf, pool.std(axis=0))
    scaled, filled = (pool - centre) / spread, np.repeat(X[None], DONORS, axis=0)
    incomplete = np.flatnonzero(np.isnan(X).any(axis=1))
    for start in range(0, len(incomplete), _BLOCK_ROWS):
        rows = incomplete[start : start + _BLOCK_ROWS]
        is_known = ~np.isnan(X[rows])
        distance = is_known @ (scaled**2).T - 2 * np.nan_to_num((X[rows] - centre) / spread) @ scaled.T
        nearest = np.argsort(distance, axis=1, kind="stable")[:, np.arange(DONORS) % len(pool)]
        filled[:, rows] = np.where(is_known, X[rows], pool[nearest.T])
    return filled
