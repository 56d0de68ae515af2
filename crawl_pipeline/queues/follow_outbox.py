"""Following the outbox as it grows."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from crawl_pipeline.contracts.items import KINDS, Kind
from crawl_pipeline.queues.outbox import end_of_whole_lines, outbox_path
from crawl_pipeline.settings.groups import QueueSettings
from crawl_pipeline.support.errors import ServiceError

_POLL_SECONDS = 0.1


@contextmanager
def follow(settings: QueueSettings) -> Iterator[Iterator[tuple[Kind, bytes]]]:
    """Provide an endless iterator over the jobs that are written from now on."""
    with ExitStack() as stack:
        followers = {
            kind: stack.enter_context(closing(_Follower(outbox_path(settings, kind))))
            for kind in KINDS
        }

        def jobs() -> Iterator[tuple[Kind, bytes]]:
            while True:
                for kind, follower in followers.items():
                    yield from ((kind, line) for line in follower.new_lines())
                time.sleep(_POLL_SECONDS)

        yield jobs()


class _Follower:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = self._open()
        self._offset = end_of_whole_lines(self._file) if self._file else 0

    def new_lines(self) -> Iterator[bytes]:
        # Pruning replaces the file with a new one. Check for that before reading, so that the old
        # file is read to its end before we switch to the new one.
        is_replaced = self._is_replaced()
        if self._file:
            # Use a new buffer each time, since the writer may truncate and rewrite a partial line.
            with os.fdopen(os.dup(self._file.fileno()), "rb") as reader:
                reader.seek(self._offset)
                for line in reader:
                    if line.endswith(b"\n"):
                        self._offset += len(line)
                        yield line[:-1]
                    else:
                        break
        if is_replaced:
            self.close()
            self._file, self._offset = self._open(), 0

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _open(self) -> BinaryIO | None:
        try:
            return self._path.open("rb")
        except FileNotFoundError:
            return None
        except OSError as error:
            raise ServiceError(
                f"The outbox {self._path} cannot be read: {error.strerror}"
            ) from None

    def _is_replaced(self) -> bool:
        with suppress(FileNotFoundError):
            at_path = self._path.stat()
            is_same = self._file and os.path.samestat(at_path, os.fstat(self._file.fileno()))
            return not is_same or at_path.st_size < self._offset
        return False
