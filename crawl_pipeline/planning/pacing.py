"""Even pacing: each tick sends only its share of the due items, so that the load stays level."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from itertools import accumulate, groupby
from typing import NamedTuple
from zlib import crc32

from crawl_pipeline.planning.addresses import site_of
from crawl_pipeline.planning.cadence import Cadence, Cadences, Schedule
from crawl_pipeline.planning.items import Item
from crawl_pipeline.planning.policy import USUAL_LATENESS_MS, Policy
from crawl_pipeline.support.clock import DAY_MS

# A host may always have this many jobs in a tick, however small its share is.
MIN_HOST_CAP = 4
# After skipped ticks, the next one sends at most this many ticks' shares, to avoid a burst.
MAX_TICKS_MADE_UP = 3
NEVER_SENT = -math.inf


class DailyPause(NamedTuple):
    """The part of a day that pause rules leave open for an item, and its longest unbroken run."""

    open_share: float = 1
    longest_open_ms: float = math.inf

    def round_ms(self, interval_ms: float) -> float:
        """Return the open time in which pacing must get through all items with this interval.

        Items with an interval of a day and 12 open hours must all go within those 12 hours.
        """
        return min(interval_ms, max(self.longest_open_ms, interval_ms * self.open_share))


def daily_pauses(cadences: Cadences, policy: Policy, midnight_ms: int) -> list[DailyPause]:
    """Return each group's daily pause. Dated stops are left out, since they do not repeat."""
    names = {rule.name for rule in policy.rules if rule.hours and not rule.interval_ms}
    if not names:
        return [DailyPause()] * len(cadences.group_sizes)

    @cache
    def pause_in(schedule: Schedule) -> DailyPause:
        # Look at two days, so that an open period that spans midnight is measured whole.
        runs = groupby(schedule * 2, key=lambda period: period.match.is_paused_by(names))
        open_runs_ms = [
            sum(period.end - period.start for period in run) * policy.tick_ms
            for is_paused, run in runs
            if not is_paused
        ]
        if not open_runs_ms:
            return DailyPause()
        return DailyPause(sum(open_runs_ms) / (2 * DAY_MS), max(open_runs_ms))

    times_ms = range(midnight_ms, midnight_ms + DAY_MS, policy.tick_ms)
    return list(map(pause_in, cadences.schedules(times_ms)))


