"""The ledger: how many jobs were sent on each UTC day.

The totals of all days are one small record, raised before each attempt to send. It has no expiry,
so that a Redis that evicts expiring keys cannot reset a cap. Each day also has a breakdown, which
a run adds to once, at its end. After a crash the total is therefore ahead of the breakdown.
"""

import uuid
from calendar import monthrange
from collections.abc import Callable, Mapping
from datetime import date
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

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


class DamagedLedgerError(ServiceError):
    """A record of the ledger cannot be understood. It is never overwritten."""


class _Record(BaseModel):
    version: Literal[1]
    # Makes each write unique, which `StateStore.update` needs to recognise its own.
    write_id: str = ""


Record = TypeVar("Record", bound=_Record)


class Totals(_Record):
    # The time of the first record. What was sent before it is unknown.
    start_ms: Annotated[int, Field(lt=YEAR_9999_MS)]
    days: dict[date, NonNegativeInt]

    def on_other_days_of_month(self, today: date) -> int:
        """Later days count too: they have jobs if the clock was set back."""
        month = range(1, monthrange(today.year, today.month)[1] + 1)
        return sum(self.days.get(today.replace(day=n), 0) for n in month if n != today.day)


class Breakdown(_Record):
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
        # A run adds to the totals for each batch, so it avoids decoding what it has just encoded.
        self._last_encoded: dict[bytes, Totals] = {}

    def totals(self, now_ms: int) -> Totals:
        """With no ledger yet, return an empty one that starts now."""
        return self._totals(self._store.get_many([LEDGER_KEY])[0], now_ms)

    def breakdown(self, day: date) -> Breakdown:
        return self._breakdown(self._store.get_many([breakdown_key(day)])[0], day)

    def add(self, jobs: int, now_ms: int, check: Callable[[Totals], None] | None = None) -> None:
        """Add to the day's total. Atomically with that, `check` may refuse by raising."""
        today = to_date(now_ms)

        def change(stored: bytes | None) -> bytes:
            totals = self._totals(stored, now_ms)
            if check:
                check(totals)
            # By count and not by age, so that a clock far ahead cannot erase the history.
            while today not in totals.days and len(totals.days) > KEPT_DAYS:
                del totals.days[min(totals.days)]
            totals.days[today] = max(0, totals.days.get(today, 0) + jobs)
            self._last_encoded = {(encoded := _encoded(totals)): totals}
            return encoded

        self._store.update(LEDGER_KEY, change)

    def add_breakdown(
        self, day: date, rows: Mapping[Dimension, Mapping[str, float]], unacknowledged: int
    ) -> None:
        def change(stored: bytes | None) -> bytes:
            breakdown = self._breakdown(stored, day)
            breakdown.unacknowledged += unacknowledged
            for dimension, added in rows.items():
                _merge(breakdown.rows.setdefault(dimension, {}), added)
            return _encoded(breakdown)

        self._store.update(breakdown_key(day), change, (KEPT_DAYS + 1) * DAY_MS)

    def _totals(self, stored: bytes | None, now_ms: int) -> Totals:
        if stored is None:
            return Totals(version=1, start_ms=now_ms, days={})
        totals = self._last_encoded.pop(stored, None) or self._decoded(Totals, LEDGER_KEY, stored)
        totals.start_ms = min(totals.start_ms, now_ms)
        return totals

    def _breakdown(self, stored: bytes | None, day: date) -> Breakdown:
        if stored is None:
            return Breakdown(version=1, rows={}, unacknowledged=0)
        return self._decoded(Breakdown, breakdown_key(day), stored)

    def _decoded(self, model: type[Record], key: str, stored: bytes) -> Record:
        try:
            return model.model_validate_json(stored)
        except ValidationError:
            raise DamagedLedgerError(
                f"The ledger's key {key} in {self._store.description} is damaged, or a newer "
                "crawl-pipeline wrote it. Upgrade, restore the key, or delete it to count afresh."
            ) from None


def _encoded(record: _Record) -> bytes:
    record.write_id = uuid.uuid4().hex
    return record.model_dump_json().encode()


def _merge(rows: dict[str, float], added: Mapping[str, float]) -> None:
    """A name keeps its row all day, so every named row is exact. The largest get a row first."""
    for name in sorted(added, key=added.__getitem__, reverse=True):
        row = name[:MAX_NAME_CHARACTERS]
        if row not in rows and len(rows) >= MAX_ROWS:
            row = OTHERS
        rows[row] = rows.get(row, 0) + added[name]
