"""The commands `pause`, `resume`, `block` and `unblock` as ops. They need no list and no lease."""

from collections.abc import Callable, Iterator
from contextlib import closing

import dagster as dg
from pydantic import Field

from crawl_pipeline.contracts.items import KINDS
from crawl_pipeline.orchestration.assets import evaluation, queue_key
from crawl_pipeline.orchestration.blocks_table import blocks_table
from crawl_pipeline.orchestration.copy import DagsterCopy
from crawl_pipeline.orchestration.failed_steps import copy_failure_events
from crawl_pipeline.orchestration.failures import guarded
from crawl_pipeline.orchestration.scope import Scope
from crawl_pipeline.sources.stored_blocks import block_rules
from crawl_pipeline.state.stops import (
    Order,
    end_of_stop,
    new_stop,
    read_blocks,
    read_pause,
)
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import system_clock
from crawl_pipeline.support.errors import ExpectedError, SettingsError
from crawl_pipeline.tick.blocking import BlockChange, block_publishers, unblock_publishers
from crawl_pipeline.tick.health import on_queues
from crawl_pipeline.tick.load import load_inputs
from crawl_pipeline.tick.recovery import save_stops
from crawl_pipeline.tick.stopping import pause_sending, resume_sending, store_warnings

# Dagster writes the Launchpad's YAML itself, always with single quotes.
_QUOTING = 'Keep it in quotes, and change them to "double quotes" if it has an apostrophe.'


class ByConfig(dg.Config):
    by: str | None = Field("", description=f"Your name. {_QUOTING}")

    def operator(self, context: dg.OpExecutionContext) -> str:
        return (self.by or "").strip() or f"the run {context.run.run_id}"


class StopConfig(ByConfig):
    reason: str | None = Field("", description=f"Why, for whoever finds it stopped. {_QUOTING}")
    until: str | None = Field("", description="When it ends, such as 2027-03-01T08:00:00Z.")
    lasting: str | None = Field("", alias="for", description="Or how long, such as 90m, 2h or 1w.")

    def order(self, context: dg.OpExecutionContext, now_ms: int) -> Order:
        end_ms = end_of_stop(self.until or None, self.lasting or None, now_ms)
        return new_stop(self.operator(context), now_ms, self.reason, end_ms)


class TargetsConfig(ByConfig):
    targets: list[str] = Field(
        description="Hosts or URLs. A host covers its subdomains, and an address with no path "
        "stands for its host. A URL that ends in /* covers the paths below it."
    )

    def names(self) -> list[str]:
        if names := [name for name in self.targets if name.strip()]:
            return names
        raise SettingsError("Set `targets` in the Launchpad to at least one host or URL.")


class BlockConfig(StopConfig, TargetsConfig):
    pass


@dg.op(description="Stops every run from sending jobs.", out={})
def pause(
    context: dg.OpExecutionContext, config: StopConfig, scope: dg.ResourceParam[Scope]
) -> Iterator[object]:
    def start(store: StateStore, now_ms: int) -> str:
        return pause_sending(store, config.order(context, now_ms))

    yield from guarded(context, lambda: _change_pause(context, scope, start))


@dg.op(description="Ends a pause.", out={})
def resume(
    context: dg.OpExecutionContext, config: ByConfig, scope: dg.ResourceParam[Scope]
) -> Iterator[object]:
    def end(store: StateStore, now_ms: int) -> str:
        return resume_sending(store, scope.claim(), config.operator(context), now_ms)

    yield from guarded(context, lambda: _change_pause(context, scope, end))


@dg.op(description="Stops publishers from the next run on.", out={})
def block(
    context: dg.OpExecutionContext, config: BlockConfig, scope: dg.ResourceParam[Scope]
) -> Iterator[object]:
    def start(store: StateStore, now_ms: int) -> BlockChange:
        return block_publishers(store, config.names(), config.order(context, now_ms))

    yield from _change_blocks(context, scope, start)


@dg.op(description="Lifts blocks that `block` made. Those in the rules file stay.", out={})
def unblock(
    context: dg.OpExecutionContext, config: TargetsConfig, scope: dg.ResourceParam[Scope]
) -> Iterator[object]:
    def end(store: StateStore, now_ms: int) -> BlockChange:
        by = config.operator(context)
        return unblock_publishers(store, scope.claim(), config.names(), by, now_ms)

    yield from _change_blocks(context, scope, end)


def _change_pause(
    context: dg.OpExecutionContext, scope: Scope, change: Callable[[StateStore, int], str]
) -> list[object]:
    """Return the new results of `not_paused`: the next tick may be far off, or fail early."""
    now_ms = system_clock()
    with closing(_open_store(context, scope)) as store:
        outcome = change(store, now_ms)
        events = _after_change(context, scope, store, now_ms)
        paused = read_pause(store, now_ms)
    context.log.info(outcome)
    problems = on_queues("not_paused", str(paused) if paused else None)
    keys = [dg.AssetCheckKey(queue_key(scope, kind), "not_paused") for kind in KINDS]
    return events + [evaluation(scope, key, problems) for key in keys]


def _change_blocks(
    context: dg.OpExecutionContext, scope: Scope, change: Callable[[StateStore, int], BlockChange]
) -> Iterator[object]:
    def changed() -> tuple[BlockChange, list[object]]:
        now_ms = system_clock()
        with closing(_open_store(context, scope)) as store:
            outcome = change(store, now_ms)
            events = _after_change(context, scope, store, now_ms)
            stored = read_blocks(store, now_ms)
            rules = block_rules(stored)
            try:
                inputs = load_inputs(scope.settings())
                rules += inputs.rules
                outcome.count_items(inputs, store)
            except ExpectedError as error:
                outcome.cannot_count_items(error)
        # The queue's overview follows at the next tick. Its events and this run show it now.
        shown = {"blocks": blocks_table(rules, stored, now_ms) or "none"}
        return outcome, [*events, dg.AssetObservation(queue_key(scope, "pages"), metadata=shown)]

    outcome, events = guarded(context, changed)
    yield from events
    # After the events, since the UI opens a run at the end of its log.
    for warning in outcome.warnings:
        context.log.warning(warning)
    for line in outcome.lines:
        context.log.info(line)


def _open_store(context: dg.OpExecutionContext, scope: Scope) -> StateStore:
    store, warnings = scope.store_to_stop()
    for warning in warnings:
        context.log.warning(warning)
    return store


def _after_change(
    context: dg.OpExecutionContext, scope: Scope, store: StateStore, now_ms: int
) -> list[object]:
    """Save the stops to Dagster's copy at once, and say which store has them."""
    claim = scope.claim()
    copy_error = save_stops(store, claim, DagsterCopy(context.instance, scope.prefix, claim, store))
    context.log.info(f"Store: {store.description}")
    for warning in store_warnings(store, claim, now_ms):
        context.log.warning(warning)
    return copy_failure_events(context, copy_error)
