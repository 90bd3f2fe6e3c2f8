"""The cells of a text file or a workbook, and the table among them."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.data.numbers import TextColumn, tidied
from bayesreg.data.options import check_choice

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "cp1251", "cp932", "gb18030"]
_DELIMITERS = [",", ";", "\t", "|", " "]
_SNIFFED_LINES, _SAMPLE_LINES = 60, 2000
_ONE_COLUMN = re.compile(r"[^;\t|\n,]+\n(?:(?:[\w.+?/-]+(?:,\d+)?)(?:\n|$))+")
_TOTALS = re.compile(r"(grand )?totals?|sum|average|mean", re.IGNORECASE)

Rows = list[tuple[int, Sequence[Any]]]


def sheet_rows(content: bytes, sheet: str | None) -> Rows:
    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, OSError):
        raise ValueError("it is not a whole xlsx workbook") from None
    if sheet is not None:
        check_choice("sheet", sheet, book.sheetnames)
    tables = {}
    for page in book.worksheets:
        if page.title == sheet or (sheet is None and page.sheet_state == "visible"):
            page.reset_dimensions()
            tables[page.title] = _filled(enumerate(page.iter_rows(values_only=True), 1))
    with_numbers = [name for name, rows in tables.items() if any(_has_number(row) for _, row in rows[:50])]
    if len(with_numbers) > 1:
        raise ValueError(f"the sheets {with_numbers} all hold data; name one as the sheet")
    rows = tables[with_numbers[0]] if with_numbers else max(tables.values(), key=len, default=[])
    width = max((len(row) for _, row in rows), default=0)
    return [(number, (*row, *[None] * (width - len(row)))) for number, row in rows]


def text_rows(content: bytes, encoding: str | None) -> tuple[Rows, str]:
    import charset_normalizer
    import clevercsv

    matches = charset_normalizer.from_bytes(
        content, threshold=1, cp_isolation=[encoding] if encoding else _ENCODINGS
    )
    # Bytes are hardly ever valid UTF-8 by chance, however odd the text looks.
    match = min(matches, key=lambda match: match.encoding != "utf_8", default=None)
    if match is None or "\0" in (whole := str(match).lstrip("\ufeff").rstrip("\x1a\0")):
        raise ValueError(
            "it is not text in a known encoding, nor xlsx or Parquet; if it is text, give its encoding"
        )
    lines = io.StringIO(whole, newline=None)
    sample = "".join(islice((line for line in lines if line.strip()), _SNIFFED_LINES))
    dialect = (
        clevercsv.Detector().detect(sample, delimiters=_DELIMITERS, method="consistency") if sample else None
    )
    delimiter = (dialect and dialect.delimiter) or ","
    if _ONE_COLUMN.fullmatch(sample):  # under a single name, commas can only be decimal ones
        delimiter = ";" if "," in sample else ","
    lines.seek(0)
    quote = (dialect and dialect.quotechar) or '"'
    reader = csv.reader(lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True)
    return _filled((reader.line_num, row) for row in reader), delimiter


def _is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _has_number(row: Sequence[Any]) -> bool:
    return any(isinstance(cell, int | float) for cell in row)


def _filled(rows: Iterable[tuple[int, Sequence[Any]]]) -> Rows:
    return [(number, row) for number, row in rows if not all(map(_is_blank, row))]


def under_header(rows: Rows) -> pd.DataFrame:
    """The header is the first row that spans the table, in which only an index column may lack a name."""
    if len(rows) < 2:
        raise ValueError("it needs a row of column names and at least one row of data")
    spans = [[at for at, cell in enumerate(row) if not _is_blank(cell)] for _, row in rows[:_SAMPLE_LINES]]
    used = sorted(
        at for at, count in Counter(at for span in spans for at in span).items() if 2 * count > len(spans)
    )
    first = next((at for at, span in enumerate(spans) if set(span) >= set(used[len(used) > 2 :])), 0)
    (line, header), body = rows[first], rows[first + 1 :]
    named = {at: tidied(header[at]) for at in spans[first]}
    if all(TextColumn("", [name], [line]).marks or name.isdigit() for name in named.values()) or not body:
        raise ValueError(
            f"row {line} should name the columns and have data below it, but it is {list(header)[:8]}"
        )
    if repeated := [name for name, count in Counter(named.values()).items() if count > 1]:
        raise ValueError(f"row {line} has two columns named {repeated[0]!r}")
    width = max(named) + 1
    for number, row in body:
        if len(row) < width or (len(row) > width and not all(map(_is_blank, row[width:]))):
            raise ValueError(f"row {number} has {len(row)} cells, but the header in row {line} names {width}")
    if _TOTALS.fullmatch(str(body[-1][1][min(named)]).strip(" :")):
        raise ValueError(f"row {body[-1][0]} is a row of totals, not of data; delete it")
    cells = dict(enumerate(zip(*(row for _, row in body), strict=False)))
    for at in range(1, width):
        if at not in named and at > min(named) and not all(map(_is_blank, cells[at])):
            raise ValueError(f"column {at + 1} has values, but no name in row {line}")
    index = pd.Index([number for number, _ in body], name="row")
    return pd.DataFrame(
        {name: np.array(cells[at], object) for at, name in named.items()}, index, dtype=object
    )
