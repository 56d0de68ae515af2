"""Reading a trace: the real publication times that `simulate --replay` plays back."""

import random
from collections import Counter, defaultdict
from datetime import datetime
from itertools import chain, pairwise
from pathlib import Path
from statistics import median_low
from typing import NamedTuple
from unicodedata import normalize

from crawl_pipeline.contracts.messages import time_problem
from crawl_pipeline.features.learning.files import iso_time, naming_file, read_lines, table_rows
from crawl_pipeline.support.clock import DAY_MS, HOUR_MS, SECOND_MS, timestamp
from crawl_pipeline.support.text_file import UnreadableFileError
from crawl_pipeline.support.wording import counted

MAX_ARTICLES = 5_000_000
MIN_DAYS, MAX_DAYS = 2, 400
# A replay's running time grows with sources times days. At this limit it is about 15 minutes.
MAX_SOURCE_DAYS = 150_000
MAX_SOURCES = MAX_SOURCE_DAYS // MIN_DAYS
MAX_SOURCE_CHARACTERS = 2_000


class Trace(NamedTuple):
    """Each source's publication times, sorted. `start_ms` is the midnight before the first."""

    times_ms: list[list[int]]
    start_ms: int
    end_ms: int
    warnings: tuple[str, ...] = ()


def read_trace(path: Path) -> Trace:
    with naming_file(path):
        all_times = _read_times(path)
        days = _main_days(Counter(ms // DAY_MS for ms in chain.from_iterable(all_times)))
        times_ms = [
            kept for times in all_times if (kept := [ms for ms in times if ms // DAY_MS in days])
        ]
        span = _checked_span(times_ms)
    trace = shifted(times_ms)
    if outliers := sum(map(len, all_times)) - sum(map(len, times_ms)):
        warning = (
            f"Left out {counted(outliers, 'article')} dated far from the rest, which run {span}."
        )
        return trace._replace(warnings=(warning,))
    return trace


def _read_times(path: Path) -> list[list[int]]:
    by_source = defaultdict(list)
    rows = table_rows(read_lines(path), ("source", "published_at"))
    for count, (line, (source, text)) in enumerate(rows, 1):
        if not source:
            raise UnreadableFileError(f"line {line}: source must not be blank")
        if len(source) > MAX_SOURCE_CHARACTERS:
            limit = f"{MAX_SOURCE_CHARACTERS:,} characters"
            raise UnreadableFileError(f"line {line}: source is longer than the limit of {limit}")
        if problem := time_problem(published_at := iso_time(text)):
            raise UnreadableFileError(f"line {line}: published_at {problem}")
        seconds = datetime.fromisoformat(published_at).timestamp()
        by_source[" ".join(normalize("NFKC", source).split())].append(round(seconds * SECOND_MS))
        if count > MAX_ARTICLES or len(by_source) > MAX_SOURCES:
            limit = f"{MAX_ARTICLES:,} articles or {MAX_SOURCES:,} sources"
            raise UnreadableFileError(f"it has more than the limit of {limit}")
    if not by_source:
        raise UnreadableFileError("it has no articles")
    return [by_source[source] for source in sorted(by_source)]


def _main_days(articles_by_day: Counter[int]) -> range:
    """Return the days that hold the trace, without stray dates before or after it.

    Feeds have old or mistyped dates, which would spend the warm-up on empty days. Start from the
    middle half of the active days, and extend both ways until there is an unusually long gap.
    """
    usual_count = median_low(articles_by_day[day] for day in articles_by_day.elements())
    active = sorted(day for day, count in articles_by_day.items() if count >= usual_count / 20)
    quarter = (len(active) + 1) // 4
    middle = active[quarter : len(active) - quarter]
    longest_gap = 3 * max((later - day for day, later in pairwise(middle)), default=1)
    first, last = middle[0], middle[-1]
    for day in active:
        if last < day <= last + longest_gap:
            last = day
    for day in reversed(active):
        if first - longest_gap <= day < first:
            first = day
    # The first and last days may be partial, and so too quiet to count as active.
    return range(first - 1, last + 2)


def _checked_span(times_ms: list[list[int]]) -> str:
    """Refuse a trace that is too short or too long, and return its span in words."""
    first_ms, last_ms = min(map(min, times_ms)), max(map(max, times_ms))
    if first_ms < 0 or last_ms >= 2**32 * SECOND_MS:
        raise UnreadableFileError("published_at must be from 1970 to 2105")
    span = f"from {timestamp(first_ms)} to {timestamp(last_ms)}"
    days = (last_ms - first_ms) / DAY_MS
    if not MIN_DAYS <= days <= MAX_DAYS:
        raise UnreadableFileError(
            f"its articles run {span}, and a replay takes from {MIN_DAYS} to {MAX_DAYS} days"
        )
    if days * len(times_ms) > MAX_SOURCE_DAYS:
        raise UnreadableFileError(
            f"{len(times_ms):,} sources times {days:.0f} days is over the limit of "
            f"{MAX_SOURCE_DAYS:,}. Replay a sample of the sources."
        )
    return span


def shifted(times_ms: list[list[int]]) -> Trace:
    """Delay each source by up to an hour, as publishers and ticks both favour round hours."""
    offsets = random.Random(0)
    moved = []
    for times in times_ms:
        offset_ms = offsets.randrange(HOUR_MS)
        moved.append(sorted(ms + offset_ms for ms in times))
    start_ms = min(map(min, times_ms)) // DAY_MS * DAY_MS
    return Trace(moved, start_ms, (max(map(max, times_ms)) // HOUR_MS + 1) * HOUR_MS)
