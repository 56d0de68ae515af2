"""Each surface's last good list, kept in the marker store since every run is a new process."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

from crawl_pipeline.contracts.publisher_list import check_list
from crawl_pipeline.contracts.types import LiveArticle
from crawl_pipeline.state.store import DAMAGE_ERRORS, StateStore
from crawl_pipeline.support.clock import YEAR_9999_MS

CORPUS_KEY = "crawl-pipeline:corpus"
FORMAT_VERSION = 2


@dataclass(frozen=True)
class SurfaceList:
    # Where it was read from. This is a hash, since the endpoint may contain a secret.
    source: str
    read_at_ms: int
    live_articles: list[LiveArticle]
    # How many items were malformed, and a line about each of the first ones.
    skipped: int
    skipped_named: list[str]
    # When the API began to return no items. `live_articles` is then the last list that had any.
    empty_since_ms: int | None = None
    had_items: bool = False


def source_of(endpoint: str, *surfaces: str) -> str:
    return sha256(json.dumps([endpoint, surfaces]).encode()).hexdigest()


def save_lists(store: StateStore, lists: Mapping[str, SurfaceList]) -> None:
    surfaces = {surface: vars(kept) for surface, kept in lists.items()}
    store.put(CORPUS_KEY, json.dumps({"version": FORMAT_VERSION, "surfaces": surfaces}))


def load_lists(
    store: StateStore, endpoint: str = "", surfaces: Sequence[str] = ("",)
) -> dict[str, SurfaceList]:
    """A damaged list counts as none, so its surface is read again."""
    text = store.get(CORPUS_KEY) or "{}"
    lists = {}
    with suppress(*DAMAGE_ERRORS):
        record = json.loads(text)
        if "version" not in record:
            return _from_version_1(_surface_list(record), endpoint, surfaces)
        for surface, entry in record["surfaces"].items():
            with suppress(*DAMAGE_ERRORS):
                lists[surface] = _surface_list(entry)
    return lists


def _from_version_1(
    whole: SurfaceList, endpoint: str, surfaces: Sequence[str]
) -> dict[str, SurfaceList]:
    """Version 1 stored one list for all surfaces. Each surface uses it until its next read."""
    is_current = whole.source == source_of(endpoint, *surfaces)
    had_items = is_current and len(surfaces) == 1 and bool(whole.live_articles)
    return {
        surface: replace(
            whole,
            source=source_of(endpoint, surface) if is_current else "",
            empty_since_ms=None if whole.live_articles else whole.read_at_ms,
            had_items=had_items,
        )
        for surface in surfaces
    }


def _surface_list(entry: dict[str, Any]) -> SurfaceList:
    empty_since_ms = entry.get("empty_since_ms")
    return SurfaceList(
        entry["source"],
        _time_ms(entry["read_at_ms"]),
        check_list({"pages": [], "live_articles": entry["live_articles"]}).live_articles,
        int(entry["skipped"]),
        [str(line) for line in entry["skipped_named"]],
        None if empty_since_ms is None else _time_ms(empty_since_ms),
        bool(entry.get("had_items")),
    )


def _time_ms(value: Any) -> int:
    if abs(int(value)) >= YEAR_9999_MS:
        raise ValueError("not a time")
    return int(value)
