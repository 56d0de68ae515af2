"""The day's budget of page jobs, given the rules and the shortest and longest interval."""

import math
from collections.abc import Iterable, Iterator
from copy import copy
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from crawl_pipeline.features.learning.rates import Floats
from crawl_pipeline.features.learning.settings import LearningSettings
from crawl_pipeline.planning.cadence import Schedule
from crawl_pipeline.planning.forecast import Forecast, shortest_that_fits
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.support.clock import DAY_MS, HOUR_MS, MINUTE_MS, minutes_to_ms, timestamp

# A day that goes as planned ends within this share of its budget.
_MAX_OVERSPEND = 0.03
_RULES_SAMPLED_EVERY_MS = 5 * MINUTE_MS
# The fractional parts of an irrational number's multiples are spread evenly between 0 and 1.
# `in_whole_ticks` uses them in place of random numbers.
_PAGE_STEP, _HOUR_STEP = math.sqrt(2), (math.sqrt(5) - 1) / 2


class RulePeriod(NamedTuple):
    """A part of the day in which learning may set some pages' intervals.

    It may do so while at least one of a page's contexts matches no rule.
    """

    pages: NDArray[np.intp]
    # The rate that a rule on another of their contexts gives them, or 0.
    rule_rate: float
    part_of_each_hour: Floats


