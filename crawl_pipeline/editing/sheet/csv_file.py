"""One tab, saved as CSV."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from crawl_pipeline.editing.sheet.headers import as_header
from crawl_pipeline.editing.sheet.tabs import Cell, Row, folded, tidy
from crawl_pipeline.support.text_file import UnreadableFileError, decode

_DELIMITERS = ",;\t|"
_SAMPLE_CHARACTERS = 50_000
# What a browser adds to a second download.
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
    sample = text.lstrip(f"{_DELIMITERS}\r\n")[:_SAMPLE_CHARACTERS]
    return _rows(text, max(_DELIMITERS, key=lambda delimiter: _names_found(sample, delimiter)))


def _names_found(text: str, delimiter: str) -> int:
    """The right delimiter is the one that gives a header."""
    most = 0
    with suppress(UnreadableFileError):
        for row in _rows(text, delimiter):
            most = max(most, len(as_header(row).columns))
    return most


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    # Unless strict, a stray quote swallows the rows after it.
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 0
    try:
        for number, fields in enumerate(reader, 1):
            if not any(fields):
                continue
            if cells := {n: Cell(shown) for n, shown in enumerate(map(tidy, fields)) if shown}:
                yield Row(number, cells, len(fields))
    except csv.Error as error:
        raise UnreadableFileError(
            f'row {number + 1} has a quote (") that is not closed or not doubled, '
            f"or a cell that is too long ({error})"
        ) from None
