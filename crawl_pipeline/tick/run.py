"""A tick: load the list, plan what is due, publish it, mark it, and report.

The job's three ops call `load_inputs`, `plan_tick` and `carry_out`, as `run_tick` does.
"""

import logging
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime

from crawl_pipeline.contracts.types import PublisherList
from crawl_pipeline.features import monitoring
from crawl_pipeline.settings import Settings, load
from crawl_pipeline.sources.list_file import check_document
from crawl_pipeline.state.heartbeat import Heartbeat, read_heartbeat, write_heartbeat
from crawl_pipeline.support.clock import fixed_clock, system_clock, timed
from crawl_pipeline.support.errors import ServiceError
from crawl_pipeline.tick.backends import Backends
from crawl_pipeline.tick.load import TickInputs, load_inputs
from crawl_pipeline.tick.plan import RunOptions, TickPlan, choose_items, decide
from crawl_pipeline.tick.publish import publish_and_mark
from crawl_pipeline.tick.report import Report, build_report

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TickCounts:
    """How many jobs were published."""

    pages: int
    live_articles: int


def run_tick(
    publishers: PublisherList,
    *,
    now: datetime | None = None,
    settings: Mapping[str, object] | None = None,
) -> TickCounts:
    """Publish a job for each item that is due, and mark it.

    An aware `now` stands in for the clock. `settings` maps variable names to values, in place of
    the environment and `.env`. Raises MessageValidationError, SettingsError or ServiceError.
    """
    clock = system_clock if now is None else fixed_clock(now)
    step: monitoring.Step = "load"
    try:
        inputs = load_inputs(load(Settings, settings), lambda _: check_document(publishers))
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
        monitoring.report_failure(error, variables=settings, step=step)
        raise
    return TickCounts(report.counts["pages"].published, report.counts["live_articles"].published)


def plan_tick(inputs: TickInputs, options: RunOptions, backends: Backends) -> TickPlan:
    """Take the lease, which is held until `backends` is closed, and decide on each item."""
    seconds = {"load": inputs.load_seconds}
    with timed(seconds, "select"):
        live_articles, listed, selected = choose_items(inputs, options, backends)
    with timed(seconds, "wait_for_lease"):
        if not options.dry_run:
            backends.lease.acquire()
    with timed(seconds, "plan"):
        last_tick = read_heartbeat(backends.store)
        decisions, aids = decide(listed, selected, last_tick, inputs, options, backends)
    return TickPlan(inputs, options, live_articles, decisions, aids, last_tick, seconds)


def carry_out(plan: TickPlan, backends: Backends) -> Report:
    """Send the plan, marking as it goes. If the report has an error, the caller fails the run."""
    settings, options = plan.inputs.settings, plan.options
    if options.dry_run:
        return build_report(plan, backends)

    with timed(plan.seconds, "publish"):
        delivery = publish_and_mark(plan, backends)
    report = build_report(plan, backends, delivery)

    if options.is_whole_tick and not report.error:
        pages, articles = map(len, delivery.acknowledged.values())
        heartbeat = Heartbeat(
            backends.clock(), backends.run_id, pages, articles, plan.planned_at_ms, plan.list_sizes
        )
        try:
            write_heartbeat(backends.store, heartbeat)
        except ServiceError as error:
            report = replace(report, error=f"{error}\nEvery job was sent and marked.")

    report.warnings.extend(monitoring.report_run(settings, report, options))
    return report
