"""The three ops. Each gets its resources, calls one step of the tick, and attaches the report."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import dagster as dg

from crawl_pipeline.features.findings import Findings
from crawl_pipeline.orchestration import backfill, metadata, run_tags
from crawl_pipeline.orchestration.failed_steps import run_step
from crawl_pipeline.orchestration.failures import failure
from crawl_pipeline.orchestration.queue_events import outcome_events
from crawl_pipeline.orchestration.resources import BackendsResource
from crawl_pipeline.support.collector import collector_paused
from crawl_pipeline.support.errors import ServiceError, SettingsError
from crawl_pipeline.tick import run as tick
from crawl_pipeline.tick.backends import Backends
from crawl_pipeline.tick.load import Inputs, load_inputs
from crawl_pipeline.tick.options import RunOptions
from crawl_pipeline.tick.plan import TickPlan
from crawl_pipeline.tick.report import Report

# `queues` is None, unless the caller of `build_definitions` supplied some.
_op = partial(dg.op, required_resource_keys={"scope", "backends", "queues"})


def _filter(description: str) -> dg.Field:
    one_or_many = dg.Noneable(dg.ScalarUnion(str, [str]))
    return dg.Field(one_or_many, None, description=f"{description} One value, or a list.")


# A `dg.Config` class cannot take "one value, or a list".
TICK_CONFIG = {
    "dry_run": dg.Field(bool, False, description="Show what is due. Publish and mark nothing."),
    "force": dg.Field(bool, False, description="Ignore the markers, and still write them."),
    "surface": _filter("Only pages on this surface."),
    "topic": _filter("Only pages with this topic."),
    "url": _filter("Only the page or live article with this URL."),
    "adopt": dg.Field(bool, False, description="Take the store over from its recorded owner."),
    "discard_copy": dg.Field(
        bool, False, description="Forget all of Dagster's copy, including the count and the stops."
    ),
}


@_op(
    description="Reads and checks the settings, the publisher list and the rules.",
    out=dg.Out(Inputs),
)
def load_publishers(context: dg.OpExecutionContext) -> Iterator[object]:
    run_tags.tag_start(context.instance, context.run)
    with collector_paused():
        inputs = yield from run_step(context, lambda: load_inputs(_backends(context).settings))
    yield dg.Output(inputs, metadata=metadata.of_inputs(inputs))


@_op(
    description="Takes the lease, reads the markers and works out what is due.",
    config_schema=TICK_CONFIG,
    out=dg.Out(TickPlan),
)
def compute_due_items(context: dg.OpExecutionContext, inputs: Inputs) -> Iterator[object]:
    backends = _backends(context)
    plan = yield from run_step(
        context, lambda: tick.plan_tick(inputs, _options(context), backends, _findings(context))
    )
    # Update the backfill's partitions here, under the lease, since two runs that add the same
    # partition would collide.
    if not plan.options.dry_run:
        backfill.sync_partitions(context.instance, context.resources.scope, inputs.items["pages"])
    yield dg.Output(plan, metadata=metadata.of_plan(plan, backends.store.description))


@_op(
    description="Publishes a job for each due item, and marks it once it is acknowledged.",
    out=dg.Out(Report),
)
def publish_jobs(context: dg.OpExecutionContext, plan: TickPlan) -> Iterator[object]:
    is_real = not plan.options.dry_run
    if is_real and any(decided.sending_order for decided in plan.decisions.values()):
        run_tags.tag_sending(context.instance, context.run)
    report = yield from run_step(
        context, lambda: tick.carry_out(plan, _backends(context), _findings(context))
    )
    if is_real:
        run_tags.tag_outcome(context.instance, context.run, report)
        yield from outcome_events(context.resources.scope, plan, report)
    if not report.error:
        yield dg.Output(report, metadata=metadata.of_outcome(report))
    # Log after the output and its tables, since the UI opens a run at the end of its log.
    _log(context, report, plan.options)
    if report.error:
        failed = failure(context, ServiceError(report.error), report, metadata.of_outcome(report))
        raise backfill.add_finish_hint(failed, context.run)


def _log(context: dg.OpExecutionContext, report: Report, options: RunOptions) -> None:
    # Only the last few lines are in view, and routine notes must not push a warning out.
    for note in report.notes:
        context.log.info(note)
    for warning in report.warnings:
        context.log.warning(warning)
    if options.dry_run and options.is_backfill:
        context.log.info(f"{report.summary}. {backfill.INCLUDE_COMPLETED_HINT}")
    else:
        context.log.info(report.summary)


def _backends(context: dg.OpExecutionContext) -> Backends:
    resource: BackendsResource = context.resources.backends
    return resource.open(context)


def _findings(context: dg.OpExecutionContext) -> Findings:
    resource: BackendsResource = context.resources.backends
    return resource.findings


def _options(context: dg.OpExecutionContext) -> RunOptions:
    for name in run_tags.FILTERS:
        if context.op_config[name] == []:
            raise SettingsError(f"{name} is an empty list. Give it a value, or set it to null.")
    options = run_tags.requested_options(context.run)
    if not options.is_backfill:
        return options
    return replace(
        options,
        selection=backfill.narrowed_to_partition(options.selection, context.run),
        backfill_cutoff_ms=backfill.pin_cutoff_ms(context.instance, context.run),
    )
