"""Even pacing: which of the due items fit in this tick. It needs no state beyond the markers."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from zlib import crc32

from crawl_pipeline.contracts.items import Item
from crawl_pipeline.planning.addresses import host_of
from crawl_pipeline.planning.cadence import Cadence

# Below this many jobs in a tick a host is not held back, so staleness alone decides.
MIN_HOST_CAP = 4
NEVER_SENT = -math.inf


def fair_share(items_by_interval: Mapping[int, int], tick_ms: int) -> int:
    """The sum of tick / interval over the items, rounded up. Floats would round 170 up to 171."""
    return math.ceil(sum(Fraction(n * tick_ms, ms) for ms, n in items_by_interval.items()))


class Pacer:
    """Paces a fixed list of items."""

    def __init__(self, items: Sequence[Item], tick_ms: int) -> None:
        self._tick_ms = tick_ms
        self._hosts = [host_of(item.url) for item in items]
        self._places = _spread_by_host(items, self._hosts)
        self._cadences: Sequence[Cadence] | None = None
        self._share = 0
        self._host_caps: dict[str, int] = {}

    def admit(self, due_at: Mapping[int, float], cadences: Sequence[Cadence]) -> list[int]:
        """Choose among the due items, given as index: time at which each fell due."""
        if cadences is not self._cadences:
            self._set_shares(cadences)
        admitted: list[int] = []
        sent_to: Counter[str] = Counter()
        for index in self._stalest_first(due_at):
            if len(admitted) == self._share:
                break
            # After a burst the stalest items are neighbours in the list, often of one host.
            host = self._hosts[index]
            if sent_to[host] < self._host_caps[host]:
                sent_to[host] += 1
                admitted.append(index)
        return admitted

    def _stalest_first(self, due_at: Mapping[int, float]) -> Iterable[int]:
        by_tick = defaultdict(list)
        for index, moment in due_at.items():
            by_tick[moment if moment == NEVER_SENT else moment // self._tick_ms].append(index)
        for tick in sorted(by_tick):
            yield from sorted(by_tick[tick], key=self._places.__getitem__)

    def _set_shares(self, cadences: Sequence[Cadence]) -> None:
        total: Counter[int] = Counter()
        by_host: dict[str, Counter[int]] = defaultdict(Counter)
        for (host, (interval_ms, *_)), n in Counter(
            zip(self._hosts, cadences, strict=True)
        ).items():
            if interval_ms is not None:
                total[interval_ms] += n
                by_host[host][interval_ms] += n
        self._cadences = cadences
        self._share = fair_share(total, self._tick_ms)
        # One above its own share, so that a host that fell behind catches up.
        self._host_caps = {
            host: max(MIN_HOST_CAP, fair_share(intervals, self._tick_ms) + 1)
            for host, intervals in by_host.items()
        }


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
