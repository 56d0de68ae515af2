"""Deleting old runs with their files. Dagster's own retention covers only schedule ticks."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import dagster as dg

from crawl_pipeline.orchestration.dagster_internals import delete_runs_with_files
from crawl_pipeline.orchestration.scope import PROJECT_TAG, SPEND_TAG, WRITER_TAG, Scope
from crawl_pipeline.queues.outbox import bound_outbox
from crawl_pipeline.settings.groups import HistorySettings
from crawl_pipeline.state.ledger import KEPT_DAYS

_PAGE = 200
_ENDED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.CANCELED]


def prune(instance: dg.DagsterInstance, scope: Scope, settings: HistorySettings) -> dict[str, int]:
    return {
        "runs_deleted": prune_runs(instance, scope, settings),
        "outbox_bytes_freed": prune_outbox(settings),
    }


def prune_runs(instance: dg.DagsterInstance, scope: Scope, settings: HistorySettings) -> int:
    deleted = 0
    for expired in expired_runs(scope, settings):
        while records := instance.get_run_records(expired, limit=_PAGE):
            delete_runs_with_files(instance, [record.dagster_run.run_id for record in records])
            deleted += len(records)
    superseded = _superseded_spend_runs(instance, scope, settings)
    for start in range(0, len(superseded), _PAGE):
        delete_runs_with_files(instance, superseded[start : start + _PAGE])
    return deleted + len(superseded)


def prune_outbox(settings: HistorySettings) -> int:
    max_bytes = round(settings.outbox_max_mb * 1_000_000)
    return bound_outbox(settings.crawl_pipeline_home / "outbox", max_bytes)


def expired_runs(scope: Scope, settings: HistorySettings) -> Iterator[dg.RunsFilter]:
    """Yield filters for the runs that can be deleted because of their age alone."""
    # Match both the job and the tag, since another project's runs may share either one.
    for job_name in ("crawl_tick", "crawl_backfill"):
        yield from _older_than_kept(scope.name(job_name), scope.tag(WRITER_TAG), settings)
    yield from _older_than_kept(None, scope.tag(PROJECT_TAG), settings)
    yield dg.RunsFilter(
        job_name=scope.name("record_spend"),
        tags=scope.tag(SPEND_TAG),
        statuses=[*_ENDED, dg.DagsterRunStatus.FAILURE],
        created_before=datetime.now(UTC) - timedelta(days=KEPT_DAYS),
    )


def _superseded_spend_runs(
    instance: dg.DagsterInstance, scope: Scope, settings: HistorySettings
) -> list[str]:
    """Return the old runs of `record_spend` that hold no day's latest record.

    Deleting a run deletes what it materialized, and each day must keep a record of its spend.
    """
    filters = _older_than_kept(scope.name("record_spend"), scope.tag(SPEND_TAG), settings)
    old = {run.dagster_run.run_id for each in filters for run in instance.get_run_records(each)}
    latest_run_by_day: dict[str | None, str] = {}
    for record in _newest_first(instance, dg.AssetKey(scope.name("crawl_spend"))):
        latest_run_by_day.setdefault(record.partition_key, record.run_id)
    return sorted(old - set(latest_run_by_day.values()))


def _newest_first(instance: dg.DagsterInstance, asset: dg.AssetKey) -> Iterator[dg.EventLogRecord]:
    page = instance.fetch_materializations(asset, limit=_PAGE)
    yield from page.records
    while page.has_more:
        page = instance.fetch_materializations(asset, limit=_PAGE, cursor=page.cursor)
        yield from page.records


def _older_than_kept(
    job_name: str | None, tags: dict[str, str], settings: HistorySettings
) -> Iterator[dg.RunsFilter]:
    failed_hours = max(settings.history_keep_hours, settings.history_keep_failed_hours)
    keep = [(_ENDED, settings.history_keep_hours), ([dg.DagsterRunStatus.FAILURE], failed_hours)]
    for statuses, hours in keep:
        before = datetime.now(UTC) - timedelta(hours=hours)
        yield dg.RunsFilter(job_name=job_name, tags=tags, statuses=statuses, created_before=before)
