"""Splitting delimited text into cells."""

import csv
import io
import re
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, open_csv, read_csv

from bayesreg.data.numbers import GAPS, TEXT
from bayesreg.io.reading.layout import SAMPLE_ROWS, Rows, empty_rows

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

    def quickly(self, plain: list[int], mark: str) -> tuple[pd.DataFrame, Rows] | None:
        """On all cores, with the `plain` columns as numbers. None if any row or cell needs a closer look."""
        converting = ConvertOptions(column_types=self._schema(plain), null_values=GAPS, decimal_point=mark)
        try:
            body = self._frame(read_csv(pa.py_buffer(self.content), *self._options(True), converting))
        except pa.ArrowInvalid:
            return None
        body.index += self.skipped + 1
        if not len(empty := empty_rows(body)):
            return body, []
        # A blank line, a row of delimiters and a row of NA all came out alike.
        ends = np.flatnonzero(np.frombuffer(self.content, np.uint8)[:-1] == ord("\n"))
        if self.width == 1 or len(ends) + 1 != body.index[-1]:
            return None
        ends = np.append(ends, len(self.content))
        lines = {row: self.content[ends[row - 2] : ends[row - 1]].strip(b"\r\n") for row in empty}
        if b"".join(lines.values()).strip(self.delimiter.encode()):
            return None
        blank = [row for row in empty if not lines[row]]
        return body.drop(blank) if blank else body, []

    def as_text(self) -> tuple[pd.DataFrame, Rows]:
        odd, batches, schema = list[Any](), list[Any](), self._schema([])
        # A space, or a blank line would pass for a row of empty cells.
        content = re.sub(rb"\n(?=[\r\n])", b"\n ", self.content)
        content = re.sub(rb"\r(?=\r)", b"\r ", content)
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
