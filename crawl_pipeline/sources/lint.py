"""What is legal in a list, but probably wrong. The list has passed validation."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any
from unicodedata import normalize

from crawl_pipeline.contracts.items import KINDS, NOUNS, Item, Items, Kind
from crawl_pipeline.contracts.problems import Finding, Problem
from crawl_pipeline.contracts.types import Author, CorpusItem, LiveArticle, Page, PageContext
from crawl_pipeline.planning.addresses import address_of
from crawl_pipeline.planning.rules import Rule
from crawl_pipeline.sources.list_file import LoadedList
from crawl_pipeline.sources.rule_lint import lint_rules
from crawl_pipeline.sources.url_lint import url_faults
from crawl_pipeline.support.wording import counted, did_you_mean, printable, quoted

_MAX_TWINS_NAMED = 5


def all_warnings(
    loaded: LoadedList,
    document: dict[str, Any],
    rules: Sequence[Rule],
    now_ms: int,
    *,
    lists_articles: bool = True,
) -> Iterator[Finding]:
    """Check a list and its rules. `lists_articles` is false if the Corpus API replaces them."""
    yield from (Finding("unknown_key", problem) for problem in loaded.warnings)
    yield from (Finding("ignored_interval", problem) for problem in loaded.notes)
    articles = loaded.items["live_articles"] if lists_articles else []
    yield from lint_rules(loaded.items["pages"], articles, rules, now_ms)
    yield from _findings(document, loaded.items)


def lint(document: dict[str, Any], items: Items) -> Iterator[Problem]:
    return (finding.problem for finding in _findings(document, items))


def _findings(document: dict[str, Any], items: Items) -> Iterator[Finding]:
    for kind in KINDS:
        yield from (Finding("twins", problem) for problem in _near_duplicates(kind, items[kind]))
    yield from (Finding("near_name", problem) for problem in _near_names(items["pages"]))
    for kind in KINDS:
        for index, item in enumerate(items[kind]):
            path = f"{kind}[{index}]"
            for fault, message in url_faults(item.url):
                yield Finding(fault, Problem(f"{path}.url", message, item.url))
            for problem in _repeated_contexts(item, path):
                yield Finding("repeated_context", problem)
            for fields, known, fields_path in _objects(kind, document[kind][index], path):
                for key in fields:
                    if key not in known:
                        message = f"unknown key, ignored{did_you_mean(key, known)}"
                        problem = Problem(f"{fields_path}.{printable(key)}", message, item.url)
                        yield Finding("unknown_key", problem)


def _objects(kind: Kind, entry: Any, path: str) -> Iterator[tuple[Any, Collection[str], str]]:
    """Yield each object of an entry, with the keys that it may have and its path."""
    if kind == "pages":
        # The loader has one warning for all of a list's interval_minutes.
        yield entry, (*Page.__annotations__, "interval_minutes"), path
        for index, context in enumerate(entry["contexts"]):
            yield context, PageContext.__annotations__, f"{path}.contexts[{index}]"
    else:
        yield entry, LiveArticle.__annotations__, path
        yield entry["corpus_item"], CorpusItem.__annotations__, f"{path}.corpus_item"
        for index, author in enumerate(entry["corpus_item"]["authors"]):
            yield author, Author.__annotations__, f"{path}.corpus_item.authors[{index}]"


def _repeated_contexts(page: Item, path: str) -> Iterator[Problem]:
    first_index: dict[tuple[str, str], int] = {}
    for index, pair in enumerate(page.context_set.pairs):
        first = first_index.setdefault(pair, index)
        if first != index:
            yield Problem(f"{path}.contexts[{index}]", f"repeats contexts[{first}]", page.url)


def _near_names(pages: list[Item]) -> Iterator[Problem]:
    """Report each rarer spelling of a surface or topic once, where it first stands."""
    for column, field in enumerate(("surface_id", "topic")):
        uses = Counter(pair[column] for page in pages for pair in page.context_set.pairs)
        usual: dict[str, str] = {}
        rare: dict[str, str] = {}
        for name, _ in uses.most_common():
            usual_name = usual.setdefault("".join(normalize("NFKC", name).casefold().split()), name)
            if usual_name != name:
                rare[name] = usual_name
        for page_index, page in enumerate(pages if rare else ()):
            for index, pair in enumerate(page.context_set.pairs):
                if (name := pair[column]) in rare:
                    yield Problem(
                        f"pages[{page_index}].contexts[{index}].{field}",
                        f"{quoted(name)} ({counted(uses[name], 'use')}) differs from "
                        f"{quoted(rare.pop(name))} only by case, spaces or Unicode form",
                        page.url,
                    )


def _near_duplicates(kind: Kind, items: list[Item]) -> Iterator[Problem]:
    groups = defaultdict(list)
    for index, item in enumerate(items):
        groups[address_of(item.url)].append(index)
    for first, *twins in groups.values():
        if twins:
            named = [f"{kind}[{i}] {quoted(items[i].url)}" for i in twins[:_MAX_TWINS_NAMED]]
            yield Problem(
                f"{kind}[{first}].url",
                "is the same address, in another spelling, as "
                f"{counted(len(twins), 'other ' + NOUNS[kind])}, each paid for: {', '.join(named)}",
                items[first].url,
            )
