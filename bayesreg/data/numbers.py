"""Columns of text that hold numbers as people write them."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.data.tables import Array

MISSING = frozenset(["", *"? - -- \u2013 \u2014 . na n/a n.a. nan null none #n/a <na> \\n".split()])  # noqa: SIM905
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


def label_of(cell: Any) -> str | None:
    """A cell as the name of a category, or None if it is missing."""
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return None
    text = tidied(cell)
    return None if text.lower() in MISSING else text


class TextColumn:
    """A column's distinct cells, each read with a decimal point and with a decimal comma.

    `rows` has what to call each row in a message.
    """

    def __init__(self, name: str, cells: Any, rows: Any) -> None:
        self.name, self._rows = name, rows
        self.codes, distinct = pd.factorize(np.asarray(cells, object), use_na_sentinel=False)
        self.labels = [label_of(cell) for cell in distinct]
        self._is_present = np.array([label is not None for label in self.labels], bool)
        pairs = [_readings(cell, label) for cell, label in zip(distinct, self.labels, strict=True)]
        self._values = dict(zip(".,", np.array(pairs, float).reshape(-1, 2).T, strict=True))

    @property
    def is_numeric(self) -> bool:
        """Whether most of the cells that are there are numbers."""
        is_number = ~np.isnan(self._values["."]) | ~np.isnan(self._values[","])
        return bool(2 * is_number[self.codes].sum() >= self._is_present[self.codes].sum())

    @property
    def marks(self) -> set[str]:
        """The decimal marks that some cell can only have been written with."""
        point, comma = (~np.isnan(self._values[mark]) for mark in ".,")
        return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}

    def numbers(self, presumed: set[str], remedy: str) -> Array:
        """NaN where missing. If no cell shows the decimal mark, it is one of `presumed`."""
        marks = self.marks or presumed
        mark = min(
            sorted(marks, reverse=True), key=lambda mark: np.isnan(self._values[mark][self.codes]).sum()
        )
        values = self._values[mark]
        other = self._values["," if mark == "." else "."]
        self._refuse(self._is_present & np.isnan(values) & np.isnan(other), "is not a number")
        self._refuse(self._is_present & np.isnan(values), f"does not use the column's decimal mark, {mark!r}")
        if len(marks) > 1:
            self._refuse(self._is_present & (values != other), f"could have decimals or thousands; {remedy}")
        return values[self.codes]

    def has(self, character: str) -> bool:
        return any(character in label for label in self.labels if label)

    def _refuse(self, is_faulty: Array, reason: str) -> None:
        if is_faulty.any():
            at = int(np.argmax(is_faulty[self.codes]))
            raise ValueError(
                f"{self.labels[self.codes[at]]!r} at row {self._rows[at]}, column {self.name!r} {reason}"
            )


def _readings(cell: Any, label: str | None) -> tuple[float, float]:
    if label is None:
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
