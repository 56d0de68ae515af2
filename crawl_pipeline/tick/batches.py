"""Encoding the items that are to be sent as jobs, in batches."""

import math
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from crawl_pipeline.contracts.items import Kind, article_job, page_job
from crawl_pipeline.contracts.publisher_list import MAX_JOB_BYTES
from crawl_pipeline.contracts.types import LiveArticle
from crawl_pipeline.planning.decisions import Decisions
from crawl_pipeline.planning.items import Item
from crawl_pipeline.settings.groups import PlanSettings
from crawl_pipeline.support.clock import MINUTE_MS, Clock, timestamp

# The first batch is small, because every tick pays for it again while a queue fails or its jobs
# cannot be marked.
FIRST_BATCH_JOBS = 1
BATCH_JOBS = 500


class Batch(NamedTuple):
    kind: Kind
    items: list[Item]
    jobs: list[bytes]


def batches(
    kind: Kind, decided: Decisions, settings: PlanSettings, clock: Clock
) -> Iterator[Batch]:
    """Encode a batch only when it is wanted, so that memory does not grow with what is due."""
    order, policy, is_legacy = decided.sending_order, decided.policy, settings.legacy_job_fields

    @cache
    def window(interval_ms: int) -> float:
        """The workers' window is a share of the shortest interval that the item may have next."""
        shortest_ms = min(interval_ms, policy.interval_ms, policy.floor_ms or interval_ms)
        return float(f"{shortest_ms / MINUTE_MS * settings.window_percent(kind) / 100:.15g}")

    for start, end in pairwise([0, *range(FIRST_BATCH_JOBS, len(order), BATCH_JOBS), len(order)]):
        chunk = [decided.items[index] for index in order[start:end]]
        if kind == "live_articles":
            enqueued_at, minutes = timestamp(clock()), _whole_seconds(window(policy.interval_ms))
            jobs = [
                article_job(_as_listed(item), enqueued_at, minutes, legacy=is_legacy)
                for item in chunk
            ]
        elif is_legacy:
            windows = (window(decided.cadences[index].interval_ms) for index in order[start:end])
            jobs = [page_job(p.url, p.context_set, w) for p, w in zip(chunk, windows, strict=True)]
        else:
            jobs = [page_job(page.url, page.context_set) for page in chunk]
        yield from _within_byte_limit(Batch(kind, chunk, jobs))


def _as_listed(article: Item) -> LiveArticle:
    assert article.corpus_item is not None
    return {"url": article.url, "corpus_item": article.corpus_item}


def _whole_seconds(minutes: float) -> float:
    """Round down to a number of minutes that is a whole number of seconds.

    Workers multiply it by 60 for a Redis expiry, and Redis refuses a product that is not whole.
    """
    seconds = max(1, math.floor(round(minutes * 60, 6)))
    # For example, 31 / 60 * 60 is 31.000000000000004.
    while seconds / 60 * 60 != seconds:
        seconds -= 1
    return seconds / 60


def _within_byte_limit(batch: Batch) -> Iterator[Batch]:
    kind, items, jobs = batch
    if len(jobs) == 1 or sum(map(len, jobs)) <= MAX_JOB_BYTES:
        yield batch
    else:
        half = len(jobs) // 2
        yield from _within_byte_limit(Batch(kind, items[:half], jobs[:half]))
        yield from _within_byte_limit(Batch(kind, items[half:], jobs[half:]))
