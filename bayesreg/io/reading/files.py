"""`read`: a table from a file of any kind."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from bayesreg.data.notation import Notation
from bayesreg.data.numbers import tidied
from bayesreg.data.options import check_choice
from bayesreg.data.typing import FilePath
from bayesreg.io.reading import conversion, delimited, layout, totals, workbooks

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def read(
    path: FilePath,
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
    options = {"decimal": decimal, "encoding": encoding, "sheet": sheet, "header": header}
    return read_like(
        None, path, columns, skip, text, keep_totals=keep_totals, keep_empty=keep_empty, **options
    )[0]


def read_like(
    earlier: Notation | None,
    path: FilePath,
    names: Collection[str] | None,
    skip: Collection[str] = (),
    text: Collection[str] = (),
    keep_totals: bool = False,
    **options: Any,
) -> tuple[pd.DataFrame, Notation]:
    """As `read`, with the file's notation, which must not conflict with that of an `earlier` file."""
    decimal = options.get("decimal")
    check_choice("decimal", decimal or ".", (".", ","))
    try:
        cells, notation = _named_cells(path, names, skip, text, earlier=earlier, **options)
        names = [name for name in cells if (names is None or name in names) and name not in skip]
        given = decimal or (earlier and earlier.decimal_with(notation.delimiter))
        table, notation = conversion.typed(cells, names, text, notation, given or None)
        if earlier is not None:
            conversion.check_percent_signs(table, notation, earlier)
            if not decimal and conversion.may_conflict(notation, earlier):
                numeric = list(table.select_dtypes(float))
                as_typed = _named_cells(path, names, skip, numeric, **options)[0]
                conversion.refuse_doubtful(as_typed[numeric], earlier.decimal)
        if not keep_totals:
            totals.refuse(table)
        return table, notation
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError) as error:
        raise ValueError(f"{path}: {error}") from None


def _named_cells(
    path: FilePath,
    names: Collection[str] | None,
    skip: Collection[str],
    text: Collection[str],
    **options: Any,
) -> tuple[pd.DataFrame, Notation]:
    """With the columns' names spelt as they were asked for."""
    cells, notation = cells_in(path, names or (), text=text, **options)
    asked = {tidied(name): name for name in (*(names or ()), *skip, *text)}
    cells.columns = [name if name in asked.values() else asked.get(tidied(name), name) for name in cells]
    if absent := [name for name in (*(names or ()), *skip) if name not in cells]:
        raise ValueError(f"there is no column {absent[0]!r}; the columns are {list(cells)}")
    return cells, replace(notation, percentages=tuple(asked.get(name, name) for name in notation.percentages))


def cells_in(
    path: FilePath,
    wanted: Collection[str] = (),
    encoding: str | None = None,
    sheet: str | None = None,
    **options: Any,
) -> tuple[pd.DataFrame, Notation]:
    """The `options` are `read`'s."""
    with _OPENERS.get(Path(path).suffix.lower(), open)(path, "rb") as file:
        content = file.read()
    if content.startswith(b"PAR1"):
        return _parquet(io.BytesIO(content), wanted), Notation()
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError("it is an xls or an encrypted workbook; save it as xlsx or CSV")
    if content.startswith(b"PK\x03\x04"):
        body, header, notation = workbooks.cells(io.BytesIO(content), sheet, options.get("header"))
    else:
        text = set(map(tidied, options.get("text", ())))
        body, header, notation = delimited.cells(
            content, options.get("header"), encoding, options.get("decimal"), text, options.get("earlier")
        )
    return layout.named(body, header, options.get("keep_empty", False)), notation


def _parquet(file: IO[bytes], wanted: Collection[str]) -> pd.DataFrame:
    try:
        frame = pd.read_parquet(file).rename(columns=str)
    except pa.ArrowException as error:
        raise ValueError(f"it is not a whole Parquet file ({error})") from None
    frame = frame.reset_index([name for name in frame.index.names if name in wanted and name not in frame])
    return frame if any(frame.index.names) else frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
