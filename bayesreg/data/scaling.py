"""The map from the user's units to those that the network sees."""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.data.dataset import Dataset
from bayesreg.data.tables import Array


@dataclass(frozen=True, eq=False)
class Scaling:
    """Standardisation, optionally followed by a projection of the inputs on their principal axes.

    A constant column has an `x_gain` of zero, so that it has no effect whatever it holds later.
    """

    x_mean: Array
    x_gain: Array
    y_mean: Array
    y_scale: Array
    axes: Array | None = None
    axes_gain: float = 1.0

    @classmethod
    def identity(cls, data: Dataset) -> "Scaling":
        inputs, outputs = data.X.shape[1], data.y.shape[1]
        return cls(np.zeros(inputs), np.ones(inputs), np.zeros(outputs), np.ones(outputs))

    @classmethod
    def standard(cls, data: Dataset, *, centre: bool = True) -> "Scaling":
        """Zero mean and unit deviation. Without `centre`, only a change of units: zero stays zero."""
        x_mean, x_std = _moments(data.X, data.row_weights, centre)
        y_mean, y_std = _moments(data.y, data.row_weights, centre)
        x_gain = np.divide(1, x_std, out=np.zeros_like(x_std), where=x_std > 0)
        y_scale = np.where(y_std > 0, y_std, np.where(y_mean != 0, np.abs(y_mean), 1))
        return cls(x_mean, x_gain, y_mean, y_scale)

    def projected(self, data: Dataset, components: int) -> "Scaling":
        """Keep the leading principal components, and the length of what they leave as a last input.

        With all components kept that length is zero on the training rows. Its weight then keeps its
        prior, which gives a linear model exactly the variance of the directions that were dropped.
        """
        share = data.row_weights / data.row_weights.sum()
        _, spread, axes = np.linalg.svd(self.inputs(data.X) * np.sqrt(share)[:, None], full_matrices=False)
        kept = max(1, min(components, int(np.sum(spread > 1e-10 * spread[0]))))
        total = np.sum(spread**2)
        return replace(self, axes=axes[:kept].T, axes_gain=float(np.sqrt(kept / total)) if total else 1.0)

    def inputs(self, X: Array) -> Array:
        scaled = (X - self.x_mean) * self.x_gain
        if self.axes is None:
            return scaled
        scores = scaled @ self.axes
        rest = np.linalg.norm(scaled - scores @ self.axes.T, axis=1)
        return self.axes_gain * np.column_stack([scores, rest])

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
