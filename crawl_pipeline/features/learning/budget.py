"""The day's page jobs: what the rules take, and what the bounds allow. It touches no service."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from crawl_pipeline.features.learning.rates import Floats
from crawl_pipeline.planning.cadence import Cadence
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.settings.learning import LearningSettings
from crawl_pipeline.support.clock import DAY_MS, HOUR_MS, MINUTE_MS, minutes_to_ms

_RULES_SAMPLED_EVERY_MS = 5 * MINUTE_MS
# Steps that spread any run of pages, and of hours, evenly between 0 and 1.
_PAGE_STEP, _HOUR_STEP = math.sqrt(2), (math.sqrt(5) - 1) / 2


@dataclass
class Stretch:
    """A part of the day in which no rule's window opens or closes."""

    # The pages whose interval no rule, pause or block sets.
    free: NDArray[np.bool_]
    # The other pages' jobs a tick.
    ruled_rates: Floats
    part_of_each_hour: Floats = field(default_factory=lambda: np.zeros(24))


class Budget:
    """For the UTC day of `now_ms`. A rate is a page's jobs a tick, since jobs go only on ticks."""

    def __init__(self, planner: Planner, settings: LearningSettings, now_ms: int) -> None:
        self.policy = policy = planner.policy
        self._settings = settings
        self.ticks_a_day = DAY_MS // policy.tick_ms
        self.fewest_ticks = math.ceil(minutes_to_ms(settings.floor_minutes) / policy.tick_ms)
        self.most_ticks = max(
            self.fewest_ticks, minutes_to_ms(settings.ceiling_minutes) // policy.tick_ms
        )
        self.stretches = self._stretches(planner, now_ms // DAY_MS * DAY_MS)
        self._places = np.arange(len(planner.items)) * _PAGE_STEP

        # For each page: the part of the day that is free or stopped, and its jobs in the rest.
        self.free_share, self.stopped_share, self.ruled_jobs = np.zeros((3, len(planner.items)))
        was_stopped = _stopped(self.stretches[-1])
        for stretch in self.stretches:
            share, is_stopped = stretch.part_of_each_hour.mean(), _stopped(stretch)
            self.free_share += share * stretch.free
            self.stopped_share += share * is_stopped
            # A page goes as soon as its pause ends, which is half an interval early on average.
            self.ruled_jobs += (was_stopped & ~is_stopped) / 2
            self.ruled_jobs += share * self.ticks_a_day * stretch.ruled_rates
            was_stopped = is_stopped

        self.fixed_rate = float(self._rates(np.array(policy.interval_ms)))
        ruled, free_ticks = self.ruled_jobs.sum(), self.free_share.sum() * self.ticks_a_day
        self.lowest = float(ruled + free_ticks / self.most_ticks)
        self.highest = float(ruled + free_ticks / self.fewest_ticks)
        self.asked = settings.page_jobs_per_day or float(ruled + free_ticks * self.fixed_rate)
        rate = (self.asked - ruled) / free_ticks if free_ticks else self.fixed_rate
        self.even_rate = float(self.bounded(rate))
        self.even_interval_ms = round(policy.tick_ms / self.even_rate)
        self.jobs_per_day = round(ruled + free_ticks * self.even_rate)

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

    def bounded(self, rates: Floats | float) -> Floats:
        return np.minimum(np.maximum(rates, 1 / self.most_ticks), 1 / self.fewest_ticks)

    def in_whole_ticks(self, ticks: Floats | float, now_ms: int) -> NDArray[np.int64]:
        """Round each page up in some hours and down in others, so that its rate comes out right."""
        ticks = np.round(ticks, 6)
        down = np.floor(ticks)
        draws = (self._places + now_ms // HOUR_MS * _HOUR_STEP) % 1
        whole: NDArray[np.int64] = down.astype(int) + (draws * ticks < (ticks - down) * (down + 1))
        return whole

    def for_planner(self, ticks: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the intervals that come to these ticks, once the tolerance is taken off."""
        tick_ms = self.policy.tick_ms
        return (ticks + self.policy.tolerance_ms // tick_ms) * tick_ms

    def _rates(self, intervals_ms: NDArray[np.int64]) -> Floats:
        ticks = np.ceil((intervals_ms - self.policy.tolerance_ms) / self.policy.tick_ms)
        rates: Floats = (intervals_ms > 0) / np.maximum(1, ticks)
        return rates

    def _stretches(self, planner: Planner, midnight_ms: int) -> list[Stretch]:
        stretches: list[Stretch] = []
        previous: Sequence[Cadence] | None = None
        for offset_ms in range(0, DAY_MS, _RULES_SAMPLED_EVERY_MS):
            if (cadences := planner.cadences.at(midnight_ms + offset_ms)) is not previous:
                ruled_ms = np.array(
                    [-1 if c.rule is None else c.interval_ms or 0 for c in cadences], int
                )
                stretches.append(Stretch(ruled_ms < 0, self._rates(ruled_ms)))
                previous = cadences
            part_of_each_hour = stretches[-1].part_of_each_hour
            part_of_each_hour[offset_ms // HOUR_MS] += _RULES_SAMPLED_EVERY_MS / HOUR_MS
        return stretches


def _stopped(stretch: Stretch) -> NDArray[np.bool_]:
    stopped: NDArray[np.bool_] = ~stretch.free & (stretch.ruled_rates == 0)
    return stopped


def even_intervals(planner: Planner, settings: LearningSettings, now_ms: int) -> list[int]:
    """Return an interval for each page, in whole ticks that average the even interval."""
    budget = Budget(planner, settings, now_ms)
    intervals: list[int] = budget.for_planner(
        budget.in_whole_ticks(1 / budget.even_rate, now_ms)
    ).tolist()
    return intervals


def budget_warning(planner: Planner, settings: LearningSettings, now_ms: int) -> str | None:
    is_on = settings.page_intervals == "learnt"
    return Budget(planner, settings, now_ms).warning if is_on else None
