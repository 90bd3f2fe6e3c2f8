"""Splitting delimited text into cells."""

import csv
import io
import re
from itertools import islice, zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, open_csv, read_csv

from bayesreg.data.numbers import GAPS, TEXT, holds_numbers, marks_in
from bayesreg.data.reading.layout import SAMPLE_ROWS, Rows, empty_rows

LONGEST_CELL, BLOCK_BYTES = csv.field_size_limit(), 2**22
TOO_LONG = f"has a quote that is not closed, or a cell past the limit of {LONGEST_CELL:,} characters"


def rows_of(text: str, delimiter: str, first: int) -> Rows:
    """The first few, numbered from `first`, without the empty ones."""
    rows, reader = Rows(), csv.reader(io.StringIO(text, newline=None), delimiter=delimiter)
    try:
        rows.extend(enumerate(islice(reader, SAMPLE_ROWS), first))
    except csv.Error:
        raise ValueError(f"row {first + len(rows)} {TOO_LONG}") from None
    return [(number, row) for number, row in rows if "".join(row).strip()]


class Parser(NamedTuple):
    """Each method gives the rows that have `width` cells, and the others."""

    content: bytes
    delimiter: str
    skipped: int
    width: int

    def quickly(self, head: list[Any], wanted: list[int], decimal: Any) -> tuple[pd.DataFrame, Rows] | None:
        """On all cores, and with plain numbers converted. None if any row or cell needs a closer look."""
        columns = dict(enumerate(zip_longest(*head, fillvalue="")))
        shown = marks_in(pd.Series([cell for at in wanted[:9] for cell in columns.get(at, ())], dtype=TEXT))
        mark = decimal or (shown.pop() if len(shown) == 1 else "," if self.delimiter == ";" else ".")
        is_plain = re.compile(rf"(?: *[+-]?[\d{mark}]+(?:[eE][+-]?\d+)? *\n)*+").fullmatch
        plain = [at for at in wanted if is_plain("\n".join([*set(columns.get(at, ())) - GAPS, ""]))]
        others = [pd.Series(columns[at], dtype=TEXT) for at in set(wanted) - set(plain)]
        if any(holds_numbers(cells) and cells.str.contains("[.,]").any() for cells in others):
            return None
        converting = ConvertOptions(column_types=self._schema(plain), null_values=GAPS, decimal_point=mark)
        try:
            body = self._frame(read_csv(pa.py_buffer(self.content), *self._options(True), converting))
        except pa.ArrowInvalid:
            return None
        body.index += self.skipped + 1
        if not len(empty := empty_rows(body)):
            return body, []
        # A blank line, a row of delimiters and a row of NA all came out alike.
        ends = np.append(
            np.flatnonzero(np.frombuffer(self.content, np.uint8) == ord("\n")), len(self.content)
        )
        if len(ends) - self.content.endswith(b"\n") != body.index[-1]:
            return None
        lines = [self.content[ends[at - 2] : ends[at - 1]] for at in empty]
        if self.width == 1 or b"".join(lines).strip(b"\r\n" + self.delimiter.encode()):
            return None
        return body.drop(empty[[not line.strip(b"\r\n") for line in lines]]), []

    def as_text(self) -> tuple[pd.DataFrame, Rows]:
        odd, batches, schema = list[Any](), list[Any](), self._schema([])
        content = re.sub(
            rb"(\n|\r(?!\n))(?=[\r\n])", rb"\1 ", self.content
        )  # or a blank line passes for empty cells
        reading, parsing = self._options(False)
        parsing.invalid_row_handler = lambda row: odd.append(row) or "skip"  # type: ignore[func-returns-value]
        try:
            batches.extend(
                open_csv(pa.py_buffer(content), reading, parsing, ConvertOptions(column_types=schema))
            )
        except pa.ArrowInvalid as error:
            row = self.skipped + sum(map(len, batches)) + len(odd) + 1
            raise ValueError(
                f"it mixes encodings: {error}" if "UTF8" in str(error) else f"row {row} {TOO_LONG}"
            ) from None
        body = self._frame(pa.Table.from_batches(batches, schema))
        body.index = (pd.RangeIndex(len(body) + len(odd)) + self.skipped + 1).difference(
            [row.number for row in odd]
        )
        return body, [pair for row in odd for pair in rows_of(row.text, self.delimiter, row.number)]

    def _schema(self, plain: list[int]) -> pa.Schema:
        kinds = dict.fromkeys(range(self.width), pa.large_string()) | dict.fromkeys(plain, pa.float64())
        return pa.schema({str(at): kind for at, kind in kinds.items()})

    def _options(self, use_threads: bool) -> tuple[ReadOptions, ParseOptions]:
        reading = ReadOptions(
            use_threads=use_threads, block_size=BLOCK_BYTES, skip_rows_after_names=self.skipped
        )
        reading.column_names = list(map(str, range(self.width)))
        # Only a quoted cell can hold a line end, and allowing for one costs a pass over the whole file.
        return reading, ParseOptions(
            delimiter=self.delimiter, newlines_in_values=b'"' in self.content, ignore_empty_lines=False
        )

    def _frame(self, table: pa.Table) -> pd.DataFrame:
        columns = [c if c.type == pa.float64() else compute.utf8_trim_whitespace(c) for c in table.columns]
        frame = pa.table(columns, table.column_names).to_pandas(types_mapper={pa.large_string(): TEXT}.get)
        return frame.set_axis(range(self.width), axis=1)
