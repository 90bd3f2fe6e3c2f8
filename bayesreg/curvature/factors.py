"""Factoring a curvature in whichever form it has."""

from typing import Any

from bayesreg.curvature.cholesky import Cholesky
from bayesreg.curvature.device import DeviceCholesky, DeviceMatrix
from bayesreg.curvature.row_space import RowFactor, RowSpace
from bayesreg.data.tables import Array

Curvature = Array | DeviceMatrix | RowSpace


def factored(curvature: Curvature, diagonal: Array, must: bool = False) -> Any:
    """The factor of the curvature plus a diagonal. None if that is singular, unless it `must` be found."""
    if isinstance(curvature, RowSpace):
        return RowFactor(curvature, diagonal)
    kind: Any = DeviceCholesky if isinstance(curvature, DeviceMatrix) else Cholesky
    return (kind.of if must else kind.attempt)(curvature, diagonal)
