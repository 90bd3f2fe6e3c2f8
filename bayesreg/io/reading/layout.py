"""Telling a table's data from its titles, header and units."""

import re
import warnings
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesreg.data.numbers import label_of, numbers_by_cell, tidied
from bayesreg.data.tables import DataWarning

Rows = list[tuple[int, list[Any]]]
SAMPLE_ROWS, _TYPICAL_ROWS, _MOST_UNIT_ROWS, _FEW_COLUMNS = 100, 7, 3, 6
_MOST_NOTES = 10  # rows under a table


class Header(NamedTuple):
    """`last_row` is that of the units, if there are any. `names` are by the columns' positions."""

    row: int
    last_row: int
    names: dict[int, str]


def find_header(rows: Rows, given: int | None) -> Header:
    """The fullest row of the block just above the first row of numbers. `rows` are those with any cells."""
    rows = [row for row in rows if row[0] >= (given or 0)]
    if len(rows) < 2:
        raise ValueError("it needs a row of column names and at least one row of data")
    spans = [{at: cell for at, cell in enumerate(row) if str(cell).strip()} for _, row in rows]
    typical = spans[len(spans) // 2 :][-_TYPICAL_ROWS:]
    number_in = numbers_by_cell(cell for span in spans for cell in span.values())
    used = {at for span in typical for at in span}
    votes = Counter(at for span in typical for at, cell in span.items() if not np.isnan(number_in[cell]))
    numeric = [at for at in sorted(votes) if 2 * votes[at] >= sum(bool(label_of(s.get(at))) for s in typical)]

    def values(span: dict[int, object]) -> list[float]:
        return [number_in[span[at]] for at in numeric if label_of(span.get(at))]

    def is_data(span: dict[int, object]) -> bool:
        return 2 * len(span) > len(used) and bool(found := values(span)) and not np.isnan(found).any()

    first = next((at for at, span in enumerate(spans) if is_data(span)), len(spans) - 1)
    # Each row that could be the header, with the number of blank rows above it.
    blanks = {at: rows[at][0] - at for at in range(first) if 2 * len(spans[at]) >= len(used)}
    blanks = {at: count for at, count in blanks.items() if not numeric or np.isnan(values(spans[at])).any()}

    def merit(at: int) -> tuple[int, ...]:
        cells, named = spans[at], len(used & set(spans[at]))
        is_words = named >= len(used) - 1 and bool(np.isnan(values(cells)).all())
        return (
            is_words,
            bool(numeric) * blanks[at],
            named,
            len(set(cells.values())) == len(cells),
            -len(cells) * bool(numeric),  # with no numbers yet, a further name may be that of a late column
        )

    at = 0 if given else max(blanks, key=merit, default=first)
    number, row = rows[at]
    steps, steps_below = (np.diff(values(span)) for span in (spans[at], spans[-1]))
    # Years or wavelengths are names: evenly spaced, or many and rising where the data do not.
    is_scale = len(steps) > 1 and steps[0] and np.allclose(steps, steps[0])
    is_scale = is_scale or (len(steps) > _FEW_COLUMNS and (steps > 0).all() and not (steps_below > 0).all())
    if not (given or blanks or is_scale) or at + 1 == len(rows):
        raise ValueError(
            f"row {number} should name the columns, but it is {row[:8]}; if it does, give it as the header"
        )
    names = {column: tidied(cell) for column, cell in spans[at].items()}
    if repeated := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise ValueError(f"row {number} has two columns named {repeated[0]!r}")
    last = number
    for under in range(at + 1, min(at + _MOST_UNIT_ROWS + 1, len(rows))) if numeric and len(used) > 1 else ():
        if not _holds_units(spans[under], values(spans[under]), spans[max(under + 1, first) :]):
            break
        last, units = rows[under]
        warnings.warn(f"Row {last} was passed over as units: {units[:8]}", DataWarning, stacklevel=5)
    return Header(number, last, names)


def _holds_units(span: dict[int, object], values: list[float], below: list[dict[int, object]]) -> bool:
    """Words where numbers belong, or only dashes; and no category of the rows below."""
    has_words = np.isnan(values).all() if values else set(map(tidied, span.values())) <= {"-", "--", "\u2013"}
    recurs = (cell == row.get(at) for at, cell in span.items() if label_of(cell) for row in below)
    return bool(below and has_words and not any(recurs))


def _is_filled(column: pd.Series) -> pd.Series:
    return column.notna() if column.dtype == float else column != ""


def empty_rows(body: pd.DataFrame) -> pd.Index:
    """The first column usually rules out nearly all."""
    positions = np.flatnonzero(~_is_filled(body.iloc[:, 0]))
    for at in range(1, body.shape[1]):
        if not len(positions):
            break
        positions = positions[~_is_filled(body.iloc[:, at].take(positions))]
    return body.index[positions]


def _footnotes(body: pd.DataFrame, empty: pd.Index) -> pd.Index:
    """The last few rows, if a blank one parts them from the table and each is a phrase in its first cell."""
    last = body.loc[body.index[-len(empty) - _MOST_NOTES - 1 :].difference(empty)]
    gaps = np.flatnonzero(np.diff(last.index) > 1)
    tail = last.iloc[gaps[-1] + 1 :] if len(gaps) and body.shape[1] > 2 else last[:0]
    is_note = (
        isinstance(first, str)
        and re.search(r"\w\W* [^\W\d]|[^\W\d]: ", first)
        and not any(map(label_of, rest))
        for first, *rest in tail.itertuples(index=False)
    )
    return tail.index if all(is_note) else tail.index[:0]


def named(body: pd.DataFrame, header: Header, keep_empty: bool) -> pd.DataFrame:
    """Only a first column, such as an index, may lack a name."""
    for at in [at for at in body if at in header.names or _is_filled(body[at]).any()][1:]:
        if at not in header.names:
            row = _is_filled(body[at]).idxmax()
            raise ValueError(f"column {at + 1} has a value in row {row}, but no name in row {header.row}")
    empty = empty_rows(body)
    if len(notes := _footnotes(body, empty)):
        warnings.warn(f"From row {notes[0]} on, the text was passed over as notes", DataWarning, stacklevel=4)
        empty = empty.union(notes)
    if keep_empty:  # all but those after the table
        empty = empty[empty > np.max(body.index.difference(empty).to_numpy(), initial=0)]
    body = body[list(header.names)].rename(columns=header.names).rename_axis("row")
    return body.drop(empty) if len(empty) else body
