"""The tables that the commands read."""

import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from bayesreg.data.dates import ORDERS, holds_times, times_in
from bayesreg.data.notation import Notation
from bayesreg.data.numbers import ABSENT, label_of, numbers_in
from bayesreg.data.series import continued
from bayesreg.data.tables import DataWarning
from bayesreg.io.reading import files
from bayesreg.results.fit import Fit


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Name the file in errors about its contents."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _layout(options: Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in ("decimal", "encoding", "sheet", "header")}


def read(
    path: Path,
    options: Namespace,
    columns: Sequence[str] | None,
    earlier: Notation | None = None,
    **more: Any,
) -> tuple[pd.DataFrame, Notation]:
    table, notation = files.read_like(
        earlier, path, columns, keep_totals=options.keep_totals, **_layout(options), **more
    )
    with blaming(path):
        for name in table.columns.difference(more.get("text", [])) if options.dates else ():
            if holds_times(table[name]):
                table[name] = times_in(name, table[name], options.dates).values
    return table, notation


def with_date_order(fit: Fit, order: str | None) -> Fit:
    """The fit saw dates that `read` had parsed. New rows that could be either should follow that order."""
    if order is None or (encoding := fit.data.encoding) is None:
        return fit
    columns = tuple(
        replace(column, calendar=column.calendar and replace(column.calendar, order=order))
        for column in encoding.columns
    )
    return replace(fit, data=replace(fit.data, encoding=replace(encoding, columns=columns)))


def numbers(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """These columns, or an error at the first cell that is no number."""
    for name in names:
        if table[name].dtype.kind not in "biuf":
            numbers_in(table[name], ".")
    return table[list(names)].astype(float)


def regression_rows(
    path: Path, options: Namespace, earlier: Notation | None = None
) -> tuple[pd.DataFrame, Any, dict[str, Any], Notation]:
    """X, y, `fit`'s options that have a value for each row, and how the file wrote its numbers."""
    given, group = [*options.target, *filter(None, [options.weight])], [*filter(None, [options.group])]
    wanted = list(dict.fromkeys([*options.inputs, *given, *group])) if options.inputs else None
    table, notation = read(
        path, options, wanted, earlier, skip=options.ignore, text=[*options.categorical, *group]
    )
    with blaming(path):
        if absent := [name for name in (*given, *group, *options.categorical) if name not in table]:
            raise ValueError(f"there is no column {absent[0]!r}; the columns are {list(table)}")
        is_missing = numbers(table, given).isna().any(axis=1)
        if is_missing.all():
            raise ValueError(f"no row has a value for {' and '.join(given)}")
        if (lacks_group := table[group].map(_group_of).isna().any(axis=1) & ~is_missing).any():
            raise ValueError(f"row {lacks_group.idxmax()}, column {options.group!r} does not say its group")
    if is_missing.any():
        rows = ", ".join(map(str, table.index[is_missing][:5])) + ", ..." * int(is_missing.sum() > 5)
        note = f"{path}: left out {is_missing.sum()} of the rows, with no {' or '.join(given)}: {rows}"
        warnings.warn(note, DataWarning, stacklevel=1)
    table = table[~is_missing].astype(dict.fromkeys(options.categorical, "category"))
    y = table[options.target if len(options.target) > 1 else options.target[0]]
    by_row = {"sample_weight": table[options.weight]} if options.weight else {}
    by_row |= {"groups": table[options.group].map(_group_of)} if options.group else {}
    return table.drop(columns=[*given, *group]), y, by_row, notation


def _group_of(cell: Any) -> str | None:
    return label_of(cell, ABSENT)


def new_rows(path: Path, options: Namespace, fit: Fit, also: Sequence[str] = ()) -> pd.DataFrame:
    """The fit's columns. Its categories stay text, however much they look like numbers here."""
    encoding = fit.data.encoding
    if encoding is None or encoding.by_position:  # fitted to an array, so it knows no names
        table, names = (
            read(path, options, None, text=also, keep_empty=True)[0],
            encoding.given if encoding else fit.data.input_names,
        )
        return table[list(names)] if set(names) <= set(table) else table.drop(columns=list(also))
    columns = encoding.columns
    text = [column.name for column in columns if column.levels is not None]
    return read(path, options, [column.name for column in columns], fit.notation, text=text, keep_empty=True)[
        0
    ]


def series(
    path: Path,
    options: Namespace,
    names: Sequence[str],
    time: str | None,
    order: str | None = None,
    earlier: Notation | None = None,
) -> tuple[pd.DataFrame, Notation]:
    """These columns, indexed by the column `time` if one is named."""
    table, notation = read(path, options, [*names, *filter(None, [time])], earlier)
    with blaming(path):
        values = numbers(table, names)
        if time is None:
            return values.reset_index(drop=True), notation
        times = table[time]
        if times.dtype.kind not in "iuf":
            times = pd.Series(times_in(time, times, order).values, table.index, name=time)
        if times.isna().any():
            raise ValueError(f"row {times.isna().idxmax()}, column {time!r} has no time")
        is_whole = times.dtype.kind == "f" and (times % 1 == 0).all()
        return values.set_index(times.astype(int) if is_whole else times), notation


def later_series(path: Path, options: Namespace, names: Sequence[str], fitted: Any) -> pd.DataFrame:
    """Indexed by the fit's column of times, if this file has that too, or has one other column of dates."""
    index, earlier = fitted.lagged.recordings[-1].index, fitted.regression.notation
    if index.name is None:
        return series(path, options, names, None, earlier=earlier)[0]
    with blaming(path), warnings.catch_warnings(action="ignore"):
        cells = files.cells_in(path, [index.name], **_layout(options))[0]
        found = [name for name in cells if name.casefold() == str(index.name).casefold()]
        found = found or [name for name in cells if index.dtype.kind == "M" and holds_times(cells[name])]
        if len(found) != 1:
            return series(path, options, names, None, earlier=earlier)[0]
        # Where the day or the month could be first, the order that continues the series is meant.
        times, following = cells[found[0]], continued(index, 1)[0]
        orders = [
            o for o in ORDERS if holds_times(times) and following in times_in(found[0], times, o).values
        ]
    order = orders[0] if len(orders) == 1 else None
    return series(path, options, names, found[0], order, earlier)[0].rename_axis(index.name)
