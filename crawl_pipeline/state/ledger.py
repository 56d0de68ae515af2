"""The ledger: how many jobs were sent on each UTC day.

The totals of all days are one small record, raised before each attempt to send. It has no expiry,
so that a Redis that evicts expiring keys cannot reset a cap. Each day also has a breakdown, which
a run adds to once, at its end. After a crash the total is therefore ahead of the breakdown.
"""

import uuid
from collections.abc import Callable, Mapping
from datetime import date
from typing import Annotated, Literal, Self, TypeVar

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from crawl_pipeline.state.records import Record
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import DAY_MS, YEAR_9999_MS, to_date
from crawl_pipeline.support.errors import ServiceError

LEDGER_KEY = "crawl-pipeline:ledger"
KEPT_DAYS = 400
# These bound a breakdown's size. Names past the first MAX_ROWS of a day share the row OTHERS.
MAX_ROWS = 2_000
MAX_NAME_CHARACTERS = 254
OTHERS = "(others)"
# The row for jobs in a day's total but not in its breakdown: a run crashed, or is still sending.
UNATTRIBUTED = "unattributed"

Dimension = Literal["queue", "run", "surface", "host"]
_Jobs = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Model = TypeVar("_Model", bound=BaseModel)


class DamagedLedgerError(ServiceError):
    """A record of the ledger cannot be understood. It is never overwritten."""


class Totals(Record, frozen=True):
    key = LEDGER_KEY
    title = "the ledger's totals"

    # Makes each write unique, which `StateStore.update` needs to recognise its own.
    write_id: str = ""
    # The time of the first record. What was sent before it is unknown.
    start_ms: Annotated[int, Field(lt=YEAR_9999_MS)]
    days: dict[date, NonNegativeInt]

    def adding(self, jobs: int, today: date) -> Self:
        days = self.days.copy()
        # Old days are dropped by their number and not by their age, so that a clock that is far
        # ahead cannot erase the history.
        while today not in days and len(days) > KEPT_DAYS:
            del days[min(days)]
        days[today] = max(0, days.get(today, 0) + jobs)
        return self.model_copy(update={"days": days, "write_id": uuid.uuid4().hex})

    def merged_with(self, other: Self) -> Self:
        """Each day takes the higher count."""
        latest = sorted(self.days | other.days)[-KEPT_DAYS - 1 :]
        days = {day: max(self.days.get(day, 0), other.days.get(day, 0)) for day in latest}
        start_ms = min(self.start_ms, other.start_ms)
        return self.model_copy(update={"days": days, "start_ms": start_ms, "write_id": ""})


class Breakdown(BaseModel, defer_build=True):
    version: Literal[1]
    write_id: str = ""
    # Each dimension's rows add up to the same number.
    rows: dict[Dimension, dict[str, _Jobs]]
    unacknowledged: NonNegativeInt

    @property
    def jobs(self) -> int:
        return round(sum(self.rows.get("queue", {}).values()))


def breakdown_key(day: date) -> str:
    return f"{LEDGER_KEY}:{day}"


class Ledger:
    """Every method raises a ServiceError if the store fails or a record is damaged."""

    def __init__(self, store: StateStore) -> None:
        self._store = store
        # The totals that this run last wrote. They are still known if the store loses them a moment
        # later.
        self.last_written: Totals | None = None

    def totals(self, now_ms: int) -> Totals:
        """With no ledger yet, return an empty one that starts now."""
        return self._totals(self._store.get(LEDGER_KEY), now_ms)

    def breakdown(self, day: date) -> Breakdown:
        return self._breakdown(self._store.get(breakdown_key(day)), day)

    def add(self, jobs: int, now_ms: int, check: Callable[[Totals], None] | None = None) -> None:
        """Add to the day's total. `check` runs in the same atomic step, and may raise to refuse."""

        def change(stored: bytes | None) -> Totals:
            totals = self._totals(stored, now_ms)
            if check:
                check(totals)
            return totals.adding(jobs, to_date(now_ms))

        self.last_written = Totals.update(self._store, change)

    def add_breakdown(
        self, day: date, rows: Mapping[Dimension, Mapping[str, float]], unacknowledged: int
    ) -> None:
        def change(stored: bytes | None) -> bytes:
            breakdown = self._breakdown(stored, day)
            breakdown.write_id = uuid.uuid4().hex
            breakdown.unacknowledged += unacknowledged
            for dimension, added in rows.items():
                _merge(breakdown.rows.setdefault(dimension, {}), added)
            return breakdown.model_dump_json().encode()

        self._store.update(breakdown_key(day), change, (KEPT_DAYS + 1) * DAY_MS)

    def _totals(self, stored: str | bytes | None, now_ms: int) -> Totals:
        if stored is None:
            return self.last_written or Totals(start_ms=now_ms, days={})
        return self._decoded(Totals, LEDGER_KEY, stored)

    def _breakdown(self, stored: str | bytes | None, day: date) -> Breakdown:
        if stored is None:
            return Breakdown(version=1, rows={}, unacknowledged=0)
        return self._decoded(Breakdown, breakdown_key(day), stored)

    def _decoded(self, model: type[_Model], key: str, stored: str | bytes) -> _Model:
        try:
            return model.model_validate_json(stored)
        except ValidationError:
            raise DamagedLedgerError(
                f"The ledger's key {key} in {self._store.description} is damaged, or a newer "
                "crawl-pipeline wrote it. Upgrade, restore the key, or delete it."
            ) from None


def _merge(rows: dict[str, float], added: Mapping[str, float]) -> None:
    """Add jobs to a day's rows. Once there are MAX_ROWS, new names share the row OTHERS.

    A name that has a row keeps it all day, so its figure is exact. The names with the most jobs are
    given a row first.
    """
    for name in sorted(added, key=added.__getitem__, reverse=True):
        row = name[:MAX_NAME_CHARACTERS]
        if row not in rows and len(rows) >= MAX_ROWS:
            row = OTHERS
        rows[row] = rows.get(row, 0) + added[name]
