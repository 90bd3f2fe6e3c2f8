"""A data frame's columns as the numbers that a model reads."""

import unicodedata
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from bayesreg.data.calendar import Calendar
from bayesreg.data.dates import holds_times, times_in
from bayesreg.data.fields import Fields
from bayesreg.data.numbers import ABSENT, holds_numbers, label_of, numbers_in, tidied
from bayesreg.data.tables import Array, DataWarning, Table, columns_by_name, read_table

MOST_LEVELS = 64
MISSING, OTHER = "(missing)", "(other)"
_MOST_NAMED_CODES = 24


@dataclass(frozen=True)
class Column:
    """A numeric column has no `levels`. If it had gaps, `fill` stands in and a second input marks them.

    A number beyond the `limits`, such as the code -9999, counts as a gap. A column of times has a `calendar`,
    and its numbers are days. One that `is_coded` gives its levels' numbers, and not an input for each level.
    """

    name: str
    levels: tuple[str, ...] | None = None
    fill: float | None = None
    limits: tuple[float, float] = (-np.inf, np.inf)
    calendar: Calendar | None = None
    is_coded: bool = False

    @property
    def is_numeric(self) -> bool:
        return self.levels is None and self.calendar is None

    @property
    def input_names(self) -> tuple[str, ...]:
        if self.levels is None:
            waves = [f"{self.name} {name}" for name in self.calendar.wave_names] if self.calendar else []
            return (self.name, *[f"{self.name}={MISSING}"] * (self.fill is not None), *waves)
        if self.is_coded:
            return (self.name,)
        return tuple(f"{self.name}={level}" for level in self.levels[len(self.levels) == 2 :])

    def of_levels(self, numbers: Array) -> Array:
        """The inputs for these levels' numbers; NaN for -1."""
        assert self.levels is not None
        if self.is_coded:
            return np.where(numbers < 0, np.nan, numbers)[:, None]
        table = np.eye(len(self.levels))[:, len(self.levels) == 2 :]
        return np.vstack([table, np.full(table.shape[1], np.nan)])[numbers]

    def of_numbers(self, values: Array) -> Array:
        is_missing = ~((self.limits[0] <= values) & (values <= self.limits[1]))
        parts = [values] if self.fill is None else [np.where(is_missing, self.fill, values), is_missing]
        return np.column_stack([*parts, self.calendar.cycles(parts[0])] if self.calendar else parts)

    def spelled(self, value: float) -> str:
        return str(pd.Timestamp(self.calendar.times(np.array([value]))[0])) if self.calendar else f"{value:g}"

    def encode(self, cells: "_Cells") -> Array:
        """NaN where the value is of a kind that training never met."""
        if self.calendar is not None:
            return self.of_numbers(self.calendar.days(times_in(self.name, cells.series, self.calendar.order)))
        if self.levels is None:
            return self.of_numbers(cells.numbers())
        number = {level: at for at, level in enumerate(self.levels)}
        codes, labels = cells.labels
        found = [number.get(label, number.get(OTHER if label_of(label) else MISSING, -1)) for label in labels]
        return self.of_levels(np.array(found)[codes])


class _Cells:
    """A column of any library's frame, as a pandas series whose index has what to call each row."""

    def __init__(self, name: str, source: Any, rows: Any) -> None:
        self.name, self.is_declared = name, source.dtype in (nw.Categorical, nw.Enum)
        series = source.to_native()
        if not isinstance(series, pd.Series):
            series = source.cast(nw.String).to_pandas() if self.is_declared else source.to_pandas()
        self.series = series.set_axis(rows).rename(name)
        if series.dtype.kind == "c":
            raise TypeError(f"X must hold real numbers, not {series.dtype} in column {name!r}")

    @cached_property
    def labels(self) -> tuple[Array, list[str]]:
        """Each row's number among the distinct cells, and those as text."""
        codes, distinct = pd.factorize(self.series)
        return codes, [*map(tidied, distinct.tolist()), ""]

    def numbers(self) -> Array:
        if self.series.dtype.kind in "mM":
            raise TypeError(f"X has times in column {self.name!r}, where the fit has numbers")
        if self.series.dtype.kind in "biuf":
            values = self.series.to_numpy(float, na_value=np.nan)
        else:
            values = numbers_in(self.series).values
        if np.isinf(values).any():
            row = self.series.index[np.argmax(np.isinf(values))]
            raise ValueError(f"X has an infinite value at row {row}, column {self.name!r}")
        return values


