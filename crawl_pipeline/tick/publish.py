"""The third step: send jobs in batches, and mark each batch once it is acknowledged."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

from crawl_pipeline.contracts.items import KINDS, Item, Items, Kind, article_job, page_job
from crawl_pipeline.contracts.publisher_list import MAX_JOB_BYTES
from crawl_pipeline.queues import JobQueue
from crawl_pipeline.support.clock import Clock, timestamp
from crawl_pipeline.support.errors import ServiceError
from crawl_pipeline.tick.backends import Backends
from crawl_pipeline.tick.plan import TickPlan

# Their product is the most that is ever sent and not yet marked, and so what a crash repeats.
LANES = 2
BATCH_JOBS = 500


class Batch(NamedTuple):
    kind: Kind
    items: list[Item]
    jobs: list[bytes]


@dataclass
class Delivery:
    acknowledged: Items = field(default_factory=lambda: {kind: [] for kind in KINDS})
    unmarked: int = 0
    failure: ServiceError | None = None


def publish_and_mark(plan: TickPlan, backends: Backends) -> Delivery:
    to_send: Items = {kind: decisions.send for kind, decisions in plan.decisions.items()}
    # With nothing due, Google's client is not even imported.
    if not any(to_send.values()):
        return Delivery()
    pending = _batches(to_send, backends.settings.live_article_refresh_minutes, backends.clock)
    with closing(backends.open_queue()) as queue:
        return _deliver(pending, queue, backends)


def _batches(items: Items, article_refresh_minutes: float, clock: Clock) -> Iterator[Batch]:
    """Encode a batch only when it is wanted, so that memory does not grow with what is due."""
    for kind in KINDS:
        for start in range(0, len(items[kind]), BATCH_JOBS):
            chunk = items[kind][start : start + BATCH_JOBS]
            if kind == "pages":
                jobs = list(map(page_job, chunk))
            else:
                enqueued_at = timestamp(clock())
                jobs = [article_job(item, enqueued_at, article_refresh_minutes) for item in chunk]
            yield from _within_byte_limit(Batch(kind, chunk, jobs))


def _deliver(pending: Iterator[Batch], queue: JobQueue, backends: Backends) -> Delivery:
    """Stop at the first failure. A batch that is in flight then is still awaited and marked."""
    delivery = Delivery()
    turn = threading.Lock()
    stop = threading.Event()

    def send(batch: Batch) -> None:
        backends.lease.confirm()
        if stop.is_set():
            return
        queue.publish(batch.kind, batch.jobs)
        with turn:
            delivery.acknowledged[batch.kind] += batch.items
            delivery.unmarked += len(batch.items)
        # The time of the acknowledgement, so that a tick that was frozen sets no marker back.
        backends.store.mark([item.key for item in batch.items], backends.clock())
        with turn:
            delivery.unmarked -= len(batch.items)

    def lane() -> None:
        try:
            while not stop.is_set():
                with turn:
                    batch = next(pending, None)
                if batch is None:
                    return
                send(batch)
        except BaseException as error:
            stop.set()
            if not isinstance(error, ServiceError):
                raise
            delivery.failure = delivery.failure or error

    with ThreadPoolExecutor(LANES, "deliver") as pool:
        try:
            lanes = [pool.submit(lane) for _ in range(LANES)]
            # A wait with no timeout can sleep through a signal when other threads run.
            while wait(lanes, timeout=0.1).not_done:
                pass
            for finished in lanes:
                finished.result()
        finally:
            # Ctrl-C and Dagster's cancellation arrive in this thread only.
            stop.set()
    return delivery


def _within_byte_limit(batch: Batch) -> Iterator[Batch]:
    kind, items, jobs = batch
    if len(jobs) == 1 or sum(map(len, jobs)) <= MAX_JOB_BYTES:
        yield batch
    else:
        half = len(jobs) // 2
        yield from _within_byte_limit(Batch(kind, items[:half], jobs[:half]))
        yield from _within_byte_limit(Batch(kind, items[half:], jobs[half:]))
