"""Checks of local mode's SQLite file and outbox. They create no file."""

import os
import shutil
from collections.abc import Generator, Iterator
from pathlib import Path

from crawl_pipeline.contracts.items import KINDS
from crawl_pipeline.queues import describe_queue
from crawl_pipeline.queues.outbox import outbox_path
from crawl_pipeline.settings.groups import QueueSettings
from crawl_pipeline.settings.store import StoreSettings
from crawl_pipeline.state.lease import lease_holder
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.checks import Check, failed, ok, warning

# About half a day of run history, at one run a minute.
_LOW_DISK_BYTES = 100_000_000


def check_sqlite(store: StateStore, settings: StoreSettings) -> Generator[Check, None, bool]:
    home = settings.crawl_pipeline_home
    # Read any key. That raises if the file is damaged, or is from a newer release.
    lease_holder(store)
    files = home / "new-file", *home.glob("*markers.sqlite3")
    check = _writable("sqlite", store.description, *files)
    yield check
    return check.status != "failed"


def check_outbox(settings: QueueSettings) -> Iterator[Check]:
    paths = [outbox_path(settings, kind) for kind in KINDS]
    yield _writable("outbox", f"The {describe_queue(settings)}, which no worker reads,", *paths)


def _writable(name: str, description: str, *files: Path) -> Check:
    for file in files:
        nearest = next(path for path in (file, *file.parents) if os.path.lexists(path))
        is_right_kind = nearest.is_file() if nearest == file else nearest.is_dir()
        if not is_right_kind or not os.access(nearest, os.W_OK):
            return failed(
                name, f"Cannot write to {nearest}. Fix that, or change CRAWL_PIPELINE_HOME."
            )
    if (free := shutil.disk_usage(nearest).free) < _LOW_DISK_BYTES:
        message = f"{description} has {free / 1e6:,.0f} MB of disk left. Free some."
        return warning(name, message) if free else failed(name, message)
    return ok(name, f"{description} can be written.")
