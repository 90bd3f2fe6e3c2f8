"""Knowing a row of totals by its values, in any language."""

import numpy as np
import pandas as pd

from bayesreg.data.numbers import TEXT
from bayesreg.data.tables import Array

_LAST_ROWS, _LABELLED_ROWS, _COLUMNS, _LEAST_VALUES = 3, 200, 20, 6
_CLOSE, _BY_CHANCE = 1e-3, 2e-3  # to a sum of rounded cells; that a row of data looks so like totals


def refuse(table: pd.DataFrame) -> None:
    """If one of the last rows holds the sums or the means of those above."""
    columns = [column.to_numpy() for _, column in table.select_dtypes(float).iloc[:, -_COLUMNS:].items()]
    for at in range(max(len(table) - _LAST_ROWS, 2), len(table)):
        chances = np.array([_chance(cells[:at], cells[at]) for cells in columns if np.isfinite(cells[at])])
        # Beside sums, some columns hold other summaries. Means are also the centre of a designed experiment.
        agree = len(chances) and np.isnan(chances).mean() <= 0.5 * np.any(chances <= _CLOSE)
        if agree and np.nanprod(chances) * _usualness(table[: at + 1][-_LABELLED_ROWS:]) < _BY_CHANCE:
            raise ValueError(f"row {table.index[at]} is a row of totals or averages, not of data; delete it")


def _chance(above: Array, value: float) -> float:
    """That a value of data lies so close to the sum or the mean; NaN if it is neither."""
    if not np.isfinite(total := above.sum()):
        total = (above := above[np.isfinite(above)]).sum()
    rounding = 0.5 * 10.0 ** -len(np.format_float_positional(value, 10, fractional=False).partition(".")[2])
    if np.isclose(value, total, _CLOSE, 0) and abs(value) > 2 * np.abs(above).max(initial=0):
        return _CLOSE if np.count_nonzero(above) > 3 else 0.1
    if not len(above) or min(abs(value - total / len(above)), abs(value - total)) > rounding:
        return np.nan
    return (
        1.0
        if len(np.unique(above)) < _LEAST_VALUES or (value % 1 == 0 and value in above)
        else min(rounding / above.std(), 1.0)
    )


def _usualness(table: pd.DataFrame) -> float:
    """Small if the last row has a label or a gap unlike any above, and few other rows do."""
    shares = [1.0]
    for _, column in table.items():
        kinds = (
            column.isna()
            if column.dtype.kind != "O"
            else column.astype(TEXT).str.replace(r"\d", "", regex=True)
        )
        is_alone = ~kinds.duplicated(keep=False)
        shares += [is_alone.mean()] if is_alone.iloc[-1] else []
    return min(shares)
