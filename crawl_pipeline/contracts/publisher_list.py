"""The validator of a whole publisher list."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from crawl_pipeline.contracts.checker import Checker, json_type
from crawl_pipeline.contracts.items import (
    Audience,
    Item,
    Items,
    Kind,
    SurfaceTopics,
    article_job,
    page_job,
)
from crawl_pipeline.contracts.keys import JS_WHITESPACE, article_enqueued_key, page_enqueued_key
from crawl_pipeline.contracts.messages import check_live_article, check_page
from crawl_pipeline.contracts.problems import Problem, validation_error
from crawl_pipeline.contracts.types import PublisherList

MAX_PROBLEMS = 100
MAX_URL_CHARACTERS = 8_192
# Pub/Sub takes 10,000,000 bytes in a request, envelope included.
MAX_JOB_BYTES = 9_000_000

# An audience below this size fits in a job with any URL.
_SMALL_AUDIENCE_CHARACTERS = MAX_JOB_BYTES // 10


def validate_publisher_list(value: object) -> PublisherList:
    """Return the pages and live articles of a list, or raise MessageValidationError."""
    with collector_paused():
        return to_publisher_list(check_list(value))


def check_list(value: object) -> Items:
    """Validate a list into the form that a tick works on, reporting up to MAX_PROBLEMS at once."""
    if not isinstance(value, dict):
        hint = ': put it in {"pages": [...]}' if isinstance(value, list) else ""
        message = f'the list must be an object with "pages", not {json_type(value)}{hint}'
        raise validation_error([Problem("", message)])
    check = Checker(MAX_PROBLEMS)
    pages = _check_entries(check, value, "pages", _PageReader().read)
    has_articles = value.get("live_articles") is not None
    articles = _check_entries(check, value, "live_articles", read_article) if has_articles else []
    if check.problems:
        raise validation_error(check.problems)
    return {"pages": pages, "live_articles": articles}


def to_publisher_list(items: Items) -> PublisherList:
    return {
        "pages": [{"url": p.url, "contexts": p.audience.contexts()} for p in items["pages"]],
        "live_articles": [
            {"url": a.url, "corpus_item": a.corpus_item}
            for a in items["live_articles"]
            if a.corpus_item is not None
        ],
    }


@contextmanager
def collector_paused() -> Iterator[None]:
    """Building millions of objects takes three times as long while the collector rescans them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _check_entries(
    check: Checker,
    document: dict[str, Any],
    kind: Kind,
    read: Callable[[Checker, Any, int], Item | None],
) -> list[Item]:
    items = []
    first_index: dict[str, int] = {}
    for index, entry in enumerate(check.array(document, "", kind)):
        item = read(check, entry, index)
        if item is None:
            continue
        items.append(item)
        first = first_index.setdefault(item.key, index)
        if first != index:
            check.entry_url = item.url
            check.fail(f"{kind}[{index}].url", f"repeats {kind}[{first}].url; merge the entries")
    check.entry_url = None
    return items


class _PageReader:
    """Checks each distinct set of contexts once: a million pages have a few hundred."""

    def __init__(self) -> None:
        self._audiences: dict[SurfaceTopics, Audience] = {}

    def read(self, check: Checker, entry: Any, index: int) -> Item | None:
        try:
            url, contexts = entry["url"], entry["contexts"]
            audience = self._audiences[tuple([(c["surface_id"], c["topic"]) for c in contexts])]
        except (LookupError, TypeError):
            return self._read_in_full(check, entry, index)
        if (
            type(contexts) is list
            and type(url) is str
            and url.isascii()
            and 0 < len(url.strip(JS_WHITESPACE)) == len(url) <= MAX_URL_CHARACTERS
        ):
            return Item(url, page_enqueued_key(url), audience)
        return self._read_in_full(check, entry, index)

    def _read_in_full(self, check: Checker, entry: Any, index: int) -> Item | None:
        path = f"pages[{index}]"
        if not _begin_entry(check, entry, path):
            return None
        problems_before = len(check.problems)
        page = check_page(check, entry, path)
        pairs = tuple((context["surface_id"], context["topic"]) for context in page["contexts"])
        audience = self._audiences.get(pairs) or Audience(pairs)
        item = Item(page["url"], page_enqueued_key(page["url"]), audience)
        _check_limits(check, item, page_job(item), path)
        is_valid = len(check.problems) == problems_before
        if is_valid and len(audience.json) < _SMALL_AUDIENCE_CHARACTERS:
            self._audiences[pairs] = audience
        return item if item.url else None


def read_article(check: Checker, entry: Any, index: int) -> Item | None:
    path = f"live_articles[{index}]"
    if not _begin_entry(check, entry, path):
        return None
    article = check_live_article(check, entry, path)
    url = article["url"]
    item = Item(url, article_enqueued_key(url), corpus_item=article["corpus_item"])
    _check_limits(check, item, article_job(item, "2000-01-01T00:00:00.000Z", 1), path)
    return item if url else None


def _begin_entry(check: Checker, entry: Any, path: str) -> bool:
    url = entry.get("url") if isinstance(entry, dict) else None
    check.entry_url = url if isinstance(url, str) and url.strip(JS_WHITESPACE) else None
    return check.mapping(entry, path) is not None


def _check_limits(check: Checker, item: Item, job: bytes, path: str) -> None:
    if len(item.url) > MAX_URL_CHARACTERS:
        check.fail(
            f"{path}.url", f"has {len(item.url):,} characters; the limit is {MAX_URL_CHARACTERS:,}"
        )
    elif len(job) > MAX_JOB_BYTES:
        check.fail(path, f"makes a job of {len(job):,} bytes; the limit is {MAX_JOB_BYTES:,}")
