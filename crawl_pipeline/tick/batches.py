"""From the items that are to go, to encoded batches of jobs."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from crawl_pipeline.contracts.items import Item, Kind, article_job, page_job
from crawl_pipeline.contracts.publisher_list import MAX_JOB_BYTES
from crawl_pipeline.settings import Settings
from crawl_pipeline.support.clock import Clock, timestamp

# While jobs can be sent but not marked, each tick repeats a topic's first batch, and no more.
FIRST_BATCH_JOBS = 50
BATCH_JOBS = 500


class Batch(NamedTuple):
    kind: Kind
    items: list[Item]
    jobs: list[bytes]


def batches(kind: Kind, items: list[Item], settings: Settings, clock: Clock) -> Iterator[Batch]:
    """Encode a batch only when it is wanted, so that memory does not grow with what is due."""
    window, is_legacy = settings.worker_window_minutes(kind), settings.legacy_job_fields
    for start, end in pairwise([0, *range(FIRST_BATCH_JOBS, len(items), BATCH_JOBS), len(items)]):
        chunk = items[start:end]
        if kind == "pages":
            jobs = [page_job(item, window if is_legacy else None) for item in chunk]
        else:
            enqueued_at = timestamp(clock())
            jobs = [article_job(item, enqueued_at, window, legacy=is_legacy) for item in chunk]
        yield from _within_byte_limit(Batch(kind, chunk, jobs))


def _within_byte_limit(batch: Batch) -> Iterator[Batch]:
    kind, items, jobs = batch
    if len(jobs) == 1 or sum(map(len, jobs)) <= MAX_JOB_BYTES:
        yield batch
    else:
        half = len(jobs) // 2
        yield from _within_byte_limit(Batch(kind, items[:half], jobs[:half]))
        yield from _within_byte_limit(Batch(kind, items[half:], jobs[half:]))
