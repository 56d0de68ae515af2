"""The scheduler of a news crawler, and validators for its workers.

`__all__` is the whole public Python surface. Of the modules below it, only `definitions` and
`components` are public.
"""

import importlib
import logging
from typing import TYPE_CHECKING

from crawl_pipeline.contracts.keys import article_enqueued_key, page_enqueued_key
from crawl_pipeline.contracts.messages import (
    validate_article_discovery_event,
    validate_crawl_article_discovery_message,
    validate_crawl_article_message,
    validate_live_article,
)
from crawl_pipeline.contracts.problems import MessageValidationError
from crawl_pipeline.contracts.publisher_list import validate_publisher_list
from crawl_pipeline.contracts.types import (
    ArticleDiscoveryEvent,
    Author,
    CorpusItem,
    CrawlArticleDiscoveryMessage,
    CrawlArticleMessage,
    LiveArticle,
    Page,
    PageContext,
    PublisherList,
)
from crawl_pipeline.support.errors import ServiceError, SettingsError

__all__ = [
    "ArticleDiscoveryEvent",
    "Author",
    "CorpusItem",
    "CrawlArticleDiscoveryMessage",
    "CrawlArticleMessage",
    "LiveArticle",
    "MessageValidationError",
    "Page",
    "PageContext",
    "PublisherList",
    "ServiceError",
    "SettingsError",
    "article_enqueued_key",
    "load_publisher_list",
    "page_enqueued_key",
    "record_discoveries",
    "run_tick",
    "subscribe",
    "validate_article_discovery_event",
    "validate_crawl_article_discovery_message",
    "validate_crawl_article_message",
    "validate_live_article",
    "validate_publisher_list",
]

logging.getLogger(__name__).addHandler(logging.NullHandler())

if TYPE_CHECKING:
    from crawl_pipeline.features.learning.record import record_discoveries
    from crawl_pipeline.sources.list_file import load_publisher_list
    from crawl_pipeline.tick.standalone import run_tick
    from crawl_pipeline.worker import subscribe
else:
    # Loaded on first use, so that a worker that only validates needs the standard library alone.
    _LAZY = {
        "load_publisher_list": "crawl_pipeline.sources.list_file",
        "record_discoveries": "crawl_pipeline.features.learning.record",
        "run_tick": "crawl_pipeline.tick.standalone",
        "subscribe": "crawl_pipeline.worker",
    }

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_LAZY[name]), name)
