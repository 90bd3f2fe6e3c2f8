"""The tables that the commands read and write."""

import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from bayesreg.data import files
from bayesreg.data.atomic import replacing
from bayesreg.data.encoding import DataWarning
from bayesreg.data.numbers import TextColumn, label_of
from bayesreg.posterior.fit import Fit
from bayesreg.posterior.prediction import Prediction

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Name the file in errors about its contents."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def read(path: Path, options: Namespace, columns: Sequence[str] | None, **more: Any) -> pd.DataFrame:
    return files.read(
        path, columns, decimal=options.decimal, encoding=options.encoding, sheet=options.sheet, **more
    )


def check_output(path: Path | None, *sources: Path | None) -> None:
    """Refuse before the work is done, not after."""
    if path is None:
        return
    if path.exists() and any(source and source.exists() and path.samefile(source) for source in sources):
        raise ValueError(f"{path} is also an input, and would be overwritten; name another file")
    if path.is_dir() or not path.resolve().parent.is_dir():
        raise ValueError(f"cannot write {path}: it is a folder, or in a folder that does not exist")


def numbers(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """These columns, or an error at the first cell that is no number."""
    for name in names:
        if table[name].dtype.kind not in "biuf":
            TextColumn(name, table[name], table.index).numbers({"."}, "give the decimal mark")
    return table[list(names)].astype(float)


def regression_rows(path: Path, options: Namespace) -> tuple[pd.DataFrame, Any, dict[str, Any]]:
    """X, y, and `fit`'s options that have a value for each row."""
    given, group = [*options.target, *filter(None, [options.weight])], [*filter(None, [options.group])]
    wanted = list(dict.fromkeys([*options.inputs, *given, *group])) if options.inputs else None
    table = read(path, options, wanted, skip=options.ignore, text=[*options.categorical, *group])
    with blaming(path):
        if absent := [name for name in (*given, *group, *options.categorical) if name not in table]:
            raise ValueError(f"there is no column {absent[0]!r}; the columns are {list(table)}")
        is_missing = numbers(table, given).isna().any(axis=1)
        if is_missing.all():
            raise ValueError(f"no row has a value for {' and '.join(given)}")
        if (lacks_group := table[group].map(label_of).isna().any(axis=1) & ~is_missing).any():
            raise ValueError(f"row {lacks_group.idxmax()}, column {options.group!r} does not say its group")
    if is_missing.any():
        rows = ", ".join(map(str, table.index[is_missing][:5])) + ", ..." * int(is_missing.sum() > 5)
        note = f"{path}: left out {is_missing.sum()} of the rows, with no {' or '.join(given)}: {rows}"
        warnings.warn(note, DataWarning, stacklevel=1)
    table = table[~is_missing].astype(dict.fromkeys(options.categorical, "category"))
    y = table[options.target if len(options.target) > 1 else options.target[0]]
    by_row = {"sample_weight": table[options.weight]} if options.weight else {}
    by_row |= {"groups": table[options.group].map(label_of)} if options.group else {}
    return table.drop(columns=[*given, *group]), y, by_row


def new_rows(path: Path, options: Namespace, fit: Fit, also: Sequence[str] = ()) -> pd.DataFrame:
    """The fit's columns. Its categories stay text, however much they look like numbers here."""
    encoding = fit.data.encoding
    if encoding is None or encoding.by_position:  # fitted to an array, so it knows no names
        table, names = read(path, options, None), encoding.given if encoding else fit.data.input_names
        return table[list(names)] if set(names) <= set(table) else table.drop(columns=list(also))
    columns = encoding.columns
    text = [column.name for column in columns if column.levels is not None]
    return read(path, options, [*(column.name for column in columns), *also], text=text)


def series(path: Path, options: Namespace, names: Sequence[str], time: str | None) -> pd.DataFrame:
    table = read(path, options, [*names, *filter(None, [time])])
    with blaming(path):
        values = numbers(table, names)
        if time is None:
            return values.reset_index(drop=True)
        times = table[time]
        if times.dtype.kind not in "iuf":
            times = pd.to_datetime(times, format="ISO8601", errors="coerce")
        if times.isna().any():
            row = times.isna().idxmax()
            found = f"{table[time][row]!r} at row {row}, column {time!r}"
            raise ValueError(f"{found} is not a number or a date written as 2024-01-31")
        is_whole = times.dtype.kind == "f" and (times % 1 == 0).all()
        return values.set_index(times.astype(int) if is_whole else times)


def bands(prediction: Prediction, outputs: Sequence[str], probability: float) -> pd.DataFrame:
    parts = prediction.mean, prediction.std, *prediction.interval(probability)
    return pd.DataFrame(
        {
            kind + f" {name}" * (len(outputs) > 1): values.reshape(len(values), -1)[:, number]
            for number, name in enumerate(outputs)
            for kind, values in zip(("mean", "std", "lower", "upper"), parts, strict=True)
        }
    )


def write(table: pd.DataFrame, path: Path | None) -> None:
    """As CSV, with an apostrophe before any text that a spreadsheet would run as a formula."""

    def as_text(cell: Any) -> Any:
        is_formula = isinstance(cell, str) and cell.startswith(_FORMULA_STARTS)
        return f"'{cell}" if is_formula and not cell[1:].replace(".", "", 1).isdigit() else cell

    table = table.apply(lambda column: column if column.dtype.kind in "biufM" else column.map(as_text))
    table = table.rename(columns=as_text)
    if path is None:
        table.to_csv(sys.stdout, index=False, lineterminator="\n")
        return
    with replacing(path) as partial:
        table.to_csv(partial, index=False)
