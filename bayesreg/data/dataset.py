"""The training data of one fit, and new rows checked against it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesreg.data.tables import Array, Table, read_table


@dataclass(frozen=True, eq=False)
class Dataset:
    """Inputs, targets and row weights. A row weight is a count: 2 means the row twice."""

    inputs: Table
    targets: Table
    row_weights: Array

    @classmethod
    def read(cls, X: Any, y: Any, sample_weight: Any = None) -> "Dataset":
        inputs, targets = read_table("X", X), read_table("y", y)
        rows = len(inputs.values)
        _check_rows("y", targets, rows)
        if sample_weight is None:
            return cls(inputs, targets, np.ones(rows))
        table = read_table("sample_weight", sample_weight)
        _check_rows("sample_weight", table, rows)
        if table.values.shape[1] != 1:
            raise ValueError(f"sample_weight must be one number a row, not shape {table.values.shape}")
        weights = table.values[:, 0]
        if (weights < 0).any():
            raise ValueError(f"sample_weight is negative at row {np.argmax(weights < 0)}")
        if weights.sum() < 1 + 1e-9 and rows > 1:
            raise ValueError(
                f"sample_weight sums to {weights.sum():g}. Weights count rows (2 means the row twice), "
                "so they must sum to more than one; rescale relative weights to a mean of 1"
            )
        if not weights.any():
            raise ValueError("sample_weight is zero for every row")
        return cls(inputs, targets, weights)

    @property
    def X(self) -> Array:
        return self.inputs.values

    @property
    def y(self) -> Array:
        return self.targets.values

    @property
    def input_names(self) -> tuple[str, ...]:
        return self.inputs.labels or tuple(f"x{i}" for i in range(self.X.shape[1]))

    @property
    def output_names(self) -> tuple[str, ...]:
        return self.targets.names("y")

    def take(self, rows: Any) -> "Dataset":
        inputs, targets = (replace(table, values=table.values[rows]) for table in (self.inputs, self.targets))
        return Dataset(inputs, targets, self.row_weights[rows])

    def distinct(self) -> "Dataset":
        """Identical rows merged into one with their total weight, in an order that the values decide."""
        counted = self.take(self.row_weights > 0)
        rows = np.hstack([counted.X, counted.y])
        _, first, copy_of = np.unique(rows, axis=0, return_index=True, return_inverse=True)
        return replace(counted.take(first), row_weights=np.bincount(copy_of.ravel(), counted.row_weights))

    def new_inputs(self, X: Any) -> Array:
        """New rows as a matrix in the training order of columns; data frames are matched by name."""
        values = read_table("X", X, self.inputs.labels).values
        if values.shape[1] != self.X.shape[1]:
            hint = "; pass a single row as [[...]]" if values.shape == (self.X.shape[1], 1) else ""
            raise ValueError(f"X has {values.shape[1]} columns, but the fit has {self.X.shape[1]}{hint}")
        return values

    def new_targets(self, y: Any, rows: int) -> Array:
        table = read_table("y", y, self.targets.labels if self.y.shape[1] > 1 else None)
        _check_rows("y", table, rows)
        if table.values.shape[1] != self.y.shape[1]:
            raise ValueError(f"y has {table.values.shape[1]} columns, but the fit has {self.y.shape[1]}")
        return table.values

    def new_rows(self, name: str, pair: Any) -> "Dataset":
        """A pair (X, y) with the same columns."""
        if not (isinstance(pair, tuple | list) and len(pair) == 2):
            raise TypeError(f"{name} must be a pair (X, y)")
        X = self.new_inputs(pair[0])
        y = self.new_targets(pair[1], len(X))
        return Dataset(replace(self.inputs, values=X), replace(self.targets, values=y), np.ones(len(X)))

    def shaped_like_y(self, values: Array) -> Array:
        """Drop the last (outputs) axis if the user's y had none."""
        return values[..., 0] if self.targets.is_vector else values


def _check_rows(name: str, table: Table, rows: int) -> None:
    if len(table.values) != rows:
        raise ValueError(f"X has {rows} rows but {name} has {len(table.values)}; their lengths must match")
