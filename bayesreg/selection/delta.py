"""The delta test of Goutte (1997), equations 4.4 to 4.8. It needs no model."""

import numpy as np
import pandas as pd

from bayesreg.data.dataset import Dataset
from bayesreg.data.options import check_count
from bayesreg.data.scaling import Scaling
from bayesreg.data.tables import Array
from bayesreg.data.typing import TableLike
from bayesreg.runtime import devices
from bayesreg.runtime.run import Run

MOST_ROWS = 20_000
_EPSILONS, _DELTAS = 256, 64
_DELTA_SHIFT = 21  # a float32's exponent and first two digits: four bins to the octave
_BLOCK_PAIRS = 2**18
_STANDARD_ERRORS, _CLEARLY = 3.0, 0.02


def delta_test(X: TableLike, y: TableLike, *, least_pairs: int = 100) -> pd.DataFrame:
    """How much each column adds to those before it, in telling whether two rows have close targets.

    Time grows with the square of the rows, and memory does not. Of more than 20,000 rows, as many are used.

    Parameters
    ----------
    least_pairs : int
        A closeness delta counts only if this many pairs of rows are within it.

    Returns
    -------
    DataFrame
        By column: its `dependability`, which sums to one if the columns determine y; `assured`, the same
        after allowing three standard errors; and `kept`, whether that is above 0.02.
    """
    return dependabilities(Dataset.read(X, y), Run(0, None, False), least_pairs)


def dependabilities(data: Dataset, run: Run, least_pairs: int = 100) -> pd.DataFrame:
    check_count("least_pairs", least_pairs)
    data = data.take(slice(None, None, -(-len(data.X) // MOST_ROWS)))
    rows, scaling = len(data.X), Scaling.standard(data)
    if rows * (rows - 1) < 4 * least_pairs:
        raise ValueError(f"the delta test needs more rows than {rows} to find {least_pairs} close pairs")
    X, y = scaling.inputs(data.X).T.astype(np.float32), scaling.targets(data.y).T
    # Past six deviations nearly all pairs are close, and an outlier must not coarsen the grid.
    y = (y * _EPSILONS / np.clip(np.ptp(y, axis=1).max(), 1e-30, 6)).astype(np.float32)
    size = max(_BLOCK_PAIRS // rows, 1)
    shares = np.array_split(np.arange(0, rows - 1, size), 8)
    with run.on(devices.choose(None, False)):
        counts = np.sum(run.map(lambda starts: _counts(X, y, starts, size), shares), axis=0)
    close = counts.cumsum(axis=1).cumsum(axis=2)
    pairs = close[..., -1:]
    chance = close / np.maximum(pairs, 1)
    base, is_enough = chance[0, -1], pairs >= least_pairs
    # Pairs share rows, so they count for no more than a few for each row.
    error = np.sqrt((chance * (1 - chance) + 1 / np.maximum(pairs, 1)) / np.clip(pairs, 1, 4 * rows))

    def explained(values: Array) -> Array:
        best = np.maximum(np.where(is_enough, values, 0).max(axis=1), base)
        return np.sum(best - base, axis=1) / max(np.sum(1 - base), 1e-12)

    # Many columns leave few close pairs, so the total sags and recovers; only a new height counts.
    assured = np.diff(np.maximum.accumulate(explained(chance - _STANDARD_ERRORS * error)), prepend=0)
    columns = {
        "dependability": np.diff(explained(chance), prepend=0),
        "assured": assured,
        "kept": assured > _CLEARLY,
    }
    return pd.DataFrame(columns, pd.Index(data.input_names, name="input"))


def _counts(X: Array, y: Array, starts: Array, size: int) -> Array:
    """Pairs by (columns so far, greatest difference in those, difference in y), for some blocks of rows."""
    counts = np.zeros((len(X), _DELTAS * _EPSILONS), np.int64)
    lowest = (int(np.float32(8).view(np.int32)) >> _DELTA_SHIFT) - _DELTAS + 1
    for start in starts:
        block, later = slice(start, start + size), slice(start + 1, None)
        apart = np.abs(y[:, block, None] - y[:, None, later]).max(axis=0)
        is_pair = np.triu(np.ones(apart.shape, bool))
        epsilon = np.minimum(apart, _EPSILONS - 1).astype(np.int32)[is_pair]
        greatest = np.zeros_like(apart)
        for number, column in enumerate(X):
            np.maximum(greatest, np.abs(column[block, None] - column[later]), out=greatest)
            delta = np.clip((greatest.view(np.int32)[is_pair] >> _DELTA_SHIFT) - lowest, 0, _DELTAS - 1)
            counts[number] += np.bincount(delta * _EPSILONS + epsilon, minlength=counts.shape[1])
    return counts.reshape(len(X), _DELTAS, _EPSILONS)
