"""Works out each day's record, from the ledger and from what Dagster has already recorded."""

from dataclasses import replace
from datetime import date, timedelta
from typing import Any

import dagster as dg

from crawl_pipeline.diagnostics.spend import SpendQuery, spend_report
from crawl_pipeline.orchestration.assets import queue_key
from crawl_pipeline.orchestration.scope import Scope
from crawl_pipeline.orchestration.spend_record import DayRecord, surface_table
from crawl_pipeline.state.ledger import UNATTRIBUTED
from crawl_pipeline.support.clock import DAY_MS, SECOND_MS, midnight_ms, to_date, to_datetime
from crawl_pipeline.support.wording import printable
from crawl_pipeline.tick.backends import Backends
from crawl_pipeline.tick.batches import BATCH_JOBS
from crawl_pipeline.tick.publish import MAX_IN_FLIGHT
from crawl_pipeline.tick.spending import caps_of

# Each run checks the records of this many days before today.
_RECENT_DAYS = 31


class SpendHistory:
    """It only reads. The asset writes the records that it returns."""

    def __init__(self, scope: Scope, backends: Backends, instance: dg.DagsterInstance) -> None:
        self._asset = dg.AssetKey(scope.name("crawl_spend"))
        self._ticks = queue_key(scope, "pages")
        self._instance = instance
        self._store = backends.store
        self._caps = caps_of(backends.settings.spend)
        self._price = backends.settings.spend.price_per_1000
        # The clock is read once, so that a run that crosses midnight has one today.
        self._now_ms = backends.clock()
        self.today = to_date(self._now_ms)

    def metadata(self, day: date) -> dict[str, Any]:
        """The asset's page shows only today's record, so that record includes yesterday."""
        yesterday = self._new_record(day - timedelta(days=1)) if day == self.today else None
        return self._new_record(day).to_metadata(yesterday)

    def outdated_days(self) -> list[date]:
        """Return the recent days before today whose record is missing, unfinished or unpriced."""
        days = {self.today - timedelta(days=back) for back in range(1, _RECENT_DAYS + 1)}
        # After an outage of any length, the latest record is of the day that was left unfinished.
        if (latest := self._latest(dg.AssetRecordsFilter(self._asset))) and latest.partition:
            days.add(date.fromisoformat(latest.partition))
        return [day for day in sorted(days) if day < self.today and self._is_outdated(day)]

    def _is_outdated(self, day: date) -> bool:
        stored = self._stored_record(day)
        return self._updated(stored) != stored

    def _new_record(self, day: date) -> DayRecord:
        record = self._updated(self._stored_record(day))
        if day >= self.today or record.jobs is None:
            return record
        # The ledger keeps no caps, but the day's last tick recorded its own, if it is still kept.
        of_day = dg.AssetRecordsFilter(
            self._ticks,
            after_timestamp=midnight_ms(day) / SECOND_MS,
            before_timestamp=(midnight_ms(day) + DAY_MS) / SECOND_MS,
        )
        last_tick = self._latest(of_day)
        return replace(record, cap=_values(last_tick).get("cap_today")) if last_tick else record

    def _updated(self, stored: DayRecord) -> DayRecord:
        has_ended = stored.day < self.today
        price = stored.price if has_ended and stored.price is not None else self._price
        counted = self._ledger_record(stored.day, price)
        cap = stored.cap if has_ended else counted.cap
        if counted.detail > stored.detail or _was_refunded(stored, counted):
            return replace(counted, cap=cap)
        # Once Redis has lost a day, Dagster has its only record, so a poorer one never replaces it.
        record = replace(stored.at_price(price), cap=cap)
        if counted.jobs == stored.jobs:
            return replace(record, is_complete=counted.is_complete, as_of=counted.as_of)
        return record

    def _stored_record(self, day: date) -> DayRecord:
        """A day that was never recorded reads as one whose jobs are unknown."""
        latest = self._latest(dg.AssetRecordsFilter(self._asset, [str(day)]))
        return DayRecord.from_metadata(day, _values(latest) if latest else {}, self._price)

    def _ledger_record(self, day: date, price: float | None) -> DayRecord:
        has_ended = day < self.today
        as_of = None if has_ended else f"{to_datetime(self._now_ms):%H:%M} UTC"
        query = SpendQuery(day, day, by_day=False, dimension="surface")
        report = spend_report(self._store, self._caps, query, self._now_ms)
        cap = None if has_ended else report["cap_today"]
        if report["unknown_days"]:
            return DayRecord(day, has_ended, as_of, cap=cap)
        rows = [(printable(row["name"]), row["jobs"]) for row in report["rows"]]
        notes = ["A page on several surfaces is split equally between them.", *report["warnings"]]
        if report["ledger_began"]:
            notes.append(f"The ledger began at {report['ledger_began']}.")
        return DayRecord(
            day,
            has_ended,
            as_of,
            jobs=report["jobs"],
            unattributed=dict(rows).get(UNATTRIBUTED, 0),
            price=price,
            cap=cap,
            by_surface=surface_table(rows, price),
            note=" ".join(notes),
        )

    def _latest(self, wanted: dg.AssetRecordsFilter) -> dg.AssetMaterialization | None:
        records = self._instance.fetch_materializations(wanted, limit=1).records
        return records[0].asset_materialization if records else None


def _was_refunded(stored: DayRecord, counted: DayRecord) -> bool:
    """A record may include batches in flight, and the ledger takes back any that is refused."""
    if stored.jobs is None or counted.jobs is None:
        return False
    return 0 < stored.jobs - counted.jobs <= min(stored.unattributed, MAX_IN_FLIGHT * BATCH_JOBS)


def _values(event: dg.AssetMaterialization) -> dict[str, Any]:
    # The value of a table is the table itself, so each of these can be written again.
    return {name: entry.value for name, entry in event.metadata.items()}
