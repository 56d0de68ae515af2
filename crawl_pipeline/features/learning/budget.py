"""The day's page jobs: what the rules take, and what the bounds allow. It touches no service."""

import math
from collections.abc import Iterable, Iterator
from copy import copy
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from crawl_pipeline.features.learning.rates import Floats
from crawl_pipeline.features.learning.settings import LearningSettings
from crawl_pipeline.planning.cadence import Period
from crawl_pipeline.planning.forecast import Forecast, shortest_that_fits
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.support.clock import DAY_MS, HOUR_MS, MINUTE_MS, minutes_to_ms, timestamp

# A day that goes as planned ends within this share of its budget.
_MAX_OVERSPEND = 0.03
_RULES_SAMPLED_EVERY_MS = 5 * MINUTE_MS
# Irrational steps, whose multiples spread any run of pages, or of hours, evenly between 0 and 1.
_PAGE_STEP, _HOUR_STEP = math.sqrt(2), (math.sqrt(5) - 1) / 2


class RulePeriod(NamedTuple):
    """A part of the day in which no rule starts or ends."""

    # The pages that have a context with no rule, and so may take a learnt interval.
    free: NDArray[np.bool_]
    # The rate that each page's shortest rule gives it, or 0.
    rule_rates: Floats
    part_of_each_hour: Floats


class Budget:
    """For the UTC day of `now_ms`. A rate is a page's jobs a tick, since jobs go only on ticks.

    The even interval is the one that spends the budget if every page without a rule has it.
    """

    def __init__(self, planner: Planner, settings: LearningSettings, now_ms: int) -> None:
        self.policy = policy = planner.policy
        self._settings, self._cadences, tick_ms = settings, planner.cadences, policy.tick_ms
        self._forecast = Forecast(planner, now_ms // DAY_MS * DAY_MS)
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
        """Return the budget that is left under a cap. It keeps to the ceiling."""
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
        by_group = self._forecast.jobs_per_day_by_group(interval_ms if is_learnt else None)
        return np.array(by_group, float)[self._groups]

    @property
    def all_stopped_share(self) -> float:
        """The part of the day in which pause rules and blocks stop every page."""
        return _all_stopped_ms(self._forecast.periods) / DAY_MS

    def all_stopped_ms(self, start_ms: int, end_ms: int) -> int:
        """Return how long every page was stopped between these times, looking back a week."""
        times_ms = range(max(start_ms, end_ms - 7 * DAY_MS), end_ms, _RULES_SAMPLED_EVERY_MS)
        return _all_stopped_ms(self._cadences.periods(times_ms))

    @cached_property
    def stopped_share(self) -> Floats:
        """For each page, the part of the day in which a pause rule or a block stops it."""
        share = np.zeros(len(self._groups))
        for free, rule_rates, part_of_each_hour in self.periods():
            share += part_of_each_hour.mean() * (~free & (rule_rates == 0))
        return share

    def periods(self) -> Iterator[RulePeriod]:
        policy = self.policy
        for times_ms, matches in self._forecast.periods:
            ruled_ms = (match.by_rule and match.by_rule.interval_ms for match in matches)
            rates = [1 / policy.ticks_between_jobs(ms) if ms else 0 for ms in ruled_ms]
            hours = np.arange(times_ms.start, times_ms.stop, times_ms.step) // HOUR_MS % 24
            yield RulePeriod(
                np.array([match.has_default for match in matches], bool)[self._groups],
                np.array(rates, float)[self._groups],
                np.bincount(hours, minlength=24) * policy.tick_ms / HOUR_MS,
            )

    def bounded(self, rates: Floats | float) -> Floats:
        return np.minimum(np.maximum(rates, 1 / self.most_ticks), 1 / self.fewest_ticks)

    def in_whole_ticks(self, ticks: Floats | float, now_ms: int) -> NDArray[np.int64]:
        """Round each page up in some hours and down in others, so that its rate comes out right."""
        ticks = np.round(ticks, 6)
        down = np.floor(ticks)
        # The hour is squared so that a page's draw says nothing of its draw a few hours later.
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


def _all_stopped_ms(periods: Iterable[Period]) -> int:
    return sum(
        len(times_ms) * times_ms.step
        for times_ms, matches in periods
        if not any(m.has_default or (m.by_rule and m.by_rule.interval_ms) for m in matches)
    )
