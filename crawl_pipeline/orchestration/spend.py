"""The asset `crawl_spend`: what the ledger counted on each UTC day. It sends nothing."""

import warnings
from collections.abc import Collection, Iterator
from contextlib import closing
from datetime import UTC, date, datetime
from typing import Any

import dagster as dg

from crawl_pipeline.orchestration.jobs import MAX_TICK_SECONDS
from crawl_pipeline.orchestration.scope import SPEND_TAG, Scope
from crawl_pipeline.orchestration.spend_history import SpendHistory
from crawl_pipeline.state.owner import require_owner
from crawl_pipeline.support.errors import ExpectedError

# Ledgers start in 2026, and `end_offset=1` adds a partition for today.
_FIRST_DAY = date(2026, 1, 1)
_DAYS = dg.DailyPartitionsDefinition(start_date=str(_FIRST_DAY), timezone="UTC", end_offset=1)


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
    def spend(context: dg.AssetExecutionContext) -> Iterator[Any]:
        yield from _materializations(context, scope)

    return spend


def _materializations(context: dg.AssetExecutionContext, scope: Scope) -> Iterator[object]:
    """Record the outdated days, the requested days, and then today.

    Today always comes last, because the asset's page shows only the latest materialization.
    """
    requested = list(context.partition_keys)
    records = _read_records(scope, context.instance, requested)
    *earlier, today = records
    for day in earlier:
        if day not in requested:
            yield dg.AssetMaterialization(context.asset_key, partition=day, metadata=records[day])
    for day in requested:
        context.add_asset_metadata(records[day], partition_key=day)
    yield dg.MaterializeResult()
    if requested[-1] != today:
        yield dg.AssetMaterialization(context.asset_key, partition=today, metadata=records[today])


def _read_records(
    scope: Scope, instance: dg.DagsterInstance, requested: Collection[str]
) -> dict[str, dict[str, Any]]:
    """Return the metadata of each partition to record, in order of date."""
    try:
        with closing(scope.backends()) as backends:
            require_owner(backends.store, backends.claim)
            history = SpendHistory(scope, backends, instance)
            outdated = [day for day in history.outdated_days() if day >= _FIRST_DAY]
            days = {*outdated, *map(date.fromisoformat, requested), history.today}
            return {str(day): history.metadata(day) for day in sorted(days)}
    except ExpectedError as error:
        cause = str(error)
    # Raise outside the handler, since the UI would also show the chained error.
    raise dg.Failure(cause, allow_retries=False)


def spend_schedule(scope: Scope) -> dg.ScheduleDefinition:
    job = dg.define_asset_job(
        scope.name("record_spend"),
        [scope.name("crawl_spend")],
        description="Records today's jobs and cost, and completes the days before it.",
        tags={**scope.tag(SPEND_TAG), "dagster/max_runtime": str(MAX_TICK_SECONDS)},
        executor_def=dg.in_process_executor,
    )

    def today(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        return dg.RunRequest(partition_key=str(context.scheduled_execution_time.date()))

    return dg.ScheduleDefinition(
        name=scope.name("record_spend_schedule"),
        description="Records today every hour. The first run after midnight completes yesterday.",
        job=job,
        # By five past midnight, yesterday's last tick has ended.
        cron_schedule="5 * * * *",
        execution_timezone="UTC",
        execution_fn=today,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )


def record_today(scope: Scope, instance: dg.DagsterInstance) -> None:
    """Run `record_spend` in this process, as its schedule would. A failed run raises."""
    definitions = dg.Definitions(assets=[spend_asset(scope)], schedules=[spend_schedule(scope)])
    definitions.resolve_job_def(scope.name("record_spend")).execute_in_process(
        {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
        instance,
        partition_key=str(datetime.now(UTC).date()),
    )
