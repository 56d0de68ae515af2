"""Loading the publisher list."""

import logging
import os
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import Any

from crawl_pipeline.contracts.items import KINDS
from crawl_pipeline.contracts.problems import MessageValidationError, Problem, validation_error
from crawl_pipeline.contracts.publisher_list import CheckedList, check_list
from crawl_pipeline.contracts.types import PublisherList
from crawl_pipeline.planning.items import Items, items_of
from crawl_pipeline.sources import strict_json
from crawl_pipeline.sources.usual_list import check_usual_list
from crawl_pipeline.support.text_file import NO_SUCH_FILE, UnreadableFileError, decode, read_bytes
from crawl_pipeline.support.wording import counted, did_you_mean, printable

logger = logging.getLogger(__name__)

# This is enough for about two million pages in a file that is indented by two spaces.
MAX_FILE_BYTES = 512 * 1024 * 1024
_MAX_UNKNOWN_KEYS_NAMED = 5
_OUT_OF_MEMORY = (
    "ran out of memory on this list; give the process more, about 1 GB for a million pages, "
    "or shorten the list"
)


@dataclass(frozen=True)
class LoadedList:
    """A list that passed every check."""

    checked: CheckedList
    warnings: list[Problem]
    path: str | None = None
    digest: str | None = None

    @cached_property
    def items(self) -> Items:
        with errors_naming(self.path):
            return items_of(self.checked)


def load_publisher_list(path: str | os.PathLike[str]) -> PublisherList:
    """Read and validate a list file. Any fault, a missing file too, is a MessageValidationError."""
    loaded = load_list(Path(path))
    for warning in loaded.warnings:
        logger.warning("%s: %s", loaded.path, warning)
    with errors_naming(path):
        return loaded.checked.as_dicts()


def check_list_or_file(publishers: PublisherList | str | os.PathLike[str]) -> LoadedList:
    if isinstance(publishers, str | os.PathLike):
        return load_list(Path(publishers))
    return check_document(publishers)


def load_list(path: Path) -> LoadedList:
    with errors_naming(path):
        data, digest = _read(path)
        if (checked := check_usual_list(data)) and checked.urls:
            return LoadedList(checked, [], str(path), digest)
        text = decode(data)
        # Free the bytes and the text as soon as possible. For a large list, each takes hundreds of
        # megabytes.
        del data
        document = strict_json.parse(text)
        del text
        return check_document(document, str(path), digest)


def load_with_document(path: Path) -> tuple[LoadedList, Any]:
    """Return the list, and the JSON as it was written, unknown keys and all."""
    with errors_naming(path):
        data, digest = _read(path)
        text = decode(data)
        del data
        document = strict_json.parse(text)
        del text
        return check_document(document, str(path), digest), document


def _read(path: Path) -> tuple[bytes, str]:
    """Return the file's content and its SHA-256."""
    data = read_bytes(path, MAX_FILE_BYTES)
    return data, sha256(data).hexdigest()


def check_document(document: Any, path: str | None = None, digest: str | None = None) -> LoadedList:
    checked = check_list(document)
    if not checked.urls and not checked.live_articles:
        raise MessageValidationError("the list has no pages and no live articles")
    return LoadedList(checked, _warnings(document), path, digest)


def _warnings(document: dict[str, Any]) -> list[Problem]:
    """Warn of unknown top-level keys, which are often misspellings. Every tick shows these."""
    warnings = list(islice(unknown_keys(document, KINDS), _MAX_UNKNOWN_KEYS_NAMED))
    if more := len(document.keys() - KINDS) - len(warnings):
        warnings.append(Problem("", counted(more, "more unknown key"), kind="unknown_key"))
    return warnings


def unknown_keys(
    fields: dict[str, Any], known: Collection[str], prefix: str = ""
) -> Iterator[Problem]:
    for key in map(str, fields):
        if key not in known:
            message = f"unknown key, ignored{did_you_mean(key, known)}"
            yield Problem(prefix + printable(key), message, kind="unknown_key")


@contextmanager
def errors_naming(path: str | os.PathLike[str] | None) -> Iterator[None]:
    """Turn a read, validation or memory error into a validation error that names the file."""
    try:
        yield
    except UnreadableFileError as error:
        advice = "; create it, or set PUBLISHERS_PATH" if str(error) == NO_SUCH_FILE else ""
        problems = [Problem("", f"{error}{advice}")]
    except MessageValidationError as error:
        problems = error.problems
    except MemoryError as error:
        # Free the half-built list that the frames hold, since reporting needs memory too.
        traceback.clear_frames(error.__traceback__)
        problems = [Problem("", _OUT_OF_MEMORY)]
    else:
        return
    raise validation_error(problems, str(path or "")) from None
