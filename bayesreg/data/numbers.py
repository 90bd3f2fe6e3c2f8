"""Columns of text that hold numbers as people write them."""

import unicodedata
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from bayesreg.data.tables import Array

ABSENT = frozenset(["", "?", "na", "n/a", "n.a.", "nan", "null", "#n/a", "<na>", "\\n"])
MISSING = ABSENT | {"-", "--", "\u2013", "\u2014", ".", "none"}  # among numbers; these may be categories
TEXT = pd.StringDtype(na_value=np.nan)
GAPS = {spelling for word in MISSING for spelling in (word, word.upper(), word.title(), "NaN")}
_SAMPLED_CELLS, _OTHER = 50, {".": ",", ",": "."}
_GROUPING = " '\u2019"  # beside the other mark
_WHOLE = r"\d+|[1-9]\d{0,2}(?:[G]\d{2,3})*[G]\d{3}"
_NUMBER = rf"^[+-]?(?:(?:(?:{_WHOLE})(?:[D]\d*)?|[D]\d+)(?:[eE][+-]?\d+)?|inf|infinity)$"
_RESPELLINGS = {
    "^true$": "1",
    "^false$": "0",
    r"\s+": " ",
    r"[$€£¥] ?| ?[$€£¥]|^'| ?%$": "",
    r"^(?:\((.*)\)|[\x{2212}\x{2013}](.*)|(.*\d)-)$": r"-\1\2\3",
}


def tidied(cell: object) -> str:
    """Text that is equal wherever cells look the same."""
    text = str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
    return " ".join(unicodedata.normalize("NFC", text).split())


def label_of(cell: object, missing: Collection[str] = MISSING) -> str | None:
    """A cell as the name of a category, or None if it is missing."""
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return None
    text = tidied(cell)
    return None if text.lower() in missing else text


def numbers_by_cell(cells: Iterable[object]) -> dict[object, float]:
    """By either decimal mark; NaN for a cell that is no number."""
    distinct = list(set(cells))
    return dict(zip(distinct, np.fmin(*_readings(pd.Series(distinct, dtype=object)).values()), strict=True))


def sample_of(cells: pd.Series) -> list[object]:
    """A few of the cells that are not missing, from all along the column."""
    return list(filter(label_of, _some(cells, lambda part: part.notna() & ~part.isin(GAPS))))


