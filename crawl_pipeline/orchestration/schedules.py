"""When the jobs run."""

from datetime import UTC, datetime, timedelta

import dagster as dg

from crawl_pipeline.orchestration.dagster_internals import SCHEDULE_TAG, history_folder
from crawl_pipeline.orchestration.instance.disk import full_disk_error
from crawl_pipeline.orchestration.jobs import MAX_TICK_SECONDS
from crawl_pipeline.orchestration.run_tags import requested_options
from crawl_pipeline.orchestration.scope import WRITER_TAG, Scope

_UNFINISHED = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
]


def tick_schedule(
    scope: Scope, job: dg.JobDefinition, minutes: int, is_dev: bool
) -> dg.ScheduleDefinition:
    return dg.ScheduleDefinition(
        name=scope.name("crawl_tick_schedule"),
        description="Starts a tick, unless its last one is still queued or running.",
        job=job,
        cron_schedule={1: "* * * * *", 60: "0 * * * *"}.get(minutes, f"*/{minutes} * * * *"),
        execution_timezone="UTC",
        execution_fn=lambda context: _tick_unless_busy(context.instance, scope),
        default_status=default_status(is_dev),
    )


def default_status(is_dev: bool) -> dg.DefaultScheduleStatus:
    return dg.DefaultScheduleStatus.STOPPED if is_dev else dg.DefaultScheduleStatus.RUNNING


def _tick_unless_busy(instance: dg.DagsterInstance, scope: Scope) -> dg.RunRequest | dg.SkipReason:
    if error := full_disk_error(history_folder(instance)):
        return dg.SkipReason(str(error))
    now, limit = datetime.now(UTC), timedelta(seconds=MAX_TICK_SECONDS)
    # Ignore older runs, which are dead, and runs dated far ahead by a clock that was later reset.
    recent = dg.RunsFilter(
        job_name=scope.name("crawl_tick"),
        # Count only the schedule's own runs. One launched by hand may send nothing, so the tick is
        # queued behind it and not skipped.
        tags={**scope.tag(WRITER_TAG), SCHEDULE_TAG: scope.name("crawl_tick_schedule")},
        statuses=_UNFINISHED,
        created_after=now - limit,
        created_before=now + limit,
    )
    for run in (record.dagster_run for record in instance.get_run_records(recent)):
        # A run that is re-executed by hand keeps the schedule's tag.
        if not run.parent_run_id and requested_options(run).is_real_tick:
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
