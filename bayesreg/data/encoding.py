"""A data frame's columns as the numbers that a model reads."""

import warnings
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from bayesreg.data.numbers import TextColumn
from bayesreg.data.tables import Array, Table, columns_by_name, read_table

MOST_LEVELS = 64
MISSING, OTHER = "(missing)", "(other)"


class DataWarning(UserWarning):
    """A column was left out or simplified, rows were set aside, or a value was unknown to the fit."""


@dataclass(frozen=True)
class Column:
    """A numeric column has no `levels`. If it had gaps, `fill` stands in and a second input marks them.

    A number beyond the `limits`, such as the code -9999, counts as a gap.
    """

    name: str
    levels: tuple[str, ...] | None = None
    fill: float | None = None
    limits: tuple[float, float] = (-np.inf, np.inf)

    @property
    def input_names(self) -> tuple[str, ...]:
        if self.levels is None:
            return (self.name,) if self.fill is None else (self.name, f"{self.name}={MISSING}")
        return tuple(f"{self.name}={level}" for level in self.levels[len(self.levels) == 2 :])

    def of_levels(self, numbers: Array) -> Array:
        """The inputs for these levels' numbers; NaN for -1."""
        assert self.levels is not None
        table = np.eye(len(self.levels))[:, len(self.levels) == 2 :]
        return np.vstack([table, np.full(table.shape[1], np.nan)])[numbers]

    def of_numbers(self, values: Array) -> Array:
        is_missing = ~((self.limits[0] <= values) & (values <= self.limits[1]))
        if self.fill is None:
            return values[:, None]
        return np.column_stack([np.where(is_missing, self.fill, values), is_missing])

    def encode(self, cells: "_Cells") -> Array:
        """NaN where the value is of a kind that training never met."""
        if self.levels is None:
            return self.of_numbers(cells.numbers())
        number = {level: at for at, level in enumerate(self.levels)}
        found = [
            number.get(MISSING, -1) if label is None else number.get(label, number.get(OTHER, -1))
            for label in cells.text.labels
        ]
        return self.of_levels(np.array(found)[cells.text.codes])


class _Cells:
    def __init__(self, name: str, series: Any, rows: Any) -> None:
        self.name, self._rows, self._values = name, rows, np.asarray(series.to_numpy())
        self.is_declared = series.dtype in (nw.Categorical, nw.Enum)
        self._text: TextColumn | None = None
        if self._values.dtype.kind in "cmM" or series.dtype.is_temporal():
            kind = self._values.dtype
            raise TypeError(
                f"X must hold real numbers or categories, not {kind} in column {name!r}; convert or drop it"
            )

    @property
    def text(self) -> TextColumn:
        self._text = self._text or TextColumn(self.name, self._values, self._rows)
        return self._text

    @property
    def is_numeric(self) -> bool:
        return not self.is_declared and (self._values.dtype.kind in "biuf" or self.text.is_numeric)

    def numbers(self) -> Array:
        if self._values.dtype.kind in "biuf":
            values = self._values.astype(float)
        else:
            values = self.text.numbers(
                {".", ","} if self.text.has(",") else {"."}, "convert it to numbers first"
            )
        if np.isinf(values).any():
            row = self._rows[np.argmax(np.isinf(values))]
            raise ValueError(f"X has an infinite value at row {row}, column {self.name!r}")
        return values


