"""Parts of X that are no measurements: codes for a missing value, row numbers and the groups' labels."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesreg.data.dataset import Dataset
from bayesreg.data.encoding import Column, Encoding
from bayesreg.data.labels import named_rows
from bayesreg.data.rounding import is_constant
from bayesreg.data.tables import Array, DataWarning, Table

_FAR = 10.0  # times the range of the other values
_MOST_CODES, _MOST_CODED, _LEAST_ROWS = 3, 0.2, 12  # twelve rows fall in order by chance once in 2e8 times
_FAR_IN_Y = 2.0
# For successive gaps, |a - b| / (a + b) has a median of 0.5 in a sorted sample, less on a smooth curve.
_ROUGH = 0.3
_ROW_NAME = re.compile(r"(row.?)?(id|index|idx|no|nr|num|number|names?|#)?\.?|unnamed: 0", re.IGNORECASE)
_TIME_OR_PLACE = re.compile(
    r"time|date|year|quarter|month|week|day|hour|minute|second|step|cycle|period|age\b|pos|depth|dist|^t$",
    re.IGNORECASE,
)


def screened(data: Dataset, labels: Sequence[object] | None) -> Dataset:
    """The data without such columns, and with such cells missing. Each change is a note and a warning."""
    encoding = data.encoding or Encoding(data.sources, data.input_names, (), True)
    counted, columns, parts, notes = data.row_weights > 0, list[Column](), [], list[str]()
    for column, at in zip(encoding.columns, encoding.slices.values(), strict=True):
        inputs = data.X[:, at]
        can_go = bool(columns) or column is not encoding.columns[-1]
        if can_go and (reason := _reason_to_drop(column, inputs, data)):
            notes.append(f"Column {column.name!r} was left out: {reason}.")
            continue
        if column.levels is None:
            values = np.where(inputs[:, 1], np.nan, inputs[:, 0]) if column.fill is not None else inputs[:, 0]
            if limits := _usual_limits(values[counted], data.y[counted], data.row_weights[counted]):
                is_far = (values < limits[0]) | (values > limits[1])
                column = replace(column, fill=float(np.nanmedian(values[counted & ~is_far])), limits=limits)
                inputs = column.of_numbers(values)
                found = " and ".join(map(column.spelled, np.unique(values[is_far])))
                notes.append(
                    f"Column {column.name!r} has {found} at "
                    f"{named_rows(np.flatnonzero(is_far), labels)}, far from its other values. Any so far "
                    "out is treated as missing; if it is real, take the column's logarithm."
                )
        columns.append(column)
        parts.append(inputs)
    if not notes:
        return data
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=4)
    matrix = np.hstack(parts)
    matrix.flags.writeable = False
    return replace(
        data,
        inputs=Table(matrix, tuple(name for column in columns for name in column.input_names), False),
        encoding=replace(encoding, columns=tuple(columns), notes=(*encoding.notes, *notes)),
    )


def _reason_to_drop(column: Column, inputs: Array, data: Dataset) -> str | None:
    if data.groups is not None and _names_the_groups(column, inputs, data.groups):
        return "it only names the groups, and a new group will have a new name"
    counted = data.row_weights > 0
    if column.is_numeric and _numbers_sorted_rows(column.name, inputs[counted, 0], data.y[counted]):
        return "it looks like row numbers in a table that was sorted by y"
    return None


def _names_the_groups(column: Column, inputs: Array, groups: Array) -> bool:
    if column.levels is None:  # numbers may be a real input too, such as the dose of each group
        return False
    level = (inputs @ np.arange(1, inputs.shape[1] + 1)).astype(int)
    pairs = len(np.unique(level + groups * (level.max() + 1)))
    return pairs == len(np.unique(level)) == groups.max() + 1


def _numbers_sorted_rows(name: str, values: Array, y: Array) -> bool:
    """A time or a position counts rows too, but y then rises and falls, or follows a smooth curve."""
    rows = len(values)
    if rows < _LEAST_ROWS or np.ptp(values) > 10 * rows or (values % 1).any() or _TIME_OR_PLACE.search(name):
        return False
    order = np.argsort(values)
    if not 0 <= values.min() <= max(rows / 10, 10) or not (steps := np.diff(values[order])).all():
        return False
    for gaps in np.diff(y[order], axis=0).T / steps:
        against = min(np.mean(gaps < 0), np.mean(gaps > 0))
        if gaps.any() and against <= 0.1 and _ROW_NAME.fullmatch(name):  # perhaps sorted within categories
            return True
        if gaps.any() and not against:
            total = np.abs(gaps[1:] + gaps[:-1])
            if np.median(np.abs(np.diff(gaps))[total > 0] / total[total > 0]) > _ROUGH:
                return True
    return False


def _usual_limits(values: Array, y: Array, row_weights: Array) -> tuple[float, float] | None:
    """Limits that part the rest from a few values far beyond where even a long tail would reach, if any are.

    If y is as far out in those rows, they are real: the end of a calibration line, say.
    """
    distinct = np.unique(values[~np.isnan(values)])
    if row_weights.sum() < _LEAST_ROWS or len(distinct) < 3:
        return None
    most = int(np.clip(len(distinct) // 10, 1, _MOST_CODES))
    if np.ptp(distinct) <= _FAR * (distinct[-1 - most] - distinct[most]):
        return None
    cuts = [(low, high) for low in range(most + 1) for high in range(most + 1) if low or high]
    for low, high in sorted(cuts, key=sum, reverse=True):
        rest = distinct[low : len(distinct) - high]
        if len(rest) < 2:
            continue
        width, (first, third) = rest[-1] - rest[0], rest[[len(rest) // 4, len(rest) * 3 // 4]]
        gaps = [rest[0] - distinct[low - 1]] * bool(low) + [distinct[-high] - rest[-1] if high else np.inf]
        if min(gaps) < width * max(_FAR, width / (third - first)) or is_constant(rest[:, None])[0]:
            continue
        is_code = (values < rest[0]) | (values > rest[-1])
        others = y[~is_code]
        beyond = np.maximum(y[is_code] - others.max(axis=0), others.min(axis=0) - y[is_code])
        # Among a few levels, a far one that is common is part of the design.
        most_share = _MOST_CODED if len(rest) < _LEAST_ROWS else 0.5
        is_few = row_weights[is_code].sum() <= most_share * row_weights.sum()
        if is_few and (beyond <= _FAR_IN_Y * np.ptp(others, axis=0)).all():
            return float(rest[0] - _FAR / 2 * width), float(rest[-1] + _FAR / 2 * width)
    return None
