"""Fits as JSON and arrays. Reading builds only the records of the schema, and runs no stored code."""

import os
from collections.abc import Mapping
from typing import Any

import jax
import narwhals.stable.v2 as nw
import numpy as np
import numpyro.distributions as dist
import pandas as pd

from bayesreg.data.tables import Array
from bayesreg.io.saved.schema import RECORDS, kind_of
from bayesreg.model.families import FAMILIES, Family
from bayesreg.model.model import Model
from bayesreg.model.networks import Function
from bayesreg.model.program import Program
from bayesreg.model.snapshots import Snapshot


class NeedsUserCode(ValueError):
    pass


class Writer:
    """An object that several others share is written once, as one of `objects` or `arrays`."""

    def __init__(self) -> None:
        self.objects: list[Any] = []
        self.arrays: dict[str, Array] = {}
        self.has_user_code = False
        self._written: dict[int, tuple[Any, Any]] = {}

    def write(self, value: Any) -> Any:
        if isinstance(value, np.bool_ | np.number):
            value = value.item()
        if isinstance(value, float) and not np.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if id(value) not in self._written:
            self._written[id(value)] = value, self._compound(value)  # holding it keeps its id unique
        return self._written[id(value)][1]

    def _compound(self, value: Any) -> Any:
        if kind := kind_of(value):
            fields = {name: self.write(item) for name, item in RECORDS[kind].stored(value).items()}
            self.objects.append({"class": kind, "fields": fields})
            return {"object": len(self.objects) - 1}
        if isinstance(value, np.ndarray | jax.Array | np.generic):
            value = np.asarray(value)
            if value.dtype == object:
                return {
                    "cells": [self.write(None if pd.isna(cell) else cell) for cell in value.flat],
                    "shape": value.shape,
                }
            name = f"array{len(self.arrays)}"
            if value.ndim == 2 and 1 < len(value) == value.shape[1] and not np.triu(value, 1).any():
                self.arrays[name] = value[np.tril_indices(len(value))]
                return {"triangle": name, "size": len(value)}
            self.arrays[name] = value
            return {"array": name}
        if type(value) in (list, tuple):
            return {type(value).__name__: list(map(self.write, value))}
        if isinstance(value, Mapping):
            return {"dict": [[self.write(key), self.write(item)] for key, item in value.items()]}
        if isinstance(value, Family):
            return {"family": value.__reduce__()}
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if type(value) is Function:
            leaves, is_plain = jax.tree.leaves(value.init), _is_plain(value.init)
            return {
                "function": self.write(value.f),
                "init": self.write(value.init if is_plain else leaves),
                "plain": is_plain,
            }
        if isinstance(value, dist.Distribution):
            return self._distribution(value)
        if callable(value) and not isinstance(value, Model):
            self.has_user_code = True
            return {"user": getattr(value, "__name__", type(value).__name__)}
        return self._pandas(value)

    def _distribution(self, value: dist.Distribution) -> Any:
        """One of NumPyro's own, by the arguments that make it."""
        name, parameters = type(value).__name__, list(value.arg_constraints)
        if name.endswith("TruncatedDistribution"):
            name, parameters = "TruncatedDistribution", ["base_dist", "low", "high"]
        elif name == "FoldedDistribution":
            parameters = ["base_dist"]
        arguments = {key: getattr(value, key) for key in parameters if hasattr(value, key)}
        try:
            is_same = type(getattr(dist, name)(**arguments)) is type(value)
        except (AttributeError, TypeError):
            is_same = False
        if not is_same:
            raise TypeError(f"a {name} hyperprior cannot be saved; use one of NumPyro's named distributions")
        return {"distribution": name, "arguments": self.write(arguments)}

    def _pandas(self, value: Any) -> Any:
        if isinstance(value, pd.RangeIndex):
            return {"range": [value.start, value.stop, value.step], "name": self.write(value.name)}
        if isinstance(value, pd.Index):
            is_time = isinstance(value, pd.DatetimeIndex | pd.TimedeltaIndex | pd.PeriodIndex)
            values = value.asi8 if is_time else value.to_numpy()
            step = None if isinstance(value, pd.PeriodIndex) else getattr(value, "freq", None)
            parts = {"name": value.name, "freq": step, "dtype": str(value.dtype) if is_time else None}
            return {"index": self.write(values)} | {key: self.write(part) for key, part in parts.items()}
        if isinstance(value, pd.offsets.BaseOffset):
            options = {key: item for key, item in value.kwds.items() if key not in ("calendar", "offset")}
            options |= {
                key: [str(time) for time in options[key]] for key in ("start", "end") if key in options
            }
            return {"offset": type(value).__name__, "n": value.n, "options": self.write(options)}
        native = nw.from_native(value, eager_only=True, allow_series=True, pass_through=True)
        if isinstance(native, nw.Series):
            return self.write(native.to_numpy())
        if isinstance(native, nw.DataFrame):
            columns = {name: native.get_column(name).to_numpy() for name in native.columns}
            return {"frame": self.write(columns), "rows": self.write(nw.maybe_get_index(native))}
        raise TypeError(f"a fit that holds a {type(value).__name__} of your own cannot be saved; pickle it")


