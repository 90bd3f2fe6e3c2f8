"""`read`: a file's cells as columns of numbers and of text."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from bayesreg.data.numbers import ABSENT, GAPS, TEXT, holds_numbers, marks_in, numbers_in, tidied
from bayesreg.data.options import check_choice
from bayesreg.io.reading import delimited, layout, totals, workbooks

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ABSENT = [spelling for spelling in GAPS if spelling.lower() in ABSENT]


def read(
    path: Any,
    columns: Collection[str] | None = None,
    *,
    skip: Collection[str] = (),
    text: Collection[str] = (),
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    header: int | None = None,
    keep_empty: bool = False,
    keep_totals: bool = False,
) -> pd.DataFrame:
    """Read delimited text, an xlsx workbook or Parquet, indexed by each row's number in the file.

    What cannot be read in just one way is a `ValueError` that says where it is.

    Parameters
    ----------
    columns, skip, text : list of str
        Read only these columns; all but these; and these as they were typed, whatever they look like.
    decimal, encoding, sheet : str, optional
        The decimal mark, the code page and the workbook's sheet, where the file does not show them.
    header : int, optional
        The number of the row of names, from 1 to 99, if another is taken for it.
    keep_empty, keep_totals : bool
        Keep rows of empty cells within the table; and rows that look like totals.
    """
    check_choice("decimal", decimal or ".", (".", ","))
    try:
        cells, dialect = cells_in(
            path,
            columns or (),
            encoding,
            sheet,
            text=text,
            decimal=decimal,
            header=header,
            keep_empty=keep_empty,
        )
        asked = {tidied(name): name for name in (*(columns or ()), *skip, *text)}
        cells.columns = [name if name in asked.values() else asked.get(tidied(name), name) for name in cells]
        if absent := [name for name in (*(columns or ()), *skip) if name not in cells]:
            raise ValueError(f"there is no column {absent[0]!r}; the columns are {list(cells)}")
        names = [name for name in cells if (columns is None or name in columns) and name not in skip]
        table = _typed(cells, names, text, decimal or dialect.decimal, dialect.delimiter)
        if not keep_totals:
            totals.refuse(table)
        return table
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError) as error:
        raise ValueError(f"{path}: {error}") from None


def cells_in(
    path: Any, wanted: Collection[str] = (), encoding: Any = None, sheet: Any = None, **options: Any
) -> tuple[pd.DataFrame, delimited.Dialect]:
    """The `options` are `read`'s."""
    with _OPENERS.get(Path(path).suffix.lower(), open)(path, "rb") as file:
        content, dialect = file.read(), delimited.Dialect()
    if content.startswith(b"PAR1"):
        return _parquet(io.BytesIO(content), wanted), dialect
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError("it is an xls or an encrypted workbook; save it as xlsx or CSV")
    if content.startswith(b"PK\x03\x04"):
        body, header = workbooks.cells(io.BytesIO(content), sheet, options.get("header"))
    else:
        text = set(map(tidied, options.get("text", ())))
        body, header, dialect = delimited.cells(
            content, options.get("header"), encoding, options.get("decimal"), text
        )
    return layout.named(body, header, options.get("keep_empty", False)), dialect


def _parquet(file: Any, wanted: Collection[str]) -> pd.DataFrame:
    try:
        frame = pd.read_parquet(file).rename(columns=str)
    except pa.ArrowException as error:
        raise ValueError(f"it is not a whole Parquet file ({error})") from None
    frame = frame.reset_index([name for name in frame.index.names if name in wanted and name not in frame])
    return frame if any(frame.index.names) else frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def _typed(
    cells: pd.DataFrame, names: list[str], text: Collection[str], decimal: str | None, delimiter: str
) -> pd.DataFrame:
    untyped = [name for name, kind in cells.dtypes.items() if kind.kind == "O" and kind != "category"]
    numeric = [name for name in untyped if name not in text and holds_numbers(cells[name])]
    shown = {decimal} if decimal else {mark for name in numeric for mark in marks_in(cells[name])}

    def typed(column: pd.Series) -> Any:
        if column.name in numeric:  # semicolons go with decimal commas, so there "1.234" is in doubt
            return numbers_in(column, shown, "," if delimiter == ";" else ".")
        words = column if delimiter else column.astype(object).map(tidied, "ignore").astype(TEXT)
        return words.mask(words.isin([""] if column.name in text else _ABSENT)).array

    table = cells[names].copy(deep=False)
    for name in filter({*untyped, *text}.__contains__, names):
        table[name] = typed(cells[name])
    return table
