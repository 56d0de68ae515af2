"""What a run records on the two queues: figures for the plots, and the results of the checks."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress

import dagster as dg

from crawl_pipeline.contracts.items import KINDS, Kind
from crawl_pipeline.orchestration.assets import check_keys, evaluation, queue_key
from crawl_pipeline.orchestration.backfill import add_finish_hint
from crawl_pipeline.orchestration.blocks_table import blocks_table
from crawl_pipeline.orchestration.copy import DagsterCopy
from crawl_pipeline.orchestration.failures import Result, RunFailed, guarded
from crawl_pipeline.orchestration.run_tags import requested_options, tag_refusal
from crawl_pipeline.orchestration.scope import Scope
from crawl_pipeline.support.errors import ExpectedError
from crawl_pipeline.tick.health import FAILURE_CHECKS, failure_problems, on_queues, record_failure
from crawl_pipeline.tick.plan import TickPlan
from crawl_pipeline.tick.recovery import save_copy, save_stops
from crawl_pipeline.tick.report import Report

_PLOTTED = ("published", "late_seconds", "deferred", "failed")


def outcome_events(scope: Scope, plan: TickPlan, report: Report) -> Iterator[object]:
    """Runs with nothing due count too, so a queue stays fresh between bursts, and plots show 0."""
    blocks = blocks_table(plan.inputs.rules, plan.stored.blocks, plan.planned_at_ms)
    for kind in KINDS:
        # An observation keeps a failure in the plots, and does not make the queue fresh.
        event = dg.AssetObservation if kind in report.failures else dg.AssetMaterialization
        # The blocks come first, since the page shows only a few rows without scrolling.
        first = {"blocks": blocks} if kind == "pages" and blocks else {}
        yield event(queue_key(scope, kind), metadata={**first, **_plotted(report, kind)})
        # A materialization hides the earlier results, so every run repeats those that still stand.
        names = [name for name, check in report.declared_checks.items() if kind in check.kinds]
        for key in check_keys(scope, names, kind):
            yield evaluation(scope, key, report.problems)


def _plotted(report: Report, kind: Kind) -> dict[str, float]:
    figures = {name: getattr(report.counts[kind], name) for name in _PLOTTED}
    if today := report.today:
        figures |= {"jobs_today": today.by_queue[kind], "jobs_today_both_queues": today.jobs}
        # A run that was killed, or a Redis that was restored, leaves a total with no breakdown.
        figures["jobs_today_unknown_queue"] = max(0, today.jobs - sum(today.by_queue.values()))
        if today.cap is not None:
            figures["cap_today"] = today.cap
    return figures


def checked(
    context: dg.OpExecutionContext, step: Callable[[], Result]
) -> Generator[object, None, Result]:
    """Run a step. If it fails in a tick, record that. A run by hand fails only itself."""
    try:
        return guarded(context, step)
    except BaseException as error:
        options = requested_options(context.run)
        if isinstance(error, RunFailed):
            tag_refusal(context.instance, context.run, error.error)
            add_finish_hint(error, context.run)
        if options.is_real_tick and isinstance(error, Exception):
            yield from _failure_events(context, error)
        # A run that is cancelled gets here too, and has counted jobs that the copy needs.
        if not options.dry_run:
            yield from copy_failure_events(context, _save_copy(context))
        raise


def copy_failure_events(context: dg.OpExecutionContext, warning: str | None) -> list[object]:
    """Warn that Dagster's copy was not saved, and fail `store_intact`."""
    if not warning:
        return []
    context.log.warning(warning)
    scope, problems = context.resources.scope, on_queues("store_intact", warning, ["pages"])
    return [
        evaluation(scope, key, problems) for key in check_keys(scope, ["store_intact"], "pages")
    ]


def _save_copy(context: dg.OpExecutionContext) -> str | None:
    if backends := context.resources.backends.opened:
        return save_copy(backends)
    # A setting is bad. The store may still be known, and the run has already reported the setting.
    scope: Scope = context.resources.scope
    with suppress(ExpectedError):
        (store, _), claim = scope.store_to_stop(), scope.claim()
        with closing(store):
            copy = DagsterCopy(context.instance, scope.prefix, claim, store)
            return save_stops(store, claim, copy)
    return None


def _failure_events(context: dg.OpExecutionContext, error: Exception) -> Iterator[object]:
    scope, op_name = context.resources.scope, context.op_def.name
    # The text of any other error may quote a secret.
    cause = error.description if isinstance(error, dg.Failure) else "The run's log has the cause."
    problems = failure_problems(str(cause), is_loading=op_name == "load_publishers")
    if backends := context.resources.backends.opened:
        record_failure(backends, problems)
    # How much the last op had sent when it failed is not known.
    plotted = {} if op_name == "publish_jobs" else {"published": 0}
    for kind in KINDS:
        yield dg.AssetObservation(queue_key(scope, kind), metadata=plotted)
        for key in check_keys(scope, FAILURE_CHECKS, kind):
            yield evaluation(scope, key, problems)
