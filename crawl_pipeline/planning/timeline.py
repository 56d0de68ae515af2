"""When rules are active, compared at the moments at which any of them starts or stops."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import pairwise

from crawl_pipeline.planning.rules import Hours, Rule
from crawl_pipeline.support.clock import DAY_MS, YEAR_9999_MS, fixed_clock, to_datetime

# Hours in two zones can overlap in one season only, since not all zones change their clocks.
_SEASONS_MS = [days * DAY_MS for days in (0, 91, 182, 273)]


class Timeline:
    """Each moment from now on at which a rule starts or stops, and the first tick after it.

    A set of these moments is a bit mask, whose lowest bit is the earliest moment.
    """

    def __init__(self, rules: Sequence[Rule], tick_ms: int, now_ms: int) -> None:
        # The tick that is running started a little before now.
        start_ms = now_ms - now_ms % tick_ms
        dates = {ms for rule in rules for ms in rule.dates_ms if start_ms < ms < YEAR_9999_MS}
        dates |= {start_ms + offset_ms for offset_ms in _SEASONS_MS}
        days = {ms // DAY_MS + offset for ms in dates for offset in (-1, 0, 1, 2)}
        edges = {
            hours: sorted({start_ms, *(ms for ms in _edges(hours, days) if ms > start_ms)})
            for hours in {rule.hours for rule in rules if rule.hours}
        }
        changes = dates.union(*edges.values())
        self._moments = sorted(changes | {ms + -ms % tick_ms for ms in changes})
        self._all = self._before(math.inf)
        self._open = {hours: self._when_open(hours, edges[hours]) for hours in edges}
        self.ticks = sum(1 << n for n, ms in enumerate(self._moments) if ms % tick_ms == 0)

    def active(self, rule: Rule) -> int:
        moments = self._open[rule.hours] if rule.hours else self._all
        if rule.from_ms is not None:
            moments &= ~self._before(rule.from_ms)
        return moments if rule.until_ms is None else moments & self._before(rule.until_ms)

    def first_active(self, rules: Sequence[Rule]) -> tuple[dict[Rule, int], int]:
        """Return when each of the rules is the first active one, and when none is active."""
        wins, left = {}, self._all
        for rule in rules:
            if moments := self.active(rule) & left:
                wins[rule] = moments
                left &= ~moments
        return wins, left

    def tickless_gaps(self, wins: dict[Rule, int]) -> Iterator[tuple[Rule, Rule]]:
        """Yield the rules before and after each gap between them in which no tick falls."""
        covered = sum(wins.values())
        gap_starts = covered << 1 & ~covered & ~self.ticks
        while start := _first(gap_starts):
            gap_starts -= start
            end = _first((covered | self.ticks) & ~(start - 1))
            if end & covered:
                before, after = (next(r for r in wins if wins[r] & m) for m in (start >> 1, end))
                yield before, after

    def _when_open(self, hours: Hours, edges_ms: list[int]) -> int:
        spans = pairwise([*edges_ms, math.inf])
        return sum(self._before(b) - self._before(a) for a, b in spans if hours.is_open(int(a)))

    def _before(self, moment_ms: float) -> int:
        return (1 << bisect_left(self._moments, moment_ms)) - 1


def _edges(hours: Hours, days: Iterable[int]) -> Iterator[int]:
    for day in days:
        for time in (hours.start, hours.end):
            yield fixed_clock(datetime.combine(to_datetime(day * DAY_MS), time, hours.zone))()


def _first(moments: int) -> int:
    """Return the earliest of the moments, which is the lowest bit."""
    return moments & -moments
