"""The map from the user's units to those that the network sees."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from bayesreg.data.dataset import Dataset
from bayesreg.data.rounding import is_constant
from bayesreg.data.tables import Array

_WARP_WIDTHS = np.array([100, 4, 2, 1, 0.5, 0.25, 0.12, 0.06])
_LARGE_TABLE = 800  # rows and columns, from which a whole decomposition takes longer than a small fit


class Warp(NamedTuple):
    """Each column's (asinh((x - origin) / width) - mean) / std: linear near the origin, then logarithmic."""

    origin: Array
    width: Array
    mean: Array
    std: Array


@dataclass(frozen=True, eq=False)
class Scaling:
    """Standardisation, optionally followed by a warp of the inputs or a projection on their principal axes.

    A constant column has an `x_gain` of zero, so that it has no effect whatever it holds later.
    `columns` are those that a pruned network still reads. `is_requested` tells a standardisation from none
    where the data needed none, as a design coded -1 and 1 does.
    """

    x_mean: Array
    x_gain: Array
    y_mean: Array
    y_scale: Array
    warp: Warp | None = None
    axes: Array | None = None
    axes_gain: Array | float = 1.0
    axes_span_rows: bool = field(default=False, metadata={"static": True})
    columns: Array | None = None
    is_requested: bool = field(default=False, metadata={"static": True})

    @classmethod
    def identity(cls, data: Dataset) -> "Scaling":
        inputs, outputs = data.X.shape[1], data.y.shape[1]
        return cls(np.zeros(inputs), np.ones(inputs), np.zeros(outputs), np.ones(outputs))

    @classmethod
    def standard(cls, data: Dataset, *, centre: bool = True) -> "Scaling":
        """Zero mean and unit deviation. Without `centre`, only a change of units: zero stays zero."""
        x_mean, x_std = _moments(data.X, data.row_weights, centre)
        y_mean, y_std = _moments(data.y, data.row_weights, centre)
        varies = ~is_constant(data.X[data.row_weights > 0]) if centre else x_std > 0
        x_gain = np.divide(1, x_std, out=np.zeros_like(x_std), where=varies & (x_std > 0))
        y_scale = np.where(y_std > 0, y_std, np.where(y_mean != 0, np.abs(y_mean), 1))
        return cls(x_mean, x_gain, y_mean, y_scale)

    @classmethod
    def robust(cls, data: Dataset) -> "Scaling":
        """`standard`, but with y's scale taken after pulling in values far outside the middle 80%."""
        low, high = np.quantile(data.y, [0.1, 0.9], axis=0, weights=data.row_weights, method="inverted_cdf")
        reach = np.where(high > low, (high - low) / 2, np.inf)
        tamed = replace(data.targets, values=np.clip(data.y, low - reach, high + reach))
        return cls.standard(replace(data, targets=tamed))

    @classmethod
    def unit_range(cls, data: Dataset) -> "Scaling":
        """Every column from -1 to 1."""
        X, y = data.X[data.row_weights > 0], data.y[data.row_weights > 0]
        x_half, y_half = np.ptp(X, axis=0) / 2, np.ptp(y, axis=0) / 2
        x_gain = np.divide(1, x_half, out=np.zeros_like(x_half), where=~is_constant(X))
        return cls(X.min(axis=0) + x_half, x_gain, y.min(axis=0) + y_half, np.where(y_half > 0, y_half, 1))

    def unskewed(self, data: Dataset) -> "Scaling":
        """Also compress the long tail of each skewed column, which spreads out where most rows lie."""
        scaled = self.inputs(data.X)

        def skew(values: Array) -> Array:
            mean, std = _moments(values, data.row_weights, True)
            return np.average(
                ((values - mean) / np.where(std > 0, std, 1)) ** 3, axis=0, weights=data.row_weights
            )

        lean = skew(scaled)
        origin = np.where(lean > 0, scaled.min(axis=0), scaled.max(axis=0))
        left = [np.abs(skew(np.arcsinh((scaled - origin) / width))) for width in _WARP_WIDTHS]
        width = _WARP_WIDTHS[np.argmax(np.array(left) <= np.min(left, axis=0) + 0.2, axis=0)]
        mean, std = _moments(np.arcsinh((scaled - origin) / width), data.row_weights, True)
        return replace(self, warp=Warp(origin, width, mean, np.where(std > 0, std, 1)))

    def projected(self, data: Dataset, components: int) -> "Scaling":
        """Keep the leading principal components.

        If they span the training rows, the length of what they leave out is one more input. Its weight
        keeps its prior, which gives a linear model exactly the variance of the directions dropped.
        """
        spread, axes = self._principal(data, components + 1)
        kept = min(components, len(spread))
        gain = np.sqrt(kept / np.sum(spread[:kept] ** 2))
        return replace(self, axes=axes[:, :kept], axes_gain=gain, axes_span_rows=kept == len(spread))

    def whitened(self, data: Dataset, components: int, floor: float = 1e-3) -> "Scaling":
        """Keep the leading principal components, each at unit deviation unless below `floor` of the first."""
        spread, axes = self._principal(data, components)
        gain = 1 / np.maximum(spread[:components], floor * spread[0])
        return replace(self, axes=axes[:, :components], axes_gain=gain)

    def _principal(self, data: Dataset, wanted: int) -> tuple[Array, Array]:
        """The deviations along the principal axes that the rows span, and those axes as columns.

        Of a large table only the leading `wanted` are found.
        """
        share = data.row_weights / data.row_weights.sum()
        rows = self.inputs(data.X) * np.sqrt(share)[:, None]
        if min(rows.shape) > max(_LARGE_TABLE, 2 * wanted):  # a randomised range finder (Halko et al. 2011)
            span = rows @ np.random.default_rng(0).normal(size=(rows.shape[1], wanted + 10))
            for _ in range(2):
                span = rows @ (rows.T @ np.linalg.qr(span).Q)
            rows = np.linalg.qr(span).Q.T @ rows
        _, spread, axes = np.linalg.svd(rows, full_matrices=False)
        rank = max(1, int(np.sum(spread > 1e-10 * spread[0])))
        return (spread[:rank] if spread[0] else np.ones(1)), axes[:rank].T

    @property
    def is_standardizing(self) -> bool:
        return bool(self.is_requested or self.x_mean.any() or (self.x_gain != 1).any())

    def describe(self) -> str:
        """A clause for what is done to the inputs beyond standardising them."""
        if self.axes is not None:
            return f", on {self.axes.shape[1]} principal components"
        if self.columns is not None and len(self.columns) < len(self.x_gain):
            return f", on {len(self.columns)} of the inputs"
        return "" if self.warp is None else ", on unskewed inputs"

    def names(self, given: tuple[str, ...]) -> tuple[str, ...]:
        """Of the inputs that the network sees."""
        if self.axes is not None:
            return tuple(f"component{i}" for i in range(self.axes.shape[1] + self.axes_span_rows))
        return given if self.columns is None else tuple(given[column] for column in self.columns)

    def inputs(self, X: Any, xp: Any = np) -> Any:
        """`xp` is NumPy, or its JAX counterpart inside compiled code."""
        scaled = (X - self.x_mean) * self.x_gain
        if self.warp is not None:
            scaled = (
                xp.arcsinh((scaled - self.warp.origin) / self.warp.width) - self.warp.mean
            ) / self.warp.std
        if self.axes is None:
            return scaled if self.columns is None else scaled[:, self.columns]
        scores = scaled @ self.axes
        if self.axes_span_rows:
            scores = xp.column_stack([scores, xp.linalg.norm(scaled - scores @ self.axes.T, axis=1)])
        return self.axes_gain * scores

    def targets(self, y: Array) -> Array:
        return (y - self.y_mean) / self.y_scale

    def restore(self, f: Array) -> Array:
        return f * self.y_scale + self.y_mean


def _moments(values: Array, row_weights: Array, centre: bool) -> tuple[Array, Array]:
    counted, weights = values[row_weights > 0], row_weights[row_weights > 0]
    size = np.abs(counted).max(axis=0)
    size[size == 0] = 1
    unit = counted / size  # so that squares neither overflow nor vanish
    mean = np.average(unit, axis=0, weights=weights) if centre else np.zeros(len(size))
    std = np.sqrt(np.average((unit - mean) ** 2, axis=0, weights=weights))
    if centre:
        std[np.ptp(unit, axis=0) < 4 * np.finfo(float).eps] = 0  # constant but for rounding
    return mean * size, std * size
