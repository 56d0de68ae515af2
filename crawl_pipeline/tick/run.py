"""A tick: load the inputs, read the store, plan what is due, publish and mark it, and report.

The job's three ops call `load_inputs`, `plan_tick` and `carry_out`, as `run_tick` does.
"""

import logging
import os
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from datetime import datetime

from crawl_pipeline.contracts.types import PublisherList
from crawl_pipeline.features import Settings, report_failure
from crawl_pipeline.features.protocol import ReportReader, Step
from crawl_pipeline.settings import Source, load
from crawl_pipeline.sources.list_file import check_list_or_file
from crawl_pipeline.state.last_tick import LastTick
from crawl_pipeline.support.clock import fixed_clock, system_clock, timed
from crawl_pipeline.support.errors import ServiceError, plain_cause
from crawl_pipeline.tick.backends import Backends, backends_for_run
from crawl_pipeline.tick.health import failure_problems, list_problems, record_failure
from crawl_pipeline.tick.load import Inputs, load_inputs
from crawl_pipeline.tick.messages import input_warnings
from crawl_pipeline.tick.options import RunOptions
from crawl_pipeline.tick.plan import TickPlan, make_plan
from crawl_pipeline.tick.publish import Delivery, publish_and_mark
from crawl_pipeline.tick.record import record_after
from crawl_pipeline.tick.recovery import save_copy
from crawl_pipeline.tick.report import Report, build_report
from crawl_pipeline.tick.stored import open_stored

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
    backends, report = None, None
    with ExitStack() as stack:
        try:
            backends = backends_for_run(load(Settings, settings), clock)
            stack.enter_context(closing(backends))
            inputs = load_inputs(
                backends.settings, lambda _: check_list_or_file(publishers), clock()
            )
            step = "plan"
            plan = plan_tick(inputs, RunOptions(), backends)
            step = "publish"
            report = carry_out(plan, backends)
            for warning in report.warnings:
                logger.warning("%s", warning)
            if report.error:
                raise ServiceError(report.error)
        except Exception as error:
            # A tick that has a report has recorded its own failure.
            if backends and not report:
                problems = failure_problems(plain_cause(error), is_loading=step == "load")
                record_failure(backends, problems)
            report_failure(error, source=Source(settings), step=step)
            raise
    return TickCounts(report.counts["pages"].published, report.counts["live_articles"].published)


def plan_tick(inputs: Inputs, options: RunOptions, backends: Backends) -> TickPlan:
    """Take the lease, read the store, and decide on each item."""
    seconds = {"load": inputs.load_seconds}
    with timed(seconds, "wait_for_lease"):
        stored = open_stored(backends, options)
    with timed(seconds, "plan"):
        plan = make_plan(inputs.with_blocks(stored.blocks), options, stored, backends)
        plan.context.warnings = input_warnings(plan) + plan.context.warnings
    # The report shows the time for selecting the items by itself.
    seconds["plan"] -= plan.seconds["select"]
    return replace(plan, seconds=seconds | plan.seconds)


def carry_out(plan: TickPlan, backends: Backends) -> Report:
    """Send the plan, and record it. If the report has an error, the caller fails the run."""
    delivery = Delivery()
    if not plan.options.dry_run:
        with timed(plan.seconds, "publish"):
            delivery = publish_and_mark(plan, backends)

    today = backends.meter.today()
    for feature in plan.inputs.features:
        if isinstance(feature, ReportReader):
            with plan.context.isolating(feature):
                figures = build_report(plan, delivery, backends, today).as_json()
                feature.read_report(figures, plan.options.kind, plan.inputs.pages, plan.context)

    last = _record(plan, delivery, backends)
    if backends.copy and not plan.options.dry_run:
        copy_error = save_copy(backends)
        last = last.model_copy(update={"copy_error": copy_error})
        plan.context.warnings += [copy_error] if copy_error else []
    report = build_report(plan, delivery, backends, today)
    max_age_minutes = backends.settings.plan.max_tick_age_minutes
    problems = list_problems(last, report.paused, backends.clock(), max_age_minutes)
    return replace(report, problems=problems)


def _record(plan: TickPlan, delivery: Delivery, backends: Backends) -> LastTick:
    """Return the record as this run leaves it, or as a dry run would if it were real."""

    def change(last: LastTick) -> LastTick:
        return record_after(last, plan, delivery, backends)

    if not plan.options.dry_run:
        try:
            return LastTick.change(backends.store, change)
        except ServiceError as error:
            if not delivery.failures:
                plan.context.errors.append(f"{error}\nEvery job was sent and marked.")
    return change(plan.stored.last_tick)
