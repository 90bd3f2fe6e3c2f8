"""Knowing a row of totals by its values, in any language."""

import numpy as np
import pandas as pd

from bayesreg.data.numbers import TEXT
from bayesreg.data.tables import Array

_LAST_ROWS, _LABELLED_ROWS, _COLUMNS, _LEAST_VALUES = 3, 200, 20, 6
_FIRST_GROUP = 10_000  # rows, within which the first subtotal is looked for
_SMALL_GROUP = 12  # rows
_CLOSE, _BY_CHANCE = 1e-3, 2e-3  # to a sum of rounded cells; that a row of data looks so like totals


def refuse(table: pd.DataFrame) -> None:
    """If a row holds the sums of those above it or of all the others, or a closing row their means."""
    columns = [column.to_numpy() for _, column in table.select_dtypes(float).iloc[:, -_COLUMNS:].items()]
    suspects = {0, *range(max(len(table) - _LAST_ROWS, 0), len(table))}
    for cells in (np.nan_to_num(column[:_FIRST_GROUP], posinf=0, neginf=0) for column in columns):
        is_sum = np.isclose(2 * cells, cells.cumsum(), _CLOSE, 0) & (cells != 0)
        suspects |= set(np.flatnonzero(is_sum)[:_LAST_ROWS].tolist())
    if repeated := max((_closes_small_groups(cells[:_LABELLED_ROWS]) for cells in columns), default=0):
        raise _refusal(table.index[repeated])
    finite = [cells if np.isfinite(cells.sum()) else cells[np.isfinite(cells)] for cells in columns]
    for at in sorted(suspects - {1}) if len(table) > 2 else ():
        pairs = (
            (cells, whole) for cells, whole in zip(columns, finite, strict=True) if np.isfinite(cells[at])
        )
        chances = np.array([_chance(_covered(cells, whole, at), cells[at]) for cells, whole in pairs])
        # Beside sums, some columns hold other summaries. Means are also the centre of a designed experiment.
        agreeing = np.count_nonzero(~np.isnan(chances)) / max(len(chances), 1)
        labelled = table[: at + 1][-_LABELLED_ROWS:] if at else table[:_LABELLED_ROWS][::-1]
        is_closing = at >= len(table) - _LAST_ROWS  # other rows are many, and so need better evidence
        if agreeing < 1 and not (np.any(chances <= _CLOSE) and agreeing >= (0.5 if is_closing else 0.6)):
            continue
        if np.nanprod(chances) * _usualness(labelled) < _BY_CHANCE / (1 if is_closing else 10):
            raise _refusal(table.index[at])


def _refusal(row: int) -> ValueError:
    remedy = "delete all such rows, or if it is data, give keep_totals (--keep-totals)"
    return ValueError(f"row {row} is a row of totals or averages; {remedy}")


def _covered(cells: Array, finite: Array, at: int) -> Array:
    """Of a column's finite cells, those above row `at`; or for the first row, all the others."""
    return finite[: len(finite) - np.isfinite(cells[at:]).sum()] if at else finite[1:]


def _rounding(value: float) -> float:
    """Half of the last decimal place. Digits past the sixth may be the noise of single precision."""
    written = np.format_float_positional(value, 6, fractional=False, trim="-")
    return 0.5 * 10.0 ** -len(written.partition(".")[2])


def _closes_small_groups(cells: Array) -> int:
    """The first of a run of rows that each hold the sum or the mean of the few above it; else zero.

    One such row proves nothing, as under triplicates, but an unbroken run of them does.
    """
    ends, chances = [-1], {}
    for at, value in enumerate(cells):
        group = cells[ends[-1] + 1 : at]
        if len(group) > _SMALL_GROUP:
            return 0
        if len(group) < 2 or not np.isfinite([*group, value]).all() or not np.ptp(group):
            continue
        # A final zero is not written, and a mean of two often lies exactly half a digit off.
        rounding = 1.001 * max(min(map(_rounding, [*group, value])), 5e-6 * abs(value))
        if min(abs(value - group.sum()), abs(value - group.mean())) <= rounding:
            ends.append(at)
            # A design may repeat low, high and middle, so equal groups count once.
            chance = 1 if value in group else 2 * len(group) * rounding / np.ptp(group)
            chances[group.tobytes()] = min(chance, 1)
    return ends[1] if len(chances) > 2 and np.prod(list(chances.values())) < _BY_CHANCE**2 else 0


def _chance(above: Array, value: float) -> float:
    """That a value of data lies so close to the sum or the mean; NaN if it is neither."""
    total, rounding = above.sum(), _rounding(value)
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
