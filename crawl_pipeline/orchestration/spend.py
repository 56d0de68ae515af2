"""The asset `crawl_spend`: what the ledger counted on each UTC day. It sends nothing."""

import warnings
from contextlib import closing
from datetime import date, timedelta
from typing import Any

import dagster as dg

from crawl_pipeline.diagnostics.spend import SpendQuery, spend_report
from crawl_pipeline.orchestration.assets import queue_key
from crawl_pipeline.orchestration.jobs import MAX_TICK_SECONDS
from crawl_pipeline.orchestration.metadata import table
from crawl_pipeline.orchestration.scope import SPEND_TAG, Scope
from crawl_pipeline.state.ledger import UNATTRIBUTED
from crawl_pipeline.state.owner import require_owner
from crawl_pipeline.support.clock import DAY_MS, SECOND_MS, midnight_ms, to_date
from crawl_pipeline.support.errors import ExpectedError
from crawl_pipeline.support.wording import printable
from crawl_pipeline.tick.backends import Backends
from crawl_pipeline.tick.spending import caps_of

# No ledger is older. The offset adds today.
_DAYS = dg.DailyPartitionsDefinition(start_date="2026-01-01", timezone="UTC", end_offset=1)


def spend_asset(scope: Scope) -> dg.AssetsDefinition:
    # Users cannot act on Dagster's notice that the policy is in beta, and its version is pinned.
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        return _spend_asset(scope)


def _spend_asset(scope: Scope) -> dg.AssetsDefinition:
    @dg.asset(
        name=scope.name("crawl_spend"),
        description="The jobs sent on each UTC day, and their cost, from the ledger.",
        group_name=scope.name("spend"),
        partitions_def=_DAYS,
        # A run for each day would take the slots that ticks need.
        backfill_policy=dg.BackfillPolicy.single_run(),
    )
    def spend(context: dg.AssetExecutionContext) -> None:
        try:
            with closing(scope.backends()) as backends:
                require_owner(backends.store, backends.claim)
                for key in context.partition_keys:
                    metadata = _record(date.fromisoformat(key), backends, context.instance, scope)
                    context.add_asset_metadata(metadata, partition_key=key)
                return
        except ExpectedError as error:
            cause = str(error)
        # Outside the handler, since the UI shows chained errors.
        raise dg.Failure(cause, allow_retries=False)

    return spend


def spend_schedule(scope: Scope) -> dg.ScheduleDefinition:
    job = dg.define_asset_job(
        scope.name("record_spend"),
        [scope.name("crawl_spend")],
        description="Records a day's jobs and cost. Its runs are kept as long as the ledger.",
        tags={**scope.tag(SPEND_TAG), "dagster/max_runtime": str(MAX_TICK_SECONDS)},
        executor_def=dg.in_process_executor,
    )

    def yesterday(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        day = context.scheduled_execution_time.date() - timedelta(days=1)
        return dg.RunRequest(partition_key=str(day))

    return dg.ScheduleDefinition(
        name=scope.name("record_spend_schedule"),
        description="Records each day once it has ended, and its last tick too.",
        job=job,
        cron_schedule="10 0 * * *",
        execution_timezone="UTC",
        execution_fn=yesterday,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )


def _record(
    day: date, backends: Backends, instance: dg.DagsterInstance, scope: Scope
) -> dict[str, Any]:
    """Dagster's is the only record once Redis has lost a day, so a poorer one never replaces it."""
    of_day = dg.AssetRecordsFilter(dg.AssetKey(scope.name("crawl_spend")), [str(day)])
    earlier, metadata = _latest_metadata(instance, of_day), _metadata(day, backends)
    if _completeness(earlier) > _completeness(metadata):
        return earlier
    # The ledger keeps no caps, but that day's last tick recorded its own, if it is still kept.
    ticks = dg.AssetRecordsFilter(
        queue_key(scope, "pages"),
        after_timestamp=midnight_ms(day) / SECOND_MS,
        before_timestamp=(midnight_ms(day) + DAY_MS) / SECOND_MS,
    )
    cap = _latest_metadata(instance, ticks).get("cap_today", earlier.get("cap"))
    return metadata if cap is None else metadata | {"cap": cap}


def _latest_metadata(instance: dg.DagsterInstance, wanted: dg.AssetRecordsFilter) -> dict[str, Any]:
    records = instance.fetch_materializations(wanted, limit=1).records
    event = records[0].asset_materialization if records else None
    # The value of a table is the table itself, so each of these can be written again.
    return {name: entry.value for name, entry in event.metadata.items()} if event else {}


def _completeness(metadata: dict[str, Any]) -> tuple[float, float]:
    """More jobs are better, and then fewer whose surface is unknown."""
    return metadata.get("jobs", -1), -metadata.get(UNATTRIBUTED, 0)


def _metadata(day: date, backends: Backends) -> dict[str, Any]:
    report = _report(day, backends)
    if report["unknown_days"]:
        return {"day": f"{day}. The ledger has no record of it, so its jobs are unknown."}
    metadata = {"day": str(day), "jobs": report["jobs"]}
    if report["cost"] is not None:
        metadata["cost"] = round(float(report["cost"]), 2)
    metadata["by_surface"] = _table(report)
    if unattributed := sum(row["jobs"] for row in report["rows"] if row["name"] == UNATTRIBUTED):
        metadata[UNATTRIBUTED] = unattributed
    if day == to_date(backends.clock()):
        metadata["day"] = f"{day}, so far"
        # The asset's page shows only its latest materialization, which must not hide yesterday.
        if (earlier := _report(day - timedelta(days=1), backends))["rows"]:
            metadata["yesterday_by_surface"] = _table(earlier)
    notes = ["A page on several surfaces is split equally between them.", *report["warnings"]]
    if report["ledger_began"]:
        notes.append(f"The ledger began at {report['ledger_began']}.")
    if report["cost"] is None:
        notes.append("Set PRICE_PER_1000 to see the cost.")
    return metadata | {"note": " ".join(notes)}


def _report(day: date, backends: Backends) -> dict[str, Any]:
    settings = backends.settings.spend
    query = SpendQuery(day, day, by_day=False, dimension="surface", price=settings.price_per_1000)
    return spend_report(backends.store, caps_of(settings), query, backends.clock())


def _table(report: dict[str, Any]) -> dg.TableMetadataValue:
    rows = []
    for row in report["rows"]:
        cost = "" if row["cost"] is None else f"{row['cost']:,.2f}"
        rows.append((printable(row["name"]), f"{round(row['jobs'], 1):,.12g}", cost))
    return table(("surface", "jobs", "cost"), rows)