@dataclass(frozen=True)
class Encoding:
    """`given` names every column of the training frame; `notes` says which were left out or simplified.

    With `by_position` the training data were an array, whose columns have no names to match.
    """

    columns: tuple[Column, ...]
    given: tuple[str, ...]
    notes: tuple[str, ...] = ()
    by_position: bool = False

    @classmethod
    def learn(cls, X: Any) -> "tuple[Encoding | None, Table]":
        """There is no encoding for an array."""
        frame = _frame(X)
        if frame is None or not len(frame) or not frame.columns:
            return None, read_table("X", X)
        cells = _cells(frame, None)
        learnt = [_learn(one) for one in cells]
        columns, notes = (tuple(filter(None, part)) for part in zip(*learnt, strict=True))
        if not columns:
            raise ValueError(f"X has no column that a model can use. {' '.join(notes)}")
        for note in notes:
            warnings.warn(note, DataWarning, stacklevel=4)
        encoding = cls(columns, tuple(one.name for one in cells), notes)
        matrix = np.hstack(
            [column.encode(one) for (column, _), one in zip(learnt, cells, strict=True) if column]
        )
        matrix.flags.writeable = False
        return encoding, Table(
            matrix, tuple(name for column in columns for name in column.input_names), False
        )

    @property
    def slices(self) -> dict[str, slice]:
        """Each column's inputs."""
        ends = np.cumsum([len(column.input_names) for column in self.columns]).tolist()
        return {c.name: slice(a, b) for c, a, b in zip(self.columns, [0, *ends], ends, strict=False)}

    def apply(self, X: Any) -> Array:
        """A frame's columns are matched by name, and an array's by position. See `Column.encode`."""
        frame = None if self.by_position else _frame(X)
        if frame is None:
            is_numeric = all(column.levels is None for column in self.columns)
            if self.by_position or (is_numeric and len(self.columns) == len(self.given)):
                has_gaps = any(column.fill is not None for column in self.columns)
                values = read_table("X", X, allow_missing=has_gaps).values
            else:
                values = np.asarray(X, object).reshape(len(X), -1)
            if values.shape[1] != len(self.given):
                hint = "; pass a single row as [[...]]" * (values.shape == (len(self.given), 1))
                raise ValueError(f"X has {values.shape[1]} columns, but the fit has {len(self.given)}{hint}")
            frame = _frame(pd.DataFrame(values, columns=self.given))
        if not len(frame):
            raise ValueError("X is empty: it has no rows")
        cells = _cells(frame, [column.name for column in self.columns])
        return np.hstack([column.encode(one) for column, one in zip(self.columns, cells, strict=True)])


def _frame(X: Any) -> Any:
    native = nw.from_native(X, eager_only=True, pass_through=True)
    return native if isinstance(native, nw.DataFrame) else None


def _cells(frame: Any, names: list[str] | None) -> list[_Cells]:
    index = nw.maybe_get_index(frame)
    rows = range(len(frame)) if index is None else index
    return [_Cells(name, series, rows) for name, series in columns_by_name("X", frame, names).items()]


def _learn(cells: _Cells) -> tuple[Column | None, str | None]:
    """The column, unless it is of no use, and a note if the user should know what became of it."""
    name = cells.name
    if cells.is_numeric:
        values = cells.numbers()
        if np.isnan(values).all():
            return None, f"Column {name!r} is empty, and was left out."
        return Column(name, fill=float(np.nanmedian(values)) if np.isnan(values).any() else None), None
    labels = np.array([MISSING if label is None else label for label in cells.text.labels], object)
    counts = pd.Series(np.bincount(cells.text.codes), labels).groupby(level=0).sum()
    common = counts.sort_values(ascending=False, kind="stable").iloc[:MOST_LEVELS]
    named = counts.drop(MISSING, errors="ignore")
    repeated = common[common > 1].drop(MISSING, errors="ignore").sum()
    if 2 * repeated <= named.sum() and not (cells.is_declared and len(counts) <= MOST_LEVELS):
        reason = f"it looks like an identifier or free text, with {len(named)} values in {named.sum()} rows"
        return None, f"Column {name!r} was left out: {reason}."
    if len(counts) <= MOST_LEVELS:
        return Column(name, tuple(counts.index)), None
    note = f"Column {name!r} has {len(counts)} categories; all but the {MOST_LEVELS} commonest count as one."
    return Column(name, (*sorted(common.index), OTHER)), note
