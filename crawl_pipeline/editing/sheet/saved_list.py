"""Reads and writes the list files of `import` and `diff`."""

import errno
import json
import os
import shutil
import sys
import uuid
from pathlib import Path
from typing import Any

from crawl_pipeline.contracts.problems import MessageValidationError
from crawl_pipeline.contracts.publisher_list import check_list
from crawl_pipeline.sources import strict_json
from crawl_pipeline.sources.list_file import MAX_FILE_BYTES, LoadedList, errors_naming
from crawl_pipeline.support.errors import ServiceError, SettingsError
from crawl_pipeline.support.text_file import UnreadableFileError, decode, is_address, read_bytes

_DISK_FAULTS = {errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EFBIG}


def read_saved(path: Path | None) -> tuple[LoadedList, dict[str, Any]]:
    """Return a list and its parsed JSON.

    A tick refuses an empty list, but here it is allowed, since there may have been no import yet.
    """
    with errors_naming(path):
        try:
            text = decode(read_bytes(path, MAX_FILE_BYTES)) if path else ""
        except UnreadableFileError as error:
            # Omit the usual advice to set PUBLISHERS_PATH, which these commands do not use.
            raise MessageValidationError(str(error)) from None
        document: Any = strict_json.parse(text, _integer) if text.strip() else {"pages": []}
        return LoadedList(check_list(document), [], str(path)), document


def _integer(digits: str) -> float:
    """Keep integers exact, since `import` writes them back. int() refuses very long ones."""
    return int(digits) if len(digits) <= sys.int_info.default_max_str_digits else float(digits)


def read_replaced(path: Path | None) -> tuple[LoadedList, dict[str, Any]]:
    if is_address(path):
        raise SettingsError("--output is an address; give a local path, or one in a mounted bucket")
    if path is None or not os.path.exists(path):  # noqa: PTH110 - Path.exists() can raise.
        return read_saved(None)
    if not path.is_file():
        raise SettingsError(f"--output: {path} is not a regular file")
    try:
        return read_saved(path)
    except MessageValidationError as error:
        raise SettingsError(
            f"{error}\nIt was left as it is, since its live articles could not be kept. "
            "Fix it, or move it away."
        ) from None


def as_bytes(document: dict[str, Any]) -> bytes:
    text = json.dumps(document, indent=2, ensure_ascii=False)
    return f"{text}\n".encode(errors="backslashreplace")


def write_to_standard_output(data: bytes) -> None:
    try:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise ServiceError(f"Cannot write to standard output: {error.strerror}") from None


def write_atomically(path: Path, data: bytes) -> None:
    """Replace the file in one step, so that no tick reads half of it.

    The file keeps its permissions. If `path` is a symbolic link, its target is replaced.
    """
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        file = temporary.open("xb")
        try:
            with file:
                if target.exists():
                    shutil.copymode(target, temporary)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        failure = ServiceError if error.errno in _DISK_FAULTS else SettingsError
        raise failure(f"--output: cannot write {path}: {error.strerror}") from None
