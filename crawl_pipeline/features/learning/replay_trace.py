"""The publication times that a replay plays."""

import random
from collections import defaultdict
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from crawl_pipeline.contracts.messages import time_problem
from crawl_pipeline.features.learning.files import iso_time, lines_of, table_rows
from crawl_pipeline.support.clock import DAY_MS, HOUR_MS, SECOND_MS, timestamp
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.wording import printable

MAX_ARTICLES = 5_000_000
MAX_DAYS = 400
# The time that a replay takes follows this. At the limit it is about a quarter of an hour.
MAX_SOURCE_DAYS = 150_000


class Trace(NamedTuple):
    """For each source, its articles' times in order. They lie from a midnight up to `end_ms`."""

    times_ms: list[list[int]]
    start_ms: int
    end_ms: int


def read_trace(path: Path) -> Trace:
    name, by_source = printable(str(path)), defaultdict(list)
    rows = table_rows(path, lines_of(path), ("source", "published_at"))
    for count, (number, (source, published_at)) in enumerate(rows, 1):
        if not source:
            raise SettingsError(f"{name}: line {number}: source must not be blank")
        if problem := time_problem(iso_time(published_at)):
            raise SettingsError(f"{name}: line {number}: published_at {problem}")
        if count > MAX_ARTICLES:
            raise SettingsError(f"{name}: it has more than the limit of {MAX_ARTICLES:,} articles")
        seconds = datetime.fromisoformat(iso_time(published_at)).timestamp()
        if not 0 <= seconds < 2**32:
            raise SettingsError(f"{name}: line {number}: published_at is not from 1970 to 2105")
        by_source[source].append(round(seconds * SECOND_MS))
    if not by_source:
        raise SettingsError(f"{name}: it has no articles")

    first_ms, last_ms = min(map(min, by_source.values())), max(map(max, by_source.values()))
    span = f"its articles run from {timestamp(first_ms)} to {timestamp(last_ms)}"
    days = (last_ms - first_ms) / DAY_MS
    if not 2 <= days <= MAX_DAYS:
        raise SettingsError(f"{name}: {span}, and a replay takes from 2 to {MAX_DAYS} days")
    if days * len(by_source) > MAX_SOURCE_DAYS:
        raise SettingsError(
            f"{name}: {len(by_source):,} sources times {days:.0f} days is over the limit of "
            f"{MAX_SOURCE_DAYS:,}. Replay a sample of the sources."
        )
    return shifted([by_source[source] for source in sorted(by_source)])


def shifted(times_ms: list[list[int]]) -> Trace:
    """Publishers favour round hours, as ticks do, so move each by its own part of an hour."""
    offsets = random.Random(0)
    moved = [
        sorted(ms + offset_ms for ms in times)
        for times, offset_ms in ((times, offsets.randrange(HOUR_MS)) for times in times_ms)
    ]
    start_ms = min(map(min, times_ms)) // DAY_MS * DAY_MS
    return Trace(moved, start_ms, (max(map(max, times_ms)) // HOUR_MS + 1) * HOUR_MS)
