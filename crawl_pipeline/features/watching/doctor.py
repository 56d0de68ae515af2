"""What `doctor` and `explain` show: whether workers write their keys where the markers are."""

from collections.abc import Iterator, Mapping
from typing import Any

from crawl_pipeline.contracts.items import KINDS, Kind
from crawl_pipeline.features.inspection import DoctorInputs, Explained, Inspector
from crawl_pipeline.features.watching.activity import (
    KEY_PREFIXES,
    read_worker_keys,
    valid_times,
)
from crawl_pipeline.features.watching.settings import WatchingSettings
from crawl_pipeline.support.checks import Check, guarded, ok, sample, skipped, unchecked, warning
from crawl_pipeline.support.clock import HOUR_MS, duration, minutes_to_ms, timestamp
from crawl_pipeline.support.errors import AccessDeniedError, ServiceError
from crawl_pipeline.support.wording import counted


class WatchingDiagnostics(Inspector):
    title = "Watching the workers"

    def __init__(self, settings: WatchingSettings) -> None:
        self._settings = settings

    def explain(self, entry: dict[str, Any], asked: Explained) -> None:
        if not self._settings.is_on():
            return
        item = asked.item
        kind: Kind = "pages" if item.corpus_item is None else "live_articles"
        try:
            (taken,) = valid_times(read_worker_keys(asked.store, kind, [item]).times, asked.now_ms)
            entry["last_fetched"] = None if taken is None else timestamp(taken)
        except ServiceError as error:
            entry["why"] += f" The workers' keys cannot be read: {error}"

    def explain_fields(self, entry: Mapping[str, Any], ascii_only: bool) -> dict[str, str]:
        if "last_fetched" not in entry:
            return {}
        return {"Last fetched": entry["last_fetched"] or "no record"}

    def doctor(self, found: DoctorInputs) -> Iterator[Check]:
        yield from guarded("workers", _check_workers(found, self._settings))


def _check_workers(found: DoctorInputs, settings: WatchingSettings) -> Iterator[Check]:
    store, items = found.store, found.items
    if store is None or items is None:
        yield skipped("workers")
        return
    try:
        keys = [read_worker_keys(store, kind, sample(items[kind])) for kind in KINDS]
    except AccessDeniedError:
        patterns = " ".join(f"~{prefix}*" for kind in KINDS for prefix in KEY_PREFIXES[kind])
        yield unchecked(
            "workers", f"the ACL hides their keys, which WORKER_WATCH reads. Allow {patterns}"
        )
    else:
        yield _judge([ms for of in keys for ms in of.times], found.now_ms, settings)


def _judge(values: list[float | None], now_ms: int, settings: WatchingSettings) -> Check:
    name, sampled = "workers", counted(len(values), "sampled item")
    if times := [ms for ms in valid_times(values, now_ms) if ms is not None]:
        quiet_ms = max(0, now_ms - max(times))
        seen = f"Seen on {len(times):,} of {sampled}, last {duration(quiet_ms)} ago."
        if quiet_ms <= max(HOUR_MS, 2 * minutes_to_ms(settings.plan.page_refresh_minutes)):
            return ok(name, seen)
        return warning(name, f"{seen} If jobs went out since, check that they run and accept them.")
    if invalid_keys := len(values) - values.count(None):
        return warning(
            name,
            f"Not seen: the keys of {invalid_keys:,} of {sampled} hold no time in epoch "
            "milliseconds. Check what writes them, and its clock.",
        )
    if settings.store.job_sink == "outbox":
        return ok(name, "Not seen, as expected: jobs go to the outbox.")
    if not settings.store.redis_address:
        return ok(name, "Not seen, as expected: there is no Redis.")
    return warning(
        name,
        f"Not seen on any of {sampled}. If they have had jobs, check that they use this Redis "
        "database, and accept the jobs. Workers that read interval_minutes need "
        "LEGACY_JOB_FIELDS=true. Keys for live articles may expire, and then show only soon "
        "after a job.",
    )
