"""Rows that belong together: those that the user groups, and replicates at one setting of the inputs."""

import numpy as np
import pandas as pd

from bayesreg.data.tables import Array
from bayesreg.data.typing import TableLike

_LEAST_SETTINGS = 15  # with fewer, the settings are better taken for the levels of a factor
_LEAST_REPLICATED = 0.3  # of the rows
_MOST_ON_A_GRID = 10  # rows a setting; with more, new rows too will fall on the same grid


def group_numbers(groups: TableLike, rows: int) -> Array:
    """Each row's group, numbered from zero in an order that does not depend on that of the rows."""
    labels = np.asarray(groups.to_numpy() if hasattr(groups, "to_numpy") else groups)
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    if labels.ndim != 1:
        hint = ". Only br.fit takes the name of a column of X; groups of weights are an option of br.priors"
        raise ValueError(f"groups must be one label for each row{hint * isinstance(groups, str)}")
    if len(labels) != rows:
        raise ValueError(f"X has {rows} rows but groups has {len(labels)}; it needs one label for each row")
    if (is_missing := pd.isna(labels)).any():
        raise ValueError(f"groups has a missing value at row {np.argmax(is_missing)}")
    numbers, names = pd.factorize(labels, sort=True)
    if len(names) < 2:
        raise ValueError("groups has only one label; error bars for a new group need at least two groups")
    return numbers


def row_hashes(values: Array) -> Array:
    """Equal for equal rows."""
    cells = pd.util.hash_array((values + 0.0).ravel()).reshape(values.shape)  # -0.0 becomes 0.0
    return cells @ (np.random.default_rng(0).integers(2**63, size=values.shape[1], dtype=np.uint64) | 1)


def replicates(X: Array, y: Array, row_weights: Array) -> Array | None:
    """Each row's setting, if many settings were measured more than once and new rows will have others."""
    _, settings = np.unique(row_hashes(X), return_inverse=True)
    counted = np.flatnonzero(row_weights)
    if settings.max() + 1 == len(X):
        return None
    # A copy of a whole row is no second measurement.
    distinct = counted[np.unique(row_hashes(np.hstack([X, y])[counted]), return_index=True)[1]]
    _, first, sizes = np.unique(settings[distinct], return_index=True, return_counts=True)
    if sizes[sizes > 1].sum() < _LEAST_REPLICATED * len(distinct):
        return None
    points = X[distinct[first]]
    levels = [np.unique(column) for column in points.T]
    is_numeric = np.array([len(values) > 2 for values in levels])
    if not is_numeric.any() or len(np.unique(points[:, is_numeric], axis=0)) < _LEAST_SETTINGS:
        return None
    is_continuous = any(
        len(v) >= _LEAST_SETTINGS and np.ptp(v) > 2 * len(v) * np.diff(v).min() for v in levels
    )
    return settings if is_continuous or row_weights.sum() <= _MOST_ON_A_GRID * len(points) else None


def members_of(groups: Array) -> list[Array]:
    """The rows of each group."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)


def dealt(groups: Array, parts: int, rng: np.random.Generator) -> Array:
    """A part for each row, such that groups stay whole and the parts have about as many groups."""
    present, numbers = np.unique(groups, return_inverse=True)
    return (rng.permutation(len(present)) % parts)[numbers]
