"""Tables from files, as people and spreadsheets save them."""

import csv
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.data import grids
from bayesreg.data.numbers import TextColumn
from bayesreg.data.options import check_choice

_PLAIN = re.compile(r"[0-9eE+.\-]*")


def read(
    path: Any,
    columns: Collection[str] | None = None,
    *,
    skip: Collection[str] = (),
    text: Collection[str] = (),
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a CSV or other delimited text file, an xlsx workbook or a Parquet file.

    Title rows and empty rows are passed over. A column in which most cells are numbers becomes numbers, with
    NaN where one is missing. What cannot be read in just one way is a `ValueError` that says where it is.

    Parameters
    ----------
    columns, skip : list of str, optional
        Read only these columns, or all but these.
    text : list of str
        Leave these as text, whatever they look like.
    decimal : {".", ","}, optional
        Needed only if no number in the file shows which it is.
    encoding : str, optional
        Needed only for code pages other than the Western, Cyrillic, Japanese and simplified Chinese ones.
    sheet : str, optional
        Needed only if several sheets of a workbook hold data.

    Returns
    -------
    DataFrame
        Its index is each row's number in the file.
    """
    if decimal is not None:
        check_choice("decimal", decimal, (".", ","))
    content = Path(path).read_bytes()
    try:
        delimiter = ""
        if content.startswith(b"PAR1"):
            cells = _parquet(Path(path))
        elif content.startswith(b"PK\x03\x04"):
            cells = grids.under_header(grids.sheet_rows(content, sheet))
        elif content.startswith(b"\xd0\xcf\x11\xe0"):
            raise ValueError("it is an xls or an encrypted workbook; save it as xlsx or CSV")
        else:
            rows, delimiter = grids.text_rows(content, encoding)
            cells = grids.under_header(rows)
        if absent := [name for name in (*(columns or ()), *skip) if name not in cells]:
            raise ValueError(f"there is no column {absent[0]!r}; the columns are {list(cells)}")
        names = [name for name in cells if (columns is None or name in columns) and name not in skip]
        return _typed(cells, names, text, decimal, delimiter)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from None


def _parquet(path: Path) -> pd.DataFrame:
    import duckdb

    try:
        with duckdb.connect() as database:
            # The name is a pattern to DuckDB.
            frame = database.read_parquet(re.sub(r"([*?\[])", r"[\1]", str(path.resolve()))).df()
    except duckdb.Error as error:
        raise ValueError(f"it is not a whole Parquet file ({error})") from None
    frame.index += 1
    return frame.loc[:, ~frame.columns.str.startswith("__index_level_")]


def _typed(
    cells: pd.DataFrame, names: list[str], text: Collection[str], decimal: str | None, delimiter: str
) -> pd.DataFrame:
    found, waiting, marks = {}, {}, set()
    for name in cells:
        column = cells[name]
        if name not in text and (
            column.dtype.kind in "biuf" or isinstance(column.dtype, pd.CategoricalDtype)
        ):
            found[name] = column
        elif name not in text and delimiter == "," != decimal and (plain := _plain(column)) is not None:
            found[name] = plain
            marks |= {"."} if (plain % 1).any() else set()
        else:
            waiting[name] = TextColumn(name, column.to_numpy(object), cells.index)
            marks |= waiting[name].marks if waiting[name].is_numeric and name not in text else set()
    for name, parsed in waiting.items():
        if name in text or not parsed.is_numeric:
            found[name] = np.array(parsed.labels, object)[parsed.codes]
        elif name in names:
            # Semicolons go with decimal commas, so there "1.234" is in doubt; elsewhere "1,234" is.
            usual, doubtful = (",", ".") if delimiter == ";" else (".", ",")
            presumed = {decimal} if decimal else marks or ({".", ","} if parsed.has(doubtful) else {usual})
            found[name] = parsed.numbers(presumed, "give the decimal mark")
    return pd.DataFrame({name: found[name] for name in names}, cells.index)


def _plain(column: pd.Series) -> Any:
    """A quick way with the usual column, of nothing but digits, signs and decimal points."""
    with suppress(ValueError):
        if _PLAIN.fullmatch("".join(column)):
            return column.to_numpy().astype(float)
    return None