@dataclass(frozen=True)
class Encoding:
    """`given` names every column of the training frame; `notes` says which were left out or simplified.

    With `by_position` the training data were an array, whose columns have no names to match.
    With `fields` they were a dict of arrays for a NumPyro model.
    """

    columns: tuple[Column, ...]
    given: tuple[str, ...]
    notes: tuple[str, ...] = ()
    by_position: bool = False
    fields: Fields | None = None

    @classmethod
    def learn(cls, X: Any, has_cycles: bool = True) -> "tuple[Encoding | None, Table]":
        """There is no encoding for an array."""
        frame = _frame(Fields.learn(X).frame(X) if isinstance(X, Mapping) else X)
        if frame is None or not len(frame) or not frame.columns:
            return None, read_table("X", X)
        cells = _cells(frame, None)
        learnt = [_learn(one, has_cycles) for one in cells]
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

    @classmethod
    def learn_codes(cls, X: Any) -> "tuple[Encoding | None, Table]":
        """For a NumPyro model, which finds columns by position: one input for each, whatever it holds."""
        fields = Fields.learn(X) if isinstance(X, Mapping) else None
        frame = _frame(fields.frame(X) if fields else X)
        if frame is None or not len(frame) or not frame.columns:
            return None, read_table("X", X)
        cells = _cells(frame, None)
        columns = tuple(map(_learn_codes, cells))
        for column, one in zip(columns, cells, strict=True):
            if fields and column.is_numeric and pd.api.types.infer_dtype(one.series) == "string":
                raise ValueError(
                    f"X[{column.name!r}] is numbers written as text. Pass it as pd.Categorical if they are "
                    "labels, and otherwise as numbers"
                )
        matrix = np.hstack([column.encode(one) for column, one in zip(columns, cells, strict=True)])
        for row, at in np.argwhere(np.isnan(matrix))[:1]:
            raise ValueError(
                f"X has a missing value at row {cells[at].series.index[row]}, column {columns[at].name!r}. A "
                "NumPyro model of your own gets X as it is, so fill the gap or drop the row"
            )
        matrix.flags.writeable = False
        names = tuple(column.name for column in columns)
        if fields is not None:
            kinds = [_kind(column, one.series) for column, one in zip(columns, cells, strict=True)]
            fields = fields.of_kinds(kinds)
        notes = tuple(_codes_note(column.name, column.levels) for column in columns if column.levels)
        return cls(columns, names, notes, fields=fields), Table(matrix, names, False)

    @property
    def slices(self) -> dict[str, slice]:
        """Each column's inputs."""
        ends = np.cumsum([len(column.input_names) for column in self.columns]).tolist()
        return {c.name: slice(a, b) for c, a, b in zip(self.columns, [0, *ends], ends, strict=False)}

    def apply(self, X: Any) -> Array:
        """A frame's columns are matched by name, and an array's by position. See `Column.encode`."""
        if isinstance(X, Mapping):
            X = (self.fields or Fields.learn(X)).frame(X)
        frame = None if self.by_position else _frame(X)
        if frame is None:
            is_numeric = all(column.is_numeric for column in self.columns)
            if self.by_position or (is_numeric and len(self.columns) == len(self.given)):
                has_gaps = any(column.fill is not None for column in self.columns)
                values = read_table("X", X, allow_missing=has_gaps).values
            else:
                values = (X if isinstance(X, np.ndarray) else np.asarray(X, object)).reshape(len(X), -1)
            if values.shape[1] != len(self.given):
                hint = "; pass a single row as [[...]]" * (values.shape == (len(self.given), 1))
                raise ValueError(f"X has {values.shape[1]} columns, but the fit has {len(self.given)}{hint}")
            frame = _frame(pd.DataFrame(values, columns=self.given))
        if not len(frame):
            raise ValueError("X is empty: it has no rows")
        cells = _cells(frame, [column.name for column in self.columns])
        values = np.hstack([column.encode(one) for column, one in zip(self.columns, cells, strict=True)])
        if self.fields is not None:
            self.fields.check_whole(values)
        return values


