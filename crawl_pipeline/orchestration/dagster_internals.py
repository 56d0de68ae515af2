"""The parts of Dagster that we use and that are not marked public. Check them on an upgrade."""

import shutil
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path

import dagster as dg
from dagster import AssetCheckEvaluation as AssetCheckEvaluation
from dagster import InMemoryIOManager as InMemoryIOManager
from dagster._core.storage.event_log.schema import AssetCheckExecutionsTable

_PARTITION_SET_TAG = "dagster/partition_set"
PARTITION_TAG = "dagster/partition"
BACKFILL_TAG = "dagster/backfill"
ROOT_BACKFILL_TAG = "dagster/root_backfill_id"
SCHEDULE_TAG = "dagster/schedule_name"
# What Dagster prints, with the SQL statement, when it cannot store an event.
STORAGE_FAILURE_TEXT = "while writing logger call"


def instance_at(home: Path) -> dg.DagsterInstance:
    return dg.DagsterInstance.from_config(str(home))


def tag_run(instance: dg.DagsterInstance, run_id: str, tags: dict[str, str]) -> None:
    instance.add_run_tags(run_id, tags)


def partition_tags(run: dg.DagsterRun, partition: str, *, counts: bool) -> dict[str, str]:
    """Return the tags that tie a run to a partition.

    The UI takes a partition's status from the latest run that is tagged with the job's partition
    set. A run that should not count gets another name in that tag.
    """
    name = f"{run.job_name}_partition_set"
    return {PARTITION_TAG: partition, _PARTITION_SET_TAG: name if counts else f"{name} (dry run)"}


def shown_result(
    instance: dg.DagsterInstance, key: dg.AssetCheckKey
) -> AssetCheckEvaluation | None:
    """Return None if the check has no result, or if its last run skipped it."""
    record = instance.get_latest_asset_check_evaluation_record(key)
    result = record.evaluation if record else None
    return result if isinstance(result, AssetCheckEvaluation) else None


def template_scope(context: dg.ResolutionContext) -> Mapping[str, object]:
    """Return the names that a template in a component's YAML may use."""
    return context.scope


def read_values(instance: dg.DagsterInstance, keys: set[str]) -> Mapping[str, str]:
    """Read from Dagster's key-value table, which every kind of storage has."""
    return instance.daemon_cursor_storage.get_cursor_values(keys)


def write_values(instance: dg.DagsterInstance, values: Mapping[str, str]) -> None:
    # One at a time: given new and existing keys together, SQLite's storage drops the new ones.
    for key, value in values.items():
        instance.daemon_cursor_storage.set_cursor_values({key: value})


def backfill_created_at(instance: dg.DagsterInstance, backfill_id: str) -> float | None:
    backfill = instance.get_backfill(backfill_id)
    return backfill.backfill_timestamp if backfill else None


def history_folder(instance: dg.DagsterInstance) -> Path | None:
    """Return where the runs' events are kept, or None if a database server has them."""
    path_for_shard = getattr(instance.event_log_storage, "path_for_shard", None)
    return Path(path_for_shard("index")).parent if path_for_shard else None


def delete_runs_with_files(instance: dg.DagsterInstance, run_ids: list[str]) -> None:
    # Dagster keeps the checks of a deleted run for ever.
    if connect := getattr(instance.event_log_storage, "index_connection", None):
        checks = AssetCheckExecutionsTable
        with connect() as connection:
            connection.execute(checks.delete().where(checks.c.run_id.in_(run_ids)))
    for run_id in run_ids:
        # Do this first: it opens the run's database, which would recreate a deleted file.
        instance.delete_run(run_id)
        if folder := history_folder(instance):
            _unlink_events(folder, run_id)
        instance.compute_log_manager.delete_logs(prefix=[run_id])
        shutil.rmtree(Path(instance.storage_directory()) / run_id, ignore_errors=True)


def unlink_events_of(home: Path, filters: Iterable[dg.RunsFilter]) -> None:
    """Delete the event databases of the matching runs, to make room on a full disk.

    Dagster cannot even open SQLite on a full disk, so this reads its table of runs directly, and
    writes nothing.
    """
    runs = home / "history/runs.db"
    if not runs.exists():
        return
    query = """SELECT run_id, status FROM runs JOIN run_tags USING (run_id) WHERE key = ?
        AND value = ? AND pipeline_name = coalesce(?, pipeline_name) AND create_timestamp < ?"""
    with closing(sqlite3.connect(f"{runs.as_uri()}?immutable=1", uri=True)) as database:
        for wanted in filters:
            (tag,) = wanted.tags.items()
            before = f"{wanted.created_before:%Y-%m-%d %H:%M:%S.%f}"
            for run_id, status in database.execute(query, (*tag, wanted.job_name, before)):
                if dg.DagsterRunStatus(status) in wanted.statuses:
                    _unlink_events(home / "history/runs", run_id)


def _unlink_events(folder: Path, run_id: str) -> None:
    for suffix in ("", "-wal", "-shm", "-journal"):
        (folder / f"{run_id}.db{suffix}").unlink(missing_ok=True)
