"""Deleting old runs with their files. Dagster's own retention covers only schedule ticks."""

import shutil
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

import dagster as dg

from crawl_pipeline.settings.groups import HistorySettings

PROJECT_TAG = "crawl_pipeline/project"

_PAGE = 200
# Another project on the same instance may well have a job named prune_history.
_OUR_JOBS = {"crawl_tick": {}, "crawl_backfill": {}, "prune_history": {PROJECT_TAG: "true"}}


def prune_runs(instance: dg.DagsterInstance, settings: HistorySettings, now: datetime) -> int:
    deleted = 0
    for expired in _expired(settings, now):
        while run_ids := instance.get_run_ids(expired, limit=_PAGE):
            for run_id in run_ids:
                _delete_with_files(instance, run_id)
            deleted += len(run_ids)
    return deleted


def _expired(settings: HistorySettings, now: datetime) -> Iterator[dg.RunsFilter]:
    failed_hours = max(settings.history_keep_hours, settings.history_keep_failed_hours)
    for job_name, tags in _OUR_JOBS.items():
        for statuses, hours in (
            (
                [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.CANCELED],
                settings.history_keep_hours,
            ),
            ([dg.DagsterRunStatus.FAILURE], failed_hours),
        ):
            before = now - timedelta(hours=hours)
            yield dg.RunsFilter(
                job_name=job_name, tags=tags, statuses=statuses, created_before=before
            )


def _delete_with_files(instance: dg.DagsterInstance, run_id: str) -> None:
    # First, since deleting the events opens the run's database, and would create it again.
    instance.delete_run(run_id)
    if path_for_shard := getattr(instance.event_log_storage, "path_for_shard", None):
        for suffix in ("", "-wal", "-shm", "-journal"):
            Path(path_for_shard(run_id) + suffix).unlink(missing_ok=True)
    instance.compute_log_manager.delete_logs(prefix=[run_id])
    shutil.rmtree(Path(instance.storage_directory()) / run_id, ignore_errors=True)
