"""The tables that the commands write."""

import re
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bayesreg.data.atomic import Kind, check_destination, replacing
from bayesreg.io.reading import files
from bayesreg.posterior.prediction import Prediction

TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".gz", ".bz2", ".xz")
_OTHER_FORMATS = (".xls", ".xlsm", ".ods", ".json", ".html", ".npz", ".npy", ".nc", ".py", ".zip", ".feather")
_PREDICTIONS = "a table of predictions with these columns"
_PARTS = ("mean", "std", "lower", "upper")
_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.]*$)")
_MOST_SHEET_ROWS, _SHEET_DIGITS = 2**20 - 1, 15
_PLAIN_NUMBER = r"-?(?:0|[1-9]\d*)(?:\.\d+)?"


def predictions(*leading: Any) -> Kind:
    """A table with any other column before the bands may be the user's own."""

    def recognises(path: Path) -> bool:
        try:
            with warnings.catch_warnings(action="ignore"):
                names = list(files.cells_in(path)[0])
        except Exception:  # whatever keeps it from being read shows that it is none of ours
            return False
        bands = [name.split(" ")[0] for name in names if name not in leading]
        return bool(bands) and bands == list(_PARTS) * (len(bands) // len(_PARTS))

    return Kind(_PREDICTIONS, recognises)


def check_output(path: Path | None, kind: Kind, *sources: Path | None) -> None:
    """Refuse before the work is done, not after."""
    if path is None:
        return
    if path.exists() and any(source and source.exists() and path.samefile(source) for source in sources):
        raise ValueError(f"{path} is also an input, and would be overwritten; name another file")
    check_destination(path, kind)
    if path.suffix.lower() in (_OTHER_FORMATS if kind.name == _PREDICTIONS else TABLES):
        hint = "; use .csv, .tsv, .xlsx or .parquet" * (kind.name == _PREDICTIONS)
        raise ValueError(f"{kind.name} cannot be written as {path.suffix}{hint}")


def check_kept(names: Sequence[str]) -> None:
    for name in set(names) & set(_PARTS):
        raise ValueError(f"--keep cannot copy the column {name!r}, since the output has one of that name")


def check_length(path: Path | None, rows: int) -> None:
    if path and path.suffix.lower() == ".xlsx" and rows > _MOST_SHEET_ROWS:
        raise ValueError(f"{path} cannot hold {rows:,} rows; use .csv or .parquet")


def bands(prediction: Prediction, outputs: Sequence[str], probability: float) -> pd.DataFrame:
    parts = prediction.mean, prediction.std, *prediction.interval(probability)
    return pd.DataFrame(
        {
            kind + f" {name}" * (len(outputs) > 1): values.reshape(len(values), -1)[:, number]
            for number, name in enumerate(outputs)
            for kind, values in zip(_PARTS, parts, strict=True)
        }
    )


def write(table: pd.DataFrame, path: Path | None, kind: Kind) -> None:
    """In the format that the suffix names, or else as CSV."""
    if path is None:
        _without_formulas(table).to_csv(sys.stdout, index=False, lineterminator="\n")
        return
    with replacing(path, kind) as partial:
        if path.suffix.lower() == ".parquet":
            table.to_parquet(partial, index=False)
        elif path.suffix.lower() == ".xlsx":
            _write_workbook(table, partial)
        else:
            delimiter = "\t" if ".tsv" in map(str.lower, path.suffixes) else ","
            _without_formulas(table).to_csv(partial, sep=delimiter, index=False)


def _without_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """With an apostrophe before any text that a spreadsheet would run."""

    def as_text(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    table = table.apply(lambda column: column if column.dtype.kind in "biufM" else column.map(as_text))
    return table.rename(columns=as_text)


def _for_workbook(column: pd.Series) -> pd.Series:
    """Text becomes numbers or dates only where nothing is lost, as it would be of 007, or of 1.1 and 1.10."""
    if column.dtype.kind != "O":
        return column.dt.tz_localize(None) if column.dtype.kind == "M" else column
    cells = column.dropna().astype(str)
    if cells.str.fullmatch(_PLAIN_NUMBER).all() and (cells.str.len() <= _SHEET_DIGITS).all():
        return column.astype(float) if cells.astype(float).nunique() == cells.nunique() else column
    times = pd.to_datetime(column, format="%Y-%m-%d %H:%M:%S", errors="coerce")
    return times if times.count() == len(cells) else column


def _write_workbook(table: pd.DataFrame, path: Path) -> None:
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    table = table.apply(_for_workbook)
    with path.open("wb") as file, pd.ExcelWriter(file, "openpyxl") as writer:
        table.replace(ILLEGAL_CHARACTERS_RE, " ", regex=True).to_excel(writer, index=False)
        for cell in (cell for row in writer.book.active.iter_rows() for cell in row):
            if isinstance(cell.value, str):
                cell.data_type = "s"  # or openpyxl would store "=1+1" as a formula
