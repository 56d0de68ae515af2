"""When the jobs run."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

import dagster as dg

from crawl_pipeline.orchestration.jobs import MAX_TICK_SECONDS
from crawl_pipeline.orchestration.scope import WRITER_TAG, Scope
from crawl_pipeline.settings import load
from crawl_pipeline.settings.groups import ScheduleSettings
from crawl_pipeline.support.errors import SettingsError

_UNFINISHED = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
]


def tick_schedule(
    scope: Scope, job: dg.JobDefinition, variables: Mapping[str, str]
) -> dg.ScheduleDefinition:
    try:
        minutes = load(ScheduleSettings, variables).tick_minutes
    except SettingsError:
        # Each run then fails and names the variable. A location that did not load would be idle.
        minutes = 1
    is_dev = variables.get("ENVIRONMENT") == "dev"
    return dg.ScheduleDefinition(
        name=scope.name("crawl_tick_schedule"),
        description="Starts a tick, unless a recent one is still queued or running.",
        job=job,
        cron_schedule={1: "* * * * *", 60: "0 * * * *"}.get(minutes, f"*/{minutes} * * * *"),
        execution_timezone="UTC",
        execution_fn=lambda context: _tick_unless_busy(context.instance, scope),
        default_status=(
            dg.DefaultScheduleStatus.STOPPED if is_dev else dg.DefaultScheduleStatus.RUNNING
        ),
    )


def _tick_unless_busy(instance: dg.DagsterInstance, scope: Scope) -> dg.RunRequest | dg.SkipReason:
    now, limit = datetime.now(UTC), timedelta(seconds=MAX_TICK_SECONDS)
    # Any older run is dead. One from far ahead was started before the clock was set back.
    recent = dg.RunsFilter(
        job_name=scope.name("crawl_tick"),
        tags=scope.tag(WRITER_TAG),
        statuses=_UNFINISHED,
        created_after=now - limit,
        created_before=now + limit,
    )
    for record in instance.get_run_records(recent, limit=1):
        run = record.dagster_run
        return dg.SkipReason(f"The tick in run {run.run_id} is still {run.status.value}.")
    return dg.RunRequest()


def prune_schedule(scope: Scope, job: dg.JobDefinition) -> dg.ScheduleDefinition:
    return dg.ScheduleDefinition(
        name=scope.name("prune_history_schedule"),
        description="Prunes the history once an hour.",
        job=job,
        cron_schedule="37 * * * *",
        execution_timezone="UTC",
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
