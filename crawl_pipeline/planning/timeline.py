"""When rules are active, compared at the moments at which any of them starts or stops."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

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
        dates = {ms for rule in rules for ms in (rule.from_ms, rule.until_ms) if ms is not None}
        dates = {ms for ms in dates if start_ms < ms < YEAR_9999_MS}
        dates |= {start_ms + offset_ms for offset_ms in _SEASONS_MS}
        all_hours = {rule.hours for rule in rules if rule.hours}
        days = {ms // DAY_MS + offset for ms in dates for offset in (-1, 0, 1, 2)}
        changes = dates | {ms for hours in all_hours for ms in _edges(hours, days) if ms > start_ms}
        self._moments = sorted(changes | {ms + -ms % tick_ms for ms in changes})
        self._all = (1 << len(self._moments)) - 1
        self._open = {hours: _mask(map(hours.is_open, self._moments)) for hours in all_hours}
        self.ticks = _mask(ms % tick_ms == 0 for ms in self._moments)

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
        before, is_in_gap = None, False
        for moment in (1 << index for index in range(len(self._moments) if wins else 0)):
            if rule := next((rule for rule in wins if wins[rule] & moment), None):
                if before and is_in_gap:
                    yield before, rule
                before = rule
            elif moment & self.ticks:
                before = None
            is_in_gap = rule is None

    def _before(self, moment_ms: int) -> int:
        return (1 << bisect_left(self._moments, moment_ms)) - 1


def _edges(hours: Hours, days: Iterable[int]) -> Iterator[int]:
    for day in days:
        for time in (hours.start, hours.end):
            yield fixed_clock(datetime.combine(to_datetime(day * DAY_MS), time, hours.zone))()


def _mask(flags: Iterable[bool]) -> int:
    return sum(1 << index for index, flag in enumerate(flags) if flag)