def _some(cells: pd.Series, choose: Callable[[pd.Series], pd.Series]) -> list[object]:
    thinned = cells.iloc[:: len(cells) // _SAMPLED_CELLS**2 + 1]
    chosen = (
        thinned[is_chosen] if (is_chosen := choose(thinned)).sum() >= _SAMPLED_CELLS else cells[choose(cells)]
    )
    return list(chosen.iloc[:: len(chosen) // _SAMPLED_CELLS + 1])


def holds_numbers(cells: pd.Series) -> bool:
    """Whether most of the cells that are there are numbers."""
    values = np.fmin(*_readings(pd.Series(sample_of(cells), dtype=object)).values())
    return bool(2 * np.isnan(values).sum() <= len(values))


def marks_in(cells: pd.Series) -> set[str]:
    """The decimal marks that some of a few cells can only have been written with."""
    return _marks(
        _readings(pd.Series(_some(cells, lambda part: _has(part, ".") | _has(part, ",")), dtype=object))
    )


def in_doubt(cells: pd.Series) -> Array:
    """Where a cell is a different number by each decimal mark."""
    return _differ(_readings(cells))


class Numbers(NamedTuple):
    """`values` are NaN where missing. `marks` are the decimal marks that the cells themselves show."""

    values: Array
    marks: set[str]
    is_percentage: bool = False


def numbers_in(
    cells: pd.Series, shown: Collection[str] = (), usual: str = ".", is_given: bool = False
) -> Numbers:
    """If no cell shows the decimal mark, it is one of those `shown` elsewhere.

    Failing those it is the `usual` one, if any, unless the other is there, and could part decimals or
    thousands. A mark that `is_given` is overruled only where that changes no number.
    """
    presumed = set(shown) or ({".", ","} if not usual or _has(cells, _OTHER[usual]).any() else {usual})
    own = marks_in(cells) if cells.dtype == TEXT else set()
    if cells.dtype == TEXT and len(marks := own | presumed if is_given else own or presumed) == 1:
        with suppress(ValueError):  # the usual column is cast whole
            digits = cells.mask(cells.isin(GAPS))
            digits = digits.str.replace(".", "!").str.replace(",", ".") if "," in marks else digits
            return Numbers(digits.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan), own)
    readings = _readings(cells)
    own = _marks(readings)
    marks = presumed if not own or (is_given and _differ(readings).any()) else own
    mark = min(sorted(marks, reverse=True), key=lambda mark: np.isnan(readings[mark]).sum())
    has_sign = _has(cells, "%")
    values, other = readings[mark], readings[_OTHER[mark]]
    for is_faulty, reason in (
        (np.isnan(values) & np.isnan(other), "is not a number"),
        (
            np.isnan(values),
            f"does not use the column's decimal mark, {mark!r}; mend it, or give another (--decimal)",
        ),
        (
            _is_stray(cells, readings, mark),
            "could have thousands, or a mistyped decimal mark; write it in full",
        ),
        (_lacks_sign(cells, has_sign) & (values != 0), "has no percent sign, though others in its column do"),
        (
            (values != other) & (len(marks) > 1),
            "could have decimals or thousands; give the decimal mark (--decimal)",
        ),
    ):
        present = (
            at
            for at in np.flatnonzero(is_faulty & cells.notna() & ~cells.isin(GAPS))
            if label_of(cells.iloc[at])
        )
        for at in present:
            raise ValueError(
                f"{tidied(cells.iloc[at])!r} at row {cells.index[at]}, column {cells.name!r} {reason}"
            )
    return Numbers(values, own, bool(has_sign.any()))


def _is_stray(cells: pd.Series, readings: dict[str, Array], mark: str) -> Array:
    """Such as 6.613 among 7,941 and 11,483, where no cell has both marks."""
    doubtful = _differ(readings)
    if not doubtful.any():
        return doubtful
    has_mark, has_other = (_has(cells, sign).to_numpy(bool) for sign in (mark, _OTHER[mark]))
    return doubtful & has_other & (doubtful & has_mark).any() & ~(has_mark & has_other).any()


def _lacks_sign(cells: pd.Series, has_sign: pd.Series) -> Array:
    """A spreadsheet's own numbers need none."""
    if not has_sign.any():
        return np.zeros(len(cells), bool)
    return ~has_sign.to_numpy(bool) & (cells.dtype == TEXT or [isinstance(cell, str) for cell in cells])


def _has(cells: pd.Series, mark: str) -> pd.Series:
    return cells.astype(TEXT).str.contains(mark, regex=False)


def _differ(readings: dict[str, Array]) -> Array:
    return (readings["."] < readings[","]) | (readings["."] > readings[","])


def _marks(readings: dict[str, Array]) -> set[str]:
    return {mark for mark in ".," if np.any(np.isnan(readings[mark]) < np.isnan(readings[_OTHER[mark]]))}


def _readings(cells: pd.Series) -> dict[str, Array]:
    """With a decimal point, and with a decimal comma."""
    text = pa.chunked_array(pa.array(cells.astype(TEXT), pa.large_string())).fill_null("")
    readings = {mark: _cast(text, mark) for mark in ".,"}
    if len(odd := np.flatnonzero(np.isnan(np.fmin(*readings.values())))):
        text = compute.utf8_trim_whitespace(
            compute.utf8_lower(compute.utf8_normalize(text.take(odd), "NFKC"))
        )
        unit = np.where(compute.match_substring_regex(text, r"%\)*$"), 100, 1)
        for pattern, replacement in _RESPELLINGS.items():
            if compute.any(
                compute.match_substring_regex(text, pattern)
            ).as_py():  # far quicker than replacing
                text = compute.replace_substring_regex(text, pattern, replacement)
        for mark, values in readings.items():
            values[odd] = _cast(text, mark) / unit
    if cells.dtype != TEXT:  # a spreadsheet's own numbers have no mark
        is_number = np.array([isinstance(cell, int | float | np.number) for cell in cells], bool)
        readings["."][is_number] = readings[","][is_number] = cells[is_number].to_numpy(float)
    return readings


def _cast(text: pa.ChunkedArray, mark: str) -> Array:
    grouping = _OTHER[mark] + _GROUPING
    is_number = compute.match_substring_regex(text, _NUMBER.replace("G", grouping).replace("D", mark))
    digits, values = text.filter(is_number), np.full(len(text), np.nan)
    for sign, replacement in (dict.fromkeys(grouping, "") | {mark: "."}).items():
        digits = compute.replace_substring(digits, sign, replacement)
    values[np.asarray(is_number)] = digits.cast(pa.float64())
    return values
