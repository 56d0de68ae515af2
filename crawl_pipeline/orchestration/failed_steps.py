"""What a run records when one of its steps raises: failed checks, its tag, and Dagster's copy."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress

import dagster as dg

from crawl_pipeline.contracts.items import KINDS
from crawl_pipeline.orchestration.assets import check_keys, evaluation, queue_key
from crawl_pipeline.orchestration.backfill import add_finish_hint
from crawl_pipeline.orchestration.copy import DagsterCopy
from crawl_pipeline.orchestration.failures import Result, RunFailed, guarded
from crawl_pipeline.orchestration.run_tags import requested_options, tag_refusal
from crawl_pipeline.orchestration.scope import Scope
from crawl_pipeline.support.errors import ExpectedError
from crawl_pipeline.tick.health import FAILURE_CHECKS, failure_problems, on_queues, record_failure
from crawl_pipeline.tick.recovery import save_copy, save_stops


def run_step(
    context: dg.OpExecutionContext, step: Callable[[], Result]
) -> Generator[object, None, Result]:
    """Run one step of a tick or a backfill, and record the failure if it raises.

    Only an unfiltered, unforced tick fails the queues' checks. Every real run saves the copy.
    """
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
