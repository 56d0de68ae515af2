"""What a run records on the two queues: figures for the plots, and the results of the checks."""

import time
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import asdict, replace

import dagster as dg

from crawl_pipeline.contracts.items import KINDS, Kind
from crawl_pipeline.orchestration.assets import (
    checks_of,
    evaluations,
    failed_tick_problems,
    queue_key,
    unsent_problem,
)
from crawl_pipeline.orchestration.failures import Result, guarded
from crawl_pipeline.orchestration.queue_health import Problems, QueueHealth, read_health
from crawl_pipeline.orchestration.run_tags import is_unfiltered_tick
from crawl_pipeline.orchestration.scope import Scope
from crawl_pipeline.state.heartbeat import ListSizes
from crawl_pipeline.state.pause import Pause
from crawl_pipeline.tick.plan import TickPlan
from crawl_pipeline.tick.report import Report

_PLOTTED = ("published", "late_seconds", "deferred", "failed")


def outcome_events(
    context: dg.OpExecutionContext, plan: TickPlan, report: Report
) -> Iterator[object]:
    """Runs with nothing due count too, so a queue stays fresh between bursts, and plots show 0."""
    declared = checks_of(plan.inputs.features, plan.inputs.settings.has_cap)
    for kind in KINDS:
        queue = queue_key(context.resources.scope, kind)
        health = read_health(context.instance, queue)
        # A materialization hides earlier results, so repeat the failures that still stand.
        found = health.failing
        if is_unfiltered_tick(context.run):
            found |= _problems(report, kind)
            found = {n: p for n, p in found.items() if n in declared and kind in declared[n].kinds}
            health = QueueHealth(found, list_sizes=asdict(plan.list_sizes))
        # An observation keeps a failure in the plots, and does not make the queue fresh.
        event = dg.AssetObservation if kind in report.failures else dg.AssetMaterialization
        yield event(queue, metadata={**_plotted(report, kind), **health.as_metadata()})
        yield from evaluations(queue, found)


def _problems(report: Report, kind: Kind) -> Problems:
    failure = report.failures.get(kind)
    found = {"published": failure and unsent_problem(failure), "list_valid": None, **report.checks}
    return found if report.counts[kind].overdue else found | {"on_time": None}


def _plotted(report: Report, kind: Kind) -> dict[str, float]:
    figures = {name: getattr(report.counts[kind], name) for name in _PLOTTED}
    if today := report.today:
        figures |= {"jobs_today": today.by_queue[kind], "jobs_today_both_queues": today.jobs}
        figures |= {} if today.cap is None else {"cap_today": today.cap}
    return figures


def checked(
    context: dg.OpExecutionContext,
    step: Callable[[], Result],
    *,
    is_loading: bool = False,
    may_have_sent: bool = False,
) -> Generator[object, None, Result]:
    """Run a step of the tick, and let the Catalog know if it fails before there is a report."""
    try:
        return guarded(context, step)
    except Exception as error:
        # The text of any other error may quote a secret.
        cause = (
            error.description if isinstance(error, dg.Failure) else "The run's log has the cause."
        )
        if is_unfiltered_tick(context.run):
            found = failed_tick_problems(str(cause), is_loading=is_loading)
            plotted = {} if may_have_sent else {"published": 0}
            for queue, health in health_of_queues(context.instance, context.resources.scope):
                yield from observed(queue, replace(health, tick_at=time.time()), found, plotted)
        raise


def pause_events(context: dg.OpExecutionContext, pause: Pause | None) -> Iterator[object]:
    """Report a pause or its end now: the next tick may be far off, or fail before it looks."""
    for queue, health in health_of_queues(context.instance, context.resources.scope):
        yield from observed(queue, health, {"not_paused": str(pause) if pause else None}, {})


def health_of_queues(
    instance: dg.DagsterInstance, scope: Scope
) -> list[tuple[dg.AssetKey, QueueHealth]]:
    queues = [queue_key(scope, kind) for kind in KINDS]
    return [(queue, read_health(instance, queue)) for queue in queues]


def observed(
    queue: dg.AssetKey, health: QueueHealth, found: Problems, plotted: Mapping[str, float]
) -> Iterator[dg.AssetObservation | dg.AssetCheckEvaluation]:
    """Update some of the queue's checks, and leave the others as they are."""
    health = replace(health, problems=health.problems | found)
    yield dg.AssetObservation(queue, metadata={**plotted, **health.as_metadata()})
    yield from evaluations(queue, found)


def with_recorded_sizes(context: dg.OpExecutionContext, plan: TickPlan) -> TickPlan:
    """If the store has lost the list's recent sizes, use the copy in Dagster's history."""
    if plan.last_tick:
        return plan
    health = read_health(context.instance, queue_key(context.resources.scope, "pages"))
    return replace(plan, recovered_sizes=ListSizes(**health.list_sizes))