class Budget:
    """The budget for the UTC day of `now_ms`.

    Jobs go only on ticks, so a rate here is a page's jobs per tick.

    The even interval is the one that spends the budget if every page without a rule has it.
    """

    def __init__(self, planner: Planner, settings: LearningSettings, now_ms: int) -> None:
        self.policy = policy = planner.policy
        self._settings, self._cadences, tick_ms = settings, planner.cadences, policy.tick_ms
        self._forecast = Forecast(planner, now_ms // DAY_MS * DAY_MS)
        self._throttles = planner.throttles_at(now_ms)
        self.fewest_ticks = math.ceil(minutes_to_ms(settings.floor_minutes) / tick_ms)
        self.most_ticks = max(self.fewest_ticks, minutes_to_ms(settings.ceiling_minutes) // tick_ms)

        jobs_at = self._forecast.jobs_per_day
        shortest_ms, longest_ms = self.fewest_ticks * tick_ms, self.longest_interval_ms
        self.lowest, self.highest = jobs_at(longest_ms), jobs_at(shortest_ms)
        self.asked = settings.page_jobs_per_day or jobs_at(None)
        if settings.page_jobs_per_day and self.lowest < self.highest:
            intervals_ms = range(shortest_ms, longest_ms + 1)
            self.even_interval_ms = shortest_that_fits(intervals_ms, jobs_at, self.asked)
        else:
            fixed_ms = policy.ticks_between_jobs(policy.interval_ms) * tick_ms
            self.even_interval_ms = min(max(fixed_ms, shortest_ms), longest_ms)

    def lowered(self, min_even_interval_ms: int) -> Self:
        """Return the smaller budget that fits a cap, without exceeding the longest interval."""
        lowered, longest_ms = copy(self), self.longest_interval_ms
        lowered.even_interval_ms = min(max(self.even_interval_ms, min_even_interval_ms), longest_ms)
        return lowered

    @property
    def longest_interval_ms(self) -> int:
        return self.most_ticks * self.policy.tick_ms

    @property
    def even_rate(self) -> float:
        return self.policy.tick_ms / self.even_interval_ms

    @property
    def jobs_per_day(self) -> int:
        return round(self._forecast.jobs_per_day(self.even_interval_ms))

    @property
    def warning(self) -> str | None:
        if round(self.lowest) <= round(self.asked) <= round(self.highest):
            return None
        settings, is_too_low = self._settings, self.asked < self.lowest
        remedy = "raise MAX" if is_too_low else "lower MIN"
        source = "PAGE_JOBS_PER_DAY" if settings.page_jobs_per_day else "The default budget"
        return (
            f"{source} of {self.asked:,.0f} cannot be met: intervals of {settings.floor_minutes:g} "
            f"to {settings.ceiling_minutes:g} minutes and the rules give from {self.lowest:,.0f} "
            f"to {self.highest:,.0f} page jobs a day, so {self.jobs_per_day:,} are sent. Set "
            f"PAGE_JOBS_PER_DAY in that range, or {remedy}_PAGE_REFRESH_MINUTES."
        )

    def overspend(self, jobs: int, counted_from_ms: int, now_ms: int) -> str | None:
        """Compare today's count of page jobs with the budget for the part of the day counted."""
        share = 1 - max(0, counted_from_ms - now_ms // DAY_MS * DAY_MS) / DAY_MS
        # With no markers a first tick sends every page, however little of the day is left.
        allowed = max(self.asked * share, min(self.asked, len(self._groups)))
        if jobs <= allowed * (1 + _MAX_OVERSPEND):
            return None
        since = f" since the ledger began at {timestamp(counted_from_ms)}" if share < 1 else ""
        return (
            f"{jobs:,} page jobs were sent today{since}, against a budget of {allowed:,.0f}. "
            "`crawl-pipeline spend --by run` shows which runs sent them. A budget only plans the "
            "day: for a hard limit, set MAX_JOBS_PER_DAY."
        )

    def jobs_per_page(self, interval_ms: int) -> Floats:
        """Return each page's jobs a day at this interval, or at the fixed one if that is in use."""
        is_learnt = self._settings.page_intervals == "learnt"
        proposed_ms = interval_ms if is_learnt else None
        jobs = np.array(self._forecast.jobs_per_day_by_group(proposed_ms), float)[self._groups]
        throttled = self._forecast.slowed_by_throttles(proposed_ms)
        jobs[list(throttled)] = list(throttled.values())
        return jobs

    @property
    def throttled_pages(self) -> list[int]:
        return list(self._throttles)

    @property
    def slowed_by_throttles(self) -> NDArray[np.bool_]:
        """The pages that a throttle lets go less often than the even interval would."""
        is_slowed = np.zeros(len(self._groups), bool)
        is_slowed[list(self._forecast.slowed_by_throttles(self.even_interval_ms))] = True
        return is_slowed

    @property
    def longest_gap_ms(self) -> int:
        """How long throttles may stop all pages at once. It is 0 unless every page has one."""
        if len(self._throttles) < len(self._groups):
            return 0
        return max((slowest.gap_ms for slowest, *_ in self._throttles.values()), default=0)

    @property
    def all_stopped_share(self) -> float:
        """The part of the day in which pause rules and blocks stop every page."""
        return _all_stopped_ms(self._forecast.schedules, self._forecast.times_ms) / DAY_MS

    def all_stopped_ms(self, start_ms: int, end_ms: int) -> int:
        """Return how long every page was stopped between these times, looking back a week."""
        times_ms = range(max(start_ms, end_ms - 7 * DAY_MS), end_ms, _RULES_SAMPLED_EVERY_MS)
        return _all_stopped_ms(self._cadences.schedules(times_ms), times_ms)

    @cached_property
    def stopped_share(self) -> Floats:
        """For each page, the part of the day in which a pause rule or a block stops it."""
        stopped_ticks = [
            sum(period.end - period.start for period in schedule if not period.match.is_running)
            for schedule in self._forecast.schedules
        ]
        shares: Floats = np.array(stopped_ticks, float) / len(self._forecast.times_ms)
        return shares[self._groups]

    def periods(self) -> Iterator[RulePeriod]:
        policy, numbers = self.policy, dict[Schedule, int]()
        of_group = [numbers.setdefault(each, len(numbers)) for each in self._forecast.schedules]
        of_page = np.array(of_group, np.intp)[self._groups]
        hours = np.array(self._forecast.times_ms) // HOUR_MS % 24
        for schedule, number in numbers.items():
            pages = np.flatnonzero(of_page == number)
            for start, end, match in schedule:
                if match.has_default:
                    ruled_ms = match.by_rule.interval_ms if match.by_rule else None
                    yield RulePeriod(
                        pages,
                        1 / policy.ticks_between_jobs(ruled_ms) if ruled_ms else 0,
                        np.bincount(hours[start:end], minlength=24) * policy.tick_ms / HOUR_MS,
                    )

    def bounded(self, rates: Floats | float) -> Floats:
        return np.minimum(np.maximum(rates, 1 / self.most_ticks), 1 / self.fewest_ticks)

    def in_whole_ticks(self, ticks: Floats | float, now_ms: int) -> NDArray[np.int64]:
        """Round each page up in some hours and down in others, so that its rate comes out right."""
        ticks = np.round(ticks, 6)
        down = np.floor(ticks)
        # Each page gets a number from 0 to 1 that changes every hour. With the plain hour as the
        # seed it would repeat every few hours, and could always round a page the same way.
        shift = (now_ms // HOUR_MS) ** 2 * _HOUR_STEP % 1
        draws = (np.arange(len(self._groups)) * _PAGE_STEP + shift) % 1
        # An hour in which a page is rounded up has fewer of its jobs, so it needs more such hours.
        # That does not apply to a page that has at most one job an hour.
        weight = np.where(ticks * self.policy.tick_ms < HOUR_MS, (down + 1) / ticks, 1)
        whole: NDArray[np.int64] = down.astype(int) + (draws < (ticks - down) * weight)
        return whole

    def for_planner(self, ticks: NDArray[np.int64]) -> NDArray[np.int64]:
        """Convert ticks to intervals, adding the tolerance that the planner will subtract."""
        tick_ms = self.policy.tick_ms
        return (ticks + self.policy.tolerance_ms // tick_ms) * tick_ms

    def even_intervals(self, now_ms: int) -> list[int]:
        """Return an interval for each page, in whole ticks that average the even interval."""
        ticks = self.in_whole_ticks(1 / self.even_rate, now_ms)
        intervals: list[int] = self.for_planner(ticks).tolist()
        return intervals

    @cached_property
    def _groups(self) -> NDArray[np.intp]:
        return np.array(self._cadences.group_of_item, np.intp)


def _all_stopped_ms(schedules: Iterable[Schedule], times_ms: range) -> int:
    is_stopped = np.ones(len(times_ms), bool)
    for schedule in set(schedules):
        for period in schedule:
            if period.match.is_running:
                is_stopped[period.start : period.end] = False
    return int(is_stopped.sum()) * times_ms.step
