"""Calculates how many jobs a list will send. `simulate` gets the same by running the planner.

Everything here counts in ticks. One item stands for all those that the rules treat alike.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache, cached_property, lru_cache
from itertools import accumulate, groupby
from typing import NamedTuple

from crawl_pipeline.planning.cadence import Cadence, Match, Schedule
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.planning.policy import NO_SLOWDOWN, Policy, Slowdown
from crawl_pipeline.planning.rules import Rule
from crawl_pipeline.planning.throttled_demand import Demand, jobs_let_through
from crawl_pipeline.support.clock import DAY_MS

# If an item's daily pattern never repeats, its jobs are averaged over this many days.
_MAX_DAYS = 400
# An item may be anywhere in a paced backlog, so its jobs are averaged over this many positions.
_BACKLOG_PLACES = 60


class _Span(NamedTuple):
    """A run of ticks in which an item has one interval. The interval is 0 while it is stopped."""

    ticks: int
    interval: float
    # How long pacing takes to send the items that are overdue when the span starts.
    backlog_ticks: float = 0


class _Played(NamedTuple):
    jobs: int
    # The tick of the item's last job, counted from the end of the spans.
    last_tick: float


class _Throttled(NamedTuple):
    """What some throttled items have in common."""

    schedule: Schedule
    throttles: tuple[Rule, ...]

    def demand(self, items: int, jobs: float, spans: Sequence[_Span]) -> Demand:
        return Demand(items, jobs, self.schedule, [span.interval for span in spans], self.throttles)


def shortest_that_fits(intervals_ms: range, jobs_at: Callable[[int], float], jobs: float) -> int:
    """Return the shortest interval that sends at most `jobs`, or the longest if none does.

    The cap and learning's budget both find their interval with this.
    """
    place = bisect_left(intervals_ms, True, key=lambda interval_ms: jobs_at(interval_ms) <= jobs)
    return intervals_ms[min(place, len(intervals_ms) - 1)]


class Forecast:
    """The steady state: what a day sends if every day is like the 24 hours from `start_ms`.

    `proposed_ms` is the mean of the intervals that a feature proposes in place of the fixed one.
    """

    def __init__(self, planner: Planner, start_ms: int) -> None:
        self._planner, self._policy, self._start_ms = planner, planner.policy, start_ms
        first_ms = start_ms - start_ms % self._policy.tick_ms
        self.times_ms = range(first_ms, first_ms + DAY_MS, self._policy.tick_ms)
        # The schedule of each of the planner's groups of items.
        self.schedules = planner.cadences.schedules(self.times_ms)
        self._throttled = _throttled_items(planner, self.schedules, start_ms)

    def jobs_per_day(self, proposed_ms: int | None = None, sharing: Sequence[Demand] = ()) -> float:
        """Return the jobs a day. `sharing` is the other queue's demand on the same throttles."""
        jobs = self._jobs_by_schedule(proposed_ms)
        wanted = sum(size * jobs[schedule] for schedule, size in self._sizes.items())
        if not (own := self.throttled_demands(proposed_ms)):
            return wanted
        sent = jobs_let_through([*own, *sharing], self.times_ms, self._policy)[: len(own)]
        return wanted - sum(demand.jobs for demand in own) + sum(sent)

    def throttled_demands(self, proposed_ms: int | None = None) -> list[Demand]:
        if not self._throttled:
            return []
        jobs = self._jobs_by_schedule(proposed_ms)
        spans_of = _span_maker(self._policy, proposed_ms, NO_SLOWDOWN)
        return [
            alike.demand(len(of), len(of) * jobs[alike.schedule], spans_of(alike.schedule))
            for alike, of in self._throttled.items()
        ]

    def slowed_by_throttles(self, proposed_ms: int | None = None) -> dict[int, float]:
        """Return the jobs a day of each item that a throttle makes go less often, by its index."""
        demands = self.throttled_demands(proposed_ms)
        sent = jobs_let_through(demands, self.times_ms, self._policy)
        return {
            index: jobs / demand.items
            for indexes, demand, jobs in zip(self._throttled.values(), demands, sent, strict=True)
            if jobs < demand.jobs
            for index in indexes
        }

    def jobs_per_day_by_group(self, proposed_ms: int | None = None) -> list[float]:
        """Return the jobs a day of one item of each group, before any throttle."""
        jobs = self._jobs_by_schedule(proposed_ms)
        return [jobs[schedule] for schedule in self.schedules]

    def _jobs_by_schedule(self, proposed_ms: int | None) -> dict[Schedule, float]:
        spans_of = _span_maker(self._policy, proposed_ms, NO_SLOWDOWN)
        spans = {schedule: spans_of(schedule) for schedule in self._sizes}
        if self._policy.paced:
            spans = self._with_backlogs(spans)
        return {schedule: _steady_state(_joined(day)) for schedule, day in spans.items()}

    @cached_property
    def _sizes(self) -> Counter[Schedule]:
        sizes: Counter[Schedule] = Counter()
        for schedule, size in zip(self.schedules, self._planner.cadences.group_sizes, strict=True):
            sizes[schedule] += size
        return sizes

    def _with_backlogs(self, spans: dict[Schedule, list[_Span]]) -> dict[Schedule, list[_Span]]:
        """When a pause ends or an interval shrinks, pacing sends the overdue items in turn."""
        pauses = dict(zip(self.schedules, self._planner.daily_pauses(self._start_ms), strict=True))
        tick_ms = self._policy.tick_ms
        rate_changes = [0.0] * (len(self.times_ms) + 1)
        # The spans that start with overdue items, and their jobs a tick. Both are keyed by the tick
        # at which the span starts.
        backlogs = defaultdict(list)
        overdue_rates: defaultdict[int, float] = defaultdict(float)
        for schedule, day in spans.items():
            for place, (period, span) in enumerate(zip(schedule, day, strict=True)):
                if not span.interval:
                    continue
                round_ticks = pauses[schedule].round_ms(span.interval * tick_ms) / tick_ms
                rate = self._sizes[schedule] / round_ticks
                rate_changes[period.start] += rate
                rate_changes[period.end] -= rate
                if span.interval < (day[place - 1].interval or math.inf):
                    backlogs[period.start].append((day, place, round_ticks))
                    overdue_rates[period.start] += rate
        total_rates = list(accumulate(rate_changes))
        for start, overdue in backlogs.items():
            # A tick's share is rounded up to a whole job. The backlog gets the difference, and
            # so clears a little sooner than one round.
            share, rate = round(total_rates[start], 6), overdue_rates[start]
            spare = math.ceil(share) - share
            for day, place, round_ticks in overdue:
                day[place] = day[place]._replace(backlog_ticks=round_ticks * rate / (rate + spare))
        return spans


