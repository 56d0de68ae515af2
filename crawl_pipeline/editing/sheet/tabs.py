"""A tab of a spreadsheet, from a workbook or from a CSV file."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple
from unicodedata import normalize

from crawl_pipeline.support.text_file import UnreadableFileError
from crawl_pipeline.support.wording import printable, quoted

MAX_ROWS = 200_000

# Text that is copied from a web page or a chat often contains these characters.
_INVISIBLE = re.compile("[\xad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufe0f\ufeff]")


class LimitError(UnreadableFileError):
    """The input is too large, so reading stops."""


class Limit:
    """A running total that raises LimitError when it passes its maximum."""

    def __init__(self, maximum: int, unit: str) -> None:
        self._left = maximum
        self._message = f"the spreadsheet has more than the limit of {maximum:,} {unit}"

    def use(self, amount: int) -> None:
        self._left -= amount
        if self._left < 0:
            raise LimitError(self._message)


class Cell(NamedTuple):
    """A cell's text and link target. For a formula with no saved result, `text` is the formula."""

    text: str = ""
    link: str = ""


EMPTY = Cell()


class Row(NamedTuple):
    """A row's cells by column, without the empty ones.

    `width` is the number of cells in a line of CSV, including empty ones. In a workbook it is 0.
    """

    number: int
    cells: dict[int, Cell]
    width: int = 0


@dataclass(frozen=True, eq=False)
class Tab:
    """One tab. `read()` returns its rows that are not empty, or raises UnreadableFileError."""

    file: str
    name: str
    read: Callable[[], Iterable[Row]]
    in_workbook: bool = False
    is_hidden: bool = False

    def notice(self, message: str, row: int | None = None) -> "Notice":
        return Notice(message, self.file, self.name, row)


class Notice(NamedTuple):
    """An error, a warning or the reason for skipping a tab, with its place."""

    message: str
    file: str | None = None
    tab: str | None = None
    row: int | None = None

    def __str__(self) -> str:
        parts = (
            self.file and printable(self.file),
            self.tab and f"tab {quoted(self.tab)}",
            self.row and f"row {self.row}",
        )
        place = ", ".join(part for part in parts if part)
        return f"{place}: {self.message}" if place else self.message


def tidy(text: str) -> str:
    """Remove outer spaces and invisible characters, and compose accents (NFC)."""
    return (text if text.isascii() else normalize("NFC", _INVISIBLE.sub("", text))).strip()


def folded(text: str) -> str:
    """Return the form in which names are compared: without regard to case or spacing."""
    return " ".join(normalize("NFKC", tidy(text)).casefold().split())
