"""Time as the markers hold it: milliseconds since the epoch."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta

Clock = Callable[[], int]

SECOND_MS = 1_000
MINUTE_MS = 60 * SECOND_MS
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
# A stored time past this cannot be shown as a date.
YEAR_9999_MS = 253_370_764_800_000

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TIME = re.compile(
    r"""
    (?P<date> \d{4}-\d\d-\d\d | \d{8} ) (?: T | ,?\s+ )
    (?P<hour> \d\d?+ )
    (?: [:.]? (?P<minute> \d\d ) (?: [:.]? (?P<second> \d\d ) (?: [.,] (?P<fraction> \d+ ) )? )? )?
    \s*
    (?: Z | UTC | GMT
      | (?: UTC | GMT )? (?P<sign> [+-] )
        (?P<offset_hours> \d\d?+ ) (?: :? (?P<offset_minutes> [0-5]\d ) )?
    )
    """,
    re.VERBOSE | re.IGNORECASE,
)
_DURATION_PART = re.compile(
    r"(\d+(?:\.\d+)?)\s*"
    r"(weeks?|wks?|w|days?|d|hours?|hrs?|h|minutes?|mins?|m|seconds?|secs?|s)(?![a-z])\s*"
)
_UNITS_IN_WORDS = "The units are s, m, h, d and w, or seconds, minutes, hours, days and weeks"
_UNITS_MS = {"w": 7 * DAY_MS, "d": DAY_MS, "h": HOUR_MS, "m": MINUTE_MS, "s": SECOND_MS}


def system_clock() -> int:
    return time.time_ns() // 1_000_000


def fixed_clock(moment: datetime) -> Clock:
    if moment.utcoffset() is None:
        raise ValueError("now must have a time zone, such as datetime.now(UTC)")
    moment_ms = (moment - _EPOCH) // timedelta(milliseconds=1)
    return lambda: moment_ms


@contextmanager
def timed(seconds: dict[str, float], step: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    seconds[step] = time.perf_counter() - started


def minutes_to_ms(minutes: float) -> int:
    return max(1, round(minutes * MINUTE_MS))


def next_tick_ms(epoch_ms: int, tick_ms: int) -> int:
    """Return the time of the first tick at or after this time."""
    return (epoch_ms + tick_ms - 1) // tick_ms * tick_ms


def to_datetime(epoch_ms: float) -> datetime:
    return _EPOCH + timedelta(milliseconds=epoch_ms)


def midnight_ms(day: date) -> int:
    return (day - _EPOCH.date()).days * DAY_MS


def to_date(epoch_ms: float) -> date:
    return to_datetime(epoch_ms).date()


def parse_time(text: str) -> int:
    """Read a date, a time and an offset as people type them, or raise a ValueError."""
    if (epoch_ms := fixed_clock(parse_datetime(text))()) not in range(YEAR_9999_MS):
        raise ValueError("the year must be from 1970 to 9998")
    return epoch_ms


def parse_datetime(text: str) -> datetime:
    """Like `parse_time`, for any year."""
    # fromisoformat() alone reads 18.45 as a fraction of a second after 18:00.
    if not (match := _TIME.fullmatch(text.strip())):
        raise ValueError("it must be a date and a time with its offset, such as 2027-03-01T08:00Z")
    part = match.groupdict(default="00")
    return datetime.fromisoformat(
        f"{part['date']}T{part['hour']:0>2}:{part['minute']}:{part['second']}.{part['fraction']}"
        f"{match['sign'] or '+'}{part['offset_hours']:0>2}:{part['offset_minutes']}"
    )


def parse_duration(text: str) -> int:
    """Read a span such as 90m, 1h30m or "2 hours" as milliseconds, or raise a ValueError."""
    if re.search(r"\d\s*M\b", text):
        raise ValueError(
            f"M may mean months or minutes, so use a span such as 90m or 30d. {_UNITS_IN_WORDS}"
        )
    text = text.strip().lower()
    parts = _DURATION_PART.findall(text)
    span_ms = sum(float(number) * _UNITS_MS[unit[0]] for number, unit in parts)
    if _DURATION_PART.sub("", text) or not 1 <= span_ms < YEAR_9999_MS:
        raise ValueError(
            f"it must be above zero and have a unit, such as 90m, 1h30m or 2w. {_UNITS_IN_WORDS}"
        )
    return round(span_ms)


def timestamp(epoch_ms: float) -> str:
    """Format as JavaScript's toISOString() does: 2026-01-31T08:15:00.123Z."""
    return to_datetime(epoch_ms).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def duration(span_ms: float) -> str:
    """Format a span in the largest unit of which it has at least two: "90 minutes", "2 hours"."""
    for unit_ms, unit in ((DAY_MS, "days"), (HOUR_MS, "hours"), (MINUTE_MS, "minutes")):
        if span_ms >= 2 * unit_ms:
            return f"{round(span_ms / unit_ms, 1):g} {unit}"
    return f"{span_ms / SECOND_MS:.0f} s"
