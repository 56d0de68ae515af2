"""How many jobs a list will send, by arithmetic. `simulate` gets the same by playing the planner.

Everything here counts in ticks. One item stands for all those that the rules treat alike.
"""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, cached_property, lru_cache
from itertools import groupby
from typing import NamedTuple

from crawl_pipeline.planning.cadence import Cadence, Match
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.planning.policy import NO_SLOWDOWN, Slowdown
from crawl_pipeline.support.clock import DAY_MS

# An item's match in each period of the forecast.
Schedule = tuple[Match, ...]

# An item whose days never repeat is averaged over so many.
_MAX_DAYS = 400
# So many places in a paced backlog are averaged over.
_BACKLOG_PLACES = 60


class _Span(NamedTuple):
    """So many ticks with one interval, which is 0 while the item is stopped."""

    ticks: int
    interval: float
    # How long pacing takes to send the items that are overdue when the span starts.
    backlog_ticks: float = 0


def shortest_that_fits(intervals_ms: range, jobs_at: Callable[[int], float], jobs: float) -> int:
    """Return the shortest interval that sends at most `jobs`, or the longest if none does."""
    place = bisect_left(intervals_ms, True, key=lambda interval_ms: jobs_at(interval_ms) <= jobs)
    return intervals_ms[min(place, len(intervals_ms) - 1)]


class Forecast:
    """For the ticks from `start_ms` up to `end_ms`, which is a day later unless given.

    `proposed_ms` is the mean of the intervals that a feature proposes in place of the fixed one.
    """

    def __init__(self, planner: Planner, start_ms: int, end_ms: int | None = None) -> None:
        self._planner, self._policy, self._start_ms = planner, planner.policy, start_ms
        tick_ms = self._policy.tick_ms
        first_ms = start_ms // tick_ms * tick_ms
        times_ms = range(first_ms, first_ms + DAY_MS if end_ms is None else end_ms, tick_ms)
        self.periods = planner.cadences.periods(times_ms)
        self._schedules: list[Schedule] = list(zip(*(p.matches for p in self.periods), strict=True))

    def jobs_per_day(self, proposed_ms: int | None = None) -> float:
        """The steady state: what a day sends if every day is like this one."""
        columns = self._planner.cadences.group_sizes, self.jobs_per_day_by_group(proposed_ms)
        return sum(size * jobs for size, jobs in zip(*columns, strict=True))

    def jobs_per_day_by_group(self, proposed_ms: int | None = None) -> list[float]:
        """The same for one item of each of `planner.cadences`' groups."""
        spans = {each: self._spans(each, proposed_ms) for each in set(self._schedules)}
        if self._policy.paced and len(self.periods) > 1:
            spans = self._with_backlogs(spans)
        jobs = {schedule: _steady_state(_joined(of)) for schedule, of in spans.items()}
        return [jobs[schedule] for schedule in self._schedules]

    def jobs_from(
        self, markers: Sequence[float | None], proposed_ms: int | None = None
    ) -> Callable[[Slowdown], int]:
        """Return a function that counts the jobs from these markers on, under any slowdown."""
        last_sent: dict[Schedule, Counter[float]] = {each: Counter() for each in self._schedules}
        of_group, tick_of = [last_sent[each] for each in self._schedules], cache(self._tick_of)
        groups = self._planner.cadences.group_of_item
        for (group, marker), items in Counter(zip(groups, markers, strict=True)).items():
            of_group[group][tick_of(marker)] += items

        def jobs(slowdown: Slowdown) -> int:
            total = 0
            for schedule, by_tick in last_sent.items():
                spans = self._spans(schedule, proposed_ms, slowdown)
                total += sum(items * _play(spans, tick)[0] for tick, items in by_tick.items())
            return total

        return jobs

    def _tick_of(self, marker: float | None) -> float:
        if marker is None or not 0 <= marker <= self._start_ms + self._policy.interval_ms:
            return -math.inf
        return round((marker - self._start_ms) / self._policy.tick_ms)

    def _spans(
        self, schedule: Schedule, proposed_ms: int | None, slowdown: Slowdown = NO_SLOWDOWN
    ) -> list[_Span]:
        policy, default = self._policy, Cadence(self._policy.interval_ms)
        if proposed_ms is not None:
            default = Cadence(max(proposed_ms, slowdown.minimum_ms), "proposal")
        spans = []
        for period, match in zip(self.periods, schedule, strict=True):
            interval_ms, set_by, _ = policy.cadence(match, default, slowdown)
            interval: float = policy.ticks_between_jobs(interval_ms) if interval_ms else 0
            if interval_ms and set_by == "proposal":
                # A mean of whole ticks need not be whole.
                interval = interval_ms / policy.tick_ms
            spans.append(_Span(len(period.times_ms), interval))
        return spans

    @cached_property
    def _sizes(self) -> Counter[Schedule]:
        sizes: Counter[Schedule] = Counter()
        for schedule, size in zip(self._schedules, self._planner.cadences.group_sizes, strict=True):
            sizes[schedule] += size
        return sizes

    def _with_backlogs(self, spans: dict[Schedule, list[_Span]]) -> dict[Schedule, list[_Span]]:
        """When a pause ends or an interval shrinks, pacing sends the overdue items in turn."""
        daily_pauses = self._planner.daily_pauses(self._start_ms)
        pauses = dict(zip(self._schedules, daily_pauses, strict=True))
        tick_ms = self._policy.tick_ms
        for place in range(len(self.periods)):
            rounds = {
                schedule: pauses[schedule].round_ms(of[place].interval * tick_ms) / tick_ms
                for schedule, of in spans.items()
                if of[place].interval
            }
            rates = {schedule: self._sizes[schedule] / ticks for schedule, ticks in rounds.items()}
            overdue = [
                schedule
                for schedule in rounds
                if spans[schedule][place].interval
                < (spans[schedule][place - 1].interval or math.inf)
            ]
            # A tick's share is rounded up, and the overdue items get what that adds.
            rate, spare = sum(rates[s] for s in overdue), -round(sum(rates.values()), 6) % 1
            for schedule in overdue:
                backlog_ticks = rounds[schedule] * rate / (rate + spare)
                spans[schedule][place] = spans[schedule][place]._replace(
                    backlog_ticks=backlog_ticks
                )
        return spans


