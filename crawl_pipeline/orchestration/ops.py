"""The three ops. Each gets its resources, calls one step of the tick, and attaches the report."""

from functools import partial

import dagster as dg
from pydantic import Field

from crawl_pipeline.orchestration import backfill, metadata
from crawl_pipeline.orchestration.failures import failure, guarded
from crawl_pipeline.orchestration.resources import MarkersResource
from crawl_pipeline.planning.selection import Selection
from crawl_pipeline.settings import Settings, load, read_variables
from crawl_pipeline.support.collector import collector_paused
from crawl_pipeline.support.errors import ServiceError
from crawl_pipeline.tick import run as tick
from crawl_pipeline.tick.backends import Backends
from crawl_pipeline.tick.load import TickInputs, load_inputs
from crawl_pipeline.tick.plan import RunOptions, TickPlan
from crawl_pipeline.tick.report import Report, build_report

# `queues` is None, unless the caller of `build_definitions` supplied some.
_op = partial(dg.op, required_resource_keys={"scope", "markers", "queues"})


class TickConfig(dg.Config):
    dry_run: bool = Field(default=False, description="Show what is due. Publish and mark nothing.")
    force: bool = Field(default=False, description="Ignore the markers, and still write them.")
    surface: str | None = Field(default=None, description="Only pages on this surface.")
    topic: str | None = Field(default=None, description="Only pages with this topic.")
    url: str | None = Field(
        default=None, description="Only the page or live article with this URL."
    )


@_op(description="Reads and checks the settings, the publisher list and the cadence rules.")
def load_publishers(context: dg.OpExecutionContext) -> TickInputs:
    with collector_paused():
        inputs = guarded(context, lambda: load_inputs(_settings(context)))
    context.add_output_metadata(metadata.of_inputs(inputs))
    return inputs


@_op(description="Takes the lease, reads the markers and works out what is due.")
def compute_due_items(
    context: dg.OpExecutionContext, config: TickConfig, inputs: TickInputs
) -> TickPlan:
    backends = _backends(context, inputs.settings)
    plan = guarded(context, lambda: tick.plan_tick(inputs, _options(context, config), backends))
    # Under the lease, since two runs that add the same partition would collide.
    if not config.dry_run:
        backfill.sync_partitions(context.instance, context.resources.scope, inputs.items["pages"])
    context.add_output_metadata(metadata.of_plan(build_report(plan, backends)))
    return plan


@_op(description="Publishes a job for each due item, and marks it once it is acknowledged.")
def publish_jobs(context: dg.OpExecutionContext, plan: TickPlan) -> Report:
    backends = _backends(context, plan.inputs.settings)
    report = guarded(context, lambda: tick.carry_out(plan, backends))
    for warning in report.warnings:
        context.log.warning(warning)
    if not report.dry_run:
        for event in metadata.materializations(context.resources.scope, report):
            context.log_event(event)
    if report.error:
        raise failure(context, ServiceError(report.error), report, metadata.of_outcome(report))
    context.add_output_metadata(metadata.of_outcome(report))
    return report


def _backends(context: dg.OpExecutionContext, settings: Settings) -> Backends:
    markers: MarkersResource = context.resources.markers
    return markers.open(settings, context.run.run_id, context.resources.queues)


def _settings(context: dg.OpExecutionContext) -> Settings:
    scope, queues = context.resources.scope, context.resources.queues
    variables = read_variables() if scope.variables is None else scope.variables
    # Supplied queues need none of Pub/Sub's settings, just as the outbox needs none.
    return load(Settings, variables if queues is None else {**variables, "JOB_SINK": "outbox"})


def _options(context: dg.OpExecutionContext, config: TickConfig) -> RunOptions:
    selection, cutoff_ms = Selection(config.surface, config.topic, config.url), None
    if context.job_name == context.resources.scope.name("crawl_backfill"):
        selection = backfill.narrowed_to_partition(selection, context)
        cutoff_ms = backfill.pin_cutoff_ms(context.instance, context.run)
    return RunOptions(selection, config.dry_run, config.force, cutoff_ms)
