"""Deleting old runs with their files. Dagster's own retention covers only schedule ticks."""

from collections.abc import Iterator
from datetime import datetime, timedelta

import dagster as dg

from crawl_pipeline.orchestration.dagster_internals import delete_run_with_files
from crawl_pipeline.orchestration.scope import PROJECT_TAG, WRITER_TAG, Scope
from crawl_pipeline.settings.groups import HistorySettings

_PAGE = 200


def prune_runs(
    instance: dg.DagsterInstance, scope: Scope, settings: HistorySettings, now: datetime
) -> int:
    deleted = 0
    for expired in _expired(scope, settings, now):
        while records := instance.get_run_records(expired, limit=_PAGE):
            for record in records:
                delete_run_with_files(instance, record.dagster_run.run_id)
            deleted += len(records)
    return deleted


def _expired(scope: Scope, settings: HistorySettings, now: datetime) -> Iterator[dg.RunsFilter]:
    failed_hours = max(settings.history_keep_hours, settings.history_keep_failed_hours)
    ended = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.CANCELED]
    keep = [(ended, settings.history_keep_hours), ([dg.DagsterRunStatus.FAILURE], failed_hours)]
    # Another project may well have a job of the same name, or use the tag to take turns with ours.
    writers = [(scope.name(job), WRITER_TAG) for job in ("crawl_tick", "crawl_backfill")]
    for job_name, tag in [*writers, (None, PROJECT_TAG)]:
        for statuses, hours in keep:
            before = now - timedelta(hours=hours)
            yield dg.RunsFilter(
                job_name=job_name, tags=scope.tag(tag), statuses=statuses, created_before=before
            )
