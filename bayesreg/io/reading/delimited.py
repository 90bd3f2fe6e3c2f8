"""The cells of a text file."""

import codecs
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from itertools import islice, zip_longest
from typing import Any

import chardetng_py
import clevercsv
import pandas as pd

from bayesreg.data.notation import Notation
from bayesreg.data.numbers import GAPS, TEXT, holds_numbers, marks_in
from bayesreg.io.reading import layout
from bayesreg.io.reading.parser import BLOCK_BYTES, LONGEST_CELL, TOO_LONG, Parser, rows_of

_TELLING_BYTES = 2**17  # from the first that is not ASCII
_SNIFFED_LINES, _SNIFFED_LENGTH = 40, 500  # the sniffer's time grows with the square of a cell's length
_TELLING_COLUMNS = 9
_ONE_COLUMN = re.compile(r"[^;\t|\n,]+\n(?:(?:[\w.+?/-]+(?:,\d+)?)(?:\n|$))+")


def cells(
    content: bytes,
    header_row: int | None,
    encoding: str | None,
    decimal: str | None,
    text: Collection[str],
    earlier: Notation | None,
) -> tuple[pd.DataFrame, layout.Header, Notation]:
    """The rows under the header, by their numbers; the header; and how they were written.

    A column is text, unless it has plain numbers only and is not named in `text`.
    """
    content = _as_utf8(content, encoding)
    lines = (line[:_SNIFFED_LENGTH] for line in content[:BLOCK_BYTES].splitlines() if line.strip())
    sample = b"\n".join(islice(lines, _SNIFFED_LINES)).decode(errors="ignore") + "\n"
    dialect = clevercsv.Detector().detect(sample, delimiters=list(",;\t| "), method="consistency")
    delimiter = (dialect and dialect.delimiter) or ","
    if _ONE_COLUMN.fullmatch(sample):  # under a single name, commas can only be decimal ones
        delimiter = ";" if "," in sample else ","
    if delimiter == " " and (not re.search(r"\s[\d.,+-]+\s", sample) or re.match(r"\S+\n.*\d", sample)):
        delimiter = ","  # one column of names or dates
    if delimiter == " ":  # aligned columns, perhaps under comments, of which the last may be the header
        content = re.sub(rb"(?m)^#.*(?=\n#)|^#? +|^#| +(?=\r?$)|(?<= ) +", b"", content)
    elif f'{delimiter} "'.encode() in content[:BLOCK_BYTES]:
        content = re.sub(b'([%s]) +"(?!")' % delimiter.encode(), rb'\1"', content)
    head = rows_of(content[:BLOCK_BYTES].decode(errors="ignore"), delimiter, 1)
    header = layout.find_header(head, header_row)
    below = [row for number, row in head if number > header.last_row]
    width = max(Counter(map(len, below)).most_common(1)[0][0], max(header.names) + 1)
    parser = Parser(content, delimiter, header.last_row, width)
    columns = dict(enumerate(zip_longest(*below, fillvalue="")))
    columns = {at: columns.get(at, ()) for at, name in header.names.items() if name not in text}
    decimal = decimal or (earlier.decimal_with(delimiter) if earlier else None)
    plain, mark, decimal = _plain_columns(columns, decimal, Notation(delimiter).usual_decimal)
    body, ragged = parser.quickly(plain, mark) or parser.as_text()
    _refuse_swallowed_rows(body, delimiter, ("\n" if b"\n" in content else "\r") * (b'"' in content))
    return _with_ragged(body, ragged, header), header, Notation(delimiter, decimal)


def _plain_columns(
    columns: dict[int, Any], decimal: str | None, usual: str
) -> tuple[list[int], str, str | None]:
    """From the first rows: the columns of bare numbers, their decimal mark, and that if it is certain."""
    is_bare = re.compile(r"(?: *[+-]?[\d.,]+(?:[eE][+-]?\d+)? *\n)*+").fullmatch
    bare = {
        at: found for at, cells in columns.items() if is_bare(found := "\n".join([*set(cells) - GAPS, ""]))
    }
    telling = [cell for cells in list(columns.values())[:_TELLING_COLUMNS] for cell in cells]
    shown = {decimal} if decimal else marks_in(pd.Series(telling, dtype=TEXT))
    mark = shown.pop() if (is_certain := len(shown) == 1) else usual
    plain = [at for at, found in bare.items() if {".": ",", ",": "."}[mark] not in found]
    others = (pd.Series(columns[at], dtype=TEXT) for at in columns.keys() - plain)
    if not is_certain and any(holds_numbers(cells) and cells.str.contains("[.,]").any() for cells in others):
        plain = []  # whole columns must show the mark
    return plain, mark, mark if is_certain else None


def _as_utf8(content: bytes, encoding: str | None) -> bytes:
    step = _TELLING_BYTES // 2
    first = next((at for at in range(0, len(content), step) if not content[at : at + step].isascii()), 0)
    start, end = content.rfind(b"\n", 0, first) + 1, content.find(b"\n", first + _TELLING_BYTES)
    sample = content[start : end if end > 0 else None]
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = encoding or ("utf-16" if is_wide else chardetng_py.detect(sample, allow_utf8=True, tld=b"fr"))
    with suppress(UnicodeError, LookupError):
        content = content if encoding == "UTF-8" else content.decode(encoding).encode()  # Arrow checks that
        if b"\0" not in (content := content.removeprefix(codecs.BOM_UTF8).rstrip(b"\x1a\0")):
            return content
    raise ValueError(f"it is not text in {encoding}, nor xlsx or Parquet; if it is text, give its encoding")


def _with_ragged(body: pd.DataFrame, ragged: layout.Rows, header: layout.Header) -> pd.DataFrame:
    """Rows may differ only in their empty cells past the named columns."""
    width, named = body.shape[1], max(header.names) + 1
    for number, row in ragged:
        if len(row) < named or "".join(row[width:]).strip():
            cause = (
                "an unnamed column or a stray delimiter" if len(row) > named else "a cell left out, or a note"
            )
            cause = "a quote that is not closed" if "\n" in "".join(row) else cause
            raise ValueError(
                f"row {number} has {len(row)} cells, but row {header.row} names {named}: {cause}?"
            )
    rest = {number: [cell.strip() for cell in row + [""] * width][:width] for number, row in ragged}
    return pd.concat([body, pd.DataFrame.from_dict(rest, "index", TEXT)]).sort_index() if rest else body


def _refuse_swallowed_rows(body: pd.DataFrame, delimiter: str, line_end: str) -> None:
    """Two stray quotes make a valid cell of the rows between them. With no quotes `line_end` is empty."""
    for at, column in body.select_dtypes(exclude=float).items():
        is_long = column.str.len() > LONGEST_CELL
        is_long |= column.str.contains(line_end, regex=False) if line_end else False
        for number, cell in column[is_long].items():
            first, *rest = [line.count(delimiter) for line in cell.splitlines() if line.strip()]
            if len(cell) > LONGEST_CELL or (first >= body.shape[1] - 1 - at and min(rest) >= at):
                raise ValueError(f"row {number}, column {at + 1} {TOO_LONG}")
