"""The times at which a rule may start or stop, found without asking about every tick."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from zoneinfo import ZoneInfo

from crawl_pipeline.planning.rules import Rule
from crawl_pipeline.support.clock import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS, to_datetime

# Clocks change only on a quarter of an hour.
_CLOCK_CHANGE_STEP_MS = 15 * MINUTE_MS


def change_ticks(rule: Rule, times_ms: range) -> set[int]:
    """Return the places in `times_ms` at which the rule may differ from the tick before."""
    places = (bisect_left(times_ms, ms) for ms in _changes_ms(rule, times_ms))
    return {place for place in places if 0 < place < len(times_ms)}


def _changes_ms(rule: Rule, times_ms: range) -> Iterator[int]:
    yield from rule.dates_ms
    if not rule.hours:
        return
    for day in range(times_ms.start // DAY_MS, (times_ms.stop - 1) // DAY_MS + 1):
        for offset_ms, since_ms in _offsets(rule.hours.zone, day).items():
            yield since_ms
            for edge in (rule.hours.start, rule.hours.end):
                local_ms = edge.hour * HOUR_MS + edge.minute * MINUTE_MS
                yield day * DAY_MS + (local_ms - offset_ms) % DAY_MS


@lru_cache(maxsize=1_024)
def _offsets(zone: ZoneInfo, day: int) -> dict[int, int]:
    """Return each offset from UTC that the zone has on this UTC day, and when it starts."""
    offsets: dict[int, int] = {}
    for at_ms in range(day * DAY_MS, (day + 1) * DAY_MS, _CLOCK_CHANGE_STEP_MS):
        offset = to_datetime(at_ms).astimezone(zone).utcoffset()
        offsets.setdefault(round(offset.total_seconds() * SECOND_MS) if offset else 0, at_ms)
    return offsets
