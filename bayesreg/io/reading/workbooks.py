"""The cells of a workbook."""

from typing import IO
from zipfile import BadZipFile

import pandas as pd

from bayesreg.data.notation import Notation
from bayesreg.data.options import check_choice
from bayesreg.io.reading import layout


def cells(
    file: IO[bytes], sheet: str | None, header_row: int | None
) -> tuple[pd.DataFrame, layout.Header, Notation]:
    """The rows under the header, by their numbers; the header; and which columns show percentages."""
    import openpyxl

    try:
        book = openpyxl.load_workbook(file, data_only=True)
    except (BadZipFile, KeyError, OSError, SyntaxError):
        raise ValueError("it is not a whole xlsx workbook; if it is another zip file, unpack it") from None
    # `_cells` has only those that exist, where `iter_rows` would make all up to the last that is formatted.
    pages = {page.title: page._cells.values() for page in book.worksheets if page.sheet_state == "visible"}
    numeric = [name for name, page in pages.items() if any(isinstance(c.value, int | float) for c in page)]
    if sheet is None and len(numeric) > 1:
        raise ValueError(f"the sheets {numeric} all hold data; name one as the sheet")
    sheet = sheet or max(numeric or pages, key=lambda name: len(pages[name]))
    check_choice("sheet", sheet, book.sheetnames)
    found = book[sheet]._cells
    if empty := [at for at, cell in found.items() if cell.value is None and cell.data_type == "n"]:
        written = openpyxl.load_workbook(file)[sheet]._cells
        for name in (written[at].coordinate for at in empty if written[at].data_type == "f"):
            raise ValueError(f"the formula in {name} has no stored value; open and save it in a spreadsheet")
    values = {at: c.value for at, c in found.items() if c.value is not None and str(c.value).strip()}
    for merged in book[sheet].merged_cells.ranges:
        value = values.get(merged.left[0])
        # Text that is merged across columns is a title or a heading.
        values |= dict.fromkeys(merged.left if isinstance(value, str) else merged.cells, value)
    grid = pd.Series(values or {(1, 1): None}, dtype=object).dropna().unstack(fill_value="")
    grid = grid.rename(columns=lambda at: at - 1)
    rows = grid[: layout.SAMPLE_ROWS].reindex(columns=range(max(grid.columns, default=0) + 1), fill_value="")
    header = layout.find_header(list(zip(rows.index, rows.to_numpy().tolist(), strict=True)), header_row)
    body = grid.reindex(range(header.last_row + 1, grid.index[-1] + 1), fill_value="")
    numbers = (found[at] for at in values if header.last_row < at[0] < header.last_row + layout.SAMPLE_ROWS)
    shown = {
        cell.column - 1 for cell in numbers if cell.data_type == "n" and cell.number_format.endswith("0%")
    }
    return body, header, Notation(percentages=tuple(name for at, name in header.names.items() if at in shown))
