"""Reading exports of events and of publication times, which may be larger than memory."""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import webencodings

from crawl_pipeline.features.learning.record import Recorder
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.wording import printable

MAX_LINE_CHARACTERS = 1_000_000
_HEADER_WITHIN_LINES = 20
_PROGRESS_EVERY_LINES = 5_000

_EVENT_COLUMNS = ("url", "source_url", "crawled_at")
# Learning does not use these, so an export may leave them out.
_ANY_CONTEXT = {"surface_id": "-", "topic": "-", "page_position": 0}


def read_events(path: Path, recorder: Recorder, on_bytes: Callable[[int], object]) -> None:
    """Give the recorder each event in a file of JSON lines, or in a CSV file."""
    lines = lines_of(path, on_bytes)
    head = list(islice(lines, _HEADER_WITHIN_LINES))
    if "".join(head).lstrip().startswith("["):
        raise _unusable(path, "it is one JSON array. Write one event on each line: jq -c '.[]'")
    if not any(line.lstrip().startswith("{") for line in head):
        for number, cells in table_rows(path, chain(head, lines), _EVENT_COLUMNS):
            recorder.add(_event(dict(zip(_EVENT_COLUMNS, cells, strict=True))), f"{path}:{number}")
        return
    for number, line in enumerate(chain(head, lines), 1):
        try:
            value = json.loads(line)
        except (ValueError, RecursionError):
            if line.strip():
                recorder.skip("the line is not JSON", f"{path}:{number}")
        else:
            recorder.add(_event(value) if isinstance(value, dict) else value, f"{path}:{number}")


def _event(fields: dict[str, Any]) -> dict[str, Any]:
    event = {name: fields[name] for name in _EVENT_COLUMNS if name in fields}
    if isinstance(event.get("crawled_at"), str):
        event["crawled_at"] = iso_time(event["crawled_at"])
    return event | _ANY_CONTEXT


@lru_cache(1_000)
def iso_time(text: str) -> str:
    """Warehouses write `2026-01-31 08:15:02.481 UTC`."""
    return re.sub(r" ?(UTC|GMT|z)$", "Z", text)


def lines_of(path: Path, on_bytes: Callable[[int], object] = int) -> Iterator[str]:
    """Decode as `text_file.decode` does, a line at a time. `on_bytes` is told how far it is."""
    number = 0
    try:
        with path.open("rb") as file:
            data: Any = gzip.GzipFile(fileobj=file) if path.suffix == ".gz" else file
            encoding = webencodings.decode(data.peek(3)[:3], "utf-8")[1].name
            with io.TextIOWrapper(data, encoding) as text:
                for line in iter(partial(text.readline, MAX_LINE_CHARACTERS), ""):
                    number += 1
                    if len(line) == MAX_LINE_CHARACTERS:
                        limit = f"{MAX_LINE_CHARACTERS:,} characters"
                        raise _unusable(path, f"line {number} is longer than the limit of {limit}")
                    if number % _PROGRESS_EVERY_LINES == 0 and file.seekable():
                        on_bytes(file.tell())
                    yield line.removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        fault = f"byte 0x{error.object[error.start]:02X} is not {error.encoding.upper()}"
        raise _unusable(path, f"after line {number}: {fault}; save the file as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise _unusable(path, f"cannot be read: {reason}") from None


def table_rows(
    path: Path, lines: Iterator[str], columns: Sequence[str]
) -> Iterator[tuple[int, list[str]]]:
    """Yield the number of each line with a row, and the row's cells in these columns."""
    header_number, delimiter, places = _find_header(path, lines, columns)
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in rows:
            cells = [row[place].strip() if place < len(row) else "" for place in places]
            # Files that were joined repeat their header.
            if any(cells) and _name(cells[-1]) != columns[-1]:
                yield header_number + rows.line_num, cells
    except csv.Error as error:
        raise _unusable(path, f"line {header_number + rows.line_num}: {error}") from None


def _find_header(
    path: Path, lines: Iterator[str], columns: Sequence[str]
) -> tuple[int, str, list[int]]:
    for number, line in enumerate(islice(lines, _HEADER_WITHIN_LINES), 1):
        for delimiter in ",;\t|":
            names = [_name(cell) for cell in line.split(delimiter)]
            if all(column in names for column in columns):
                return number, delimiter, [names.index(column) for column in columns]
    raise _unusable(path, f"found no header with the columns {', '.join(columns)}")


def _name(cell: str) -> str:
    return "_".join(cell.strip().strip('"').lower().split())


def _unusable(path: Path, reason: str) -> SettingsError:
    return SettingsError(f"{printable(str(path))}: {reason}")
