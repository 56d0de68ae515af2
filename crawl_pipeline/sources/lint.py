"""Warnings about a list that is valid, but probably not what was meant."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any
from unicodedata import normalize

from crawl_pipeline.contracts.items import KINDS, NOUNS, Kind
from crawl_pipeline.contracts.problems import Problem
from crawl_pipeline.contracts.types import Author, CorpusItem, LiveArticle, Page, PageContext
from crawl_pipeline.planning.addresses import address_of
from crawl_pipeline.planning.items import Item, Items
from crawl_pipeline.sources.list_file import LoadedList, unknown_keys
from crawl_pipeline.sources.url_lint import url_faults
from crawl_pipeline.support.wording import counted, quoted

_MAX_DUPLICATES_NAMED = 5


def all_warnings(
    loaded: LoadedList, document: dict[str, Any], of_rules: Iterable[Problem]
) -> Iterator[Problem]:
    """Yield the warnings about the whole list, then its rules, and then each entry."""
    yield from loaded.warnings
    if with_interval := sum("interval_minutes" in page for page in document["pages"]):
        pages = counted(with_interval, "page")
        message = (
            f"interval_minutes is ignored (on {pages}); PAGE_REFRESH_MINUTES sets the interval"
        )
        yield Problem("pages", message, kind="ignored_interval")
    yield from of_rules
    yield from lint(document, loaded.items)


def lint(document: dict[str, Any], items: Items) -> Iterator[Problem]:
    for kind in KINDS:
        yield from _near_duplicates(kind, items[kind])
    yield from _near_names(items["pages"])
    for kind in KINDS:
        for index, item in enumerate(items[kind]):
            path = f"{kind}[{index}]"
            for fault, message in url_faults(item.url):
                yield Problem(f"{path}.url", message, item.url, fault)
            yield from _repeated_contexts(item, path)
            for problem in _unknown_keys_of_entry(kind, document[kind][index], path):
                yield problem._replace(url=item.url)


def _unknown_keys_of_entry(kind: Kind, entry: Any, path: str) -> Iterator[Problem]:
    if kind == "pages":
        # interval_minutes is reported once for the whole list.
        yield from unknown_keys(entry, (*Page.__annotations__, "interval_minutes"), f"{path}.")
        for index, context in enumerate(entry["contexts"]):
            place = f"{path}.contexts[{index}]."
            yield from unknown_keys(context, PageContext.__annotations__, place)
    else:
        item, place = entry["corpus_item"], f"{path}.corpus_item."
        yield from unknown_keys(entry, LiveArticle.__annotations__, f"{path}.")
        yield from unknown_keys(item, CorpusItem.__annotations__, place)
        for index, author in enumerate(item["authors"]):
            yield from unknown_keys(author, Author.__annotations__, f"{place}authors[{index}].")


def _repeated_contexts(page: Item, path: str) -> Iterator[Problem]:
    first_index: dict[tuple[str, str], int] = {}
    for index, pair in enumerate(page.context_set.pairs):
        first = first_index.setdefault(pair, index)
        if first != index:
            message = f"repeats contexts[{first}]"
            yield Problem(f"{path}.contexts[{index}]", message, page.url, "repeated_context")


def _near_names(pages: list[Item]) -> Iterator[Problem]:
    """Report each rarer spelling of a surface or topic once, where it first appears."""
    for column, field in enumerate(("surface_id", "topic")):
        uses = Counter(pair[column] for page in pages for pair in page.context_set.pairs)
        usual: dict[str, str] = {}
        rare: dict[str, str] = {}
        for name, _ in uses.most_common():
            usual_name = usual.setdefault("".join(normalize("NFKC", name).casefold().split()), name)
            if usual_name != name:
                rare[name] = usual_name
        if not rare:
            continue
        for page_index, page in enumerate(pages):
            for index, pair in enumerate(page.context_set.pairs):
                if (name := pair[column]) in rare:
                    yield Problem(
                        f"pages[{page_index}].contexts[{index}].{field}",
                        f"{quoted(name)} ({counted(uses[name], 'use')}) differs from "
                        f"{quoted(rare.pop(name))} only by case, spaces or Unicode form",
                        page.url,
                        "near_name",
                    )


def _near_duplicates(kind: Kind, items: list[Item]) -> Iterator[Problem]:
    groups = defaultdict(list)
    for index, item in enumerate(items):
        groups[address_of(item.url)].append(index)
    for first, *others in groups.values():
        if others:
            named = [f"{kind}[{i}] {quoted(items[i].url)}" for i in others[:_MAX_DUPLICATES_NAMED]]
            count = counted(len(others), f"other {NOUNS[kind]}")
            yield Problem(
                f"{kind}[{first}].url",
                "is the same address, in another spelling, as "
                f"{count}, each paid for: {', '.join(named)}",
                items[first].url,
                "twins",
            )
