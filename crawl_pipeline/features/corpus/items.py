"""From the Corpus API's sections to live articles. One bad item never stops the rest."""

from collections.abc import Iterator
from typing import Any

from pydantic.alias_generators import to_camel

from crawl_pipeline.contracts.checker import Checker
from crawl_pipeline.contracts.keys import article_enqueued_key
from crawl_pipeline.contracts.problems import MessageValidationError
from crawl_pipeline.contracts.publisher_list import check_article
from crawl_pipeline.contracts.types import CorpusItem, LiveArticle
from crawl_pipeline.support.wording import printable

_API_NAMES = {name: to_camel(name) for name in CorpusItem.__annotations__}


def live_articles_in(surface: str, sections: list[Any]) -> tuple[list[LiveArticle], list[str]]:
    """Return one article for each marker key, and a line for each item that was skipped."""
    articles: dict[str, LiveArticle] = {}
    skipped: list[str] = []
    for place, approved in _approved_items(surface, sections):
        if not isinstance(approved, dict):
            skipped.append(f"{place}: there is no approvedItem")
            continue
        try:
            article = check_article(Checker(), _as_live_article(approved), "")
        except MessageValidationError as error:
            problem = error.problems[0]
            name = printable(str(problem.url or approved.get("externalId") or place))
            skipped.append(f"{name}: {problem.path.lstrip('.') or 'it'} {problem.message}")
        else:
            assert article is not None
            articles.setdefault(article_enqueued_key(article["url"]), article)
    return list(articles.values()), list(dict.fromkeys(skipped))


def _approved_items(surface: str, sections: list[Any]) -> Iterator[tuple[str, Any]]:
    """Yield the path and the `approvedItem` of each entry of a LIVE section. None is malformed."""
    for number, section in enumerate(sections):
        place = f"{printable(surface)} sections[{number}]"
        if not isinstance(section, dict):
            yield place, None
        elif section.get("status") == "LIVE":
            entries = section.get("sectionItems") or []
            for index, entry in enumerate(entries if isinstance(entries, list) else [None]):
                approved = entry.get("approvedItem") if isinstance(entry, dict) else None
                yield f"{place}.sectionItems[{index}]", approved


def _as_live_article(approved: dict[str, Any]) -> dict[str, Any]:
    item = {name: approved.get(api_name) for name, api_name in _API_NAMES.items()}
    if item["authors"] is None:
        item["authors"] = []
    return {"url": approved.get("url"), "corpus_item": item}
