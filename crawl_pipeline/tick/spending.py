"""Counting a run's jobs in the ledger, and stopping it at a cap or a pause."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from itertools import chain

from crawl_pipeline.contracts.items import KINDS, Kind, shared_by_surface
from crawl_pipeline.features.protocol import RunKind
from crawl_pipeline.planning.addresses import count_by_site
from crawl_pipeline.planning.allowance import Allowance, Caps
from crawl_pipeline.planning.items import Item, Items
from crawl_pipeline.queues import Refusals
from crawl_pipeline.settings.groups import SpendSettings
from crawl_pipeline.state.ledger import (
    UNATTRIBUTED,
    DamagedLedgerError,
    Dimension,
    Ledger,
    Totals,
)
from crawl_pipeline.state.stops import Pause, read_pause
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import DAY_MS, Clock, timestamp, to_date
from crawl_pipeline.support.errors import SendingStoppedError, ServiceError
from crawl_pipeline.support.wording import counted, printable


class PausedError(SendingStoppedError):
    def __init__(self, pause: Pause, consequence: str = "") -> None:
        super().__init__(f"{pause} {consequence}".strip())
        self.pause = pause


class NoRoomError(SendingStoppedError):
    """A forced run or a backfill needs more jobs than are left under the cap."""

    def __init__(self, message: str, jobs_left: int) -> None:
        super().__init__(message)
        self.jobs_left = jobs_left


@dataclass(frozen=True)
class Today:
    """The ledger's figures for the UTC day so far."""

    jobs: int
    # The time from which the count is known: midnight, or the start of a new ledger.
    counted_from: str
    cap: int | None
    is_pro_rata: bool
    by_queue: dict[Kind, int]
    # Largest first. The jobs of a crashed or unfinished run are in the row `unattributed`.
    by_surface: dict[str, float]

    def __str__(self) -> str:
        text = f"{counted(self.jobs, 'job')} since {self.counted_from}"
        if self.cap is None:
            return text
        noun = "pro rata cap" if self.is_pro_rata else "cap"
        return f"{text}, of a {noun} of {self.cap:,}"


@dataclass
class _Tally:
    """What a run sent on one day. An item is listed once for each attempt."""

    items: Items = field(default_factory=lambda: {kind: [] for kind in KINDS})
    unacknowledged: int = 0
    # Jobs that were sent without being counted first, because the ledger could not be written and
    # no cap is set.
    unreserved: int = 0
    last_ms: int = 0


def caps_of(settings: SpendSettings) -> Caps:
    return Caps(settings.max_jobs_per_day, settings.max_jobs_per_month, settings.billing_day)