def _frame(X: Any) -> Any:
    native = nw.from_native(X, eager_only=True, pass_through=True)
    return native if isinstance(native, nw.DataFrame) else None


def _cells(frame: Any, names: list[str] | None) -> list[_Cells]:
    index = nw.maybe_get_index(frame)
    rows = range(len(frame)) if index is None else index
    return [_Cells(name, series, rows) for name, series in columns_by_name("X", frame, names).items()]


def _learn(cells: _Cells, has_cycles: bool) -> tuple[Column | None, str | None]:
    """The column, unless it is of no use, and a note if the user should know what became of it."""
    name, series, calendar = cells.name, cells.series, None
    if cells.is_declared:
        return _learn_levels(cells)
    if (
        series.dtype.kind in "biuf"
        or (series.dtype.kind == "O" and holds_numbers(series))
        or not series.count()
    ):
        values = cells.numbers() if series.count() else np.array([np.nan])
    elif holds_times(series):
        calendar = Calendar.of(times := times_in(name, series), has_cycles)
        values = calendar.days(times)
    else:
        return _learn_levels(cells)
    if np.isnan(values).all():
        return None, f"Column {name!r} is empty, and was left out."
    fill = float(np.nanmedian(values)) if np.isnan(values).any() else None
    return Column(name, fill=fill, calendar=calendar), None


def _codes_note(name: str, levels: tuple[str, ...]) -> str:
    codes = ", ".join(f"{level}={code}" for code, level in enumerate(levels[:_MOST_NAMED_CODES]))
    return f"The codes of {name!r} are {codes}{', and so on' * (len(levels) > _MOST_NAMED_CODES)}."


def _kind(column: Column, series: pd.Series) -> str:
    return "int" if column.is_coded else {"i": "int", "u": "int", "b": "bool"}.get(series.dtype.kind, "float")


def _learn_codes(cells: _Cells) -> Column:
    """Declared categories keep their order, and others are sorted, as pandas' own codes are."""
    series = cells.series
    if not cells.is_declared:
        if series.dtype.kind in "biuf" or (series.dtype.kind == "O" and holds_numbers(series)):
            return Column(cells.name)
        if holds_times(series):
            return Column(cells.name, calendar=Calendar.of(times_in(cells.name, series), False))
    labels = map(tidied, series.astype("category").cat.categories.tolist())
    return Column(cells.name, tuple(dict.fromkeys(filter(None, labels))), is_coded=True)


def _learn_levels(cells: _Cells) -> tuple[Column | None, str | None]:
    name, (codes, text) = cells.name, cells.labels
    labels = [
        MISSING if label.lower() in ({""} if cells.is_declared else ABSENT) else label for label in text
    ]
    counts = pd.Series(np.bincount(codes % len(labels), minlength=len(labels)), labels).groupby(level=0).sum()
    counts = counts[counts > 0]
    common = counts.sort_values(ascending=False, kind="stable").iloc[:MOST_LEVELS]
    named = counts.drop(MISSING, errors="ignore")
    repeated = common[common > 1].drop(MISSING, errors="ignore").sum()
    if 2 * repeated <= named.sum() and not (cells.is_declared and len(counts) <= MOST_LEVELS):
        reason = f"it looks like an identifier or free text, with {len(named)} values in {named.sum()} rows"
        return None, f"Column {name!r} was left out: {reason}."
    if len(counts) <= MOST_LEVELS:
        return Column(name, tuple(counts.index)), _note_on_spellings(name, named.index)
    note = f"Column {name!r} has {len(counts)} categories; all but the {MOST_LEVELS} commonest count as one."
    return Column(name, (*sorted(common.index), OTHER)), note


def _note_on_spellings(name: str, levels: pd.Index) -> str | None:
    """Such levels are not merged, since some are real: the genotypes AA and Aa, say."""
    keys = levels.map(lambda level: unicodedata.normalize("NFKC", level).casefold().rstrip("."))
    alike = [" and ".join(map(repr, found)) for found in levels.groupby(keys).values() if len(found) > 1]
    if not alike:
        return None
    return (
        f"Column {name!r} has {'; '.join(alike)} as different categories. If they are one, spell them alike."
    )
