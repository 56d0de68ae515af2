"""The record of the last tick. All health is read from it."""

from collections.abc import Callable, Iterable
from typing import Literal, Self

from pydantic import BaseModel, Field

from crawl_pipeline.contracts.items import KINDS, Kind
from crawl_pipeline.state.records import EpochMs, Record
from crawl_pipeline.state.store import StateStore

# Pairs of a time and a number of items, oldest first.
SizeHistory = list[tuple[int, int]]
# An error turns the queue red. A standstill does too, and also makes `status` exit 1.
Severity = Literal["warning", "error", "standstill"]


class HealthProblem(BaseModel, frozen=True, defer_build=True):
    """A check that fails on a queue. The message says what is wrong, and what to do."""

    check: str
    queue: Kind
    message: str
    severity: Severity = "error"


class MarkerCount(BaseModel, frozen=True, defer_build=True):
    """How many of a queue's items had a marker when a tick ended."""

    # It changes with the set of items, and not with their order.
    list_digest: int
    markers: int


class MarkerLoss(BaseModel, frozen=True, defer_build=True):
    """Markers that were lost in several ticks close together, and the time of the latest loss."""

    at_ms: EpochMs
    markers: int
    is_many: bool


class FailedAttempts(BaseModel, frozen=True, defer_build=True):
    """When unfiltered ticks first and last failed on a queue that has acknowledged no job since."""

    first_ms: EpochMs
    latest_ms: EpochMs


class Incident(BaseModel, frozen=True, defer_build=True):
    at_ms: EpochMs
    message: str


class LastTick(Record, frozen=True):
    key = "crawl-pipeline:heartbeat"
    title = "the record of the last tick"

    # The last tick that succeeded: when it ended, and what it sent.
    at_ms: EpochMs | None = None
    run_id: str | None = None
    pages: int = 0
    live_articles: int = 0

    # When the last unfiltered tick made its plan. A tick has served a queue if it was not paused
    # and did not fail on that queue, and `served_at_ms` has the last such time for each queue.
    planned_at_ms: EpochMs = 0
    served_at_ms: dict[Kind, EpochMs] = Field(default_factory=dict)
    # The largest numbers of pages in the last hour, and the smallest numbers of each kind of item.
    # The first field keeps the name under which it was first stored.
    list_sizes: SizeHistory = Field(default_factory=list)
    smallest_sizes: dict[Kind, SizeHistory] = Field(default_factory=dict)
    marker_counts: dict[Kind, MarkerCount] = Field(default_factory=dict)

    problems: list[HealthProblem] = Field(default_factory=list)
    # A queue's error stays until that queue acknowledges a job, whatever kind of run met the error.
    queue_errors: dict[Kind, str] = Field(default_factory=dict)
    # What to do once a queue's error is fixed. That depends on the kind of run that met it.
    queue_remedies: dict[Kind, str] = Field(default_factory=dict)
    failed_attempts: dict[Kind, FailedAttempts] = Field(default_factory=dict)
    marker_loss: MarkerLoss | None = None
    restored: Incident | None = None
    # True from the time that this record is restored until the next unfiltered tick.
    is_restored: bool = False
    # Why the last run could not save Dagster's copy.
    copy_error: str | None = None
    # Counts the changes, since a filtered or failed run makes one and leaves `planned_at_ms` alone.
    revision: int = 0

    def merged_with(self, other: Self) -> Self:
        """The record of the later tick wins."""
        return max(self, other, key=lambda r: (r.planned_at_ms, r.revision, r.model_dump_json()))

    def has_lost(self, merged: Self) -> bool:
        return merged.planned_at_ms > self.planned_at_ms

    def with_failed_attempt(self, kinds: Iterable[Kind], at_ms: int) -> Self:
        attempts = dict(self.failed_attempts)
        for kind in kinds:
            first_ms = min(attempts[kind].first_ms, at_ms) if kind in attempts else at_ms
            attempts[kind] = FailedAttempts(first_ms=first_ms, latest_ms=at_ms)
        return self.model_copy(update={"failed_attempts": attempts})

    @classmethod
    def read(cls, store: StateStore) -> Self:
        return cls._or_empty(store.get(cls.key))

    @classmethod
    def change(cls, store: StateStore, changed: Callable[[Self], Self]) -> Self:
        return cls.update(store, lambda stored: changed(cls._or_empty(stored))._revised())

    def _revised(self) -> Self:
        return self.model_copy(update={"revision": self.revision + 1})

    @classmethod
    def _or_empty(cls, stored: str | bytes | None) -> Self:
        """A missing or damaged record reads as an empty one. The next tick writes a new one."""
        last = cls.parse(stored) or cls()
        if last.at_ms is None or "served_at_ms" in last.model_fields_set:
            return last
        # A record from an earlier release has only the last successful tick, and may lack the
        # smallest sizes. Fill those in from what it does have.
        served_at_ms = dict.fromkeys(KINDS, last.planned_at_ms or last.at_ms)
        smallest = last.smallest_sizes or {"pages": last.list_sizes[-1:]}
        return last.model_copy(update={"served_at_ms": served_at_ms, "smallest_sizes": smallest})