def _joined(spans: Sequence[_Span]) -> tuple[_Span, ...]:
    """Join neighbours that have the same interval. The day's end is a neighbour of its start."""
    start = next((n for n, span in enumerate(spans) if span.interval != spans[n - 1].interval), 0)
    runs = (list(run) for _, run in groupby([*spans[start:], *spans[:start]], lambda s: s.interval))
    return tuple(run[0]._replace(ticks=sum(span.ticks for span in run)) for run in runs)


@lru_cache(1_000)
def _steady_state(day: tuple[_Span, ...]) -> float:
    if len(day) == 1:
        return day[0].interval and day[0].ticks / day[0].interval
    places = _BACKLOG_PLACES if any(span.backlog_ticks for span in day) else 1
    return sum(_mean_of_cycle(day, (n + 0.5) / places) for n in range(places)) / places


def _mean_of_cycle(day: Sequence[_Span], place_in_backlog: float) -> float:
    """Play the day again and again, until it starts as an earlier one did."""
    last, jobs = -math.inf, 0
    earlier: dict[float, tuple[int, int]] = {}
    for days in range(_MAX_DAYS):
        if last in earlier:
            days_then, jobs_then = earlier[last]
            return (jobs - jobs_then) / (days - days_then)
        earlier[last] = days, jobs
        sent, last = _play(day, last, place_in_backlog)
        jobs += sent
    return jobs / _MAX_DAYS


def _play(spans: Sequence[_Span], last: float, place_in_backlog: float = 0) -> tuple[int, float]:
    """Count one item's jobs. `last` is its last tick, relative to the start and then to the end."""
    jobs = 0
    for ticks, interval, backlog_ticks in spans:
        first = last + interval if last + interval >= 0 else int(place_in_backlog * backlog_ticks)
        if interval and first < ticks:
            count = math.ceil((ticks - first) / interval)
            jobs, last = jobs + count, first + (count - 1) * interval
        last -= ticks
    return jobs, last
