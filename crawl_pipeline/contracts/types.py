"""The shapes of the list, the jobs and the workers' events, as plain dicts and lists."""

from typing import Any, NotRequired, TypedDict


class PageContext(TypedDict):
    surface_id: str
    topic: str


class Page(TypedDict):
    url: str
    contexts: list[PageContext]


CrawlArticleDiscoveryMessage = Page


class Author(TypedDict):
    name: str


class CorpusItem(TypedDict):
    external_id: str
    title: str
    excerpt: str
    authors: list[Author]
    status: str
    language: str
    publisher: str
    image_url: str
    topic: str
    is_time_sensitive: bool


class LiveArticle(TypedDict):
    url: str
    corpus_item: CorpusItem


class CrawlArticleMessage(TypedDict):
    url: str
    source_url: str
    crawl_id: str
    enqueued_at: str
    article_refresh_minutes: NotRequired[float]
    refresh_interval_minutes: NotRequired[float]
    corpus_item: NotRequired[CorpusItem]


class ArticleDiscoveryEvent(TypedDict):
    url: str
    source_url: str
    crawled_at: str
    surface_id: str
    topic: NotRequired[str]
    page_position: NotRequired[int]
    published_at: NotRequired[str]
    headline: NotRequired[str]
    summary: NotRequired[str]
    authors: NotRequired[list[Any]]
    language: NotRequired[str]


class PublisherList(TypedDict):
    pages: list[Page]
    live_articles: list[LiveArticle]