def jobs_per_day_of_both(
    pages: Planner, articles: Planner, start_ms: int, proposed_ms: int | None = None
) -> float:
    """Forecast the two queues together, since they may share throttles."""
    of_pages, of_articles = Forecast(pages, start_ms), Forecast(articles, start_ms)
    page_jobs = of_pages.jobs_per_day(proposed_ms, sharing=of_articles.throttled_demands())
    return page_jobs + of_articles.jobs_per_day(sharing=of_pages.throttled_demands(proposed_ms))


class RestOfDay:
    """What a queue will send from its markers, between now and midnight UTC."""

    def __init__(
        self,
        planner: Planner,
        markers: Sequence[float | None],
        now_ms: int,
        proposed_ms: int | None = None,
    ) -> None:
        self.policy, self.now_ms, self.proposed_ms = planner.policy, now_ms, proposed_ms
        self.end_ms = now_ms - now_ms % DAY_MS + DAY_MS
        tick_ms = self.policy.tick_ms
        self._times_ms = range(now_ms - now_ms % tick_ms, self.end_ms, tick_ms)
        self.ticks = len(self._times_ms)

        # For each schedule, how many items were last sent at each tick, counted from now.
        schedules, tick_of = planner.cadences.schedules(self._times_ms), cache(self._tick_of)
        self._last_sent: dict[Schedule, Counter[float]] = {each: Counter() for each in schedules}
        of_group = [self._last_sent[schedule] for schedule in schedules]
        pairs = zip(planner.cadences.group_of_item, markers, strict=True)
        for (group, marker), items in Counter(pairs).items():
            of_group[group][tick_of(marker)] += items

        # Throttled items are paced apart, and may share a throttle with the other queue's items.
        self._unthrottled = dict(self._last_sent)
        self._throttled: dict[_Throttled, Counter[float]] = {}
        self._sharing: Sequence[Demand] = ()
        for alike, indexes in _throttled_items(planner, schedules, now_ms).items():
            self._throttled[alike] = by_tick = Counter(tick_of(markers[i]) for i in indexes)
            self._unthrottled[alike.schedule] = self._unthrottled[alike.schedule] - by_tick

    def share_throttles_with(self, other: "RestOfDay", jobs_left: int) -> None:
        """Let each queue allow for the other's throttled items, if the cap has room for both.

        A queue that the cap slows leaves its turns to the other. So under a tighter cap, each is
        forecast as if it had the throttles to itself. Call this before asking for jobs.
        """
        self._sharing = other._throttled_demands(NO_SLOWDOWN)
        other._sharing = self._throttled_demands(NO_SLOWDOWN)
        if self._sharing and other._sharing and self.demand + other.demand > jobs_left:
            self._sharing = other._sharing = ()
            # The cached demands assumed that the throttles were shared.
            del self.demand, other.demand

    @cached_property
    def demand(self) -> int:
        """The jobs with no cap, if each item goes as soon as it is due."""
        spans_of = _span_maker(self.policy, self.proposed_ms, NO_SLOWDOWN)
        jobs = sum(_jobs(spans_of(each), by_tick) for each, by_tick in self._unthrottled.items())
        return jobs + self._throttled_jobs(NO_SLOWDOWN)

    @property
    def has_running_items(self) -> bool:
        in_use = (schedule for schedule, by_tick in self._last_sent.items() if by_tick)
        return any(period.match.is_running for schedule in in_use for period in schedule)

    def paced_jobs(self, slowdown: Slowdown) -> float:
        """Return the jobs for the rest of the day under this slowdown, with pacing.

        Pacing sends no more than its share, however many items are overdue or new.
        """
        spans_of, due, shares = _span_maker(self.policy, self.proposed_ms, slowdown), 0, 0.0
        for schedule, by_tick in self._unthrottled.items():
            spans = spans_of(schedule)
            due += _jobs(spans, by_tick)
            shares += by_tick.total() * sum(s.ticks / s.interval for s in spans if s.interval)
        return min(due, shares) + self._throttled_jobs(slowdown)

    def first_job_ms(self, slowdown: Slowdown) -> int | None:
        """Return the time of the next tick that has a job, if there is one today."""
        spans_of, firsts = _span_maker(self.policy, self.proposed_ms, slowdown), []
        for schedule, by_tick in self._last_sent.items():
            stalest = min(by_tick, default=math.inf)
            for period, span in zip(schedule, spans_of(schedule), strict=True):
                first = max(period.start, stalest + span.interval)
                if span.interval and first <= period.end - 1:
                    firsts.append(math.ceil(first))
        return self._times_ms[min(firsts)] if firsts else None

    def _throttled_jobs(self, slowdown: Slowdown) -> int:
        if not (own := self._throttled_demands(slowdown)):
            return 0
        sent = jobs_let_through([*own, *self._sharing], self._times_ms, self.policy)[: len(own)]
        # Round down, because the day's last, partial gap may have no job in it. Counting that
        # fraction could make a sufficient cap look too small.
        return math.floor(round(sum(sent), 3))

    def _throttled_demands(self, slowdown: Slowdown) -> list[Demand]:
        if not self._throttled:
            return []
        spans_of, demands = _span_maker(self.policy, self.proposed_ms, slowdown), []
        for alike, by_tick in self._throttled.items():
            spans = spans_of(alike.schedule)
            demands.append(alike.demand(by_tick.total(), _jobs(spans, by_tick), spans))
        return demands

    def _tick_of(self, marker: float | None) -> float:
        if marker is None or not 0 <= marker <= self.now_ms + self.policy.interval_ms:
            return -math.inf
        return round((marker - self.now_ms) / self.policy.tick_ms)


