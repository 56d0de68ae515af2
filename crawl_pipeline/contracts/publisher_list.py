"""The validator of a whole publisher list."""

from dataclasses import dataclass
from functools import cache
from operator import itemgetter
from typing import Any

from crawl_pipeline.contracts.checker import Checker, json_type
from crawl_pipeline.contracts.items import NO_CONTEXTS, ContextSet, Kind, article_job, page_job
from crawl_pipeline.contracts.keys import JS_WHITESPACE
from crawl_pipeline.contracts.messages import check_live_article, check_page
from crawl_pipeline.contracts.problems import Problem, validation_error
from crawl_pipeline.contracts.types import LiveArticle, PublisherList

MAX_PROBLEMS = 100
MAX_URL_CHARACTERS = 8_192
# Pub/Sub takes 10,000,000 bytes in a request, envelope included.
MAX_JOB_BYTES = 9_000_000

_surface_and_topic = itemgetter("surface_id", "topic")


@dataclass(frozen=True)
class CheckedList:
    """A valid list. Pages are two parallel lists, which take far less memory than dicts."""

    urls: list[str]
    context_sets: list[ContextSet]
    live_articles: list[LiveArticle]

    def as_dicts(self) -> PublisherList:
        columns = zip(self.urls, self.context_sets, strict=True)
        return {
            "pages": [{"url": url, "contexts": shared.contexts()} for url, shared in columns],
            "live_articles": self.live_articles,
        }


def validate_publisher_list(value: object) -> PublisherList:
    """Return the pages and live articles of a list, or raise MessageValidationError."""
    return check_list(value).as_dicts()


def check_list(value: object) -> CheckedList:
    """Validate a list, reporting up to MAX_PROBLEMS at once."""
    if not isinstance(value, dict):
        hint = ': put it in {"pages": [...]}' if isinstance(value, list) else ""
        message = f'the list must be an object with "pages", not {json_type(value)}{hint}'
        raise validation_error([Problem("", message)])
    check = Checker(MAX_PROBLEMS)
    pages = check.array(value, "", "pages")
    entries = [] if value.get("live_articles") is None else check.array(value, "", "live_articles")
    urls, context_sets = _check_pages(check, pages)
    articles = [check_article(check, e, f"live_articles[{i}]") for i, e in enumerate(entries)]
    _check_distinct(check, "pages", urls)
    _check_distinct(check, "live_articles", [a["url"] if a else "" for a in articles])
    if check.problems:
        raise validation_error(check.problems)
    return CheckedList(urls, context_sets, list(filter(None, articles)))


def check_article(check: Checker, entry: Any, path: str) -> LiveArticle | None:
    if not _begin_entry(check, entry, path):
        return None
    article = check_live_article(check, entry, path)
    # Only the job's size matters here, so any time and window will do.
    job = article_job(article, "2000-01-01T00:00:00.000Z", 1)
    _check_limits(check, article["url"], job, path)
    return article


def _check_pages(check: Checker, entries: list[Any]) -> tuple[list[str], list[ContextSet]]:
    """Return each page's URL and contexts. A field that is invalid is left blank."""
    urls: list[str] = []
    context_sets: list[ContextSet] = []
    # A million pages have only a few hundred distinct sets of contexts, so they share them.
    shared = cache(ContextSet)
    for index, entry in enumerate(entries):
        path, url, context_set = f"pages[{index}]", "", NO_CONTEXTS
        if _begin_entry(check, entry, path):
            page = check_page(check, entry, path)
            url, context_set = page["url"], shared(tuple(map(_surface_and_topic, page["contexts"])))
            _check_limits(check, url, page_job(url, context_set), path)
        urls.append(url)
        context_sets.append(context_set)
    return urls, context_sets


def _begin_entry(check: Checker, entry: Any, path: str) -> bool:
    """Note the entry's URL, to show with its problems. Return whether the entry is an object."""
    url = entry.get("url") if isinstance(entry, dict) else None
    check.entry_url = url if isinstance(url, str) and url.strip(JS_WHITESPACE) else None
    return check.mapping(entry, path) is not None


def _check_limits(check: Checker, url: str, job: bytes, path: str) -> None:
    if len(url) > MAX_URL_CHARACTERS:
        check.fail(
            f"{path}.url", f"has {len(url):,} characters; the limit is {MAX_URL_CHARACTERS:,}"
        )
    elif len(job) > MAX_JOB_BYTES:
        check.fail(path, f"makes a job of {len(job):,} bytes; the limit is {MAX_JOB_BYTES:,}")


def _check_distinct(check: Checker, kind: Kind, urls: list[str]) -> None:
    """Two URLs that are the same after trimming would share one marker."""
    first_index: dict[str, int] = {}
    for index, url in enumerate(each.strip(JS_WHITESPACE) for each in urls):
        if url and (first := first_index.setdefault(url, index)) != index:
            check.entry_url = urls[index]
            check.fail(f"{kind}[{index}].url", f"repeats {kind}[{first}].url; merge the entries")
