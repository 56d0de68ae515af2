"""Streaming the lines and rows of an exported file, which may be larger than memory."""

import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import webencodings

from crawl_pipeline.support.clock import parse_datetime
from crawl_pipeline.support.csv_table import MAX_ROW_CHARACTERS, column_key, read_rows
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.text_file import UnreadableFileError
from crawl_pipeline.support.wording import printable

_HEADER_WITHIN_ROWS = 20
_PROGRESS_EVERY_LINES = 5_000

_GZIP_SIGNATURE = b"\x1f\x8b"
_OTHER_FORMATS = {
    b"PAR1": "a Parquet file",
    b"Obj\x01": "an Avro file",
    b"PK\x03\x04": "a zip archive or a workbook",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"BZh": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    _GZIP_SIGNATURE: "gzipped twice",
}
# Exports write 1.7723574E9 or 1.7723574e+09. A spreadsheet's 1.77236E+12 has lost digits, so it
# does not match.
_EPOCH_TIME = re.compile(r"\d{1,19}(\.\d+)?((E|e\+)\d\d?)?")
# From 2000 to 2106. This range tells the units apart, and excludes dates such as 20260301.
_EPOCH_SECONDS = range(946_684_800, 2**32)


@contextmanager
def naming_file(path: Path) -> Iterator[None]:
    """Turn an UnreadableFileError into a SettingsError that names the file."""
    try:
        yield
    except UnreadableFileError as error:
        raise SettingsError(f"{printable(str(path))}: {error}") from None


def read_lines(path: Path, on_bytes: Callable[[int], object] = lambda _: None) -> Iterator[str]:
    """Yield the lines of a plain or gzipped file. `on_bytes` is told how much has been read."""
    number = 0
    try:
        with path.open("rb") as file, _as_text(file) as text:
            for number, line in enumerate(iter(partial(text.readline, MAX_ROW_CHARACTERS), ""), 1):
                if len(line) == MAX_ROW_CHARACTERS and not line.endswith("\n"):
                    raise UnreadableFileError(
                        f"line {number} is longer than the limit of {MAX_ROW_CHARACTERS:,} "
                        "characters. Write one record on each line"
                    )
                if number % _PROGRESS_EVERY_LINES == 0 and file.seekable():
                    on_bytes(file.tell())
                # Files that were concatenated have a byte order mark at each start.
                yield line.removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        fault = f"byte 0x{error.object[error.start]:02X} is not {error.encoding.upper()}"
        raise UnreadableFileError(f"after line {number}: {fault}; save the file as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise UnreadableFileError(f"cannot be read: {reason}") from None


def _as_text(file: io.BufferedReader) -> io.TextIOWrapper:
    data: Any = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_SIGNATURE) else file
    start = data.peek(8)[:8]
    for signature, name in _OTHER_FORMATS.items():
        if start.startswith(signature):
            raise UnreadableFileError(f"it is {name}. Export it as CSV, plain or gzipped")
    return io.TextIOWrapper(data, webencodings.decode(start, "utf-8")[1].name)


def table_rows(lines: Iterable[str], columns: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield each CSV row's line number and its cells in `columns`, of which the last is a time."""
    rows = read_rows(lines, columns)
    headers = (_positions(row.cells, columns) for row in islice(rows, _HEADER_WITHIN_ROWS))
    if not (positions := next(filter(None, headers), None)):
        raise UnreadableFileError(f"found no header with the columns {', '.join(columns)}")
    for _, line, row in rows:
        cells = [row[position].strip() if position < len(row) else "" for position in positions]
        # Files that were concatenated repeat their header. A row with a time cannot be one.
        if not cells[-1][:1].isdigit() and (repeated := _positions(row, columns)):
            positions = repeated
        elif any(cells):
            yield line, cells


def _positions(header: list[str], columns: Sequence[str]) -> list[int] | None:
    found, wanted = list(map(column_key, header)), list(map(column_key, columns))
    return list(map(found.index, wanted)) if set(wanted) <= set(found) else None


def iso_time(text: str) -> str:
    """Convert the time formats of warehouses to ISO 8601. The caller validates the result."""
    if _EPOCH_TIME.fullmatch(text):
        for units_per_second in (1, 1e3, 1e6, 1e9):
            if int(seconds := float(text) / units_per_second) in _EPOCH_SECONDS:
                return datetime.fromtimestamp(seconds, UTC).isoformat()
    with suppress(ValueError):
        return parse_datetime(text).isoformat()
    return text
