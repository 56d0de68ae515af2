"""The record of the last successful tick."""

import json
from dataclasses import asdict, dataclass

from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import HOUR_MS, YEAR_9999_MS

HEARTBEAT_KEY = "crawl-pipeline:heartbeat"
_MAX_SIZES = 120

# When the list last had so many pages. Each is older and larger than the next.
ListSizes = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Heartbeat:
    at_ms: int
    run_id: str | None
    pages: int
    live_articles: int
    planned_at_ms: int
    list_sizes: ListSizes


def sizes_of_last_hour(last_tick: Heartbeat | None, pages: int, now_ms: int) -> ListSizes:
    """Add the present size. The first is then the most that the list had in the last hour."""
    earlier = last_tick.list_sizes if last_tick else ()
    larger = [
        (at_ms, size) for at_ms, size in earlier if size > pages and abs(now_ms - at_ms) <= HOUR_MS
    ]
    return (*larger[:_MAX_SIZES], (now_ms, pages))


def write_heartbeat(store: StateStore, heartbeat: Heartbeat) -> None:
    store.put(HEARTBEAT_KEY, json.dumps(asdict(heartbeat)))


def read_heartbeat(store: StateStore) -> Heartbeat | None:
    """A damaged record counts as none: the next tick writes a new one."""
    try:
        stored = json.loads(store.get(HEARTBEAT_KEY) or "null")
        heartbeat = Heartbeat(
            int(stored["at_ms"]),
            stored["run_id"] and str(stored["run_id"]),
            int(stored["pages"]),
            int(stored["live_articles"]),
            # The first release wrote neither.
            int(stored.get("planned_at_ms", stored["at_ms"])),
            tuple((int(at_ms), int(size)) for at_ms, size in stored.get("list_sizes", ())),
        )
    except (ValueError, LookupError, TypeError, OverflowError):
        return None
    times = heartbeat.at_ms, heartbeat.planned_at_ms
    return heartbeat if all(0 <= at_ms < YEAR_9999_MS for at_ms in times) else None
