"""The record of the last successful tick."""

import json
import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from crawl_pipeline.contracts.items import KINDS, Kind
from crawl_pipeline.state.store import DAMAGE_ERRORS, StateStore
from crawl_pipeline.support.clock import HOUR_MS, YEAR_9999_MS, minutes_to_ms

HEARTBEAT_KEY = "crawl-pipeline:heartbeat"
# With pacing, a tick that fails on one queue records here that it served the other.
QUEUE_TICKS_KEY = "crawl-pipeline:queue-ticks"
_MAX_SIZES = 120

# Pairs of a time and a number of items, oldest first. The last is the present size.
_Sizes = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class ListSizes:
    """The list's largest and smallest size in the last hour, as a sliding maximum and minimum.

    The first entry of each is the extreme. Later entries take its place as it ages out.
    """

    largest_pages: _Sizes = ()
    smallest: Mapping[Kind, _Sizes] = field(default_factory=dict)

    def adding(self, sizes: Mapping[Kind, int], now_ms: int) -> "ListSizes":
        def added(earlier: _Sizes, size: int, beats: Callable[[int, int], bool]) -> _Sizes:
            kept = [(ms, n) for ms, n in earlier if beats(n, size) and abs(now_ms - ms) <= HOUR_MS]
            return (*kept[:_MAX_SIZES], (now_ms, size))

        smallest = {kind: self.smallest.get(kind, ()) for kind in KINDS}
        for largest_at_ms, most in self.largest_pages[:1]:
            # Restoring a list that was cut short is not growth, so forget the dip.
            if sizes["pages"] <= most:
                smallest["pages"] = tuple(s for s in smallest["pages"] if s[0] < largest_at_ms)
        return ListSizes(
            added(self.largest_pages, sizes["pages"], operator.gt),
            {kind: added(smallest[kind], sizes[kind], operator.lt) for kind in KINDS},
        )


@dataclass(frozen=True)
class Heartbeat:
    at_ms: int
    run_id: str | None
    pages: int
    live_articles: int
    planned_at_ms: int
    list_sizes: ListSizes

    def is_recent(self, now_ms: int, max_age_minutes: float) -> bool:
        # abs(): a heartbeat from the future must not hide a dead scheduler.
        return abs(now_ms - self.at_ms) <= minutes_to_ms(max_age_minutes)


def write_heartbeat(store: StateStore, heartbeat: Heartbeat) -> None:
    sizes = heartbeat.list_sizes
    fields = {
        **vars(heartbeat),
        "list_sizes": sizes.largest_pages,
        "smallest_sizes": sizes.smallest,
    }
    store.put(HEARTBEAT_KEY, json.dumps(fields))


def read_heartbeat(store: StateStore) -> Heartbeat | None:
    """A damaged record counts as none: the next tick writes a new one."""
    try:
        stored = json.loads(store.get(HEARTBEAT_KEY) or "null")
        # Earlier releases wrote no planned_at_ms and no sizes, or only the largest.
        largest = _sizes(stored.get("list_sizes", ()))
        smallest = stored.get("smallest_sizes", {"pages": largest[-1:]})
        heartbeat = Heartbeat(
            int(stored["at_ms"]),
            stored["run_id"] and str(stored["run_id"]),
            int(stored["pages"]),
            int(stored["live_articles"]),
            int(stored.get("planned_at_ms", stored["at_ms"])),
            ListSizes(largest, {kind: _sizes(smallest.get(kind, ())) for kind in KINDS}),
        )
    except DAMAGE_ERRORS:
        return None
    times = heartbeat.at_ms, heartbeat.planned_at_ms
    return heartbeat if all(0 <= at_ms < YEAR_9999_MS for at_ms in times) else None


def _sizes(stored: Any) -> _Sizes:
    return tuple((int(at_ms), int(size)) for at_ms, size in stored)


def last_tick_of_each_queue(
    store: StateStore, heartbeat: Heartbeat | None, is_paced: bool
) -> dict[Kind, int]:
    """Return when the last tick that did not fail on each queue made its plan."""
    times = dict.fromkeys(KINDS, heartbeat.planned_at_ms) if heartbeat else {}
    with suppress(*DAMAGE_ERRORS):
        stored = json.loads(store.get(QUEUE_TICKS_KEY) or "{}") if is_paced else {}
        times |= {k: max(times.get(k, 0), int(stored[k])) for k in KINDS if k in stored}
    return times


def write_queue_ticks(store: StateStore, served: Mapping[Kind, int]) -> None:
    store.put(QUEUE_TICKS_KEY, json.dumps({**last_tick_of_each_queue(store, None, True), **served}))
