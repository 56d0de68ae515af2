"""Decides what a run sends.

It works out the cap's effect, each item's interval, what is due and what is held. Items with no
throttle are then paced. Last, each throttle gives one turn, and the cap limits the whole.

Ticks of every kind, `simulate` and the replay all call `decide`. It writes nothing, and reads no
service itself. The features' callbacks in `Advice` do read the store.
"""

import math
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

from crawl_pipeline.contracts.items import Kind
from crawl_pipeline.planning.allowance import Allowance
from crawl_pipeline.planning.cadence import Cadence
from crawl_pipeline.planning.cap import CapEffect, fit_to_cap
from crawl_pipeline.planning.decisions import Decisions, Verdict
from crawl_pipeline.planning.forecast import RestOfDay
from crawl_pipeline.planning.items import Item, Items
from crawl_pipeline.planning.own_tick import own_ticks
from crawl_pipeline.planning.planner import DueQuery, Planner
from crawl_pipeline.planning.throttle import opening_times, paced_turns, take_turns


@dataclass(frozen=True)
class Snapshot:
    """What the store held at one moment, as far as planning needs it."""

    now_ms: int
    # For each queue, the marker of each of its planner's items, in the same order.
    markers: Mapping[Kind, Sequence[float | None]]
    # When each queue was last served. A tick serves a queue if sending is not paused and the tick
    # does not fail on that queue. The time is when that tick made its plan.
    served_at_ms: Mapping[Kind, int] = field(default_factory=dict)
    allowance: Allowance | None = None
    is_paused: bool = False
    markers_lost_at_ms: int | None = None
    # When a tick last failed on each queue that has acknowledged no job since.
    failed_at_ms: Mapping[Kind, int] = field(default_factory=dict)


@dataclass(frozen=True)
class ItemRequest:
    """Which items are asked for. The defaults ask for all that are due."""

    # The items that pass the run's filters. None stands for every item.
    selected: Items | None = None
    # If this is set, intervals are ignored, and every item not sent since this time is due.
    resend_before_ms: float | None = None
    # For speed, a simulation names the items that may be due, given each item's cadence.
    candidates: Callable[[Kind, Sequence[Cadence]], Sequence[int]] | None = None


@dataclass(frozen=True)
class Advice:
    """What the optional features add. The defaults add nothing."""

    mean_interval_ms: int | None = None
    # Takes the shortest mean interval that the cap allows, and returns an interval for each page.
    propose: Callable[[int], Sequence[int] | None] = lambda _: None
    hold: Callable[[Mapping[Kind, Decisions]], Set[Item]] = lambda _: frozenset()


@dataclass(frozen=True)
class DecisionsAndCap:
    decisions: dict[Kind, Decisions]
    # The cap's effect on each queue. This is empty with no cap, in a pause, and for a resend.
    cap: dict[Kind, CapEffect] = field(default_factory=dict)


def decide(
    planners: Mapping[Kind, Planner], snapshot: Snapshot, request: ItemRequest, advice: Advice
) -> DecisionsAndCap:
    if snapshot.is_paused or request.resend_before_ms is not None:
        return DecisionsAndCap(_all_or_nothing(planners, snapshot, request))

    cap = _cap_effects(planners, snapshot, advice)
    due = {}
    for kind, planner in planners.items():
        query = DueQuery(snapshot.now_ms)
        if effect := cap.get(kind):
            query = DueQuery(
                snapshot.now_ms, slowdown=effect.slowdown, by_ms=effect.stopped_until_ms
            )
        if kind == "pages":
            query = query._replace(proposals=advice.propose(query.slowdown.minimum_ms))
        among = None
        if request.candidates:
            among = request.candidates(kind, planner.cadences_at(query))
        due[kind] = planner.find_due(snapshot.markers[kind], query, among)

    held, decisions = advice.hold(due), {}
    for kind, planner in planners.items():
        found = _selected(due[kind], kind, request).holding(held)
        if len(found.items) < len(planner.items):
            # Pacing works out a filtered tick's share from the selected items alone.
            planner = Planner(found.items, planner.policy)
        own_tick_ms = own_ticks(found, snapshot.markers_lost_at_ms, snapshot.served_at_ms.get(kind))
        found = replace(found, own_tick_ms=own_tick_ms)
        decisions[kind] = _admit(found, planner, snapshot.served_at_ms.get(kind), cap.get(kind))
    if opens_ms := opening_times(due):
        limits = {kind: effect.limit for kind, effect in cap.items()}
        is_paced = any(_is_paced(planners[kind], cap.get(kind)) for kind in planners)
        max_turns = paced_turns(planners, due) if is_paced else math.inf
        decisions = take_turns(decisions, opens_ms, snapshot.failed_at_ms, limits, max_turns)
    return DecisionsAndCap(decisions, cap)


