"""The form in which a user's NumPyro model gets X: a matrix, a vector, or a dict of arrays by name."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesreg.data.labels import check_same_order, labels_of
from bayesreg.data.typing import TableLike


class Field(NamedTuple):
    """One entry of a dict: the shape of a row of it, and whether it is "float", "int" or "bool"."""

    name: str
    shape: tuple[int, ...]
    kind: str = "float"


@dataclass(frozen=True)
class Fields:
    """Undoes the packing of X into one matrix of floats. `constants` are a dict's single numbers."""

    entries: tuple[Field, ...] = ()
    constants: tuple[tuple[str, object], ...] = ()
    is_vector: bool = False

    @classmethod
    def learn(cls, arrays: Mapping[str, TableLike]) -> "Fields":
        entries, constants = [], []
        for name, values in arrays.items():
            if not isinstance(name, str):
                raise TypeError(f"the keys of X must be names, not {name!r}")
            if np.ndim(values):
                entries.append(Field(name, np.shape(values)[1:]))
            else:
                constants.append((name, np.asarray(values).item()))
        return cls(tuple(entries), tuple(constants))

    def of_kinds(self, kinds: Sequence[str]) -> "Fields":
        """With the kind of each column of `frame`."""
        found = [(entry, str(of_entry.flat[0])) for entry, of_entry in self._split(np.array([kinds]))]
        return replace(self, entries=tuple(entry._replace(kind=kind) for entry, kind in found))

    def frame(self, arrays: Mapping[str, TableLike]) -> pd.DataFrame:
        """The dict's arrays side by side, with a column for each element of a row."""
        for name, value in self.constants:
            if name in arrays and arrays[name] != value:
                raise ValueError(f"X[{name!r}] is {arrays[name]}, but the fit has {value}")
        if missing := [entry.name for entry in self.entries if entry.name not in arrays]:
            raise ValueError(f"X lacks the entry {', '.join(map(repr, missing))}")
        check_same_order(**{f"X[{entry.name!r}]": labels_of(arrays[entry.name]) for entry in self.entries})
        parts = {entry.name: _columns(entry.name, arrays[entry.name]) for entry in self.entries}
        lengths = {name: len(part) for name, part in parts.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(
                f"each array in X needs one entry for each row, but their lengths are {lengths}. Let the "
                "model read any other array as a variable"
            )
        return pd.concat(parts.values(), axis=1) if parts else pd.DataFrame()

    def check_whole(self, X: TableLike) -> None:
        """Refuse fractions where the model was fitted to whole numbers, which it may use as indices."""
        for entry, values in self._split(X):
            if entry.kind != "float" and (np.nan_to_num(values) % 1).any():
                raise ValueError(
                    f"X[{entry.name!r}] has fractions, but the fit had whole numbers there, which the model "
                    "may use as indices. If it is a measurement, give it to fit as floats"
                )

    def unpack(self, X: Any) -> Any:
        if not self.entries:
            return X[:, 0] if self.is_vector else X
        kinds = {"float": X.dtype, "int": int, "bool": bool}
        return dict(self.constants) | {e.name: values.astype(kinds[e.kind]) for e, values in self._split(X)}

    def _split(self, X: Any) -> list[tuple[Field, Any]]:
        ends = np.cumsum([math.prod(entry.shape) for entry in self.entries]).tolist()
        spans = zip(self.entries, [0, *ends], ends, strict=False)
        return [(entry, X[:, start:end].reshape(len(X), *entry.shape)) for entry, start, end in spans]


def _columns(name: str, values: TableLike) -> pd.DataFrame:
    if np.ndim(values) <= 1:
        keeps_type = isinstance(values, pd.Series | pd.Categorical | pd.Index | list)
        return pd.DataFrame({name: values if keeps_type else np.atleast_1d(values)}).reset_index(drop=True)
    array = np.asarray(values)
    names = [f"{name}[{', '.join(map(str, at))}]" for at in np.ndindex(array.shape[1:])]
    return pd.DataFrame(array.reshape(len(array), -1), columns=names).infer_objects()
