"""What a change of the list does."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from crawl_pipeline.contracts.items import ContextSet
from crawl_pipeline.editing.diff_forecast import Forecast, forecast
from crawl_pipeline.planning.addresses import address_of, site_of
from crawl_pipeline.settings.groups import PlanSettings
from crawl_pipeline.sources.list_file import LoadedList

Contexts = frozenset[tuple[str, str]]


class Tally(NamedTuple):
    """The pages of one surface or host."""

    before: int
    after: int
    added: int
    removed: int
    changed: int


class Side(NamedTuple):
    """One of the two lists."""

    contexts: dict[str, Contexts]
    surfaces: set[str]
    topics: set[str]
    live_articles: set[str]
    forecast: Forecast


@dataclass(frozen=True)
class Diff:
    """A page that was respelt is neither added nor removed. If changed too, it has its new URL."""

    old: Side
    new: Side
    added: list[str]
    removed: list[str]
    changed: list[str]
    former_spellings: dict[str, str]

    def contexts_before(self, url: str) -> Contexts:
        return self.old.contexts.get(self.former_spellings.get(url, url), frozenset())

    def removes_over(self, percent: float) -> bool:
        # Rounded, since 18.4 * 375 is a hair under 6,900.
        return len(self.removed) * 100 > round(percent * len(self.old.contexts), 6)

    @property
    def removed_percent(self) -> float:
        return 100 * len(self.removed) / (len(self.old.contexts) or 1)

    @property
    def rules_no_longer_matching(self) -> list[str]:
        return [r for r in self.new.forecast.idle_rules if r not in self.old.forecast.idle_rules]

    def by_host(self) -> dict[str, Tally]:
        site = cache(site_of)
        groups = (self.old.contexts, self.new.contexts, self.added, self.removed, self.changed)
        return _tallies(map(site, urls) for urls in groups)

    def by_surface(self) -> dict[str, Tally]:
        """A page that stays in the list is still added to a surface, or removed from one."""
        added: list[str] = []
        removed = [s for url in self.removed for s in _surfaces(self.old.contexts[url])]
        changed: list[str] = []
        for url in self.added + self.changed:
            before, after = self.contexts_before(url), self.new.contexts[url]
            added += _surfaces(after) - _surfaces(before)
            removed += _surfaces(before) - _surfaces(after)
            changed += _surfaces(before ^ after) & _surfaces(before) & _surfaces(after)
        totals = (
            [surface for contexts in side.contexts.values() for surface in _surfaces(contexts)]
            for side in (self.old, self.new)
        )
        return _tallies([*totals, added, removed, changed])


def compare(
    old_list: LoadedList, new_list: LoadedList, settings: PlanSettings, now_ms: int
) -> Diff:
    old, new = (_side(loaded, settings, now_ms) for loaded in (old_list, new_list))
    gone = {url: contexts for url, contexts in old.contexts.items() if url not in new.contexts}
    come = {url: contexts for url, contexts in new.contexts.items() if url not in old.contexts}
    former = _former_spellings(gone, come) if gone and come else {}
    respelt = set(former.values())
    return Diff(
        old,
        new,
        added=[url for url in come if url not in former],
        removed=[url for url in gone if url not in respelt],
        changed=[
            url
            for url, contexts in new.contexts.items()
            if old.contexts.get(former.get(url, url), contexts) != contexts
        ],
        former_spellings=former,
    )


def _side(loaded: LoadedList, settings: PlanSettings, now_ms: int) -> Side:
    pages = loaded.items["pages"]
    distinct: dict[ContextSet, Contexts] = {
        shared: frozenset(shared.pairs) for shared in {page.context_set for page in pages}
    }
    pairs = {pair for contexts in distinct.values() for pair in contexts}
    return Side(
        {page.url: distinct[page.context_set] for page in pages},
        {surface for surface, _ in pairs},
        {topic for _, topic in pairs},
        {article.url for article in loaded.items["live_articles"]},
        forecast(loaded, settings, now_ms),
    )


def _former_spellings(gone: Mapping[str, Contexts], come: Mapping[str, Contexts]) -> dict[str, str]:
    """Pair URLs of the same address one to one, first those whose contexts are the same too."""
    address = cache(address_of)
    former: dict[str, str] = {}

    def pair_by(key: Callable[[str, Contexts], Hashable]) -> None:
        taken = set(former.values())
        waiting: dict[Hashable, deque[str]] = defaultdict(deque)
        for url, contexts in gone.items():
            if url not in taken:
                waiting[key(url, contexts)].append(url)
        for url, contexts in come.items():
            if url not in former and (twins := waiting.get(key(url, contexts))):
                former[url] = twins.popleft()

    pair_by(lambda url, contexts: (address(url), contexts))
    pair_by(lambda url, _: address(url))
    return former


def _surfaces(contexts: Contexts) -> set[str]:
    return {surface for surface, _ in contexts}


def _tallies(columns: Iterable[Iterable[str]]) -> dict[str, Tally]:
    """Count the names in each column of a Tally, and keep those that the change touches."""
    counts = [Counter(names) for names in columns]
    touched = sorted({name for count in counts[2:] for name in count})
    return {name: Tally(*(count[name] for count in counts)) for name in touched}
