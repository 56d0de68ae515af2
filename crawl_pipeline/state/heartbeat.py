"""The record of the last successful tick."""

import json
from dataclasses import asdict, dataclass

from crawl_pipeline.state.store import StateStore

HEARTBEAT_KEY = "crawl-pipeline:heartbeat"
_YEAR_9999_MS = 253_370_764_800_000


@dataclass(frozen=True)
class Heartbeat:
    at_ms: int
    run_id: str | None
    pages: int
    live_articles: int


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
        )
    except (ValueError, LookupError, TypeError, OverflowError):
        return None
    return heartbeat if 0 <= heartbeat.at_ms < _YEAR_9999_MS else None
