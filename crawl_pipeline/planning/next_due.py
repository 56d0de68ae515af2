"""When an item will next be sent, found by asking the planner about the ticks to come."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from crawl_pipeline.planning.cap import CapEffect
from crawl_pipeline.planning.decisions import Decisions, Verdict
from crawl_pipeline.planning.items import Item
from crawl_pipeline.planning.planner import DueQuery, Planner
from crawl_pipeline.planning.policy import NO_SLOWDOWN, USUAL_LATENESS_MS, Policy
from crawl_pipeline.planning.rules import rules_by_url
from crawl_pipeline.support.clock import DAY_MS, YEAR_9999_MS, next_tick_ms


class NextDue(NamedTuple):
    due_ms: int
    # The first tick at or after `due_ms`, which is the one that sends the item.
    tick_ms: int
    # Why these times are only an estimate, if they are.
    caveat: str | None


def next_due(item: Item, decided: Decisions, cap: CapEffect | None) -> NextDue | None:
    """Return when the item next goes, or None if no tick will ever send it."""
    verdict, _, cadence, marker = decided.of(item)
    now_ms, slowdown = decided.now_ms, cap.slowdown if cap else NO_SLOWDOWN
    index = decided.items.index(item)
    turn = decided.turn_of(index)
    of_throttle = f"it takes turns with the other items of {turn.throttle.label}" if turn else ""
    if verdict == Verdict.DEFERRED and (own_ms := decided.own_tick_ms.get(index)):
        return NextDue(own_ms, own_ms, of_throttle or None)
    if cap and cap.stopped_until_ms:
        now_ms = cap.stopped_until_ms
    if turn:
        now_ms = max(now_ms, turn.at_ms)
    policy = replace(
        decided.policy, rules=rules_by_url(decided.policy.rules)(item.url), throttles=()
    )
    proposals = [cadence.interval_ms or 0] if cadence.set_by == "proposal" else None
    planner = Planner([item], policy)

    def is_due(at_ms: int) -> bool:
        return bool(planner.find_due([marker], DueQuery(at_ms, proposals, slowdown)).due)

    longest_ms = max(policy.longest_interval_ms, policy.ceiling_ms or 0, slowdown.minimum_ms)
    horizon_ms = now_ms + round(2 * longest_ms * slowdown.factor)
    tick_ms = next(filter(is_due, _ticks_to_try(policy, now_ms, horizon_ms)), None)
    if tick_ms is None:
        return None

    # Real ticks run a few seconds after their time, and so may find the item due one tick sooner.
    ticks = _ticks_to_try(policy, now_ms, horizon_ms)
    late_tick_ms = next(ms for ms in ticks if ms == tick_ms or is_due(ms + USUAL_LATENESS_MS))

    matches = (planner.cadences.matches_at(ms)[0] for ms in (now_ms, tick_ms))
    caveats = {
        "it is held until its last job is taken up or counts as lost": verdict == Verdict.HELD,
        "the cap sets its interval anew at each tick": cap and cap.is_slowed,
        "its interval changes with the time of day and with what the page publishes": (
            policy.ceiling_ms and any(match.has_default for match in matches)
        ),
        of_throttle: turn,
        "pacing may defer it to a later tick": policy.paced and not turn,
        "it falls due just before a rule starts, and a slightly late tick may still send it": (
            late_tick_ms < tick_ms - policy.tick_ms
        ),
    }
    caveat = "; ".join(text for text, applies in caveats.items() if applies)
    moments = range(max(now_ms, tick_ms - policy.tick_ms + 1), tick_ms + 1)
    first_due_ms = moments[bisect_left(moments, True, key=is_due)]
    return NextDue(first_due_ms, tick_ms, caveat or None)


def _ticks_to_try(policy: Policy, now_ms: int, horizon_ms: int) -> Iterator[int]:
    """Yield every tick up to the horizon, and those of two days after each date in a rule."""
    dates = {ms for rule in policy.rules for ms in rule.dates_ms if now_ms < ms < YEAR_9999_MS}
    for start_ms, next_ms in pairwise([now_ms, *sorted(dates), YEAR_9999_MS]):
        end_ms = min(next_ms, max(start_ms, horizon_ms) + 2 * DAY_MS)
        yield from range(next_tick_ms(start_ms, policy.tick_ms), end_ms, policy.tick_ms)
