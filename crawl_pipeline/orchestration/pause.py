"""The commands `pause` and `resume` as ops. They need only the store: no list and no lease."""

from collections.abc import Callable, Iterator
from contextlib import closing

import dagster as dg
from pydantic import Field

from crawl_pipeline.contracts.items import KINDS
from crawl_pipeline.orchestration.assets import evaluation, queue_key
from crawl_pipeline.orchestration.copy import DagsterCopy
from crawl_pipeline.orchestration.failures import guarded
from crawl_pipeline.orchestration.queue_events import copy_failure_events
from crawl_pipeline.orchestration.scope import Scope
from crawl_pipeline.state import open_store
from crawl_pipeline.state.stops import end_of_stop, new_stop, read_pause
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import system_clock
from crawl_pipeline.tick.health import on_queues
from crawl_pipeline.tick.recovery import save_stops
from crawl_pipeline.tick.stopping import pause_sending, resume_sending, store_warnings


class PauseConfig(dg.Config):
    by: str | None = Field("", description="Your name, for whoever finds it paused.")
    reason: str | None = Field("", description="Why. Keep the quotes: YAML drops all after a #.")
    until: str | None = Field("", description="When to resume, such as 2027-03-01T08:00:00Z.")
    lasting: str | None = Field("", alias="for", description="Or how long, such as 90m or 2h.")


@dg.op(description="Stops every run from sending jobs.", out={})
def pause(
    context: dg.OpExecutionContext, config: PauseConfig, scope: dg.ResourceParam[Scope]
) -> Iterator[object]:
    def start(store: StateStore, now_ms: int) -> str:
        by = (config.by or "").strip() or f"the run {context.run.run_id}"
        end_ms = end_of_stop(config.until or None, config.lasting or None, now_ms)
        return pause_sending(store, new_stop(by, now_ms, config.reason, end_ms))

    yield from guarded(context, lambda: _change_pause(context, scope, start))


@dg.op(description="Ends a pause.", out={})
def resume(context: dg.OpExecutionContext, scope: dg.ResourceParam[Scope]) -> Iterator[object]:
    def end(store: StateStore, now_ms: int) -> str:
        return resume_sending(store, scope.claim(), f"the run {context.run.run_id}", now_ms)

    yield from guarded(context, lambda: _change_pause(context, scope, end))


def _change_pause(
    context: dg.OpExecutionContext, scope: Scope, change: Callable[[StateStore, int], str]
) -> list[object]:
    """Return the new results of `not_paused`: the next tick may be far off, or fail early."""
    now_ms, claim = system_clock(), scope.claim()
    with closing(open_store(scope.store_settings())) as store:
        outcome = change(store, now_ms)
        copy = DagsterCopy(context.instance, scope.prefix, claim, store)
        events = copy_failure_events(context, save_stops(store, claim, copy))
        context.log.info(f"Store: {store.description}")
        for warning in store_warnings(store, claim, now_ms):
            context.log.warning(warning)
        paused = read_pause(store, now_ms)
    context.log.info(outcome)
    problems = on_queues("not_paused", str(paused) if paused else None)
    keys = [dg.AssetCheckKey(queue_key(scope, kind), "not_paused") for kind in KINDS]
    return events + [evaluation(scope, key, problems) for key in keys]
