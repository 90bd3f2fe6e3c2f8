"""Whether a fit's exact error bars could give its training rows away.

A covariance of the weights is a set of equations in the rows, and a sampler's draws estimate it.
"""

import numpy as np

from bayesreg.data.dataset import Dataset
from bayesreg.data.groups import row_hashes
from bayesreg.data.scaling import Scaling
from bayesreg.data.tables import Array

_UNKNOWNS_AN_EQUATION = 4
# A row with more leverage all but owns a direction, such as a category of its own, and shows along it.
_MOST_LEVERAGE = 0.5


def distinct_rows(data: Dataset) -> Array:
    """Of X, in an order that tells nothing."""
    X = data.X[data.row_weights > 0]
    return X[np.unique(row_hashes(X), return_index=True)[1]]


def harmless_numbers(rows: Array) -> int:
    """How many numbers about the error bars leave these rows far from determined."""
    return rows.size // _UNKNOWNS_AN_EQUATION


def covariance_hides(data: Dataset, sizes: list[int]) -> bool:
    """`sizes` counts the weights of each network that has a covariance."""
    rows = distinct_rows(data)
    if sum(size * (size + 1) // 2 for size in sizes) > harmless_numbers(rows):
        return False
    scaled = Scaling.standard(data).inputs(rows)
    leverage = np.sum(scaled @ np.linalg.pinv(scaled.T @ scaled, 1e-12, hermitian=True) * scaled, axis=1)
    return bool(leverage.max() + 1 / len(rows) < _MOST_LEVERAGE)
