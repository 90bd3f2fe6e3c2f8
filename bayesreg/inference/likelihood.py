"""The negative log-likelihood at fixed noise parameters, as a loss for the minimisers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesreg.curvature.rows import Rows
from bayesreg.data.tables import Array
from bayesreg.model.families import NORMAL, Family
from bayesreg.optimize.levenberg_marquardt import Expansion, Point


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Arrays are (outputs, rows); `scale` and `df` may be (outputs, 1)."""

    rows: Rows
    y: Array
    row_weights: Array
    family: Family
    scale: Array
    df: Array | None
    is_linear: bool

    def at(self, weights: Array) -> Point:
        return Point(weights, self.rows.values(weights))

    def __call__(self, point: Point) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            log_pdf = self.family.log_pdf((self.y - point.values) / self.scale, self.df)
        return self._log_scales - float((log_pdf @ self.row_weights).sum())

    @cached_property
    def _log_scales(self) -> float:
        return float((np.log(self.scale) * self.row_weights).sum())

    @cached_property
    def information(self) -> Array:
        """What one observation tells about the function's value there."""
        return self.family.information(self.df) / self.scale**2

    def expand(self, point: Point) -> Expansion:
        """The model for a step: reweighted least squares, which discounts outlying rows."""
        residual = self.y - point.values
        precision = self.family.reweighting(residual / self.scale, self.df) / self.scale**2 * self.row_weights
        return Expansion(*self.rows.normal_equations(point.weights, precision, residual), precision)

    def fisher(self, point: Point, expansion: Callable[[], Expansion]) -> Array:
        """The curvature of the Gaussian posterior. Under normal noise it is the step's."""
        if self.family is NORMAL:
            return expansion().curvature
        return self.rows.normal_equations(point.weights, self.information * self.row_weights, self.y)[0]

    def rescaled(self, other: "Likelihood", expansion: Expansion) -> Expansion | None:
        """The expansion that `other` made, under this noise, if that takes no pass over the rows."""
        if self.family is not NORMAL or self.scale.size > 1:
            return None
        ratio = (other.scale / self.scale).item() ** 2
        return Expansion(expansion.curvature * ratio, expansion.descent * ratio, expansion.precision * ratio)

    def bend(self, point: Point, direction: Array, expansion: Expansion) -> Array | None:
        return None if self.is_linear else self.rows.bend(point.weights, direction, expansion.precision)

    def with_noise(self, scale: Array, df: Array | None) -> "Likelihood":
        return replace(self, scale=scale, df=df)
