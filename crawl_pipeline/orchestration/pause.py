"""The commands `pause` and `resume` as ops. They need only the store: no list and no lease."""

from collections.abc import Callable, Iterator
from contextlib import closing

import dagster as dg

from crawl_pipeline.orchestration.failures import guarded
from crawl_pipeline.orchestration.queue_events import pause_events
from crawl_pipeline.orchestration.scope import Scope
from crawl_pipeline.state import open_store
from crawl_pipeline.state.pause import (
    pause_sending,
    read_pause,
    resume_sending,
    unused_store_warning,
)
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import system_clock

PAUSE_CONFIG = {
    "reason": dg.Field(dg.Noneable(str), None, description="Why, for whoever finds it paused."),
    "until": dg.Field(
        dg.Noneable(str), None, description="When to resume, such as 2027-03-01T08:00:00Z."
    ),
}


@dg.op(description="Stops every run from sending jobs.", config_schema=PAUSE_CONFIG, out={})
def pause(context: dg.OpExecutionContext, scope: dg.ResourceParam[Scope]) -> Iterator[object]:
    def start(store: StateStore, now_ms: int) -> str:
        earlier, config = read_pause(store, now_ms), context.op_config
        by = f"the run {context.run.run_id}"
        paused = pause_sending(store, now_ms, by, config["reason"], config["until"] or None)
        return f"{paused} This replaces an earlier pause: {earlier}" if earlier else str(paused)

    yield from _change_pause(context, scope, start)


@dg.op(description="Ends a pause.", out={})
def resume(context: dg.OpExecutionContext, scope: dg.ResourceParam[Scope]) -> Iterator[object]:
    def end(store: StateStore, now_ms: int) -> str:
        ended = resume_sending(store, now_ms)
        return f"Resumed. It was paused{ended.details}." if ended else "Sending was not paused."

    yield from _change_pause(context, scope, end)


def _change_pause(
    context: dg.OpExecutionContext, scope: Scope, change: Callable[[StateStore, int], str]
) -> Iterator[object]:
    now_ms = system_clock()
    with closing(guarded(context, lambda: open_store(scope.store_settings()))) as store:
        outcome = guarded(context, lambda: change(store, now_ms))
        warning = guarded(context, lambda: unused_store_warning(store, now_ms))
        yield from pause_events(context, guarded(context, lambda: read_pause(store, now_ms)))
        context.log.info(f"Store: {store.description}")
    if warning:
        context.log.warning(warning)
    context.log.info(outcome)
