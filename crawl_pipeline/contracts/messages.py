"""Validators for single messages. They never change a value, and leave unknown fields out."""

from datetime import datetime
from typing import Any, cast

from crawl_pipeline.contracts.checker import Checker, join
from crawl_pipeline.contracts.types import (
    ArticleDiscoveryEvent,
    Author,
    CorpusItem,
    CrawlArticleDiscoveryMessage,
    CrawlArticleMessage,
    LiveArticle,
    Page,
    PageContext,
)
from crawl_pipeline.support.wording import quoted


def validate_crawl_article_discovery_message(value: object) -> CrawlArticleDiscoveryMessage:
    """Return a page job, or raise MessageValidationError."""
    check = Checker()
    return check_page(check, check.mapping(value, "") or {}, "")


def validate_live_article(value: object) -> LiveArticle:
    """Return a live article, or raise MessageValidationError."""
    check = Checker()
    return check_live_article(check, check.mapping(value, "") or {}, "")


def validate_crawl_article_message(value: object) -> CrawlArticleMessage:
    """Return an article job, or raise MessageValidationError. Null optional fields are dropped."""
    check = Checker()
    fields = check.mapping(value, "") or {}
    message: CrawlArticleMessage = {
        "url": check.string(fields, "", "url"),
        "source_url": check.string(fields, "", "source_url"),
        "crawl_id": check.string(fields, "", "crawl_id"),
        "enqueued_at": check.string(fields, "", "enqueued_at"),
    }
    for name in ("article_refresh_minutes", "refresh_interval_minutes"):
        if fields.get(name) is not None:
            message[name] = check.positive_number(fields, "", name)
    if fields.get("corpus_item") is not None:
        message["corpus_item"] = _check_corpus_item(check, fields, "")
    return message


def validate_article_discovery_event(value: object) -> ArticleDiscoveryEvent:
    """Return an event, or raise MessageValidationError. Null optional fields are dropped."""
    check = Checker()
    fields = check.mapping(value, "") or {}
    event: ArticleDiscoveryEvent = {
        "url": check.string(fields, "", "url"),
        "source_url": check.string(fields, "", "source_url"),
        "crawled_at": check.string(fields, "", "crawled_at"),
        "surface_id": check.string(fields, "", "surface_id"),
    }
    if problem := time_problem(event["crawled_at"]):
        check.fail("crawled_at", problem)
    if fields.get("topic") is not None:
        event["topic"] = check.string(fields, "", "topic")
    if (position := fields.get("page_position")) is not None:
        if type(position) not in (int, float) or position < 0 or position % 1:
            check.fail("page_position", "must be a whole number, and not negative")
        event["page_position"] = position
    for name in ("published_at", "headline", "summary", "language"):
        if fields.get(name) is not None:
            event[name] = check.string(fields, "", name, may_be_blank=True)
    if fields.get("authors") is not None:
        event["authors"] = check.array(fields, "", "authors")
    return event


def time_problem(text: str) -> str | None:
    expected = "must be a time with its zone, such as 2026-01-31T08:15:02Z"
    try:
        zone = datetime.fromisoformat(text).tzinfo
    except ValueError:
        return f"{expected}, not {quoted(text)}"
    return None if zone else f"{expected}, but {quoted(text)} has no time zone"


def check_page(check: Checker, fields: dict[str, Any], path: str) -> Page:
    url = check.string(fields, path, "url")
    if fields.get("contexts") == []:
        check.fail(join(path, "contexts"), "must have at least one context")
    contexts: list[PageContext] = [
        {
            "surface_id": check.string(context, context_path, "surface_id"),
            "topic": check.string(context, context_path, "topic"),
        }
        for context, context_path in check.mappings(fields, path, "contexts")
    ]
    return {"url": url, "contexts": contexts}


def check_live_article(check: Checker, fields: dict[str, Any], path: str) -> LiveArticle:
    return {
        "url": check.string(fields, path, "url"),
        "corpus_item": _check_corpus_item(check, fields, path),
    }


def _check_corpus_item(check: Checker, parent: dict[str, Any], parent_path: str) -> CorpusItem:
    path = join(parent_path, "corpus_item")
    fields = check.child(parent, parent_path, "corpus_item")
    if fields is None:
        return cast(CorpusItem, {})
    return {
        "external_id": check.string(fields, path, "external_id"),
        "title": check.string(fields, path, "title"),
        "excerpt": check.string(fields, path, "excerpt", may_be_blank=True),
        "authors": [
            Author(name=check.string(author, author_path, "name"))
            for author, author_path in check.mappings(fields, path, "authors")
        ],
        "status": check.string(fields, path, "status"),
        "language": check.string(fields, path, "language"),
        "publisher": check.string(fields, path, "publisher", may_be_blank=True),
        "image_url": check.string(fields, path, "image_url"),
        "topic": check.string(fields, path, "topic"),
        "is_time_sensitive": check.boolean(fields, path, "is_time_sensitive"),
    }
