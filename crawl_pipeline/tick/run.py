"""A tick: load the list, plan what is due, publish it, mark it, and report.

The job's three ops call `load_inputs`, `plan_tick` and `carry_out`, as `run_tick` does.
"""

import logging
import os
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import datetime

from crawl_pipeline.contracts.items import KINDS, Kind
from crawl_pipeline.contracts.types import PublisherList
from crawl_pipeline.features import Settings, report_failure
from crawl_pipeline.features.protocol import RunContext, Step
from crawl_pipeline.planning.cap import CapEffect
from crawl_pipeline.settings import load
from crawl_pipeline.sources.list_file import check_list_or_file
from crawl_pipeline.state.heartbeat import (
    Heartbeat,
    read_heartbeat,
    write_heartbeat,
    write_queue_ticks,
)
from crawl_pipeline.state.pause import read_pause
from crawl_pipeline.support.clock import fixed_clock, system_clock, timed
from crawl_pipeline.support.errors import ServiceError
from crawl_pipeline.tick.backends import Backends
from crawl_pipeline.tick.isolation import isolated
from crawl_pipeline.tick.load import TickInputs, load_inputs
from crawl_pipeline.tick.messages import input_warnings
from crawl_pipeline.tick.migration import copy_outbox_markers
from crawl_pipeline.tick.plan import (
    RunOptions,
    TickPlan,
    choose_items,
    decide,
    decide_paused,
    decide_resend,
)
from crawl_pipeline.tick.publish import Delivery, publish_and_mark
from crawl_pipeline.tick.report import Report, build_report

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TickCounts:
    """How many jobs were published."""

    pages: int
    live_articles: int


def run_tick(
    publishers: PublisherList | str | os.PathLike[str],
    *,
    now: datetime | None = None,
    settings: Mapping[str, object] | None = None,
) -> TickCounts:
    """Publish a job for each item that is due, and mark it.

    `publishers` is a list, or the path of its file, which is faster. An aware `now` stands in for
    the clock. `settings` maps variable names to values, in place of the environment and `.env`.
    Raises MessageValidationError, SettingsError or ServiceError.
    """
    clock = system_clock if now is None else fixed_clock(now)
    step: Step = "load"
    try:
        inputs = load_inputs(
            load(Settings, settings), lambda _: check_list_or_file(publishers), clock()
        )
        step = "plan"
        with closing(Backends(inputs.settings, clock=clock)) as backends:
            plan = plan_tick(inputs, RunOptions(), backends)
            step = "publish"
            report = carry_out(plan, backends)
        for warning in report.warnings:
            logger.warning("%s", warning)
        if report.error:
            raise ServiceError(report.error)
    except Exception as error:
        report_failure(error, variables=settings, step=step)
        raise
    return TickCounts(report.counts["pages"].published, report.counts["live_articles"].published)


def plan_tick(inputs: TickInputs, options: RunOptions, backends: Backends) -> TickPlan:
    """Take the lease, which is held until `backends` is closed, and decide on each item."""
    seconds, store = {"load": inputs.load_seconds}, backends.store
    pause = read_pause(store, backends.clock())
    # A paused tick needs nothing from other services, so their faults must not fail it.
    may_call_services = options.may_call_services and not pause
    context = RunContext(store, backends.clock, not options.dry_run, may_call_services)
    with timed(seconds, "select"):
        listed, selected = choose_items(inputs, options.selection, context)
    with timed(seconds, "wait_for_lease"):
        if not options.dry_run:
            backends.lease.acquire()
            backends.meter.open_day(stop_if_capped=not pause)
    with timed(seconds, "plan"):
        last_tick = read_heartbeat(store)
        if last_tick is None and inputs.settings.has_own_queues:
            copy_outbox_markers(listed, backends, context)
        cap: dict[Kind, CapEffect] = {}
        if pause:
            decisions = decide_paused(selected, inputs, options, backends, pause)
        elif options.resend_before_ms is not None:
            decisions = decide_resend(selected, inputs, options, backends, context)
        else:
            decisions, cap = decide(listed, selected, inputs, backends, context, last_tick)
        plan = TickPlan(inputs, options, listed, decisions, cap, context, last_tick, seconds, pause)
        context.warnings[:0] = input_warnings(plan)
    return plan


def carry_out(plan: TickPlan, backends: Backends) -> Report:
    """Send the plan, counting and marking. If the report has an error, the caller fails the run."""
    delivery = None
    if not plan.options.dry_run:
        with timed(plan.seconds, "publish"):
            delivery = publish_and_mark(plan, backends)
        if plan.options.is_whole_tick:
            _record_tick(plan, delivery, backends)

    report, context = build_report(plan, backends, delivery), plan.context
    for feature in plan.inputs.features:
        with isolated(feature, context):
            feature.read_report(report.as_json(), plan.options.kind, plan.inputs.pages, context)
    warnings = list(dict.fromkeys(report.warnings + context.warnings))
    return replace(report, warnings=warnings, checks=report.checks | context.checks)


def _record_tick(plan: TickPlan, delivery: Delivery, backends: Backends) -> None:
    """Write the heartbeat. After a failure, record only which queue was served, for pacing."""
    store, planned_at_ms, errors = backends.store, plan.planned_at_ms, plan.context.errors
    if plan.pause and plan.last_tick:
        # A paused tick is healthy but serves no queue, so pacing later sees an outage.
        planned_at_ms = plan.last_tick.planned_at_ms
    if not delivery.failures and not errors:
        pages, articles = map(len, delivery.acknowledged.values())
        now_ms, sizes = backends.clock(), plan.list_sizes
        try:
            write_heartbeat(
                store, Heartbeat(now_ms, backends.run_id, pages, articles, planned_at_ms, sizes)
            )
        except ServiceError as error:
            errors.append(f"{error}\nEvery job was sent and marked.")
    elif plan.inputs.policy("pages").paced and len(delivery.failures) < len(KINDS):
        with suppress(ServiceError):
            write_queue_ticks(
                store, {k: planned_at_ms for k in KINDS if k not in delivery.failures}
            )
