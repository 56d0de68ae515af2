"""The learner's stored record of one page. Times are minutes since the epoch."""

import math
import struct
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from crawl_pipeline.features.learning.links import SAMPLE_SIZE, KnownLinks, sampled
from crawl_pipeline.features.learning.rates import (
    DAY_MINUTES,
    SLOTS,
    Observations,
    per_day,
    ramped_up,
    smoothed_ratio,
)
from crawl_pipeline.features.learning.retention import LinkRetention, StayRate
from crawl_pipeline.features.learning.summary import Flag, encode_summary

FORMAT_VERSION = 1
# This keeps a page under 8,000 bytes in Redis, with its summary, keys and overhead.
MAX_BYTES = 7_000
# Events arrive in any order, so a fetch is pending for this long before it is counted.
REORDER_MINUTES = 2 * 60

WEEK_DAYS = 7
# A gap between fetches that is this long, and this many times the previous gap, is an outage.
# Articles may have come and gone in it, so it is left out of the rates.
LONG_GAP_MINUTES, _OUTAGE_FACTOR = 6 * 60, 3
# A page's links are changing if nearly all of them were new at this many fetches in a row.
_CHANGES_IN_A_ROW = 3
# A page's rate fell if it gave under this share of its expected articles, and enough were expected.
_FELL_BELOW_SHARE, _FELL_MIN_EXPECTED = 1 / 3, 10

_HEADER = struct.Struct("<5IQ3H")


class DayTotals(NamedTuple):
    fetches: int = 0
    new_links: int = 0
    # The time that the fetches cover.
    minutes: int = 0


