"""Noticing that the disk of the run history is full."""

import os
import shutil
from pathlib import Path

from crawl_pipeline.support.errors import ServiceError

# No tick starts with less, so that the job `prune_history` still has room to be recorded.
MIN_FREE_BYTES = 1_000_000


def full_disk_error(folder: Path | None) -> ServiceError | None:
    if folder is None:
        return None
    existing = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    usage = shutil.disk_usage(existing)
    # A read-only place also has no free space, but that is a bad setting and not a full disk.
    if usage.free >= MIN_FREE_BYTES or not usage.total or not os.access(existing, os.W_OK):
        return None
    return ServiceError(
        f"The disk that holds the run history in {folder} is full. Make room on it, or keep fewer "
        "runs: HISTORY_KEEP_HOURS=1 crawl-pipeline prune"
    )
