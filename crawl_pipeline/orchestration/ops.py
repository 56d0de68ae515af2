"""The three ops. Each gets its resources, calls one step of the tick, and attaches the report."""

from collections.abc import Iterator
from functools import partial

import dagster as dg

from crawl_pipeline.features import Settings
from crawl_pipeline.orchestration import backfill, metadata, run_tags
from crawl_pipeline.orchestration.failures import failure
from crawl_pipeline.orchestration.queue_events import checked, outcome_events, with_recorded_sizes
from crawl_pipeline.orchestration.resources import MarkersResource
from crawl_pipeline.orchestration.scope import Scope
from crawl_pipeline.planning.selection import Selection
from crawl_pipeline.support.collector import collector_paused
from crawl_pipeline.support.errors import ServiceError, SettingsError
from crawl_pipeline.tick import run as tick
from crawl_pipeline.tick.backends import Backends
from crawl_pipeline.tick.load import TickInputs, load_inputs
from crawl_pipeline.tick.plan import RunOptions, TickPlan
from crawl_pipeline.tick.report import Report, build_report

# `queues` is None, unless the caller of `build_definitions` supplied some.
_op = partial(dg.op, required_resource_keys={"scope", "markers", "queues"})


def _filter(description: str) -> dg.Field:
    one_or_many = dg.Noneable(dg.ScalarUnion(str, [str]))
    return dg.Field(one_or_many, None, description=f"{description} One value, or a list.")


TICK_CONFIG = {
    "dry_run": dg.Field(bool, False, description="Show what is due. Publish and mark nothing."),
    "force": dg.Field(bool, False, description="Ignore the markers, and still write them."),
    "surface": _filter("Only pages on this surface."),
    "topic": _filter("Only pages with this topic."),
    "url": _filter("Only the page or live article with this URL."),
}


@_op(
    description="Reads and checks the settings, the publisher list and the rules.",
    out=dg.Out(TickInputs),
)
def load_publishers(context: dg.OpExecutionContext) -> Iterator[object]:
    run_tags.tag_start(context.instance, context.run)
    inputs = yield from checked(context, lambda: _load(context.resources.scope), is_loading=True)
    yield dg.Output(inputs, metadata=metadata.of_inputs(inputs))


@_op(
    description="Takes the lease, reads the markers and works out what is due.",
    config_schema=TICK_CONFIG,
    out=dg.Out(TickPlan),
)
def compute_due_items(context: dg.OpExecutionContext, inputs: TickInputs) -> Iterator[object]:
    backends = _backends(context, inputs.settings)
    plan = yield from checked(context, lambda: tick.plan_tick(inputs, _options(context), backends))
    plan = with_recorded_sizes(context, plan)
    # Under the lease, since two runs that add the same partition would collide.
    if not plan.options.dry_run:
        backfill.sync_partitions(context.instance, context.resources.scope, inputs.items["pages"])
    yield dg.Output(plan, metadata=metadata.of_plan(build_report(plan, backends)))


@_op(
    description="Publishes a job for each due item, and marks it once it is acknowledged.",
    out=dg.Out(Report),
)
def publish_jobs(context: dg.OpExecutionContext, plan: TickPlan) -> Iterator[object]:
    backends = _backends(context, plan.inputs.settings)
    sends = not plan.options.dry_run and any(of.sending_order for of in plan.decisions.values())
    if sends:
        run_tags.tag_sending(context.instance, context.run)
    report = yield from checked(context, lambda: tick.carry_out(plan, backends), may_have_sent=True)
    if sends:
        run_tags.tag_outcome(context.instance, context.run, report)
    if not report.dry_run:
        yield from outcome_events(context, plan, report)
    if not report.error:
        yield dg.Output(report, metadata=metadata.of_outcome(report))
    # After the output and its tables, since the UI opens a run at the end of its log.
    _log(context, report, plan.options)
    if total := run_tags.tag_backfill_total(context.instance, context.run):
        context.log.info(f"The runs of this backfill have sent {total} so far.")
    if report.error:
        raise failure(context, ServiceError(report.error), report, metadata.of_outcome(report))


def _load(scope: Scope) -> TickInputs:
    with collector_paused():
        return load_inputs(scope.settings())


def _log(context: dg.OpExecutionContext, report: Report, options: RunOptions) -> None:
    # Only the last few lines are in view, and routine notes must not push a warning out.
    for note in report.notes:
        context.log.info(note)
    for warning in report.warnings:
        context.log.warning(warning)
    if options.dry_run and options.is_backfill:
        context.log.info(f"{report.summary}. {backfill.TICK_COMPLETED}")
    else:
        context.log.info(report.summary)


def _backends(context: dg.OpExecutionContext, settings: Settings) -> Backends:
    markers: MarkersResource = context.resources.markers
    return markers.open(settings, context.run.run_id, context.resources.queues)


def _options(context: dg.OpExecutionContext) -> RunOptions:
    config, cutoff_ms = context.op_config, None
    if empty := [name for name, value in config.items() if value == []]:
        # Treating it as "no filter" would make a forced run send the whole list.
        raise SettingsError(f"{empty[0]} is an empty list. Give it a value, or set it to null.")
    selection = Selection.of(config["surface"], config["topic"], config["url"])
    if context.job_name == context.resources.scope.name("crawl_backfill"):
        selection = backfill.narrowed_to_partition(selection, context)
        cutoff_ms = backfill.pin_cutoff_ms(context.instance, context.run)
    return RunOptions(selection, config["dry_run"], config["force"], cutoff_ms)
