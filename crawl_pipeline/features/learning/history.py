"""What the learner keeps of one page. Times are minutes since the epoch."""

import math
import struct
import zlib
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Self

import numpy as np

from crawl_pipeline.features.learning.links import SAMPLE_SIZE, KnownLinks, sampled
from crawl_pipeline.features.learning.rates import (
    DAY_MINUTES,
    SLOTS,
    Observations,
    eased_in,
    per_day,
    surprise,
)
from crawl_pipeline.features.learning.summary import Flag, encode_summary

FORMAT_VERSION = 1
# With the summary, the keys and what Redis adds, this stays under 8,000 bytes.
MAX_BYTES = 7_000
# A fetch waits this long for the rest of its events, and for earlier fetches.
REORDER_MINUTES = 2 * 60

WEEK_DAYS = 7
# A gap this long, and this many times the one before, hides what came and went in it.
LONG_GAP_MINUTES, _OUTAGE_FACTOR = 6 * 60, 3
_CHANGES_IN_A_ROW = 3
# A page fell if it gave under this part of the articles expected, and they were this many.
_FELL_TO, _FELL_FROM = 1 / 3, 10

_HEADER = struct.Struct("<5IQ3H")


@dataclass
class History:
    """Fetches are counted in order of time, so the order and the batches of events do not show."""

    first_fetch: int = 0
    last_counted: int = 0
    last_gap: int = 0
    last_new: int = 0
    changes_in_a_row: int = 0
    known: KnownLinks = field(default_factory=KnownLinks)
    observations: Observations = field(default_factory=Observations)
    # For each day of the last week: fetches, new links, and the minutes that they cover.
    days: dict[int, tuple[int, int, int]] = field(default_factory=dict)
    waiting: dict[int, list[int]] = field(default_factory=dict)

    def add(self, minute: int, links: Iterable[int]) -> bool:
        """Take all or part of a fetch. Return False if a later one has been counted already."""
        if minute <= self.last_counted:
            return False
        self.waiting[minute] = sampled({*self.waiting.get(minute, ()), *links})
        self.count_up_to(minute - REORDER_MINUTES)
        return True

    def count_up_to(self, last_minute: float) -> None:
        for minute in sorted(self.waiting):
            if minute > last_minute:
                return
            self._count(minute, self.known.take_in(self.waiting.pop(minute)))

    def summary(self) -> bytes:
        """The fetches that still wait are counted too, on a copy."""
        if not self.waiting:
            return self._summary()
        whole = copy(self)
        whole.known = KnownLinks(self.known.links.copy(), self.known.seen_up_to)
        whole.observations = Observations(self.observations.table.copy())
        whole.days, whole.waiting = self.days.copy(), self.waiting.copy()
        whole.count_up_to(math.inf)
        return whole._summary()

    def encode(self) -> bytes:
        """Forget the oldest links, and then stop waiting for the oldest fetches, until it fits."""
        while len(data := self._encode()) > MAX_BYTES:
            if len(self.known.links) > SAMPLE_SIZE:
                self.known.keep_latest(SAMPLE_SIZE)
            else:
                self.count_up_to(min(self.waiting))
        return data

    @classmethod
    def decode(cls, data: bytes) -> Self | None:
        """Return None for what is damaged, which zlib's checksum shows, or of another version."""
        if data[:1] != bytes([FORMAT_VERSION]):
            return None
        try:
            body = zlib.decompress(data[1:])
            *times, seen_up_to, day_count, waiting_count, known_count = _HEADER.unpack_from(body)
            table = np.frombuffer(body, "<f4", 4 * SLOTS, _HEADER.size).reshape(4, SLOTS)
            numbers = iter(np.frombuffer(body, "<u8", offset=_HEADER.size + table.nbytes).tolist())

            def take(count: int) -> list[int]:
                return list(islice(numbers, count))

            history = cls(*times)
            history.observations = Observations(table.astype(float))
            for day, fetches, new, minutes in map(take, [4] * day_count):
                history.days[day] = fetches, new, minutes
            history.known = KnownLinks(dict.fromkeys(take(known_count)), seen_up_to)
            history.waiting = {minute: take(n) for minute, n in map(take, [2] * waiting_count)}
        except (zlib.error, struct.error, ValueError):
            return None
        return history

    def _encode(self) -> bytes:
        header = _HEADER.pack(
            *(self.first_fetch, self.last_counted, self.last_gap, self.last_new),
            *(self.changes_in_a_row, self.known.seen_up_to),
            *(len(self.days), len(self.waiting), len(self.known.links)),
        )
        numbers = chain(
            *((day, *totals) for day, totals in self.days.items()),
            self.known.links,
            *((minute, len(links), *links) for minute, links in sorted(self.waiting.items())),
        )
        table = self.observations.table.astype("<f4")
        body = header + table.tobytes() + np.fromiter(numbers, "<u8").tobytes()
        return bytes([FORMAT_VERSION]) + zlib.compress(body, 1)

    def _count(self, minute: int, new: float | None) -> None:
        previous, self.last_counted = self.last_counted, minute
        if not previous:
            self.first_fetch = self.last_new = minute
            return
        if new != 0:
            self.last_new = minute
        self.changes_in_a_row = self.changes_in_a_row + 1 if new is None else 0
        usual_gap, self.last_gap = self.last_gap, (gap := minute - previous)
        if gap > min(WEEK_DAYS * DAY_MINUTES, max(LONG_GAP_MINUTES, _OUTAGE_FACTOR * usual_gap)):
            return
        if new is None:
            # Taken for none, a page too busy for its interval would seem to have fallen.
            new = math.floor(self.observations.mean_per_hour * gap / 60)
        else:
            self.observations.add(new, previous, minute)
        if (today := minute // DAY_MINUTES) not in self.days:
            self.days = {day: of for day, of in self.days.items() if day >= today - WEEK_DAYS}
        fetches, found, minutes = self.days.get(today, (0, 0, 0))
        self.days[today] = fetches + 1, found + round(new), minutes + gap

    def _summary(self) -> bytes:
        usual_rates = self.observations.usual_rates()
        usual_per_day, lately = per_day(usual_rates), self.observations.lately(usual_rates)
        fetches, new, minutes = map(sum, zip((0, 0, 0), *self.days.values(), strict=True))
        days = minutes / DAY_MINUTES or math.nan
        days_watched = (self.last_counted - self.first_fetch) / DAY_MINUTES
        # Hours that sharpened from a day's quiet part to its busy part would overspend that day.
        midnights = self.last_counted // DAY_MINUTES - self.first_fetch // DAY_MINUTES
        flags = {
            Flag.WATCHED_FOR_A_DAY: days_watched >= 1
            # A day that was mostly an outage, or a pause, says too little.
            and max(self.observations.hours_watched, minutes / 60) >= 12,
            Flag.ALWAYS_CHANGES: self.changes_in_a_row >= _CHANGES_IN_A_ROW,
            Flag.NOTHING_NEW: self.last_counted - self.last_new >= WEEK_DAYS * DAY_MINUTES,
            Flag.FELL: self.changes_in_a_row < _CHANGES_IN_A_ROW
            and any(
                expected >= _FELL_FROM and seen < expected * _FELL_TO
                for seen, expected in (lately, (new, usual_per_day * days))
            ),
        }
        return encode_summary(
            sum(flag for flag, holds in flags.items() if holds),
            self.last_counted,
            (fetches / days, new / days, usual_per_day),
            eased_in(usual_rates, midnights) * surprise(*lately),
        )