class Meter:
    """One run's use of the ledger. Threads may share it.

    With a cap, totals that cannot be used stop the run. Any other fault is only a warning.
    """

    def __init__(self, store: StateStore, caps: Caps, clock: Clock) -> None:
        self.warning: str | None = None
        self.ledger = Ledger(store)
        self._store, self._caps, self._clock = store, caps, clock
        self._has_cap = bool(caps.per_day or caps.per_month)
        self._tallies: defaultdict[date, _Tally] = defaultdict(_Tally)
        self._lock = threading.Lock()

    def open_day(self, *, stop_if_capped: bool) -> None:
        """Record that the scheduler ran today, so that a day with no jobs is a known zero."""
        now_ms = self._clock()
        with self._ledger_errors(stop_if_capped=stop_if_capped):
            if to_date(now_ms) not in self.ledger.totals(now_ms).days:
                self.ledger.add(0, now_ms)

    def allowance(self) -> Allowance | None:
        """Return what is left under the caps today, or None if no cap is set."""
        if not self._has_cap:
            return None
        now_ms = self._clock()
        with self._ledger_errors(stop_if_capped=True):
            totals = self.ledger.totals(now_ms)
        return self._caps.allowance(totals.days, totals.start_ms, now_ms)

    def today(self) -> Today | None:
        """Return None if the ledger cannot be read."""
        with self._ledger_errors():
            return self.read_today()
        return None

    def read_today(self) -> Today:
        now_ms = self._clock()
        totals, day = self.ledger.totals(now_ms), to_date(now_ms)
        allowance = self._caps.allowance(totals.days, totals.start_ms, now_ms)
        try:
            rows = self.ledger.breakdown(day).rows
        except DamagedLedgerError as error:
            rows, self.warning = {}, str(error)
        jobs, by_queue = totals.days.get(day, 0), rows.get("queue", {})
        by_surface = Counter(rows.get("surface", {}))
        if (unattributed := jobs - round(sum(by_queue.values()))) > 0:
            by_surface[UNATTRIBUTED] = unattributed
        return Today(
            jobs=jobs,
            counted_from=timestamp(max(totals.start_ms, now_ms - now_ms % DAY_MS)),
            cap=allowance.cap if allowance else None,
            is_pro_rata=bool(allowance and allowance.is_pro_rata),
            # A queue's count can exceed the total only if the totals' key was deleted today.
            by_queue={kind: min(jobs, round(by_queue.get(kind, 0))) for kind in KINDS},
            by_surface={printable(name): round(n, 2) for name, n in by_surface.most_common()},
        )

    @contextmanager
    def attempt(self, kind: Kind, items: list[Item], refusals: Refusals) -> Iterator[None]:
        """Count the jobs before they are sent, so that a crash never leaves the total too low.

        `refusals` are the errors which prove that no job arrived. They undo the count.
        """
        with self._lock:
            now_ms = self._clock()
            if pause := read_pause(self._store, now_ms):
                raise PausedError(pause)
            is_reserved = self._reserve(len(items), now_ms)
        is_refused, is_acknowledged = False, False
        try:
            yield
            is_acknowledged = True
        except refusals:
            is_refused = True
            raise
        finally:
            with self._lock:
                if not is_refused:
                    tally = self._tallies[to_date(now_ms)]
                    tally.items[kind] += items
                    tally.unacknowledged += 0 if is_acknowledged else len(items)
                    tally.unreserved += 0 if is_reserved else len(items)
                    tally.last_ms = now_ms
                elif is_reserved:
                    with self._ledger_errors():
                        self.ledger.add(-len(items), now_ms)

    def write_breakdown(self, run_kind: RunKind) -> None:
        for day, tally in self._tallies.items():
            with self._ledger_errors():
                if tally.unreserved:
                    self.ledger.add(tally.unreserved, tally.last_ms)
                self.ledger.add_breakdown(day, _rows(tally.items, run_kind), tally.unacknowledged)
        self._tallies.clear()

    def _reserve(self, jobs: int, now_ms: int) -> bool:
        with self._ledger_errors(stop_if_capped=True):
            self.ledger.add(jobs, now_ms, partial(self._check_cap, jobs, now_ms))
            return True
        return False

    def _check_cap(self, jobs: int, now_ms: int, totals: Totals) -> None:
        allowance = self._caps.allowance(totals.days, totals.start_ms, now_ms)
        if allowance and jobs > allowance.left:
            raise SendingStoppedError(
                f"Sending stopped at today's cap of {counted(allowance.cap, 'job')}: "
                f"{allowance.spent:,} are counted, and the next batch has {jobs:,}."
            )

    @contextmanager
    def _ledger_errors(self, *, stop_if_capped: bool = False) -> Iterator[None]:
        try:
            yield
        except SendingStoppedError:
            raise
        except ServiceError as error:
            if stop_if_capped and self._has_cap:
                raise ServiceError(
                    f"A cap is set and the ledger cannot be used, so nothing can be sent. {error}"
                ) from None
            self.warning = f"The ledger cannot be used, so `spend` may miss these jobs. {error}"


def _rows(sent: Items, run_kind: RunKind) -> dict[Dimension, dict[str, float]]:
    by_queue: dict[str, float] = {kind: len(items) for kind, items in sent.items() if items}
    items = list(chain.from_iterable(sent.values()))
    return {
        "queue": by_queue,
        "run": {run_kind: sum(by_queue.values())},
        "surface": shared_by_surface(Counter([item.context_set for item in items])),
        "host": dict(count_by_site([item.url for item in items])),
    }