def _all_or_nothing(
    planners: Mapping[Kind, Planner], snapshot: Snapshot, request: ItemRequest
) -> dict[Kind, Decisions]:
    """Decide for a pause, which sends nothing, or for a resend, which must fit the cap whole.

    The optional features are not asked. They must not slow a resend, and they could mistake the
    lack of jobs during a pause for a fault.
    """
    query = DueQuery(snapshot.now_ms, resend_before_ms=request.resend_before_ms)
    listed = {kind: of.find_due(snapshot.markers[kind], query) for kind, of in planners.items()}
    due = {kind: _selected(found, kind, request) for kind, found in listed.items()}
    if snapshot.is_paused:
        return {kind: found.limited_to(0, Verdict.SENDING_PAUSED) for kind, found in due.items()}
    if opens_ms := opening_times(listed):
        due = {
            kind: replace(of, admitted=_stalest_first(_unthrottled(of))) for kind, of in due.items()
        }
        due = take_turns(due, opens_ms, snapshot.failed_at_ms, limits={})
    if (
        snapshot.allowance
        and sum(len(found.due_at) for found in due.values()) > snapshot.allowance.left
    ):
        return {kind: found.limited_to(0) for kind, found in due.items()}
    return due


def _cap_effects(
    planners: Mapping[Kind, Planner], snapshot: Snapshot, advice: Advice
) -> dict[Kind, CapEffect]:
    if not snapshot.allowance:
        return {}
    days = {}
    for kind, planner in planners.items():
        proposed_ms = advice.mean_interval_ms if kind == "pages" else None
        days[kind] = RestOfDay(planner, snapshot.markers[kind], snapshot.now_ms, proposed_ms)
    days["pages"].share_throttles_with(days["live_articles"], snapshot.allowance.left)
    return fit_to_cap(snapshot.allowance, days)


def _selected(due: Decisions, kind: Kind, request: ItemRequest) -> Decisions:
    if request.selected is None or len(request.selected[kind]) == len(due.items):
        return due
    return due.only(request.selected[kind])


def _is_paced(planner: Planner, cap: CapEffect | None) -> bool:
    return planner.policy.paced or bool(cap and cap.is_slowed)


def _unthrottled(due: Decisions) -> dict[int, float]:
    if not due.throttles:
        return due.due_at
    return {index: ms for index, ms in due.due_at.items() if index not in due.throttles}


def _stalest_first(due_at: Mapping[int, float]) -> list[int]:
    """Sort by due time, so that no item starves even if every tick is cut short."""
    return sorted(due_at, key=due_at.__getitem__)


def _admit(
    due: Decisions, planner: Planner, served_at_ms: int | None, cap: CapEffect | None
) -> Decisions:
    """Choose which of the due items this tick sends, apart from those under a throttle."""
    if cap and cap.stopped_until_ms:
        return due.stopped_by_cap()
    since_ms = None if served_at_ms is None else due.now_ms - served_at_ms

    # Pacing must not defer an item at its own tick, as it would then wait a whole interval more.
    due_at = unthrottled = _unthrottled(due)
    if due.own_tick_ms:
        due_at = {index: ms for index, ms in due_at.items() if index not in due.own_tick_ms}
    if _is_paced(planner, cap):
        if released := due.just_released(due_at):
            # The backlog of a throttle that has ended goes last, so that it delays nobody else.
            due_at = due_at | dict.fromkeys(released, due.now_ms + planner.policy.tick_ms)
        admitted = planner.pace(due, due_at, since_ms)
    else:
        admitted = _stalest_first(due_at)
    admitted += [i for i, ms in due.own_tick_ms.items() if ms <= due.now_ms and i in unthrottled]
    decided = replace(due, admitted=admitted)

    if cap and cap.is_slowed:
        # The cap changes intervals on every tick, which can make an item look late. So count an
        # item as late only by the ticks that were missed.
        decided = replace(decided, max_late_ms=max(0, (since_ms or 0) - planner.policy.tick_ms))
    return decided.limited_to(cap.limit) if cap else decided