def _is_plain(tree: Any) -> bool:
    if type(tree) in (list, tuple, dict):
        return all(map(_is_plain, tree.values() if isinstance(tree, dict) else tree))
    return tree is None or jax.tree_util.all_leaves([tree])


class Reader:
    """`supplied` is the user's function, `Function` or `Model`, for a file that needs one."""

    def __init__(self, objects: list[Any], arrays: Mapping[str, Array], supplied: Any) -> None:
        self._arrays, self._built = arrays, list[Any]()
        supplied = supplied.model if isinstance(supplied, Program) else supplied
        self._supplied: Any = supplied.network if isinstance(supplied, Model) else supplied
        for entry in objects:  # each comes after those that it holds
            fields = {key: self.read(item) for key, item in entry["fields"].items()}
            self._built.append(RECORDS[entry["class"]].built(fields))

    def read(self, node: Any) -> Any:
        match node:
            case {"object": number}:
                return self._built[number]
            case {"array": name}:
                return self._arrays[name]
            case {"triangle": name, "size": size} if size * (size + 1) == 2 * self._arrays[name].size:
                matrix = np.zeros((size, size), self._arrays[name].dtype)
                matrix[np.tril_indices(size)] = self._arrays[name]
                return matrix
            case {"float": text}:
                return float(text)
            case {"cells": cells, "shape": shape}:
                return np.array(list(map(self.read, cells)), object).reshape(shape)
            case {"list": items}:
                return list(map(self.read, items))
            case {"tuple": items}:
                return tuple(map(self.read, items))
            case {"dict": pairs}:
                return {self.read(key): self.read(item) for key, item in pairs}
            case {"family": name}:
                return FAMILIES[name]
            case {"user": name}:
                if self._supplied is None:
                    raise NeedsUserCode(f"needs your function {name!r}; call load(path, function={name})")
                return Snapshot(self._supplied.f if isinstance(self._supplied, Function) else self._supplied)
            case {"function": f, "init": init, "plain": is_plain}:
                return self._function(self.read(f), self.read(init), is_plain)
            case {"distribution": name, "arguments": arguments} if name[0].isupper():
                return getattr(dist, name)(**self.read(arguments))
            case {"range": ends, "name": name}:
                return pd.RangeIndex(*ends, name=self.read(name))
            case {"index": values, "name": name, "freq": step, "dtype": dtype}:
                return _index(self.read(values), dtype, self.read(step)).rename(self.read(name))
            case {"offset": name, "n": count, "options": options} if name in pd.offsets.__all__:
                return getattr(pd.offsets, name)(count, **self.read(options))
            case {"frame": columns, "rows": rows}:
                return pd.DataFrame(self.read(columns), self.read(rows))
            case dict() | list():
                raise KeyError(str(node)[:80])
        return node

    def _function(self, f: Any, init: Any, is_plain: bool) -> Function:
        if is_plain:
            return Function(f, init)
        if not isinstance(self._supplied, Function):
            raise NeedsUserCode(
                "has parameters of your own class; call load(path, function=Function(f, init))"
            )
        return Function(f, self._supplied.pytree(init))


def _index(values: Array, dtype: str | None, step: Any) -> pd.Index:
    if dtype is None:
        return pd.Index(values)
    kind = pd.api.types.pandas_dtype(dtype)
    if isinstance(kind, pd.PeriodDtype):
        return pd.PeriodIndex.from_ordinals(values, freq=kind.freq)
    index = pd.Index(values).astype(kind)
    return type(index)(index, freq=step)
