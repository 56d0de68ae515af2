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
    return deleted


def prune_outbox(settings: HistorySettings) -> int:
    max_bytes = round(settings.outbox_max_mb * 1_000_000)
    return bound_outbox(settings.crawl_pipeline_home / "outbox", max_bytes)


def expired_runs(scope: Scope, settings: HistorySettings) -> Iterator[dg.RunsFilter]:
    now = datetime.now(UTC)
    failed_hours = max(settings.history_keep_hours, settings.history_keep_failed_hours)
    ended = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.CANCELED]
    keep = [(ended, settings.history_keep_hours), ([dg.DagsterRunStatus.FAILURE], failed_hours)]
    # Match both the job and the tag, since another project's runs may share either one.
    writers = [(scope.name(job), WRITER_TAG) for job in ("crawl_tick", "crawl_backfill")]
    for job_name, tag in [*writers, (None, PROJECT_TAG)]:
        for statuses, hours in keep:
            before = now - timedelta(hours=hours)
            yield dg.RunsFilter(
                job_name=job_name, tags=scope.tag(tag), statuses=statuses, created_before=before
            )
    # Deleting a run deletes what it materialized, and the spend is finance's record.
    yield dg.RunsFilter(
        tags=scope.tag(SPEND_TAG),
        statuses=[*ended, dg.DagsterRunStatus.FAILURE],
        created_before=now - timedelta(days=KEPT_DAYS),
    )
