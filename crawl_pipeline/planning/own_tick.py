"""Spreads out the items that have no marker while the store is losing markers.

An item's "own tick" is one tick in each interval, chosen by the hash of its URL. While markers are
being lost, an item with no marker goes only at its own tick. That needs no stored state, so each
item goes about once an interval, however often its marker vanishes.
"""

from crawl_pipeline.planning.decisions import Decisions
from crawl_pipeline.planning.pacing import MAX_TICKS_MADE_UP
from crawl_pipeline.planning.policy import Policy


def own_ticks(due: Decisions, lost_at_ms: int | None, served_at_ms: int | None) -> dict[int, int]:
    """Return the time of the next own tick of each due item that must wait for one.

    A time at or before now means that the item goes in this tick. The time is in the past if the
    item's own tick was one of the last few, and the queue has not been served since.
    """
    if lost_at_ms is None:
        return {}
    tick_ms = due.policy.tick_ms
    first = this_tick = due.now_ms // tick_ms
    if served_at_ms is not None and served_at_ms <= due.now_ms:
        first = max(served_at_ms // tick_ms + 1, this_tick + 1 - MAX_TICKS_MADE_UP)
    times_ms = {}
    for index in due.due_at:
        interval_ms = due.cadences[index].interval_ms or 0
        if due.markers[index] is None and abs(due.now_ms - lost_at_ms) < interval_ms:
            ticks = due.policy.ticks_between_jobs(interval_ms)
            if due.cadences[index].set_by == "cap":
                ticks = _steady_ticks(ticks, due.policy)
            own = int(due.items[index].key[-8:], 16)
            times_ms[index] = (first + (own - first) % ticks) * tick_ms
    return times_ms


def _steady_ticks(slowed_ticks: int, policy: Policy) -> int:
    """Round up to the default interval, doubled or halved a number of times.

    The cap changes intervals on every tick. If own ticks followed those intervals, they would keep
    moving, and some items would never reach theirs. Doubling an interval only drops every second
    own tick, and leaves the rest in place.
    """
    ticks = policy.ticks_between_jobs(policy.interval_ms)
    while ticks < slowed_ticks:
        ticks *= 2
    while ticks // 2 >= slowed_ticks:
        ticks //= 2
    return ticks
