"""Columns of text that hold numbers as people write them."""

import re
import unicodedata
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.data.tables import Array

ABSENT = frozenset(["", "?", "na", "n/a", "n.a.", "nan", "null", "#n/a", "<na>", "\\n"])
MISSING = ABSENT | {"-", "--", "\u2013", "\u2014", ".", "none"}  # among numbers; these may be categories
TEXT = pd.StringDtype(na_value=np.nan)
GAPS = {spelling for word in MISSING for spelling in (word, word.upper(), word.title(), "NaN")}
_LONGEST_NUMBER, _SAMPLED_CELLS, _OTHER = 60, 50, {".": ",", ",": "."}
_TRUTH = {"true": "1", "false": "0"}
_ORNAMENTS = re.compile(r"[$€£¥]\s?|\s?[$€£¥]|^'|\s?%$")
_SIGNS = re.compile(r"^\((.*)\)$|^[−–](.*)$|^(.*\d)-$")  # noqa: RUF001


def _pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{grouping}\s'’]\d{{2,3}})*[{grouping}\s'’]\d{{3}}"  # noqa: RUF001
    return re.compile(
        rf"[+-]?(?:(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?|inf|infinity)"
    )


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def tidied(cell: Any) -> str:
    """Text that is equal wherever cells look the same."""
    text = str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
    return " ".join(unicodedata.normalize("NFC", text).split())


def label_of(cell: Any, missing: Collection[str] = MISSING) -> str | None:
    """A cell as the name of a category, or None if it is missing."""
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return None
    text = tidied(cell)
    return None if text.lower() in missing else text


def number_in(cell: Any) -> float:
    """By either decimal mark; NaN if it is no number."""
    with suppress(ValueError, TypeError):  # many times quicker, for the usual cell
        return float(cell)
    return float(np.fmin(*_readings(cell)))


def sample_of(cells: pd.Series) -> list[Any]:
    """A few of the cells that are not missing, from all along the column."""
    return list(filter(label_of, _some(cells, lambda part: part.notna() & ~part.isin(GAPS))))


def _some(cells: pd.Series, choose: Callable[[pd.Series], pd.Series]) -> list[Any]:
    thinned = cells.iloc[:: len(cells) // _SAMPLED_CELLS**2 + 1]
    chosen = (
        thinned[is_chosen] if (is_chosen := choose(thinned)).sum() >= _SAMPLED_CELLS else cells[choose(cells)]
    )
    return list(chosen.iloc[:: len(chosen) // _SAMPLED_CELLS + 1])


def holds_numbers(cells: pd.Series) -> bool:
    """Whether most of the cells that are there are numbers."""
    is_number = [not np.isnan(number_in(cell)) for cell in sample_of(cells)]
    return 2 * sum(is_number) >= len(is_number)


def marks_in(cells: pd.Series) -> set[str]:
    """The decimal marks that some of a few cells can only have been written with."""
    return _marks(_readings_of(_some(cells, lambda part: _has(part, ".") | _has(part, ","))))


def numbers_in(cells: pd.Series, shown: Collection[str] = (), usual: str = ".") -> Array:
    """NaN where missing. If no cell shows the decimal mark, it is one of those `shown` elsewhere.

    Failing those it is the `usual` one, unless the other is there, and could part decimals or thousands.
    """
    presumed = set(shown) or ({".", ","} if _has(cells, _OTHER[usual]).any() else {usual})
    if cells.dtype == TEXT and len(marks := marks_in(cells) or presumed) == 1:
        with suppress(ValueError):  # the usual column is cast whole
            digits = cells.mask(cells.isin(GAPS))
            digits = digits.str.replace(".", "!").str.replace(",", ".") if "," in marks else digits
            return digits.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
    codes, distinct = pd.factorize(cells.to_numpy(object), use_na_sentinel=False)
    readings, is_present = _readings_of(distinct), np.array([bool(label_of(cell)) for cell in distinct], bool)
    marks = _marks(readings) or presumed
    mark = min(sorted(marks, reverse=True), key=lambda mark: np.isnan(readings[mark][codes]).sum())
    values, other = readings[mark], readings[_OTHER[mark]]
    for is_faulty, reason in (
        (np.isnan(values) & np.isnan(other), "is not a number"),
        (np.isnan(values), f"does not use the column's decimal mark, {mark!r}"),
        ((values != other) & (len(marks) > 1), "could have decimals or thousands; give the decimal mark"),
    ):
        for at in np.flatnonzero((is_faulty & is_present)[codes]):
            raise ValueError(
                f"{tidied(cells.iloc[at])!r} at row {cells.index[at]}, column {cells.name!r} {reason}"
            )
    return values[codes]


def _has(cells: pd.Series, mark: str) -> pd.Series:
    return cells.astype(TEXT).str.contains(mark, regex=False)


def _marks(readings: dict[str, Array]) -> set[str]:
    return {mark for mark in ".," if np.any(np.isnan(readings[mark]) < np.isnan(readings[_OTHER[mark]]))}


def _readings_of(cells: Any) -> dict[str, Array]:
    return dict(zip(".,", np.reshape(list(map(_readings, cells)), (-1, 2)).T, strict=True))


def _readings(cell: Any) -> tuple[float, float]:
    """With a decimal point, and with a decimal comma."""
    if (label := label_of(cell)) is None or len(label) > _LONGEST_NUMBER:
        return np.nan, np.nan
    if isinstance(cell, int | float | np.number):
        return float(cell), float(cell)
    text = _ORNAMENTS.sub("", _TRUTH.get(label.lower(), unicodedata.normalize("NFKC", label.lower())))
    text = _SIGNS.sub(lambda match: "-" + match[match.lastindex or 0], text)
    unit = 100 if label.rstrip(")").endswith("%") else 1
    point, comma = (
        float(re.sub(rf"[^\w+{mark}-]", "", text).replace(",", ".")) / unit
        if pattern.fullmatch(text)
        else np.nan
        for mark, pattern in _PATTERNS.items()
    )
    return point, comma
