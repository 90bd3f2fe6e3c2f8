"""The training data of one fit, and new rows checked against it."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesreg.data.encoding import Column, Encoding
from bayesreg.data.fields import Fields
from bayesreg.data.groups import group_numbers, replicates
from bayesreg.data.labels import check_same_order, labels_of
from bayesreg.data.tables import Array, DataWarning, Table, read_table
from bayesreg.data.typing import Indices, TableLike
from bayesreg.data.unknowns import completions


@dataclass(frozen=True, eq=False)
class Dataset:
    """Inputs, targets and row weights. A row weight is a count: 2 means the row twice.

    `groups` numbers the rows that belong together. If their errors have a `correlation`, `row_weights` have
    been multiplied by `discount` to allow for it, and `counts` are the weights as given.
    """

    inputs: Table
    targets: Table
    row_weights: Array
    encoding: Encoding | None = None
    groups: Array | None = None
    correlation: float = 0.0
    discount: Array | None = None

    @classmethod
    def read(
        cls,
        X: TableLike,
        y: TableLike,
        sample_weight: TableLike = None,
        groups: TableLike = None,
        learn: Callable[[TableLike], tuple[Encoding | None, Table]] = Encoding.learn,
    ) -> "Dataset":
        check_same_order(
            X=labels_of(X), y=labels_of(y), sample_weight=labels_of(sample_weight), groups=labels_of(groups)
        )
        (encoding, inputs), targets = learn(X), read_table("y", y)
        rows = len(inputs.values)
        _check_rows("y", targets, rows)
        groups = None if groups is None else group_numbers(groups, rows)
        if sample_weight is None:
            return cls(inputs, targets, np.ones(rows), encoding, groups)
        table = read_table("sample_weight", sample_weight)
        _check_rows("sample_weight", table, rows)
        if table.values.shape[1] != 1:
            raise ValueError(f"sample_weight must be one number a row, not shape {table.values.shape}")
        weights = table.values[:, 0]
        if (weights < 0).any():
            raise ValueError(f"sample_weight is negative at row {np.argmax(weights < 0)}")
        if not weights.any():
            raise ValueError("sample_weight is zero for every row")
        if weights.sum() < 1 + 1e-9 and rows > 1:
            raise ValueError(
                f"sample_weight sums to {weights.sum():g}. Weights count rows (2 means the row twice), "
                "so they must sum to more than one; rescale relative weights to a mean of 1"
            )
        return cls(inputs, targets, weights, encoding, groups)

    @property
    def X(self) -> Array:
        return self.inputs.values

    @property
    def y(self) -> Array:
        return self.targets.values

    @property
    def fields(self) -> Fields:
        return (self.encoding and self.encoding.fields) or Fields(is_vector=self.inputs.is_vector)

    @property
    def input_names(self) -> tuple[str, ...]:
        return self.inputs.labels or tuple(f"x{i}" for i in range(self.X.shape[1]))

    @property
    def output_names(self) -> tuple[str, ...]:
        return self.targets.names("y")

    def take(self, rows: Indices) -> "Dataset":
        inputs, targets = (replace(table, values=table.values[rows]) for table in (self.inputs, self.targets))
        groups, discount = (None if part is None else part[rows] for part in (self.groups, self.discount))
        return Dataset(
            inputs, targets, self.row_weights[rows], self.encoding, groups, self.correlation, discount
        )

    @property
    def counts(self) -> Array:
        return self.row_weights if self.discount is None else self.row_weights / self.discount

    @cached_property
    def replicates(self) -> Array | None:
        """Each row's setting, if X has many settings that were measured more than once."""
        return replicates(self.X, self.y, self.counts)

    @property
    def together(self) -> Array | None:
        """The groups that a split of the rows must keep whole, if there are any."""
        return self.replicates if self.groups is None else self.groups

    def discounted(self, correlation: float, least_rows: float = 0, effect: float = 1.0) -> "Dataset":
        """With each group counting for as many independent rows as it equals, and all for `least_rows`.

        Any further design `effect` divides every row's weight.
        """
        assert self.groups is not None
        sizes = np.bincount(self.groups, self.counts)[self.groups]
        discount = 1 / (effect * (1 + np.maximum(sizes - 1, 0) * correlation))
        discount *= max(least_rows / float(self.counts @ discount), 1.0)
        return replace(self, row_weights=self.counts * discount, correlation=correlation, discount=discount)

    def grouped_by(self, groups: TableLike) -> "Dataset":
        """With these labels in place of its own groups, unless they are None."""
        return self if groups is None else replace(self, groups=group_numbers(groups, len(self.X)))

    @property
    def whole_rows(self) -> Array:
        """X, y and the group, side by side."""
        return np.column_stack([self.X, self.y, *([] if self.groups is None else [self.groups])])

    def distinct(self) -> "Dataset":
        """Identical rows merged into one with their total weight, in an order that the values decide."""
        counted = self.take(self.row_weights > 0)
        _, first, copy_of = np.unique(counted.whole_rows, axis=0, return_index=True, return_inverse=True)
        return replace(counted.take(first), row_weights=np.bincount(copy_of.ravel(), counted.row_weights))

    @property
    def sources(self) -> tuple[Column, ...]:
        """The user's columns, whether or not they needed an encoding."""
        return self.encoding.columns if self.encoding else tuple(map(Column, self.input_names))

    @property
    def columns(self) -> dict[str, slice]:
        """The user's columns, each with the inputs that it became."""
        if self.encoding is not None:
            return self.encoding.slices
        return {name: slice(at, at + 1) for at, name in enumerate(self.input_names)}

    def completions(self, X: Array) -> Array:
        return completions(X, self.X[self.row_weights > 0])

    def new_inputs(self, X: TableLike) -> Array:
        """`encoded`, with each unknown value at its average over similar training rows, or a like code."""
        values = self.encoded(X)
        if not (is_unknown := np.isnan(values)).any():
            return values
        filled = self.completions(values)
        has_codes = self.fields.entries or any(column.is_coded for column in self.sources)
        return np.where(is_unknown, filled[0] if has_codes else filled.mean(axis=0), values)

    def encoded(self, X: TableLike) -> Array:
        """New rows as the model's inputs, with NaN for a value of a kind that training never met."""
        if isinstance(X, Table):
            return X.values
        if self.encoding is not None:
            values = self.encoding.apply(X)
            for name, at in self.columns.items():
                if rows := np.isnan(values[:, at.start]).sum():
                    found = (
                        f"{rows} of the rows have a missing value or an unseen category in column {name!r}"
                    )
                    warnings.warn(
                        f"{found}; they take those of similar training rows", DataWarning, stacklevel=3
                    )
            return values
        values = read_table("X", X, self.inputs.labels).values
        if values.shape[1] != self.X.shape[1]:
            hint = "; pass a single row as [[...]]" if values.shape == (self.X.shape[1], 1) else ""
            raise ValueError(f"X has {values.shape[1]} columns, but the fit has {self.X.shape[1]}{hint}")
        return values

    def new_targets(self, y: TableLike, rows: int) -> Array:
        table = read_table("y", y, self.targets.labels if self.y.shape[1] > 1 else None)
        _check_rows("y", table, rows)
        if table.values.shape[1] != self.y.shape[1]:
            raise ValueError(f"y has {table.values.shape[1]} columns, but the fit has {self.y.shape[1]}")
        return table.values

    def new_rows(self, name: str, pair: object) -> "Dataset":
        """A pair (X, y) with the same columns."""
        if not (isinstance(pair, tuple | list) and len(pair) == 2):
            raise TypeError(f"{name} must be a pair (X, y)")
        check_same_order(X=labels_of(pair[0]), y=labels_of(pair[1]))
        X = self.new_inputs(pair[0])
        y = self.new_targets(pair[1], len(X))
        return Dataset(
            replace(self.inputs, values=X), replace(self.targets, values=y), np.ones(len(X)), self.encoding
        )

    def shaped_like_y(self, values: Array) -> Array:
        """Drop the last (outputs) axis if the user's y had none."""
        return values[..., 0] if self.targets.is_vector else values


def _check_rows(name: str, table: Table, rows: int) -> None:
    if len(table.values) != rows:
        raise ValueError(f"X has {rows} rows but {name} has {len(table.values)}; their lengths must match")
