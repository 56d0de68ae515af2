"""Which items a run looks at. Pages are chosen whole: one marker stands for all their contexts."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

from crawl_pipeline.contracts.items import ContextSet
from crawl_pipeline.contracts.keys import article_enqueued_key, page_enqueued_key
from crawl_pipeline.planning.addresses import near_matches
from crawl_pipeline.planning.items import Item, Items
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.wording import MASK, did_you_mean, listed, masked, printable, quoted

_MAX_NAMED = 5

Filter = str | Sequence[str] | None


@dataclass(frozen=True)
class Selection:
    """An item must pass every filter that is set, by matching any one of its values."""

    surfaces: tuple[str, ...] = ()
    topics: tuple[str, ...] = ()
    urls: tuple[str, ...] = ()
    only_live_articles: bool = False

    @classmethod
    def of(cls, surface: Filter = None, topic: Filter = None, url: Filter = None) -> Self:
        """Take filters as users give them: one value, several, or None."""
        return cls(_values(surface), _values(topic), _values(url))

    @property
    def is_filter(self) -> bool:
        return bool(self.surfaces or self.topics or self.urls)

    @property
    def includes_live_articles(self) -> bool:
        return not self.surfaces and not self.topics

    def __str__(self) -> str:
        filters = {"surface": self.surfaces, "topic": self.topics, "URL": self.urls}
        named = [f"{name} {listed(values, ' or ')}" for name, values in filters.items() if values]
        if self.only_live_articles:
            named.append("live articles")
        return " and ".join(named) or "everything"


def _values(given: Filter) -> tuple[str, ...]:
    # Keep an empty string as a value that matches nothing, so that an unset shell variable does not
    # select the whole list.
    return (given,) if isinstance(given, str) else tuple(dict.fromkeys(given or ()))


def masked_filter(url: str) -> str:
    """Return a filter for a URL that holds none of its secrets, and so can be stored.

    URLs may differ only in a secret, so the end of the marker key says which is meant.
    """
    return url if masked(url) == url else f"{masked(url.strip())} ({page_enqueued_key(url)[-8:]})"


EVERYTHING = Selection()


def limit_pages(items: Items, limit: int) -> Items:
    """Keep the pages with the lowest hashes, so that edits to the list do not reshuffle them."""
    if not limit:
        return items
    return {**items, "pages": heapq.nsmallest(limit, items["pages"], key=lambda page: page.key)}


def surfaces_of(pages: list[Item]) -> set[str]:
    return {surface for surface, _ in _contexts_of(pages)}


def _contexts_of(pages: list[Item]) -> set[tuple[str, str]]:
    return {pair for shared in {page.context_set for page in pages} for pair in shared.pairs}


def select(items: Items, selection: Selection) -> Items:
    pages = [] if selection.only_live_articles else items["pages"]
    articles = items["live_articles"]
    if not selection.includes_live_articles:
        surfaces, topics = selection.surfaces, selection.topics

        @cache
        def matches(context_set: ContextSet) -> bool:
            return any(
                (not surfaces or surface in surfaces) and (not topics or topic in topics)
                for surface, topic in context_set.pairs
            )

        pages, articles = [page for page in pages if matches(page.context_set)], []
    if selection.urls:
        keys = {key for url in selection.urls for key in _keys(url, items)}
        pages = [page for page in pages if page.key in keys]
        articles = [article for article in articles if article.key in keys]
    return {"pages": pages, "live_articles": articles}


def unmatched(items: Items, selection: Selection) -> SettingsError | None:
    """Return the error for filters that select nothing, or of which one value matches nothing."""
    if not selection.is_filter:
        return None
    contexts, lines = _contexts_of(items["pages"]), []
    for name, values, known in (
        ("surface", selection.surfaces, {surface for surface, _ in contexts}),
        ("topic", selection.topics, {topic for _, topic in contexts}),
    ):
        for value in values:
            if value not in known:
                hint = did_you_mean(value, known) or _known_names(name, known)
                lines.append(f"Nothing in the list matches {name} {quoted(value)}{hint}.")
    for url in selection.urls:
        if len(alike := _urls_masked_as(url, items)) > 1:
            lines.append(
                f"{quoted(url)} stands for {len(alike):,} listed URLs that differ only in a "
                "secret. Give the whole URL to `crawl-pipeline tick --url`."
            )
    if not lines:
        selected = {item.key for chosen in select(items, selection).values() for item in chosen}
        missing = [url for url in selection.urls if selected.isdisjoint(_keys(url, items))]
        lines = [
            _missing_url(items, replace(selection, urls=(url,))) for url in missing[:_MAX_NAMED]
        ]
        if len(missing) > _MAX_NAMED:
            lines.append(f"Nor does it match {len(missing) - _MAX_NAMED:,} more of the URLs.")
        if not lines and not selected:
            lines = [f"Nothing in the list matches {selection}."]
    return SettingsError("\n".join(lines)) if lines else None


def _keys(url: str, items: Items) -> set[str]:
    urls = _urls_masked_as(url, items) or {url}
    return {*map(page_enqueued_key, urls), *map(article_enqueued_key, urls)}


def _urls_masked_as(url: str, items: Items) -> set[str]:
    """Return the listed URLs that a filter with masked secrets stands for.

    The filter may be masked as output shows it, or as `masked_filter` gives it.
    """
    if MASK not in url:
        return set()
    urls = (item.url.strip() for kind in items.values() for item in kind)
    return {each for each in urls if url.strip() in (masked(each), masked_filter(each))}


def _known_names(name: str, known: set[str]) -> str:
    return f" (its {name}s: {printable(', '.join(sorted(known)), limit=600)})" if known else ""


def _missing_url(items: Items, selection: Selection) -> str:
    line = f"Nothing in the list matches {selection}."
    if any(select(items, Selection(urls=selection.urls)).values()):
        return f"{line} The URL is listed, but the other filters leave it out."
    near = near_matches(selection.urls[0], [item.url for kind in items.values() for item in kind])
    return "\n  ".join([f"{line} Near matches:", *map(printable, near)]) if near else line
