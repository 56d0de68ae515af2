"""The jobs of one set. Sets share the ops, so run config is the same under any prefix."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from crawl_pipeline.orchestration import backfill, ops
from crawl_pipeline.orchestration.failures import guarded
from crawl_pipeline.orchestration.instance.pruning import prune_runs
from crawl_pipeline.orchestration.resources import DEFAULT_QUEUES, MarkersResource
from crawl_pipeline.orchestration.scope import PROJECT_TAG, WRITER_TAG, Scope
from crawl_pipeline.queues.outbox import bound_outbox
from crawl_pipeline.settings import load
from crawl_pipeline.settings.groups import HistorySettings

# The longest wait for the lease and the Corpus API, and two minutes of work.
MAX_TICK_SECONDS = 180
MAX_PRUNE_SECONDS = 30 * 60

# Dagster's console log has some twenty lines a run. The UI shows them all anyway.
_QUIET_CONSOLE: dict[str, Any] = {"loggers": {"console": {"config": {"log_level": "WARNING"}}}}


def tick_job(scope: Scope, queues: object = DEFAULT_QUEUES) -> dg.JobDefinition:
    description = "Publishes a job for each page and live article that is due, then marks it."
    return _writer_job(scope, "crawl_tick", description, queues, {})


def backfill_job(scope: Scope, queues: object) -> dg.JobDefinition:
    description = "Sends a surface, or the live articles, again now. Each item goes out once."
    # A waiting tick goes before the rest of a long backfill.
    tags = {"dagster/priority": "-1"}
    partitions = dg.DynamicPartitionsDefinition(name=scope.name(backfill.PARTITIONS_NAME))
    return _writer_job(scope, "crawl_backfill", description, queues, tags, partitions)


def prune_job(scope: Scope) -> dg.JobDefinition:
    description = "Keeps the run history and the local outbox from filling the disk."
    return side_job(scope, "prune_history", description, delete_old_history, MAX_PRUNE_SECONDS)


def side_job(
    scope: Scope, name: str, description: str, op: Callable[[], object], max_seconds: int
) -> dg.JobDefinition:
    """Return a job of one op that writes no markers, so that it waits for no tick."""

    def graph() -> None:
        op()

    tags = {**scope.tag(PROJECT_TAG), "dagster/max_runtime": str(max_seconds)}
    return _job(scope, name, {}, description=description, config=_QUIET_CONSOLE, tags=tags)(graph)


def _writer_job(
    scope: Scope, name: str, text: str, queues: object, tags: dict[str, str], partitions: Any = None
) -> dg.JobDefinition:
    def graph() -> None:
        ops.publish_jobs(ops.compute_due_items(ops.load_publishers()))

    resources = {"markers": MarkersResource(), "queues": queues}
    # Spelled out, so that the Launchpad opens with the options in view.
    config = {"ops": {"compute_due_items": {"config": ops.TickConfig().model_dump()}}}
    tags = {**scope.tag(WRITER_TAG), "dagster/max_runtime": str(MAX_TICK_SECONDS), **tags}
    options = {"config": config | _QUIET_CONSOLE, "tags": tags, "partitions_def": partitions}
    return _job(scope, name, resources, description=text, **options)(graph)


def _job(
    scope: Scope, name: str, resources: dict[str, Any], **options: Any
) -> Callable[[Callable[[], None]], dg.JobDefinition]:
    # One process and no stored outputs: three times faster, and no stale plan can be replayed.
    options["resource_defs"] = {"io_manager": dg.mem_io_manager, "scope": scope, **resources}
    return dg.job(name=scope.name(name), executor_def=dg.in_process_executor, **options)


@dg.op(description="Deletes this project's old runs with their files, and bounds the outbox.")
def delete_old_history(context: dg.OpExecutionContext, scope: dg.ResourceParam[Scope]) -> None:
    settings = guarded(context, lambda: load(HistorySettings, scope.variables))
    deleted = prune_runs(context.instance, scope, settings, datetime.now(UTC))
    max_bytes = round(settings.outbox_max_mb * 1_000_000)
    freed = guarded(context, lambda: bound_outbox(settings.outbox_folder, max_bytes))
    context.add_output_metadata({"runs_deleted": deleted, "outbox_bytes_freed": freed})
