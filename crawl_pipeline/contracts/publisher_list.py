"""The validator of a whole publisher list."""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from crawl_pipeline.contracts.checker import Checker, json_type
from crawl_pipeline.contracts.items import (
    NO_CONTEXTS,
    ContextSet,
    Kind,
    SurfaceTopics,
    article_job,
    page_job,
)
from crawl_pipeline.contracts.keys import JS_WHITESPACE
from crawl_pipeline.contracts.messages import check_live_article, check_page
from crawl_pipeline.contracts.problems import Problem, validation_error
from crawl_pipeline.contracts.types import LiveArticle, PublisherList

MAX_PROBLEMS = 100
MAX_URL_CHARACTERS = 8_192
# Pub/Sub takes 10,000,000 bytes in a request, envelope included.
MAX_JOB_BYTES = 9_000_000

# Contexts below this size fit in a job with any URL.
SMALL_CONTEXTS_CHARACTERS = MAX_JOB_BYTES // 10
_CHUNK = 1_000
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
    job = article_job(article, "2000-01-01T00:00:00.000Z", 1)
    _check_limits(check, article["url"], job, path)
    return article


def _check_pages(check: Checker, entries: list[Any]) -> tuple[list[str], list[ContextSet]]:
    """Check each chunk by the fast path. If that fails, check every field to find the cause."""
    urls: list[str] = []
    context_sets: list[ContextSet] = []
    known = _ValidContextSets()
    for start in range(0, len(entries), _CHUNK):
        chunk = entries[start : start + _CHUNK]
        columns = _fast_check(chunk, known)
        if columns is None:
            pages = [_check_page(check, e, f"pages[{i}]") for i, e in enumerate(chunk, start)]
            columns = [url for url, _ in pages], [context_set for _, context_set in pages]
        urls += columns[0]
        context_sets += columns[1]
    return urls, context_sets


class _ValidContextSets(dict[SurfaceTopics, ContextSet]):
    """Checks each distinct set of contexts once: a million pages have a few hundred."""

    def __missing__(self, pairs: SurfaceTopics) -> ContextSet:
        context_set = ContextSet(pairs)
        check_page(Checker(), {"url": "any", "contexts": context_set.contexts()}, "")
        if len(context_set.json) > SMALL_CONTEXTS_CHARACTERS:
            # The slow path measures the size of each job.
            raise KeyError
        self[pairs] = context_set
        return context_set


def _fast_check(
    chunk: list[Any], known: _ValidContextSets
) -> tuple[list[str], list[ContextSet]] | None:
    """Return the URLs and contexts, or None if a page may be invalid."""
    try:
        urls, contexts = [e["url"] for e in chunk], [e["contexts"] for e in chunk]
        context_sets = [known[tuple(map(_surface_and_topic, each))] for each in contexts]
        "".join(urls).encode()
    except (LookupError, TypeError, ValueError):
        return None
    is_valid = set(map(type, contexts)) == {list} and are_valid_urls(urls)
    return (urls, context_sets) if is_valid else None


def are_valid_urls(urls: list[str]) -> bool:
    is_short = max(map(len, urls), default=0) <= MAX_URL_CHARACTERS
    return is_short and all(url.strip(JS_WHITESPACE) for url in urls)


def has_repeats(urls: list[str]) -> bool:
    """URLs share a marker key when they are the same after trimming."""
    return len({url.strip(JS_WHITESPACE) for url in urls}) < len(urls)


def _check_page(check: Checker, entry: Any, path: str) -> tuple[str, ContextSet]:
    """Return the URL and the contexts. A field that is invalid is left blank."""
    if not _begin_entry(check, entry, path):
        return "", NO_CONTEXTS
    page = check_page(check, entry, path)
    url, context_set = page["url"], ContextSet(tuple(map(_surface_and_topic, page["contexts"])))
    _check_limits(check, url, page_job(url, context_set), path)
    return url, context_set


def _begin_entry(check: Checker, entry: Any, path: str) -> bool:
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
    if not has_repeats(urls):
        return
    first_index: dict[str, int] = {}
    for index, url in enumerate(each.strip(JS_WHITESPACE) for each in urls):
        if url and (first := first_index.setdefault(url, index)) != index:
            check.entry_url = urls[index]
            check.fail(f"{kind}[{index}].url", f"repeats {kind}[{first}].url; merge the entries")