@dataclass
class History:
    """Counts fetches in time order, so the result is the same however the events arrive."""

    first_fetch: int = 0
    last_counted: int = 0
    last_gap: int = 0
    last_new: int = 0
    changes_in_a_row: int = 0
    known: KnownLinks = field(default_factory=KnownLinks)
    retention: LinkRetention = field(default_factory=LinkRetention)
    observations: Observations = field(default_factory=Observations)
    # The last week, by days since the epoch.
    days: dict[int, DayTotals] = field(default_factory=dict)
    # The links of each fetch that is not counted yet, by its minute.
    pending: dict[int, list[int]] = field(default_factory=dict)

    def add(self, minute: int, links: Iterable[int]) -> bool:
        """Take all or part of a fetch. Return False if a later one has been counted already."""
        if minute <= self.last_counted:
            return False
        self.pending[minute] = sampled({*self.pending.get(minute, ()), *links})
        self.count_up_to(minute - REORDER_MINUTES)
        return True

    def count_up_to(self, last_minute: float) -> None:
        for minute in sorted(self.pending):
            if minute > last_minute:
                return
            self._count(minute, self.pending.pop(minute))

    def summary(self) -> bytes:
        """Return the summary for ticks. It counts the pending fetches, so call `encode` first."""
        self.count_up_to(math.inf)
        usual_rates = self.observations.usual_rates()
        usual_per_day, recent = per_day(usual_rates), self.observations.recent_articles(usual_rates)
        week = DayTotals(*map(sum, zip(*self.days.values(), strict=True)))
        # NaN makes the daily figures unknown until some time is covered.
        days = week.minutes / DAY_MINUTES or math.nan
        days_observed = (self.last_counted - self.first_fetch) / DAY_MINUTES
        # Update the hourly pattern only at midnight. A change in mid-day could overspend that day.
        midnights = self.last_counted // DAY_MINUTES - self.first_fetch // DAY_MINUTES
        links_change = self.changes_in_a_row >= _CHANGES_IN_A_ROW or self.retention.few_links_stay
        fell = any(
            expected >= _FELL_MIN_EXPECTED and seen < expected * _FELL_BELOW_SHARE
            for seen, expected in (recent, (week.new_links, usual_per_day * days))
        )
        flags = {
            Flag.OBSERVED_FOR_A_DAY: days_observed >= 1
            # A day that was mostly an outage or a pause is too little to learn from.
            and max(self.observations.hours_observed, week.minutes / 60) >= 12,
            Flag.CHANGING_LINKS: links_change,
            Flag.NOTHING_NEW: self.last_counted - self.last_new >= WEEK_DAYS * DAY_MINUTES,
            # The usual rate may include rotating links from before they were recognised.
            Flag.FELL: fell and not links_change and not self.retention.has_rotating_links,
        }
        return encode_summary(
            sum(flag for flag, holds in flags.items() if holds),
            self.last_counted,
            (week.fetches / days, week.new_links / days, usual_per_day),
            ramped_up(usual_rates, midnights) * smoothed_ratio(*recent),
        )

    def encode(self) -> bytes:
        """To fit in MAX_BYTES, drop the oldest links, then count the oldest fetches early."""
        while len(data := self._encode()) > MAX_BYTES:
            if len(self.known.links) > SAMPLE_SIZE:
                self.known.keep_latest(SAMPLE_SIZE)
            else:
                self.count_up_to(min(self.pending))
        return data

    @classmethod
    def decode(cls, data: bytes) -> Self | None:
        """Return None if the record is damaged (zlib has a checksum) or of another version."""
        if data[:1] != bytes([FORMAT_VERSION]):
            return None
        try:
            body = zlib.decompress(data[1:])
            *times, seen_up_to, day_count, pending_count, known_count = _HEADER.unpack_from(body)
            table = np.frombuffer(body, "<f4", 4 * SLOTS, _HEADER.size).reshape(4, SLOTS)
            numbers = iter(np.frombuffer(body, "<u8", offset=_HEADER.size + table.nbytes).tolist())

            def take(count: int) -> list[int]:
                return list(islice(numbers, count))

            history = cls(*times)
            history.observations = Observations(table.astype(float))
            for _ in range(day_count):
                day, *totals = take(4)
                history.days[day] = DayTotals(*totals)
            history.known = KnownLinks(dict.fromkeys(islice(numbers, known_count)), seen_up_to)
            for _ in range(pending_count):
                minute, link_count = take(2)
                history.pending[minute] = take(link_count)
            history.retention = _decode_retention(list(numbers))
        except (zlib.error, struct.error, ValueError):
            return None
        return history

    def _encode(self) -> bytes:
        header = _HEADER.pack(
            *(self.first_fetch, self.last_counted, self.last_gap, self.last_new),
            *(self.changes_in_a_row, self.known.seen_up_to),
            *(len(self.days), len(self.pending), len(self.known.links)),
        )
        numbers = [number for day, totals in self.days.items() for number in (day, *totals)]
        numbers += self.known.links
        for minute, links in sorted(self.pending.items()):
            numbers += minute, len(links), *links
        numbers += _encode_retention(self.retention)
        table = self.observations.table.astype("<f4")
        body = header + table.tobytes() + struct.pack(f"<{len(numbers)}Q", *numbers)
        return bytes([FORMAT_VERSION]) + zlib.compress(body, 1)

    def _count(self, minute: int, shown: list[int]) -> None:
        previous, self.last_counted = self.last_counted, minute
        new_links = self.known.update(shown)
        if not previous:
            self.first_fetch = self.last_new = minute
            return
        gap, usual_gap = minute - previous, self.last_gap
        self.last_gap = gap
        new = self.retention.count_articles(new_links, shown, is_long_gap=gap >= LONG_GAP_MINUTES)
        if new != 0:
            self.last_new = minute
        self.changes_in_a_row = self.changes_in_a_row + 1 if new is None else 0
        if gap > min(WEEK_DAYS * DAY_MINUTES, max(LONG_GAP_MINUTES, _OUTAGE_FACTOR * usual_gap)):
            return
        if new is None:
            # Use the mean here. Counting zero would flag a very busy page as having dropped.
            new = math.floor(self.observations.mean_per_hour * gap / 60)
        else:
            self.observations.add(new, previous, minute)
        if (today := minute // DAY_MINUTES) not in self.days:
            self.days = {day: self.days[day] for day in self.days if day >= today - WEEK_DAYS}
        fetches, found, minutes = self.days.get(today, DayTotals())
        self.days[today] = DayTotals(fetches + 1, found + round(new), minutes + gap)


def _encode_retention(retention: LinkRetention) -> Iterator[int]:
    first, second = retention.after_one_fetch, retention.after_two_fetches
    yield from struct.unpack(
        "<5Q", struct.pack("<5d", *first, *second, retention.deferred_per_link)
    )
    yield len(retention.seen_once)
    yield from retention.seen_once + retention.seen_twice


def _decode_retention(numbers: list[int]) -> LinkRetention:
    """Records of earlier releases lack this part."""
    if not numbers:
        return LinkRetention()
    *totals, deferred_per_link = struct.unpack("<5d", struct.pack("<5Q", *numbers[:5]))
    count, *links = numbers[5:]
    first, second = StayRate(*totals[:2]), StayRate(*totals[2:])
    return LinkRetention(first, second, links[:count], links[count:], deferred_per_link)
