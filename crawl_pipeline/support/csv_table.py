"""Reading CSV whose delimiter is not known, but whose column names are."""

import csv
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple
from unicodedata import normalize

from crawl_pipeline.support.text_file import UnreadableFileError

MAX_ROW_CHARACTERS = 1_000_000

_DELIMITERS = ",;\t|"
_SAMPLE_CHARACTERS = 50_000
# Only the start of a cell is compared with the column names, to save time. No name is this long,
# but a line that is split at the wrong delimiter gives very long cells.
_MAX_NAME_CHARACTERS = 100


class CsvRow(NamedTuple):
    """A row of cells, with its place in the file.

    `number` is the row's number in a spreadsheet, and `line` is the line on which it starts. They
    differ after a quoted cell that has a line break.
    """

    number: int
    line: int
    cells: list[str]


def column_key(name: str) -> str:
    """Return the form in which column names are compared: `Source URL` equals `source_url`."""
    return "".join(filter(str.isalnum, normalize("NFKC", name[:_MAX_NAME_CHARACTERS]).casefold()))


def read_rows(lines: Iterable[str], columns: Collection[str]) -> Iterator[CsvRow]:
    """Stream the rows that are not empty, including the header, or raise UnreadableFileError.

    The delimiter is the one that finds the most of `columns` in one row near the start.
    """
    lines = iter(lines)
    sample: list[str] = []
    blank_lines = characters = 0
    for line in lines:
        if not sample and not line.strip(f"{_DELIMITERS}\r\n"):
            blank_lines += 1
            continue
        sample.append(line)
        characters += len(line)
        if characters >= _SAMPLE_CHARACTERS:
            break
    keys = set(map(column_key, columns))
    delimiter = max(_DELIMITERS, key=lambda each: _most_columns_found(sample, each, keys))
    return _parse(chain(sample, lines), delimiter, blank_lines)


def _most_columns_found(sample: list[str], delimiter: str, keys: set[str]) -> int:
    most = 0
    with suppress(UnreadableFileError):
        for row in _parse(sample, delimiter):
            most = max(most, len(keys.intersection(map(column_key, row.cells))))
    return most


def _parse(lines: Iterable[str], delimiter: str, lines_before: int = 0) -> Iterator[CsvRow]:
    number = line = lines_before + 1
    characters = 0

    def limited_lines() -> Iterator[str]:
        # Quoted cells let one row span any number of lines, so a limit per line is not enough.
        nonlocal characters
        for text in lines:
            characters += len(text)
            if characters > MAX_ROW_CHARACTERS:
                raise UnreadableFileError(
                    f"{_place(number, line)} is longer than the limit of "
                    f'{MAX_ROW_CHARACTERS:,} characters, or has a quote (") that is not closed'
                )
            yield text

    # This limit is global to the process, so never lower it.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    # Without `strict`, a stray quote silently swallows the rows after it.
    reader = csv.reader(limited_lines(), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            if any(cells):
                yield CsvRow(number, line, cells)
            number, line, characters = number + 1, lines_before + reader.line_num + 1, 0
    except csv.Error as error:
        raise UnreadableFileError(
            f'{_place(number, line)} has a quote (") that is not closed or not doubled ({error})'
        ) from None


def _place(number: int, line: int) -> str:
    return f"row {number}" if number == line else f"row {number} (line {line})"
