"""The negative log-likelihood at fixed noise parameters, as a loss for the minimisers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from bayesreg.curvature.rows import Rows
from bayesreg.data.tables import Array
from bayesreg.model.families import NORMAL, Family
from bayesreg.optimize.levenberg_marquardt import Expansion, Point


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Arrays are (outputs, rows); `scale` and `df` may be (outputs, 1). `columns` is as in `Problem`."""

    rows: Rows
    y: Array
    row_weights: Array
    family: Family
    scale: Array
    df: Array | None
    is_linear: bool
    columns: int | None = None

    def at(self, weights: Array) -> Point:
        return Point(weights, self.rows.values(weights))

    def __call__(self, point: Point) -> float:
        if self._latest[0] is not point:  # a step asks again about the point that the last one accepted
            with np.errstate(over="ignore", invalid="ignore"):
                log_pdf = self.family.log_pdf((self.y - point.values) / self.scale, self.df)
            self._latest[:] = point, self._log_scales - float((log_pdf @ self.row_weights).sum())
        return self._latest[1]

    @cached_property
    def _latest(self) -> list[Any]:
        return [None, np.nan]

    @cached_property
    def _log_scales(self) -> float:
        return float((np.log(self.scale) * self.row_weights).sum())

    @cached_property
    def information(self) -> Array:
        """What one observation tells about the function's value there."""
        return self.family.information(self.df) / self.scale**2

    def _normal_equations(
        self, point: Point, precision: Array, residual: Array, kind: DTypeLike
    ) -> tuple[Any, Array]:
        if self.columns is None:
            return self.rows.held_normal_equations(point.weights, precision, residual, kind)
        intercepts = getattr(self.rows.function, "intercepts", 0)
        curvature = self.rows.row_space(point.weights, precision, intercepts, self.columns)
        return curvature, self.rows.gradient(point.weights, precision * residual)

    def expand(self, point: Point, kind: DTypeLike = float) -> Expansion:
        """The model for a step: reweighted least squares, which discounts outlying rows."""
        residual = self.y - point.values
        precision = self.family.reweighting(residual / self.scale, self.df) / self.scale**2 * self.row_weights
        return Expansion(*self._normal_equations(point, precision, residual, kind), precision)

    def fisher(self, point: Point, expansion: Callable[[], Expansion], kind: DTypeLike = float) -> Any:
        """The curvature of the Gaussian posterior. Under normal noise it is the step's."""
        if self.family is NORMAL:
            return expansion().curvature
        return self._normal_equations(point, self.information * self.row_weights, self.y, kind)[0]

    def rescaled(self, other: "Likelihood", expansion: Expansion) -> Expansion | None:
        """The expansion that `other` made, under this noise, if that takes no pass over the rows."""
        if self.family is not NORMAL or self.scale.size > 1:
            return None
        ratio = (other.scale / self.scale).item() ** 2
        return Expansion(expansion.curvature * ratio, expansion.descent * ratio, expansion.precision * ratio)

    def geodesic_term(self, point: Point, direction: Array, expansion: Expansion) -> Array | None:
        return (
            None if self.is_linear else self.rows.geodesic_term(point.weights, direction, expansion.precision)
        )

    def with_noise(self, scale: Array, df: Array | None) -> "Likelihood":
        return replace(self, scale=scale, df=df)
