"""The jobs of one set. Sets share the ops, so run config is the same under any prefix."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from crawl_pipeline.orchestration import backfill, ops, stopping
from crawl_pipeline.orchestration.explain import explain_op
from crawl_pipeline.orchestration.failures import guarded
from crawl_pipeline.orchestration.instance.pruning import prune
from crawl_pipeline.orchestration.resources import (
    DEFAULT_QUEUES,
    BackendsResource,
    outputs_in_memory,
)
from crawl_pipeline.orchestration.scope import PROJECT_TAG, WRITER_TAG, Scope
from crawl_pipeline.settings import load
from crawl_pipeline.settings.groups import HistorySettings

# The longest wait for the lease and the live articles, and two minutes of work.
MAX_TICK_SECONDS = 180
MAX_PRUNE_SECONDS = 30 * 60
_URGENT = 100
# Empty strings open in the Launchpad with quotes, without which YAML drops all after a #.
_BLANK_STOP = {"by": "", "reason": "", "until": "", "for": ""}

# Dagster's console log has some twenty lines a run. The UI shows them all anyway.
_QUIET_CONSOLE: dict[str, Any] = {"loggers": {"console": {"config": {"log_level": "WARNING"}}}}


@dataclass(frozen=True)
class JobSpec:
    """Describes a job. The defaults suit one that writes no markers, and so waits for no tick."""

    name: str
    description: str
    graph: Callable[[], object]
    max_seconds: int = MAX_TICK_SECONDS
    config: Mapping[str, Any] | dg.PartitionedConfig[Any] = field(default_factory=dict)
    resources: Mapping[str, object] = field(default_factory=dict)
    tag: str = PROJECT_TAG
    # Queued runs with a higher one start first.
    priority: int = 0

    def build(self, scope: Scope) -> dg.JobDefinition:
        tags = {**scope.tag(self.tag), "dagster/max_runtime": str(self.max_seconds)}
        if self.priority:
            tags["dagster/priority"] = str(self.priority)
        config = self.config

        @dg.job(
            name=scope.name(self.name),
            description=self.description,
            config={**config, **_QUIET_CONSOLE} if isinstance(config, Mapping) else config,
            tags=tags,
            # Run in one process, and store no outputs. That is three times faster, and an old plan
            # can never be replayed.
            executor_def=dg.in_process_executor,
            resource_defs={"io_manager": outputs_in_memory, "scope": scope, **self.resources},
        )
        def job() -> None:
            self.graph()

        return job


def tick_job(scope: Scope, queues: object = DEFAULT_QUEUES) -> dg.JobDefinition:
    # The defaults are written out, so that the Launchpad opens with the options in view.
    defaults = {name: field.default_value for name, field in ops.TICK_CONFIG.items()}
    return JobSpec(
        "crawl_tick",
        "Publishes a job for each page and live article that is due, then marks it.",
        _three_ops,
        config={"ops": {"compute_due_items": {"config": defaults}}},
        resources={"backends": BackendsResource(), "queues": queues},
        tag=WRITER_TAG,
    ).build(scope)


def backfill_job(scope: Scope, queues: object) -> dg.JobDefinition:
    def config_for(key: str) -> dict[str, Any]:
        # This has no config for the ops, since choosing a partition would then overwrite what was
        # typed in the Launchpad.
        return {"resources": {"partition": {"config": {"key": key}}}, **_QUIET_CONSOLE}

    partitions = dg.DynamicPartitionsDefinition(name=scope.name(backfill.PARTITIONS_NAME))
    resources = {"backends": BackendsResource(), "queues": queues}
    return JobSpec(
        "crawl_backfill",
        "Sends a surface, or the live articles, again now. Each item goes out once. "
        + backfill.INCLUDE_COMPLETED_HINT,
        _three_ops,
        config=dg.PartitionedConfig(partitions, run_config_for_partition_key_fn=config_for),
        resources={**resources, "partition": backfill.PARTITION_RESOURCE},
        tag=WRITER_TAG,
        # A waiting tick goes before the rest of a long backfill.
        priority=-1,
    ).build(scope)


def _three_ops() -> None:
    ops.publish_jobs(ops.compute_due_items(ops.load_publishers()))


def prune_job(scope: Scope) -> dg.JobDefinition:
    description = "Keeps the run history and the local outbox from filling the disk."
    return JobSpec("prune_history", description, delete_old_history, MAX_PRUNE_SECONDS).build(scope)


def operators_jobs(scope: Scope) -> list[dg.JobDefinition]:
    """The commands that someone on call needs, for those who have only the UI."""
    builders = explain_job, pause_job, resume_job, block_job, unblock_job
    return [build(scope) for build in builders]


def explain_job(scope: Scope) -> dg.JobDefinition:
    description = "Says why a URL waits, or describes a publisher. It sends nothing."
    config = {"ops": {"explain": {"config": {"url": ""}}}}
    return JobSpec("explain_url", description, explain_op, config=config).build(scope)


def pause_job(scope: Scope) -> dg.JobDefinition:
    description = "Stops every run from sending jobs. Jobs already queued are still fetched."
    return _urgent_job("pause_sending", description, stopping.pause, _BLANK_STOP).build(scope)


def resume_job(scope: Scope) -> dg.JobDefinition:
    description = "Ends a pause. The next tick sends what is due, as after an outage."
    return _urgent_job("resume_sending", description, stopping.resume, {"by": ""}).build(scope)


def block_job(scope: Scope) -> dg.JobDefinition:
    description = "Stops publishers from the next run on. Jobs already queued are still fetched."
    config = {**_BLANK_STOP, "targets": [""]}
    return _urgent_job("block_publisher", description, stopping.block, config).build(scope)


def unblock_job(scope: Scope) -> dg.JobDefinition:
    description = "Lifts blocks that block_publisher or the command `block` made."
    config = {"by": "", "targets": [""]}
    return _urgent_job("unblock_publisher", description, stopping.unblock, config).build(scope)


def _urgent_job(
    name: str, description: str, op: dg.OpDefinition, op_config: Mapping[str, object]
) -> JobSpec:
    config = {"ops": {op.name: {"config": dict(op_config)}}}
    return JobSpec(name, description, op, config=config, priority=_URGENT)


@dg.op(description="Deletes this project's old runs with their files, and bounds the outbox.")
def delete_old_history(context: dg.OpExecutionContext, scope: dg.ResourceParam[Scope]) -> None:
    settings = guarded(context, lambda: load(HistorySettings, scope.source.read()))
    context.add_output_metadata(guarded(context, lambda: prune(context.instance, scope, settings)))
