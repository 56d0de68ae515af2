"""One tab, saved as CSV."""

import io
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from crawl_pipeline.editing.sheet.headers import ALL_COLUMNS
from crawl_pipeline.editing.sheet.tabs import Cell, Row, folded, tidy
from crawl_pipeline.support import csv_table
from crawl_pipeline.support.text_file import UnreadableFileError, decode

# A browser adds " (1)" to the name of a second download.
_COPY_NUMBER = re.compile(r" ?\(\d+\)$")


def tab_names(paths: Sequence[Path], known: Collection[str]) -> list[str]:
    """Take each tab's name from `Title - Tab.csv`, where both title and tab may hold " - "."""
    names = [_COPY_NUMBER.sub("", path.stem).split(" - ") for path in paths]
    titles = [parts[:-1] for parts in names if len(parts) > 1 and folded(parts[-1]) == "topics"]

    def tab_name(parts: list[str]) -> str:
        for title in titles:
            if parts[: len(title)] == title and parts != title:
                return " - ".join(parts[len(title) :])
        endings = [" - ".join(parts[start:]) for start in range(len(parts))]
        return next((ending for ending in endings if folded(ending) in known), endings[-1])

    return list(map(tab_name, names))


def read_rows(data: bytes) -> Iterator[Row]:
    text = decode(data)
    if "\0" in text:
        raise UnreadableFileError("this is not text; save it as .xlsx, or as CSV in UTF-8")
    for row in csv_table.read_rows(io.StringIO(text, newline=""), ALL_COLUMNS):
        if cells := {n: Cell(shown) for n, shown in enumerate(map(tidy, row.cells)) if shown}:
            yield Row(row.number, cells, len(row.cells))
