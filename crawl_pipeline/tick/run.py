"""A tick, free of Dagster: load the list, plan what is due, publish it, and mark it.

The three ops of the job call `load_inputs`, `plan_run` and `publish`, as `run_tick` does.
"""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime

from crawl_pipeline.contracts.items import Items
from crawl_pipeline.contracts.types import PublisherList
from crawl_pipeline.planning.selection import nothing_matches, select
from crawl_pipeline.queues import JobQueue, open_queue
from crawl_pipeline.settings import Settings, load
from crawl_pipeline.sources.corpus.cache import LiveArticles, current_live_articles
from crawl_pipeline.sources.list_file import check_document
from crawl_pipeline.state import open_store
from crawl_pipeline.state.heartbeat import Heartbeat, write_heartbeat
from crawl_pipeline.state.lease import Lease
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import Clock, fixed_clock, minutes_to_ms, system_clock
from crawl_pipeline.support.errors import ServiceError
from crawl_pipeline.tick import monitoring
from crawl_pipeline.tick.load import TickInputs, load_inputs, planners
from crawl_pipeline.tick.plan import RunOptions, TickPlan
from crawl_pipeline.tick.publish import Delivery, batches, deliver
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
    try:
        inputs = load_inputs(load(Settings, settings), lambda _: check_document(publishers))
        with closing(open_store(inputs.settings)) as markers, closing(Lease(markers)) as lease:
            plan = plan_run(inputs, RunOptions(), markers, lease, clock)
            report = publish(plan, open_queue, markers, lease, clock)
        for warning in report.warnings:
            logger.warning("%s", warning)
        if report.error:
            raise ServiceError(report.error)
    except Exception as error:
        monitoring.report_failure(error, variables=settings)
        raise
    return TickCounts(report.counts["pages"].published, report.counts["live_articles"].published)


def plan_run(
    inputs: TickInputs, request: RunOptions, markers: StateStore, lease: Lease, clock: Clock
) -> TickPlan:
    """Take the lease, which the caller holds until `publish` is done, and decide what to send."""
    seconds = {"load": inputs.load_seconds}
    with _timed(seconds, "select"):
        live_articles = _live_articles(inputs, request, markers, clock)
        listed: Items = {"pages": inputs.items["pages"], "live_articles": live_articles.items}
        selected = select(listed, request.selection)
        if request.selection.is_filter and not any(selected.values()):
            raise live_articles.failure or nothing_matches(listed, request.selection)

    with _timed(seconds, "wait_for_lease"):
        if not request.dry_run:
            lease.acquire()

    with _timed(seconds, "plan"):
        by_kind = {}
        for kind, planner in planners(selected, inputs.settings, inputs.rules).items():
            keys = [item.key for item in selected[kind]]
            last_sent = [None] * len(keys) if request.force else markers.read(keys)
            by_kind[kind] = planner.plan(last_sent, clock(), request.resend_before_ms)
    return TickPlan(inputs, request, markers.description, live_articles, selected, by_kind, seconds)


def publish(
    plan: TickPlan,
    connect: Callable[[Settings, str | None], JobQueue],
    markers: StateStore,
    lease: Lease,
    clock: Clock,
) -> Report:
    """Send the plan, marking as it goes. If the report has an error, the caller fails the run."""
    settings, request = plan.inputs.settings, plan.request
    if request.dry_run:
        return build_report(plan)

    seconds = dict(plan.seconds)
    delivery = Delivery()
    with _timed(seconds, "publish"):
        # With nothing due, Google's client is not even imported.
        if any(plan.to_send.values()):
            with closing(connect(settings, request.run_id)) as queue:
                pending = batches(plan.to_send, settings.live_article_refresh_minutes, clock)
                delivery = deliver(pending, queue, markers, lease, clock)

    if request.is_whole_tick and not delivery.failure and not plan.live_articles.failure:
        pages, articles = map(len, delivery.acknowledged.values())
        try:
            write_heartbeat(markers, Heartbeat(clock(), request.run_id, pages, articles))
        except ServiceError as error:
            delivery.failure = error

    report = build_report(replace(plan, seconds=seconds), delivery)
    report.warnings.extend(monitoring.send_metrics(settings, report, timed=not request.is_backfill))
    report.warnings.extend(monitoring.check_sentry(settings))
    return report


def _live_articles(
    inputs: TickInputs, request: RunOptions, markers: StateStore, clock: Clock
) -> LiveArticles:
    if inputs.corpus is None or not request.selection.includes_live_articles:
        return LiveArticles(inputs.items["live_articles"])
    refresh_ms = minutes_to_ms(inputs.settings.live_article_refresh_minutes)
    save = not request.dry_run
    return current_live_articles(inputs.corpus, markers, refresh_ms, clock(), save=save)


@contextmanager
def _timed(seconds: dict[str, float], step: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    seconds[step] = time.perf_counter() - started
