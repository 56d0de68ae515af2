"""The three jobs."""

from datetime import UTC, datetime
from typing import Any

import dagster as dg

from crawl_pipeline.orchestration import backfill
from crawl_pipeline.orchestration.failures import guarded
from crawl_pipeline.orchestration.instance.pruning import PROJECT_TAG, prune_runs
from crawl_pipeline.orchestration.ops import (
    BACKFILL_JOB,
    TickConfig,
    compute_due_items,
    load_publishers,
    publish_jobs,
)
from crawl_pipeline.orchestration.resources import MarkersResource, QueuesResource
from crawl_pipeline.queues.outbox import bound_outbox
from crawl_pipeline.settings import load
from crawl_pipeline.settings.groups import HistorySettings

# The longest wait for the lease and the Corpus API, and two minutes of work.
MAX_TICK_SECONDS = 180
MAX_PRUNE_SECONDS = 30 * 60

# Dagster's console log has some twenty lines a run. The UI shows them all anyway.
_QUIET_CONSOLE = {"loggers": {"console": {"config": {"log_level": "WARNING"}}}}


def _writer_options(**extra_tags: str) -> dict[str, Any]:
    return {
        # One process and no stored outputs: three times faster, and no stale plan can be replayed.
        "executor_def": dg.in_process_executor,
        "resource_defs": {
            "io_manager": dg.mem_io_manager,
            "markers": MarkersResource(),
            "queues": QueuesResource(),
        },
        # Spelled out, so that the Launchpad opens with the options in view.
        "config": {
            "ops": {"compute_due_items": {"config": TickConfig().model_dump()}},
            **_QUIET_CONSOLE,
        },
        "tags": {
            "crawl_pipeline/writes_markers": "true",
            "dagster/max_runtime": str(MAX_TICK_SECONDS),
            **extra_tags,
        },
    }


@dg.job(
    description="Publishes a job for each page and live article that is due, then marks it.",
    **_writer_options(),
)
def crawl_tick() -> None:
    publish_jobs(compute_due_items(load_publishers()))


@dg.job(
    name=BACKFILL_JOB,
    description="Sends a surface, or the live articles, again now. Each item goes out once.",
    partitions_def=backfill.partitions,
    # A waiting tick goes before the rest of a long backfill.
    **_writer_options(**{"dagster/priority": "-1"}),
)
def crawl_backfill() -> None:
    publish_jobs(compute_due_items(load_publishers()))


@dg.op(description="Deletes this project's old runs with their files, and bounds the outbox.")
def delete_old_history(context: dg.OpExecutionContext) -> None:
    settings = guarded(context, lambda: load(HistorySettings))
    deleted = prune_runs(context.instance, settings, datetime.now(UTC))
    max_bytes = round(settings.outbox_max_mb * 1_000_000)
    freed = guarded(context, lambda: bound_outbox(settings.outbox_folder, max_bytes))
    context.add_output_metadata({"runs_deleted": deleted, "outbox_bytes_freed": freed})


@dg.job(
    description="Keeps the run history and the local outbox from filling the disk.",
    executor_def=dg.in_process_executor,
    resource_defs={"io_manager": dg.mem_io_manager},
    config=_QUIET_CONSOLE,
    tags={PROJECT_TAG: "true", "dagster/max_runtime": str(MAX_PRUNE_SECONDS)},
)
def prune_history() -> None:
    delete_old_history()
