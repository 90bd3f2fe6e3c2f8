"""Arrays, lists and data frames to checked float matrices."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from bayesreg.data.typing import TableLike

Array: TypeAlias = np.ndarray[Any, Any]


class DataWarning(UserWarning):
    """A column was left out or simplified, rows were set aside, or a value was unknown to the fit."""


@dataclass(frozen=True, eq=False)
class Table:
    """A read-only (rows, columns) matrix, and how the user had labelled and shaped it."""

    values: Array
    labels: tuple[str, ...] | None
    is_vector: bool

    def names(self, stem: str) -> tuple[str, ...]:
        numbered = (stem,) if self.is_vector else tuple(f"{stem}{i}" for i in range(self.values.shape[1]))
        return self.labels or numbered


def encoded(values: Array) -> Table:
    """Marks a matrix as the model's own inputs, so that `predict` does not take it for the user's columns."""
    return Table(values, None, False)


def read_table(
    name: str, source: TableLike, columns: Sequence[str] | None = None, *, allow_missing: bool = False
) -> Table:
    """Copy `source`. If it is a data frame and `columns` is given, take those columns by name."""
    if source is None:
        raise TypeError(f"{name} must be an array, a list or a data frame, not None")
    native = nw.from_native(source, eager_only=True, allow_series=True, pass_through=True)
    labels = None
    if isinstance(native, nw.DataFrame):
        by_name = columns_by_name(name, native, columns)
        labels, parts = tuple(by_name), [series.to_numpy() for series in by_name.values()]
        parts = [_as_floats(name, part, (label,)) for part, label in zip(parts, labels, strict=True)]
        values = np.column_stack(parts) if parts else np.empty((len(native), 0))
    elif isinstance(native, nw.Series):
        labels = (native.name,) if isinstance(native.name, str) and native.name else None
        values = _as_floats(name, native.to_numpy(), labels)
    else:
        values = _as_floats(name, source, None)
    if values.size == 0:
        raise ValueError(f"{name} is empty: its shape is {values.shape}")
    is_bad = np.isinf(values) if allow_missing else ~np.isfinite(values)
    if is_bad.any():
        index = tuple(np.argwhere(is_bad)[0])
        found = "a missing value (NaN)" if np.isnan(values[index]) else "an infinite value"
        hint = "; pass a data frame to have it filled" * (name == "X" and bool(np.isnan(values[index])))
        raise ValueError(f"{name} has {found} at {_place(index, labels)}{hint}")
    matrix = np.ascontiguousarray(values.reshape(len(values), -1))
    matrix.flags.writeable = False
    return Table(matrix, labels, values.ndim == 1)


def columns_by_name(name: str, frame: TableLike, wanted: Sequence[str] | None) -> dict[str, nw.Series]:
    by_label = {str(label): label for label in frame.columns}
    labels = list(by_label) if wanted is None else wanted
    stripped = {name.strip(): label for name, label in by_label.items()}
    by_label = {name: stripped[name.strip()] for name in labels if name.strip() in stripped} | by_label
    if missing := [label for label in labels if label not in by_label]:
        raise ValueError(f"{name} lacks the column {', '.join(map(repr, missing))}")
    return {label: frame.get_column(by_label[label]) for label in labels}


def _as_floats(name: str, source: TableLike, labels: Sequence[str] | None) -> Array:
    try:
        values = np.asarray(source)
    except ValueError as error:
        raise ValueError(f"{name} has rows of different lengths") from error
    if values.ndim == 0:
        raise TypeError(f"{name} must be an array, a list or a data frame, not {type(source).__name__}")
    if values.ndim > 2:
        raise ValueError(f"{name} must have one or two dimensions, not shape {values.shape}")
    if values.dtype.kind in "cmM":
        where = f" in column {labels[0]!r}" if labels else ""
        raise TypeError(f"{name} must hold real numbers, not {values.dtype}{where}")
    if values.dtype.kind not in "biuf":
        for index, cell in np.ndenumerate(values):
            try:
                float(cell)
            except (TypeError, ValueError):
                place = _place(index, labels)
                raise ValueError(f"{name} has {str(cell)!r}, which is not a number, at {place}") from None
    floats = values.astype(float)
    return np.where(source.mask, np.nan, floats) if np.ma.isMaskedArray(source) else floats


def _place(index: tuple[int, ...], labels: Sequence[str] | None) -> str:
    if labels:
        return f"row {index[0]}, column {labels[index[1] if len(index) > 1 else 0]!r}"
    return f"row {index[0]}" + (f", column {index[1]}" if len(index) > 1 else "")