def _throttled_items(
    planner: Planner, schedules: Sequence[Schedule], now_ms: int
) -> dict[_Throttled, list[int]]:
    """Group the indexes of the items that are under a throttle."""
    groups = defaultdict(list)
    for index, throttles in planner.throttles_at(now_ms).items():
        schedule = schedules[planner.cadences.group_of_item[index]]
        groups[_Throttled(schedule, throttles)].append(index)
    return groups


def _span_maker(
    policy: Policy, proposed_ms: int | None, slowdown: Slowdown
) -> Callable[[Schedule], list[_Span]]:
    default = Cadence(policy.interval_ms)
    if proposed_ms is not None:
        default = Cadence(max(proposed_ms, slowdown.minimum_ms), "proposal")

    @cache
    def interval_in_ticks(match: Match) -> float:
        cadence = policy.cadence(match, default, slowdown)
        if not cadence.interval_ms:
            return 0
        if cadence.set_by == "proposal":
            # This is the mean of many pages' intervals, so it is not rounded to whole ticks.
            return cadence.interval_ms / policy.tick_ms
        return policy.ticks_between_jobs(cadence.interval_ms)

    return lambda schedule: [_Span(p.end - p.start, interval_in_ticks(p.match)) for p in schedule]


def _jobs(spans: Sequence[_Span], last_sent: Counter[float]) -> int:
    return sum(items * _play(spans, tick).jobs for tick, items in last_sent.items())


def _joined(spans: Sequence[_Span]) -> tuple[_Span, ...]:
    """Merge adjacent spans with the same interval, including the day's last and first."""
    start = next((n for n, span in enumerate(spans) if span.interval != spans[n - 1].interval), 0)
    runs = (list(run) for _, run in groupby([*spans[start:], *spans[:start]], lambda s: s.interval))
    return tuple(run[0]._replace(ticks=sum(span.ticks for span in run)) for run in runs)


@lru_cache(1_000)
def _steady_state(day: tuple[_Span, ...]) -> float:
    if len(day) == 1:
        return day[0].ticks / day[0].interval if day[0].interval else 0
    places = _BACKLOG_PLACES if any(span.backlog_ticks for span in day) else 1
    return sum(_mean_of_cycle(day, (n + 0.5) / places) for n in range(places)) / places


def _mean_of_cycle(day: Sequence[_Span], place_in_backlog: float) -> float:
    """Return an item's mean jobs a day, by repeating the day until its pattern repeats."""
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


def _play(spans: Sequence[_Span], last: float, place_in_backlog: float = 0) -> _Played:
    """Count one item's jobs. `last` is the tick of its last job, counted from the start."""
    jobs = 0
    for ticks, interval, backlog_ticks in spans:
        first = last + interval if last + interval >= 0 else int(place_in_backlog * backlog_ticks)
        if interval and first < ticks:
            count = math.ceil((ticks - first) / interval)
            jobs, last = jobs + count, first + (count - 1) * interval
        last -= ticks
    return _Played(jobs, last)
