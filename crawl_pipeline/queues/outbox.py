"""The queue of local mode: a file for each topic, with one job a line."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from crawl_pipeline.contracts.items import Kind
from crawl_pipeline.queues import Attempt
from crawl_pipeline.settings.groups import QueueSettings
from crawl_pipeline.support.errors import ServiceError

LOCK_TIMEOUT_SECONDS = 15.0

# JSON allows these characters inside strings, but some programs read them as line ends. So they are
# written as escapes.
_LINE_LIKE = {c.encode(): f"\\u{ord(c):04x}".encode() for c in "\u0085\u2028\u2029"}


def outbox_path(settings: QueueSettings, kind: Kind) -> Path:
    return settings.outbox_folder / f"{settings.topic(kind)}.jsonl"


class Outbox:
    def __init__(self, settings: QueueSettings) -> None:
        self._settings = settings

    def publish(self, kind: Kind, jobs: Sequence[bytes], attempt: Attempt) -> None:
        lines = b"\n".join(jobs) + b"\n"
        for character, escape in _LINE_LIKE.items():
            lines = lines.replace(character, escape)
        path = outbox_path(self._settings, kind)
        with _locked(path), path.open("a+b") as file, attempt(()):
            # A crash can leave half a line. Its job was never marked, so it is sent again.
            file.truncate(end_of_whole_lines(file))
            file.write(lines)
            file.flush()
            os.fsync(file.fileno())

    def close(self) -> None:
        """No file stays open between batches."""


def bound_outbox(folder: Path, max_bytes: int) -> int:
    """Empty each file that is larger than `max_bytes`, and return the number of bytes freed.

    The file's last whole lines, up to `max_bytes`, are kept beside it in `<name>.1`.
    """
    freed = 0
    for path in folder.glob("*.jsonl"):
        with _locked(path):
            size = path.stat().st_size
            if size <= max_bytes:
                continue
            older = path.with_name(f"{path.name}.1")
            freed += size + (older.stat().st_size if older.exists() else 0)
            older.unlink(missing_ok=True)
            with path.open("rb") as source:
                if shutil.disk_usage(folder).free > max_bytes:
                    # Copy into a new file and leave the old one unchanged, so that a reader that
                    # has it open can finish it.
                    older.touch()
                else:
                    # The disk has no room for a copy, so reuse the file: its last lines are written
                    # over its start.
                    path.rename(older)
                with older.open("r+b") as kept:
                    source.seek(size - max_bytes - 1)
                    source.readline()
                    shutil.copyfileobj(source, kept)
                    freed -= kept.truncate()
            path.unlink(missing_ok=True)
            path.touch()
    return freed


def end_of_whole_lines(file: BinaryIO) -> int:
    end = file.seek(0, os.SEEK_END)
    while end:
        start = file.seek(max(0, end - 4_096))
        if (newline := file.read(end - start).rfind(b"\n")) >= 0:
            return start + newline + 1
        end = start
    return 0


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.parent.with_suffix(".lock"), LOCK_TIMEOUT_SECONDS, poll_interval=0.002):
            yield
    except FileExistsError as error:
        raise ServiceError(
            f"The outbox failed to write {path}: {error.filename} is a file, and must be a folder. "
            "Move it away, or change CRAWL_PIPELINE_HOME."
        ) from None
    except OSError as error:
        raise ServiceError(
            f"The outbox failed to write {path}: {error.strerror or error}. "
            "Check the disk, and CRAWL_PIPELINE_HOME."
        ) from None
