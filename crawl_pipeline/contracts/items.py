"""The two kinds of item, the contexts that pages share, and the job for each kind."""

import json
import uuid
from collections.abc import Mapping
from json.encoder import encode_basestring
from typing import Literal

from crawl_pipeline.contracts.types import CrawlArticleMessage, LiveArticle, PageContext

Kind = Literal["pages", "live_articles"]
KINDS: tuple[Kind, ...] = ("pages", "live_articles")
NOUNS: dict[Kind, str] = {"pages": "page", "live_articles": "live article"}

SurfaceTopics = tuple[tuple[str, str], ...]

compact_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class ContextSet:
    """A page's contexts, as (surface, topic) pairs and as JSON.

    Pages with the same contexts share one instance, so that work on them is done only once.
    """

    __slots__ = ("json", "pairs")

    def __init__(self, pairs: SurfaceTopics) -> None:
        self.pairs = pairs
        self.json = compact_json(self.contexts())

    def contexts(self) -> list[PageContext]:
        return [{"surface_id": surface, "topic": topic} for surface, topic in self.pairs]


NO_CONTEXTS = ContextSet(())


def shared_by_surface(amounts: Mapping[ContextSet, float]) -> dict[str, float]:
    """Total the amounts by surface, splitting each equally among the surfaces of its contexts.

    Live articles have no contexts, and are counted under the name `live_articles`.
    """
    shares: dict[str, float] = {}
    for context_set, amount in amounts.items():
        surfaces = sorted({surface for surface, _ in context_set.pairs}) or ["live_articles"]
        for surface in surfaces:
            shares[surface] = shares.get(surface, 0) + amount / len(surfaces)
    return shares


def page_job(url: str, contexts: ContextSet, legacy_window_minutes: float | None = None) -> bytes:
    legacy = (
        f',"interval_minutes":{_int_if_whole(legacy_window_minutes)}'
        if legacy_window_minutes
        else ""
    )
    return f'{{"url":{encode_basestring(url)},"contexts":{contexts.json}{legacy}}}'.encode()


def article_job(
    article: LiveArticle, enqueued_at: str, window_minutes: float, *, legacy: bool = False
) -> bytes:
    message: CrawlArticleMessage = {
        "url": article["url"],
        "source_url": article["url"],
        "crawl_id": str(uuid.uuid4()),
        "enqueued_at": enqueued_at,
        "article_refresh_minutes": _int_if_whole(window_minutes),
        "corpus_item": article["corpus_item"],
    }
    if legacy:
        message["refresh_interval_minutes"] = _int_if_whole(window_minutes)
    return compact_json(message).encode()


def _int_if_whole(number: float) -> float:
    """Write 15 and not 15.0, since some workers decode the field as an integer."""
    return number if number % 1 else int(number)
