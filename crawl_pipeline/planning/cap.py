"""Fitting the rest of the UTC day under the cap, by lengthening intervals and not by running dry.

It is worked out again on every tick from the count and the markers, so errors do not add up.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from crawl_pipeline.contracts.items import KINDS, Kind
from crawl_pipeline.contracts.keys import MARKER_LIFETIME_DAYS
from crawl_pipeline.planning.allowance import Allowance
from crawl_pipeline.planning.forecast import Forecast, shortest_that_fits
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.planning.policy import NO_SLOWDOWN, Policy, Slowdown
from crawl_pipeline.support.clock import DAY_MS

# The default interval grows to this many times its setting before the faster rules are slowed.
MAX_DEFAULT_FACTOR = 6


class CapEffect(NamedTuple):
    """What the cap does to one queue for the rest of the day."""

    # The jobs that the queue would send with no cap, and those that it may send.
    demand: int
    room: int
    slowdown: Slowdown


def fit_to_cap(
    allowance: Allowance,
    planners: Mapping[Kind, Planner],
    markers: Mapping[Kind, Sequence[float | None]],
    now_ms: int,
    proposed_ms: int | None = None,
) -> dict[Kind, CapEffect]:
    """`proposed_ms` is the mean of the intervals that a feature proposes for pages, if one does."""
    midnight_ms = (now_ms // DAY_MS + 1) * DAY_MS
    proposed = {"pages": proposed_ms, "live_articles": None}
    jobs = {
        kind: Forecast(planners[kind], now_ms, midnight_ms).jobs_from(markers[kind], proposed[kind])
        for kind in KINDS
    }
    demand = {kind: jobs[kind](NO_SLOWDOWN) for kind in KINDS}
    return {
        kind: CapEffect(
            demand[kind], room, _slowdown(planners[kind].policy, jobs[kind], room, proposed[kind])
        )
        for kind, room in _room_of_each_queue(allowance, demand).items()
    }


def _room_of_each_queue(allowance: Allowance, demand: Mapping[Kind, int]) -> dict[Kind, int]:
    """Each queue is guaranteed half of the cap, and may use what the other will not need today."""
    spent = {kind: allowance.spent_by_queue.get(kind, 0) for kind in KINDS}
    # What a crash left unattributed comes out of both halves.
    shared = allowance.left + sum(spent.values())
    halves = shared - shared // 2, shared // 2
    return {
        kind: max(
            0, min(allowance.left, max(half, shared - spent[other] - demand[other]) - spent[kind])
        )
        for kind, other, half in zip(KINDS, reversed(KINDS), halves, strict=True)
    }


def _slowdown(
    policy: Policy, jobs: Callable[[Slowdown], int], room: int, proposed_ms: int | None
) -> Slowdown:
    default_ms, tick_ms = proposed_ms or policy.interval_ms, policy.tick_ms
    longest_default_ms = max(default_ms, MAX_DEFAULT_FACTOR * policy.interval_ms)

    def slowdown_to(interval_ms: int) -> Slowdown:
        return Slowdown(
            min(interval_ms, longest_default_ms), max(1, interval_ms / longest_default_ms)
        )

    longest_ms = max(MARKER_LIFETIME_DAYS * DAY_MS, default_ms + tick_ms)
    intervals_ms = range((default_ms // tick_ms + 1) * tick_ms, longest_ms + 1, tick_ms)
    # Items that were never sent are due at any interval. Only the limit on each tick stops those.
    target = max(room, jobs(slowdown_to(longest_ms)))
    if jobs(NO_SLOWDOWN) <= target:
        return NO_SLOWDOWN

    def jobs_at(interval_ms: int) -> int:
        return jobs(slowdown_to(interval_ms))

    interval_ms = shortest_that_fits(intervals_ms, jobs_at, target)
    if room and not jobs_at(interval_ms):
        # Items sent together fall due together, and may be more than any day has room for.
        # Let them fall due once more: the limit on each tick then sends the stalest.
        interval_ms = shortest_that_fits(intervals_ms, jobs_at, jobs_at(interval_ms - tick_ms))
    return slowdown_to(interval_ms)
