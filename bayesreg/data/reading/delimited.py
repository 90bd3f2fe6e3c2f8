"""The cells of a text file."""

import codecs
import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import Any

import chardetng_py
import clevercsv
import pandas as pd
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv

from bayesreg.data.numbers import TEXT
from bayesreg.data.reading import layout

_LONGEST_CELL, _BLOCK_BYTES = csv.field_size_limit(), 2**22
_SNIFFED_LINES, _SNIFFED_LENGTH = 40, 500  # the sniffer's time grows with the square of a cell's length
_ONE_COLUMN = re.compile(r"[^;\t|\n,]+\n(?:(?:[\w.+?/-]+(?:,\d+)?)(?:\n|$))+")
_TOO_LONG = f"has a quote that is not closed, or a cell past the limit of {_LONGEST_CELL:,} characters"


def cells(file: Any, encoding: str | None) -> tuple[pd.DataFrame, layout.Header, str]:
    """The rows under the header, as text and by their numbers; the header; and the delimiter."""
    content = _as_utf8(file.read(), encoding)
    lines = (line[:_SNIFFED_LENGTH] for line in content[:_BLOCK_BYTES].splitlines() if line.strip())
    sample = b"\n".join(islice(lines, _SNIFFED_LINES)).decode(errors="ignore") + "\n"
    dialect = clevercsv.Detector().detect(sample, delimiters=list(",;\t| "), method="consistency")
    delimiter = (dialect and dialect.delimiter) or ","
    if _ONE_COLUMN.fullmatch(sample):  # under a single name, commas can only be decimal ones
        delimiter = ";" if "," in sample else ","
    if delimiter == " ":  # aligned columns, perhaps under comments, of which the last may be the header
        content = re.sub(rb"(?m)^#.*(?=\n#)|^#? +|^#| +(?=\r?$)|(?<= ) +", b"", content)
    elif b' "' in content:
        content = re.sub(b'([%s]) +"(?!")' % delimiter.encode(), rb'\1"', content)
    head = _rows(content[:_BLOCK_BYTES].decode(errors="ignore"), delimiter, 1)
    header = layout.find_header(head)
    width = Counter(len(row) for number, row in head if number > header.last_row).most_common(1)[0][0]
    body, ragged = _parsed(content, delimiter, header.last_row, max(width, max(header.names) + 1))
    _refuse_swallowed_rows(body, delimiter)
    return _with_ragged(body, ragged, header), header, delimiter


def _as_utf8(content: bytes, encoding: str | None) -> bytes:
    telling = b"".join(
        islice((line for line in io.BytesIO(content) if not line.isascii()), layout.SAMPLE_ROWS)
    )
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = encoding or ("utf-16" if is_wide else chardetng_py.detect(telling, allow_utf8=True, tld=b"fr"))
    try:
        content = content.decode(encoding).encode().removeprefix(codecs.BOM_UTF8).rstrip(b"\x1a\0")
    except (UnicodeError, LookupError):
        content = b"\0"
    if b"\0" in content:
        raise ValueError(
            f"it is not text in {encoding}, nor xlsx or Parquet; if it is text, give its encoding"
        )
    return content


def _rows(text: str, delimiter: str, first: int) -> layout.Rows:
    rows: layout.Rows = []
    try:
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter)
        rows.extend(enumerate(islice(reader, layout.SAMPLE_ROWS), first))
    except csv.Error:
        raise ValueError(f"row {first + len(rows)} {_TOO_LONG}") from None
    return [(number, row) for number, row in rows if "".join(row).strip()]


def _parsed(content: bytes, delimiter: str, skipped: int, width: int) -> tuple[pd.DataFrame, layout.Rows]:
    """The rows that have so many cells, and the others."""
    odd, names, tables = list[Any](), list(map(str, range(width))), list[Any]()
    if b"\n\n" in content or b"\n\r\n" in content:  # or a blank line would pass for a row of empty cells
        content = re.sub(rb"\n(?=\r?\n)", b"\n ", content)
    reading = pa.csv.ReadOptions(use_threads=False, block_size=_BLOCK_BYTES, column_names=names)
    parsing = pa.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False)
    reading.skip_rows_after_names = skipped
    parsing.invalid_row_handler = lambda row: odd.append(row) or "skip"  # type: ignore[func-returns-value]
    schema = pa.schema(dict.fromkeys(names, pa.large_string()))
    try:
        for batch in pa.csv.open_csv(
            pa.py_buffer(content), reading, parsing, pa.csv.ConvertOptions(column_types=schema)
        ):
            tables.append(pa.table(list(map(pa.compute.utf8_trim_whitespace, batch.columns)), names))
    except pa.ArrowInvalid:
        raise ValueError(f"row {skipped + sum(map(len, tables)) + len(odd) + 1} {_TOO_LONG}") from None
    body = pa.concat_tables([schema.empty_table(), *tables]).to_pandas(types_mapper=lambda _: TEXT)
    numbers = pd.RangeIndex(len(body) + len(odd)) + skipped + 1
    body.index, body.columns = numbers.difference([row.number for row in odd]), range(width)
    return body, [pair for row in odd for pair in _rows(row.text, delimiter, row.number)]


def _with_ragged(body: pd.DataFrame, ragged: layout.Rows, header: layout.Header) -> pd.DataFrame:
    """Rows may differ only in their empty cells past the named columns."""
    width, named = body.shape[1], max(header.names) + 1
    for number, row in ragged:
        if len(row) < named or "".join(row[width:]).strip():
            cause = (
                "a quote that is not closed"
                if "\n" in "".join(row)
                else "an unnamed column or a stray delimiter"
            )
            cause = "a cell left out" if len(row) < named and "\n" not in "".join(row) else cause
            raise ValueError(
                f"row {number} has {len(row)} cells, but row {header.row} names {named}: {cause}?"
            )
    rest = {number: [cell.strip() for cell in row + [""] * width][:width] for number, row in ragged}
    return pd.concat([body, pd.DataFrame.from_dict(rest, "index", TEXT)]).sort_index() if rest else body


def _refuse_swallowed_rows(body: pd.DataFrame, delimiter: str) -> None:
    """Two stray quotes make a valid cell of the rows between them."""
    for at, column in body.items():
        is_long = column.str.contains("\n", regex=False) | column.str.contains("\r", regex=False)
        for number, cell in column[is_long | (column.str.len() > _LONGEST_CELL)].items():
            first, *rest = [line.count(delimiter) for line in cell.splitlines() if line.strip()]
            if len(cell) > _LONGEST_CELL or (first >= body.shape[1] - 1 - at and min(rest) >= at):
                raise ValueError(f"row {number}, column {at + 1} {_TOO_LONG}")
