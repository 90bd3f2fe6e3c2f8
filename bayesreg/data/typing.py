"""Names for the kinds of value that many signatures share. Those that need JAX are in `runtime.typing`."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

# An array, a list, a series or data frame of any library that Narwhals reads, or a dict of arrays. These
# share no base class, so they are checked when they are read.
TableLike: TypeAlias = Any

FilePath: TypeAlias = str | os.PathLike[str]
# Data as (X, y).
Pair: TypeAlias = tuple[TableLike, TableLike] | list[TableLike]
# A callable with NumPyro sites. A `Model` is one.
NumPyroModel: TypeAlias = Callable[..., object]
# A list of lags or the greatest one; or a mapping of these by column.
LagsLike: TypeAlias = int | Iterable[int] | Mapping[str, "LagsLike"] | Mapping[int, "LagsLike"]

# On the host.
Floats: TypeAlias = np.ndarray | float
# Positions along an axis, or a mask of them.
Indices: TypeAlias = np.ndarray | slice | list[int]
