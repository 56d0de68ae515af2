"""Sending jobs in batches, and marking each batch once it is acknowledged."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

from crawl_pipeline.contracts.items import KINDS, Kind
from crawl_pipeline.features.findings import Findings
from crawl_pipeline.planning.items import Items
from crawl_pipeline.queues import CountedQueue, Refusals
from crawl_pipeline.queues.resends import Resends
from crawl_pipeline.state.last_tick import LastTick
from crawl_pipeline.support.errors import ExpectedError, SendingStoppedError, ServiceError
from crawl_pipeline.tick.backends import Backends
from crawl_pipeline.tick.batches import Batch, batches
from crawl_pipeline.tick.plan import TickPlan

# At most this many batches are sent and not yet marked, which bounds the repeats after a crash.
MAX_IN_FLIGHT = 2
# Live articles go first. If their topic is slow, pages start beside them after this long.
HEAD_START_SECONDS = 2.0


@dataclass
class Delivery:
    acknowledged: Items = field(default_factory=lambda: {kind: [] for kind in KINDS})
    unmarked: Counter[Kind] = field(default_factory=Counter)
    # Jobs that were never acknowledged, although a request with them was sent and not refused.
    maybe_arrived: Counter[Kind] = field(default_factory=Counter)
    failures: dict[Kind, ServiceError] = field(default_factory=dict)
    resends: Resends = field(default_factory=Resends)
    # Set if a pause or a cap stopped the run part way.
    stopped: SendingStoppedError | None = None


def publish_and_mark(plan: TickPlan, backends: Backends, findings: Findings) -> Delivery:
    """Send the plan. Each queue stops at its first failure, and the other goes on.

    A batch that is already in flight is still awaited, and marked if it is acknowledged.
    """
    delivery = Delivery()
    pending = {
        kind: batches(kind, decisions, backends.settings.plan, backends.clock)
        for kind, decisions in plan.decisions.items()
        if decisions.sending_order
    }
    # With nothing due, Google's client is not even imported.
    if not pending:
        return delivery
    try:
        queue = backends.queue.open(backends.run_id, delivery.resends)
    except ExpectedError:
        _record_failed_attempt(list(pending), plan, backends)
        raise
    try:
        _Sender(pending, queue, backends, delivery).run()
    finally:
        backends.meter.write_breakdown(plan.options.kind)
        try:
            queue.close()
        except ServiceError as error:
            # The queue had acknowledged each job before it was marked, so nothing is lost.
            findings.warnings.append(str(error))
    return delivery


def _record_failed_attempt(kinds: list[Kind], plan: TickPlan, backends: Backends) -> None:
    """A queue that cannot be opened takes nothing either, and the run then has no report."""
    if plan.options.covers_everything:
        with suppress(ServiceError):
            at_ms = plan.planned_at_ms
            LastTick.change(backends.store, lambda last: last.with_failed_attempt(kinds, at_ms))


class _Sender:
    def __init__(
        self,
        pending: dict[Kind, Iterator[Batch]],
        queue: CountedQueue,
        backends: Backends,
        delivery: Delivery,
    ) -> None:
        self._pending, self._queue, self._backends = pending, queue, backends
        self._delivery = delivery
        self._pages_start_at = time.monotonic() + HEAD_START_SECONDS
        # Live articles send one batch at a time, so their failure always leaves room for pages.
        self._max_in_flight: dict[Kind, int] = {"live_articles": 1, "pages": 1}
        self._failed_batches = 0
        self._in_flight: dict[Future[None], Kind] = {}
        self._counting = threading.Lock()

    def run(self) -> None:
        # Ctrl-C and Dagster's cancellation arrive in this thread, which alone starts batches.
        with ThreadPoolExecutor(MAX_IN_FLIGHT, "publish") as pool:
            while self._pending or self._in_flight:
                for kind in self._max_in_flight:
                    while self._may_start(kind):
                        if batch := next(self._pending[kind], None):
                            self._in_flight[pool.submit(self._send, batch)] = kind
                        else:
                            del self._pending[kind]
                # A wait with no timeout can sleep through a signal when other threads run.
                for finished in wait(self._in_flight, 0.1, FIRST_COMPLETED).done:
                    self._settle(finished)

    def _may_start(self, kind: Kind) -> bool:
        busy = list(self._in_flight.values())
        is_behind_articles = "live_articles" in busy and time.monotonic() < self._pages_start_at
        return (
            kind in self._pending
            and not is_behind_articles
            and busy.count(kind) < self._max_in_flight[kind]
            and len(busy) + self._failed_batches < MAX_IN_FLIGHT
        )

    def _send(self, batch: Batch) -> None:
        kind, items, jobs = batch
        may_have_arrived = threading.Event()
        try:
            self._queue.publish(kind, jobs, partial(self._attempt, batch, may_have_arrived))
        except ServiceError:
            if may_have_arrived.is_set():
                with self._counting:
                    self._delivery.maybe_arrived[kind] += len(items)
            raise
        with self._counting:
            self._delivery.acknowledged[kind] += items
        try:
            # Use the current time, so that a tick that was frozen never moves a marker back.
            self._backends.store.mark([item.key for item in items], self._backends.clock())
        except ServiceError:
            with self._counting:
                self._delivery.unmarked[kind] += len(items)
            raise

    @contextmanager
    def _attempt(
        self, batch: Batch, may_have_arrived: threading.Event, refusals: Refusals
    ) -> Iterator[None]:
        """Wrap each request, including a retry.

        It confirms the lease. `Meter.attempt` then checks the pause and the cap, and counts the
        jobs in the ledger.
        """
        self._backends.lease.confirm()
        with self._backends.meter.attempt(batch.kind, batch.items, refusals):
            try:
                yield
            except Exception as error:
                if not isinstance(error, refusals):
                    may_have_arrived.set()
                raise

    def _settle(self, finished: "Future[None]") -> None:
        kind = self._in_flight.pop(finished)
        try:
            finished.result()
        except ServiceError as error:
            if isinstance(error, SendingStoppedError):
                self._delivery.stopped = error
            else:
                self._delivery.failures.setdefault(kind, error)
            self._pending.pop(kind, None)
            # A failed batch may have arrived, and has no markers. It keeps its place among those in
            # flight, so that the limit on repeated jobs still holds.
            self._failed_batches += 1
        else:
            # The small first batch showed that marking works, so pages may go at full speed.
            if kind == "pages":
                self._max_in_flight[kind] = MAX_IN_FLIGHT