class Pacer:
    """Paces a fixed list of items. An item's rate is the tick's length over its interval."""

    def __init__(self, items: Sequence[Item], cadences: Cadences, policy: Policy) -> None:
        self._groups = cadences.group_of_item
        self._tick_ms, self._ceiling_ms = policy.tick_ms, policy.ceiling_ms
        sites = [site_of(item.url) for item in items]
        numbers: dict[str, int] = {}
        self._hosts = [numbers.setdefault(site, len(numbers)) for site in sites]
        self._host_count = len(numbers)
        self._places = _spread_by_host(items, sites)
        self._intervals: Sequence[int] = ()
        self._cadences: Sequence[Cadence] = ()
        self._pauses: Sequence[DailyPause] = ()
        self._throttled: Collection[int] = ()
        self._rate_up_to: dict[int, float] = {}
        self._host_caps: list[int] = []

    def set_rates(
        self, cadences: Sequence[Cadence], pauses: Sequence[DailyPause], throttled: Collection[int]
    ) -> None:
        """Compute the jobs per tick, for each interval and for each host."""
        if cadences is self._cadences and pauses is self._pauses and throttled is self._throttled:
            return
        self._cadences, self._pauses, self._throttled = cadences, pauses, throttled
        self._intervals = intervals = [cadence.interval_ms or 0 for cadence in cadences]
        # Throttled items have a share of their own, so they neither take from this nor add to it.
        for index in throttled:
            intervals[index] = 0
        rates: dict[tuple[int, int], float] = {}
        by_interval: dict[int, float] = defaultdict(float)
        for (ms, group), items in Counter(zip(intervals, self._groups, strict=True)).items():
            rates[ms, group] = self._tick_ms / pauses[group].round_ms(ms) if ms else 0
            by_interval[ms] += items * rates[ms, group]
        ordered = sorted(filter(None, by_interval))
        self._rate_up_to = dict(
            zip(ordered, accumulate(map(by_interval.__getitem__, ordered)), strict=True)
        )
        host_rates = [0.0] * self._host_count
        for host, ms, group in zip(self._hosts, intervals, self._groups, strict=True):
            host_rates[host] += rates[ms, group]
        # Allow a host one job more than its share, so that it can catch up after falling behind.
        self._host_caps = [max(MIN_HOST_CAP, _round_up(rate) + 1) for rate in host_rates]

    def admit(
        self, due_at: Mapping[int, float], now_ms: int, since_last_tick_ms: float | None
    ) -> list[int]:
        """Choose among the due items, given as index: time at which each fell due."""
        intervals = self._intervals
        elapsed = 1 if since_last_tick_ms is None else since_last_tick_ms / self._tick_ms
        ticks = min(max(1, round(elapsed)), MAX_TICKS_MADE_UP)
        share_up_to = {ms: _round_up(rate * ticks) for ms, rate in self._rate_up_to.items()}
        share = max(share_up_to.values())
        hosts, admitted = self._hosts, dict[int, None]()

        # The usual case: everything that is due fits in this tick.
        if len(due_at) <= share:
            by_host = Counter(map(hosts.__getitem__, due_at))
            busy = (host for host, jobs in by_host.items() if jobs > MIN_HOST_CAP)
            if all(by_host[host] <= self._host_caps[host] * ticks for host in busy):
                return sorted(due_at, key=due_at.__getitem__)

        room_on_host = [cap * ticks for cap in self._host_caps]

        def take(queue: list[int], limit: int) -> None:
            for index in queue:
                if len(admitted) >= limit:
                    return
                # Limit each host, because after a burst the stalest items are neighbours in the
                # list, and often belong to one host.
                if room_on_host[host := hosts[index]] and index not in admitted:
                    room_on_host[host] -= 1
                    admitted[index] = None

        queue = self._stalest_first(due_at, now_ms)
        # After more skipped ticks than are made up for, the share is too small for all items.
        # Favouring the short intervals would then starve the long ones, so staleness decides.
        max_gap_ms = (ticks + 0.25) * self._tick_ms
        keeps_up = since_last_tick_ms is not None and since_last_tick_ms <= max_gap_ms
        if keeps_up and self._ceiling_ms:
            # Proposed intervals leave no spare share, so first send the items that would
            # otherwise wait longer than the longest interval allowed.
            latest_ms = now_ms + self._tick_ms - self._ceiling_ms
            earliest_ms = latest_ms - MAX_TICKS_MADE_UP * self._tick_ms
            take([i for i in queue if earliest_ms <= due_at[i] - intervals[i] <= latest_ms], share)
        if keeps_up and len(share_up_to) > 1:
            # Each interval first gets its own share, so that one's backlog does not delay another.
            # Items that the tolerance makes due a whole tick early get what is left.
            by_interval = defaultdict(list)
            for index in queue:
                if due_at[index] <= now_ms + USUAL_LATENESS_MS:
                    by_interval[intervals[index]].append(index)
            for interval_ms in sorted(by_interval):
                take(by_interval[interval_ms], share_up_to[interval_ms])
        take(queue, share)
        # Send in a fixed order, so that ticks that are cut short repeat only the same few jobs.
        return sorted(admitted, key=lambda index: (due_at[index], self._places[index]))

    def _stalest_first(self, due_at: Mapping[int, float], now_ms: int) -> list[int]:
        """Order by lateness relative to each item's interval. Break ties by mixing the hosts."""
        tick_ms, intervals = self._tick_ms, self._intervals
        this_tick = now_ms // tick_ms
        by_staleness = defaultdict(list)
        for index, due_ms in due_at.items():
            staleness = NEVER_SENT
            if due_ms != NEVER_SENT:
                staleness = (due_ms // tick_ms - this_tick) / intervals[index]
            by_staleness[staleness].append(index)
        queue = []
        for staleness in sorted(by_staleness):
            queue += sorted(by_staleness[staleness], key=self._places.__getitem__)
        return queue


def _round_up(rate: float) -> int:
    """Round up, ignoring the tiny error in a sum of floats that would turn 170 into 171."""
    return math.ceil(rate * (1 - 1e-10))


def _spread_by_host(items: Sequence[Item], hosts: Sequence[str]) -> list[float]:
    """Give each item a place from 0 to 1, with each host's items at equal steps.

    Places come from hashes alone, so neither the process nor the list's order changes them.
    """
    by_host = defaultdict(list)
    for index, host in enumerate(hosts):
        by_host[host].append(index)
    places = [0.0] * len(items)
    for host, indexes in by_host.items():
        offset = crc32(host.encode()) / 2**32
        for rank, index in enumerate(sorted(indexes, key=lambda i: items[i].key)):
            places[index] = (rank + offset) / len(indexes)
    return places
