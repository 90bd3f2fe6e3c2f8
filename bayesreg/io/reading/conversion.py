"""A file's cells as columns of numbers and of text."""

from collections.abc import Collection
from dataclasses import replace

import pandas as pd

from bayesreg.data.notation import Notation
from bayesreg.data.numbers import ABSENT, GAPS, TEXT, holds_numbers, in_doubt, marks_in, numbers_in, tidied

_ABSENT = [spelling for spelling in GAPS if spelling.lower() in ABSENT]


def typed(
    cells: pd.DataFrame, names: list[str], text: Collection[str], notation: Notation, given: str | None
) -> tuple[pd.DataFrame, Notation]:
    """These columns, and all that the file shows of its notation. `given` is a decimal mark to insist on."""
    untyped = [name for name, kind in cells.dtypes.items() if kind.kind == "O" and kind != "category"]
    numeric = [name for name in untyped if name not in text and holds_numbers(cells[name])]
    decimal = given or notation.decimal
    shown = {decimal} if decimal else {mark for name in numeric for mark in marks_in(cells[name])}
    table, marks, percentages = cells[names].copy(deep=False), set(shown), set(notation.percentages)
    for name in filter({*untyped, *text}.__contains__, names):
        if name in numeric:
            numbers = numbers_in(cells[name], shown, notation.usual_decimal, is_given=bool(given))
            table[name], marks = numbers.values, marks | numbers.marks
            percentages |= {name} if numbers.is_percentage else set()
        else:
            words = cells[name]
            words = words if notation.delimiter else words.astype(object).map(tidied, "ignore").astype(TEXT)
            table[name] = words.mask(words.isin([""] if name in text else _ABSENT)).array
    decimal = marks.pop() if len(marks) == 1 else None
    return table, replace(notation, decimal=decimal, percentages=tuple(sorted(percentages)))


def check_percent_signs(table: pd.DataFrame, notation: Notation, earlier: Notation) -> None:
    """A bare 12 beside the earlier file's 12% could be 12% or 1,200%."""
    for name in table.select_dtypes(float).columns.intersection(
        list({*notation.percentages} ^ {*earlier.percentages})
    ):
        if table[name].any():
            here, there = ("", "none") if name in notation.percentages else ("no ", "them, as in 12%")
            raise ValueError(
                f"column {name!r} has {here}percent signs, but the fit's file had {there}; "
                "write it in the same way"
            )


def may_conflict(notation: Notation, earlier: Notation) -> bool:
    """Whether the file may have been read by a decimal mark that only a stray cell or a habit speaks for."""
    if earlier.decimal is None or notation.decimal is not None:
        return False
    return notation.delimiter == earlier.delimiter or notation.usual_decimal not in (earlier.decimal, "")


def refuse_doubtful(cells: pd.DataFrame, mark: str | None) -> None:
    """If any of these cells, as they were typed, is a different number by each decimal mark."""
    for name, column in cells.items():
        for row, cell in column[in_doubt(column)].items():
            raise ValueError(
                f"{cell!r} at row {row}, column {name!r} could have decimals or thousands: the fit's file "
                f"had the decimal mark {mark!r}, but this one may not; give the mark (--decimal)"
            )
