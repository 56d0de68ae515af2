"""The compact form in which a tick holds pages and live articles."""

import msgspec

from crawl_pipeline.contracts.items import NO_CONTEXTS, ContextSet, Kind
from crawl_pipeline.contracts.keys import article_enqueued_key, page_enqueued_key
from crawl_pipeline.contracts.publisher_list import CheckedList
from crawl_pipeline.contracts.types import CorpusItem, LiveArticle


# Items form no cycles, and the garbage collector would otherwise rescan them as the list is built.
class Item(msgspec.Struct, eq=False, gc=False):
    """A page, which has contexts, or a live article, which has a corpus item."""

    url: str
    key: str
    context_set: ContextSet = NO_CONTEXTS
    corpus_item: CorpusItem | None = None


Items = dict[Kind, list[Item]]


def items_of(checked: CheckedList) -> Items:
    keys = map(page_enqueued_key, checked.urls)
    return {
        "pages": list(map(Item, checked.urls, keys, checked.context_sets)),
        "live_articles": list(map(article_item, checked.live_articles)),
    }


def article_item(article: LiveArticle) -> Item:
    url = article["url"]
    return Item(url, article_enqueued_key(url), corpus_item=article["corpus_item"])
