"""Every call to a Dagster API that is not marked public. Check these when Dagster is upgraded."""

import shutil
from pathlib import Path

import dagster as dg


def instance_at(home: Path) -> dg.DagsterInstance:
    return dg.DagsterInstance.from_config(str(home))


def tag_run(instance: dg.DagsterInstance, run_id: str, tags: dict[str, str]) -> None:
    instance.add_run_tags(run_id, tags)


def backfill_created_at(instance: dg.DagsterInstance, backfill_id: str) -> float | None:
    backfill = instance.get_backfill(backfill_id)
    return backfill.backfill_timestamp if backfill else None


def delete_run_with_files(instance: dg.DagsterInstance, run_id: str) -> None:
    # First, since deleting the events opens the run's database, and would create it again.
    instance.delete_run(run_id)
    if path_for_shard := getattr(instance.event_log_storage, "path_for_shard", None):
        for suffix in ("", "-wal", "-shm", "-journal"):
            Path(path_for_shard(run_id) + suffix).unlink(missing_ok=True)
    instance.compute_log_manager.delete_logs(prefix=[run_id])
    shutil.rmtree(Path(instance.storage_directory()) / run_id, ignore_errors=True)
