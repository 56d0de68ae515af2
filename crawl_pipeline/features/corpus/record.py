"""Each surface's last good list, kept in the marker store since every run is a new process."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Annotated, Any

from pydantic import BaseModel, Field, OnErrorOmit, PlainValidator, ValidationError

from crawl_pipeline.contracts.publisher_list import check_list
from crawl_pipeline.contracts.types import LiveArticle
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import YEAR_9999_MS

CORPUS_KEY = "crawl-pipeline:corpus"
FORMAT_VERSION = 2

_TimeMs = Annotated[int, Field(gt=-YEAR_9999_MS, lt=YEAR_9999_MS)]


def _checked_articles(value: Any) -> list[LiveArticle]:
    return check_list({"pages": [], "live_articles": value}).live_articles


class SurfaceList(BaseModel, frozen=True):
    # Where it was read from. This is a hash, since the endpoint may contain a secret.
    source: str
    read_at_ms: _TimeMs
    live_articles: Annotated[list[Any], PlainValidator(_checked_articles)]
    # How many items were malformed, and a line about each of the first ones.
    skipped: int
    skipped_named: list[str]
    # When the API began to return no items. `live_articles` is then the last list that had any.
    empty_since_ms: _TimeMs | None = None
    had_items: bool = False


class _Record(BaseModel):
    version: int
    surfaces: dict[str, OnErrorOmit[SurfaceList]]


def source_of(endpoint: str, *surfaces: str) -> str:
    return sha256(json.dumps([endpoint, surfaces]).encode()).hexdigest()


def save_lists(store: StateStore, lists: Mapping[str, SurfaceList]) -> None:
    store.put(CORPUS_KEY, _Record(version=FORMAT_VERSION, surfaces=dict(lists)).model_dump_json())


def load_lists(
    store: StateStore, endpoint: str = "", surfaces: Sequence[str] = ("",)
) -> dict[str, SurfaceList]:
    """A damaged list counts as none, so its surface is read again."""
    text = store.get(CORPUS_KEY) or ""
    with suppress(ValidationError):
        return _Record.model_validate_json(text).surfaces
    with suppress(ValidationError):
        return _from_version_1(SurfaceList.model_validate_json(text), endpoint, surfaces)
    return {}


def _from_version_1(
    whole: SurfaceList, endpoint: str, surfaces: Sequence[str]
) -> dict[str, SurfaceList]:
    """Version 1 stored one list for all surfaces. Each surface uses it until its next read."""
    is_current = whole.source == source_of(endpoint, *surfaces)
    return {
        surface: whole.model_copy(
            update={
                "source": source_of(endpoint, surface) if is_current else "",
                "empty_since_ms": None if whole.live_articles else whole.read_at_ms,
                "had_items": is_current and len(surfaces) == 1 and bool(whole.live_articles),
            }
        )
        for surface in surfaces
    }
