"""Backfills: "send these markets again now"."""

from dataclasses import replace

import dagster as dg

from crawl_pipeline.orchestration.dagster_internals import (
    BACKFILL_TAG,
    ROOT_BACKFILL_TAG,
    backfill_created_at,
    tag_run,
)
from crawl_pipeline.orchestration.run_tags import may_send, partition_of, requested_options
from crawl_pipeline.orchestration.scope import Scope
from crawl_pipeline.planning.items import Item
from crawl_pipeline.planning.selection import Selection, surfaces_of
from crawl_pipeline.support.clock import SECOND_MS
from crawl_pipeline.support.errors import SettingsError

LIVE_ARTICLES_PARTITION = "live_articles"
CUTOFF_TAG = "crawl_pipeline/backfill_cutoff_ms"
PARTITIONS_NAME = "crawl_surfaces"
INCLUDE_COMPLETED_HINT = (
    'Under "Launch backfill", tick Completed, or partitions that have run before are left out.'
)
_FINISH_HINT = (
    'To finish this backfill, use "Re-execute". "Open in Launchpad" starts a new one, which pays '
    "again for all that this one sent."
)

# "Open in Launchpad" copies a run's config but not its partition, so the config repeats it.
PARTITION_RESOURCE = dg.make_values_resource(
    key=dg.Field(str, is_required=False, description="Used when no partition is selected.")
)


def sync_partitions(instance: dg.DagsterInstance, scope: Scope, pages: list[Item]) -> None:
    name = scope.name(PARTITIONS_NAME)
    wanted = {s for s in surfaces_of(pages) if s.isprintable()} | {LIVE_ARTICLES_PARTITION}
    present = set(instance.get_dynamic_partitions(name))
    if wanted - present:
        instance.add_dynamic_partitions(name, sorted(wanted - present))
    for gone in present - wanted:
        instance.delete_dynamic_partition(name, gone)


def narrowed_to_partition(selection: Selection, run: dg.DagsterRun) -> Selection:
    if not (key := partition_of(run)):
        raise SettingsError("crawl_backfill needs a partition: a surface, or live_articles.")
    if selection.surfaces:
        raise SettingsError(
            "In a backfill the partition is the surface: remove the surface filter."
        )
    if key == LIVE_ARTICLES_PARTITION:
        return replace(selection, only_live_articles=True)
    return replace(selection, surfaces=(key,))


def add_finish_hint(failure: dg.Failure, run: dg.DagsterRun) -> dg.Failure:
    """Dagster offers two ways to run a failed partition again, and only one repeats nothing."""
    if may_send(run) and requested_options(run).is_backfill:
        failure.description = f"{failure.description}\n{_FINISH_HINT}"
        failure.args = (failure.description,)
    return failure


def pin_cutoff_ms(instance: dg.DagsterInstance, run: dg.DagsterRun) -> int:
    """Return when the backfill was first requested, and tag the run with it for its retries."""
    cutoff_ms = _cutoff_ms(instance, run)
    tag_run(instance, run.run_id, {CUTOFF_TAG: str(cutoff_ms)})
    return cutoff_ms


def _cutoff_ms(instance: dg.DagsterInstance, run: dg.DagsterRun) -> int:
    # A re-executed backfill has a new creation time, so use that of the original backfill.
    if backfill_id := run.tags.get(ROOT_BACKFILL_TAG) or run.tags.get(BACKFILL_TAG):
        if created_at := backfill_created_at(instance, backfill_id):
            return _to_ms(created_at)
        # `dagster job backfill` submits its runs before it stores the backfill.
        of_backfill = dg.RunsFilter(tags={BACKFILL_TAG: backfill_id})
        if earliest := instance.get_run_records(of_backfill, limit=1, ascending=True):
            return _to_ms(earliest[0].create_timestamp.timestamp())

    # A retry after the backfill has ended lacks the backfill's tag, so use its parent's cutoff.
    # A run with no parent must not use the tag, even if someone copied it there.
    if run.parent_run_id:
        ancestors = list(filter(None, map(instance.get_run_by_id, _ancestor_ids(run))))
        for relative in [*ancestors, run]:
            if (pinned := relative.tags.get(CUTOFF_TAG, "")).isdecimal():
                return int(pinned)
        if ancestors:
            return _cutoff_ms(instance, ancestors[0])

    record = instance.get_run_record_by_id(run.run_id)
    assert record is not None
    return _to_ms(record.create_timestamp.timestamp())


def _ancestor_ids(run: dg.DagsterRun) -> list[str]:
    return [run_id for run_id in (run.parent_run_id, run.root_run_id) if run_id]


def _to_ms(epoch_seconds: float) -> int:
    return round(epoch_seconds * SECOND_MS)
