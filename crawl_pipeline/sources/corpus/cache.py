"""The Corpus API's last good list, kept in the marker store since every run is a new process."""

import json
from dataclasses import asdict, dataclass, field
from hashlib import sha256
from typing import TYPE_CHECKING

from crawl_pipeline.contracts.items import Item
from crawl_pipeline.contracts.publisher_list import article_item, check_list
from crawl_pipeline.contracts.types import LiveArticle
from crawl_pipeline.sources.corpus.items import live_articles_in
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import HOUR_MS, duration
from crawl_pipeline.support.errors import ServiceError
from crawl_pipeline.support.wording import counted

if TYPE_CHECKING:
    from crawl_pipeline.sources.corpus.api import CorpusApi

CORPUS_KEY = "crawl-pipeline:corpus"
MAX_AGE_MS = 24 * HOUR_MS
_MAX_SKIPPED_NAMED = 10


@dataclass(frozen=True)
class LiveArticles:
    items: list[Item] = field(default_factory=list)
    skipped: int = 0
    warnings: list[str] = field(default_factory=list)
    # Set when there is no list to use. The run raises it after the pages have gone out.
    failure: ServiceError | None = None


@dataclass(frozen=True)
class _Snapshot:
    source: str
    read_at_ms: int
    live_articles: list[LiveArticle]
    skipped: int
    skipped_named: list[str]

    def age_ms(self, now_ms: int) -> int:
        # A list from the future, after the clock was set back, must not stay fresh for ever.
        return abs(now_ms - self.read_at_ms)

    def use(self, *warnings: str) -> LiveArticles:
        if self.skipped:
            number = counted(self.skipped, "malformed item")
            warnings += (f"Skipped {number} from the Corpus API: {'; '.join(self.skipped_named)}",)
        return LiveArticles(
            list(map(article_item, self.live_articles)), self.skipped, list(warnings)
        )


def current_live_articles(
    api: "CorpusApi", store: StateStore, refresh_ms: int, now_ms: int, *, save: bool
) -> LiveArticles:
    """Read the API if the stored list is `refresh_ms` old, and fall back on it if that fails."""
    source = sha256(json.dumps([api.endpoint, api.surfaces]).encode()).hexdigest()
    stored = _load(store)
    if stored and stored.source == source and stored.age_ms(now_ms) < refresh_ms:
        return stored.use()
    try:
        articles, skipped = live_articles_in(api.read_sections())
    except ServiceError as error:
        return _fall_back(stored, error, now_ms)
    fresh = _Snapshot(source, now_ms, articles, len(skipped), skipped[:_MAX_SKIPPED_NAMED])
    if save:
        store.put(CORPUS_KEY, json.dumps(asdict(fresh)))
    return fresh.use()


def stored_live_articles(store: StateStore) -> list[Item]:
    stored = _load(store)
    return stored.use().items if stored else []


def _fall_back(stored: _Snapshot | None, error: ServiceError, now_ms: int) -> LiveArticles:
    if stored is None:
        lack = "there is no earlier list"
    else:
        age = f"the last good list is {duration(stored.age_ms(now_ms))} old"
        if stored.age_ms(now_ms) <= MAX_AGE_MS:
            return stored.use(f"{error}. Live articles still go out: {age}.")
        lack = f"{age}, past the limit of 24 hours"
    return LiveArticles(
        failure=ServiceError(f"{error}. Pages still go out, but no live articles: {lack}.")
    )


def _load(store: StateStore) -> _Snapshot | None:
    """A damaged record counts as none, so the API is read again."""
    try:
        record = json.loads(store.get(CORPUS_KEY) or "null")
        return _Snapshot(
            record["source"],
            int(record["read_at_ms"]),
            check_list({"pages": [], "live_articles": record["live_articles"]}).live_articles,
            int(record["skipped"]),
            [str(line) for line in record["skipped_named"]],
        )
    except (ValueError, LookupError, TypeError, OverflowError):
        return None
