"""Which kernels a network's rows get."""

from bayesreg.curvature import device
from bayesreg.curvature.host import HostRows
from bayesreg.curvature.rows import Rows, most_block_rows
from bayesreg.data.tables import Array
from bayesreg.model.layout import Layout
from bayesreg.runtime.devices import row_mesh

# Predictions have few block sizes for any number of rows, so that few compile. A CPU needs only the first.
_PREDICTION_BLOCKS = (256, 4096, 65536)


def bind(layout: Layout, X: Array, for_prediction: bool = False) -> Rows:
    is_accelerator = device.is_accelerator()
    if layout.is_stock and not is_accelerator and row_mesh.get() is None:
        return HostRows(layout, X)
    if not for_prediction:
        return Rows(layout, X)
    most = min(len(X), most_block_rows(layout)) if is_accelerator else 0
    return Rows(
        layout, X, max([_PREDICTION_BLOCKS[0], *(size for size in _PREDICTION_BLOCKS if size <= most)])
    )
