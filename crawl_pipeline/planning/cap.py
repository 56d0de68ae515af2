"""Fitting the rest of the UTC day under the cap, by lengthening intervals and not by running dry.

It is worked out again on every tick from the count and the markers, so errors do not add up.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from crawl_pipeline.contracts.items import Kind
from crawl_pipeline.contracts.keys import MARKER_LIFETIME_DAYS
from crawl_pipeline.planning.allowance import Allowance
from crawl_pipeline.planning.forecast import RestOfDay, shortest_that_fits
from crawl_pipeline.planning.policy import NO_SLOWDOWN, Slowdown
from crawl_pipeline.support.clock import DAY_MS, HOUR_MS

# The default interval grows to this many times its setting before the faster rules are slowed.
MAX_DEFAULT_FACTOR = 6


@dataclass(frozen=True)
class CapEffect:
    """What the cap does to one queue for the rest of the day."""

    # The jobs that the queue would send with no cap, and those that it may send.
    demand: int
    room: int
    # The most that this tick may send.
    limit: int
    slowdown: Slowdown = NO_SLOWDOWN
    # When sending restarts, if the queue has work and may send nothing for an hour or more.
    stopped_until_ms: int | None = None

    @property
    def is_slowed(self) -> bool:
        return self.demand > self.room


def fit_to_cap(allowance: Allowance, days: Mapping[Kind, RestOfDay]) -> dict[Kind, CapEffect]:
    """Each queue is guaranteed half of what is left, and may use what the other will not need."""
    pages, articles, left = days["pages"], days["live_articles"], allowance.left
    return {
        "pages": _effect(pages, max(left - left // 2, left - articles.demand), allowance),
        "live_articles": _effect(articles, max(left // 2, left - pages.demand), allowance),
    }


def _effect(day: RestOfDay, room: int, allowance: Allowance) -> CapEffect:
    demand, an_hour_on_ms = day.demand, day.now_ms + HOUR_MS
    if not room:
        # Late in the day, nothing more may fall due before midnight. A spent monthly cap still
        # stops the queue then, because it lasts into the following days.
        has_work = demand or (allowance.renews_ms > day.end_ms and day.has_running_items)
        is_stopped = has_work and allowance.renews_ms >= an_hour_on_ms
        return CapEffect(demand, 0, 0, stopped_until_ms=allowance.renews_ms if is_stopped else None)
    if demand <= room:
        return CapEffect(demand, room, room)

    slowdown = _slowdown_that_fits(day, room)
    next_job_ms = day.first_job_ms(slowdown) or allowance.renews_ms
    sends_within_an_hour = next_job_ms < an_hour_on_ms
    if sends_within_an_hour or _is_idle_anyway(day):
        return CapEffect(demand, room, room, slowdown)
    hours_left = (day.end_ms - day.now_ms) / HOUR_MS
    if room < hours_left:
        return CapEffect(demand, room, 0, stopped_until_ms=next_job_ms)
    # Items that were sent together fall due together, so an interval that fits would leave the
    # queue idle for hours. Until they have drifted apart, share the room out among the ticks.
    if room >= day.ticks:
        return CapEffect(demand, room, room // day.ticks)
    is_its_tick = day.now_ms // day.policy.tick_ms % (day.ticks // room) == 0
    return CapEffect(demand, room, 1 if is_its_tick else 0)


def _is_idle_anyway(day: RestOfDay) -> bool:
    """Whether the next hour would have no job even without the cap."""
    return (day.first_job_ms(NO_SLOWDOWN) or 0) >= day.now_ms + HOUR_MS


def _slowdown_that_fits(day: RestOfDay, room: int) -> Slowdown:
    if day.paced_jobs(NO_SLOWDOWN) <= room:
        return NO_SLOWDOWN
    default_ms, tick_ms = day.proposed_ms or day.policy.interval_ms, day.policy.tick_ms
    longest_default_ms = max(default_ms, MAX_DEFAULT_FACTOR * day.policy.interval_ms)

    def slowdown_to(interval_ms: int) -> Slowdown:
        factor = max(1, interval_ms / longest_default_ms)
        return Slowdown(min(interval_ms, longest_default_ms), factor)

    longest_ms = max(MARKER_LIFETIME_DAYS * DAY_MS, default_ms + tick_ms)
    intervals_ms = range((default_ms // tick_ms + 1) * tick_ms, longest_ms + 1, tick_ms)
    return slowdown_to(
        shortest_that_fits(intervals_ms, lambda ms: day.paced_jobs(slowdown_to(ms)), room)
    )
