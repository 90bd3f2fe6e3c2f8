"""How many settings of an MLP's weights give the same function and the same prior density."""

import numpy as np
from scipy import special

from bayesreg.data.tables import Array
from bayesreg.model.activations import ACTIVATIONS
from bayesreg.model.layout import Layout
from bayesreg.model.networks import MLP

_SAME = 0.02


def log_symmetry(layout: Layout, weights: Array) -> float:
    """ln(2**H H!) for each layer, less the swaps and sign changes of dead or duplicate units."""
    network = layout.network
    if type(network) is not MLP:
        return 0.0
    blocks, total = layout.unpack(weights), 0.0
    flips = ACTIVATIONS[network.activation].is_odd
    for depth, width in enumerate(network.hidden):
        matrix, bias, outgoing = blocks[2 * depth : 2 * depth + 3]
        units = np.column_stack([matrix, bias, outgoing.T])
        length = np.linalg.norm(units, axis=1)
        live = units[length > _SAME * length.max()]
        signs = (1, -1) if flips else (1,)
        apart = np.min([np.linalg.norm(live[:, None] - sign * live, axis=-1) for sign in signs], axis=0)
        earlier_copies = np.tril(apart <= _SAME * np.linalg.norm(live, axis=1), -1).sum(axis=1)
        total += special.gammaln(width + 1) - special.gammaln(width - len(live) + 1)
        total += flips * len(live) * np.log(2) - np.log1p(earlier_copies).sum()
    return float(total)
