"""Which items a run looks at. Pages are chosen whole: one marker stands for all their contexts."""

import heapq
from dataclasses import dataclass
from functools import cache

from crawl_pipeline.contracts.items import ContextSet, Item, Items
from crawl_pipeline.contracts.keys import article_enqueued_key, page_enqueued_key
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.wording import did_you_mean, quoted


@dataclass(frozen=True)
class Selection:
    surface: str | None = None
    topic: str | None = None
    url: str | None = None
    only_live_articles: bool = False

    @property
    def is_filter(self) -> bool:
        return (self.surface, self.topic, self.url) != (None, None, None)

    @property
    def includes_live_articles(self) -> bool:
        return self.surface is None and self.topic is None

    def __str__(self) -> str:
        filters = {"surface": self.surface, "topic": self.topic, "URL": self.url}
        named = [f"{name} {quoted(value)}" for name, value in filters.items() if value is not None]
        return " and ".join(named + ["live articles"] * self.only_live_articles) or "everything"


EVERYTHING = Selection()


def limit_pages(items: Items, limit: int) -> Items:
    """Keep the pages with the lowest hashes, so that edits to the list do not reshuffle them."""
    if not limit:
        return items
    return {**items, "pages": heapq.nsmallest(limit, items["pages"], key=lambda page: page.key)}


def surfaces_of(pages: list[Item]) -> set[str]:
    return {
        surface
        for context_set in {p.context_set for p in pages}
        for surface, _ in context_set.pairs
    }


def select(items: Items, selection: Selection) -> Items:
    pages = [] if selection.only_live_articles else items["pages"]
    articles = items["live_articles"]
    if not selection.includes_live_articles:

        @cache
        def matches(context_set: ContextSet) -> bool:
            return any(
                selection.surface in (None, surface) and selection.topic in (None, topic)
                for surface, topic in context_set.pairs
            )

        pages, articles = [page for page in pages if matches(page.context_set)], []
    if selection.url is not None:
        keys = {page_enqueued_key(selection.url), article_enqueued_key(selection.url)}
        pages = [page for page in pages if page.key in keys]
        articles = [article for article in articles if article.key in keys]
    return {"pages": pages, "live_articles": articles}


def nothing_matches(items: Items, selection: Selection) -> SettingsError:
    pairs = {
        pair
        for context_set in {p.context_set for p in items["pages"]}
        for pair in context_set.pairs
    }
    hint = ""
    for column, wanted in enumerate((selection.surface, selection.topic)):
        known = {pair[column] for pair in pairs}
        if wanted is not None and wanted not in known:
            hint += did_you_mean(wanted, known)
    advice = (
        "`crawl-pipeline validate` shows the surfaces and topics"
        if selection.url is None
        else "`crawl-pipeline explain URL` shows near matches"
    )
    return SettingsError(f"Nothing in the list matches {selection}{hint}. {advice}.")
