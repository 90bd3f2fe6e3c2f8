"""Which weights share a precision, and the default hyperprior's view of each group."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from bayesreg.data.tables import Array
from bayesreg.model.layout import Layout
from bayesreg.model.networks import Block

GROUPINGS = ("all", "layer", "input")
# Typical standard deviations, relative to one over the root of the fan-in, and Gamma shapes.
_OF_PARAMETERS, _OF_LINES, _MAY_VANISH = (1e-4, 0.01), (0.01, 0.1), (0.1, 0.5)
_MANY_INPUTS, _MOST_COUNTED_WEIGHTS = 8, 160  # the conviction about a hidden layer grows until these


@dataclass(frozen=True, eq=False)
class Groups:
    """A partition of all weights but the intercepts.

    `keys` holds a name for each group, or the column number for an input's group. By default a group's
    weights have a deviation near `typical_std`, with a conviction of `shape` (that of the Gamma).
    """

    keys: tuple[str | int, ...]
    index: Array
    typical_std: Array
    shape: Array

    def __len__(self) -> int:
        return len(self.keys)

    def sum(self, per_weight: Array) -> Array:
        return np.bincount(self.index, per_weight[: len(self.index)], len(self))

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.index).astype(float)

    def names(self, input_names: tuple[str, ...]) -> tuple[str, ...]:
        def of_input(name: str) -> str:
            return f"input {name}" if name in self.keys else name

        return tuple(key if isinstance(key, str) else of_input(input_names[key]) for key in self.keys)


@lru_cache(maxsize=256)
def group_weights(layout: Layout, grouping: str, firmness: float) -> Groups:
    blocks = [block for block in layout.blocks if block.role != "intercept"]
    if grouping == "input" and not any(block.reads_inputs for block in blocks):
        raise ValueError('groups="input" needs an MLP or a Linear network; a Function takes "all" or "layer"')
    beliefs: dict[str | int, tuple[float, float]] = {}
    keys: list[str | int] = []
    for block in blocks:
        if grouping == "input" and block.reads_inputs:
            block_keys: list[str | int] = [*range(layout.inputs)] * block.shape[0]
        else:
            block_keys = ["all" if grouping == "all" else block.layer] * block.size
        for key in dict.fromkeys(block_keys):
            beliefs.setdefault(key, _belief(block, grouping, firmness))
        keys += block_keys
    position = {key: number for number, key in enumerate(beliefs)}
    typical_std, shape = np.array(list(beliefs.values())).T
    return Groups(tuple(beliefs), np.array([position[key] for key in keys]), typical_std, shape)


def _belief(block: Block, grouping: str, firmness: float) -> tuple[float, float]:
    """A typical deviation and a Gamma shape, for standardised data.

    A Gamma on the precision rules out deviations far below the typical one and only discourages those
    above. So groups that must be free to vanish get a small deviation with little conviction, and hidden
    layers get enough conviction to keep their units from turning into steps. With few inputs
    steep units are often needed, and do little harm, so there the conviction is less.
    """
    if block.role == "parameter":
        return _OF_PARAMETERS
    if block.role == "bias":
        return 1.0, 2 + firmness * block.size
    unit_std = block.shape[-1] ** -0.5
    if block.role == "linear":
        return _OF_LINES[0] * unit_std, _OF_LINES[1]
    if block.role == "output" or grouping == "all" or (grouping == "input" and block.reads_inputs):
        return _MAY_VANISH[0] * unit_std, _MAY_VANISH[1]
    return unit_std, 2 + firmness * min(
        block.size * min(block.shape[-1] / _MANY_INPUTS, 1), _MOST_COUNTED_WEIGHTS
    )
