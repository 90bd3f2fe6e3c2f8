"""Which kernels a network's rows get."""

import jax

from bayesreg.curvature.host import HostRows
from bayesreg.curvature.rows import Rows, row_mesh
from bayesreg.data.tables import Array
from bayesreg.model.layout import Layout

_PREDICTION_BLOCK = 256


def bind(layout: Layout, X: Array, for_prediction: bool = False) -> Rows:
    """Compiled predictions have one block size for any number of rows, so that only the first compiles."""
    platform = getattr(jax.config.values["jax_default_device"], "platform", None) or jax.default_backend()
    if layout.is_stock and platform == "cpu" and row_mesh.get() is None:
        return HostRows(layout, X)
    return Rows(layout, X, _PREDICTION_BLOCK if for_prediction else None)
