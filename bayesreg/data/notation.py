"""How a file wrote its numbers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Notation:
    """A fit keeps that of its file, so that later files are not read in another way.

    Only a text file has a `delimiter`. The `decimal` mark is None unless it was given or the file shows one.
    `percentages` names the columns that have percent signs.
    """

    delimiter: str = ""
    decimal: str | None = None
    percentages: tuple[str, ...] = ()

    @property
    def usual_decimal(self) -> str:
        """Semicolons go with decimal commas, so there "1.234" is in doubt. A workbook has no usual mark."""
        return {";": ",", "": ""}.get(self.delimiter, ".")

    def decimal_with(self, delimiter: str) -> str | None:
        """The mark to expect of a later file. One with another delimiter has another source."""
        return self.decimal if delimiter == self.delimiter else None
