"""Compares two publisher lists."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import NamedTuple

from crawl_pipeline.contracts.items import ContextSet
from crawl_pipeline.features import Settings
from crawl_pipeline.planning.addresses import address_of, site_of
from crawl_pipeline.planning.cadence import Cadences
from crawl_pipeline.sources.list_file import LoadedList
from crawl_pipeline.support.wording import masked
from crawl_pipeline.tick.load import list_inputs
from crawl_pipeline.tick.spending import caps_of

Contexts = frozenset[tuple[str, str]]


class PageCounts(NamedTuple):
    """The numbers of pages of one surface or host."""

    before: int
    after: int
    added: int
    removed: int
    changed: int

    @property
    def changes(self) -> int:
        return self.added + self.removed + self.changed


class ListSummary(NamedTuple):
    """What is compared of the old list or the new one."""

    contexts: dict[str, Contexts]
    surfaces: set[str]
    topics: set[str]
    live_articles: set[str]
    jobs_per_day: int
    # None if no cap is set.
    jobs_per_day_without_cap: int | None
    idle_rules: list[str]

    def pages_of(self, surface: str) -> set[str]:
        return {url for url, contexts in self.contexts.items() if surface in _surfaces(contexts)}


@dataclass(frozen=True)
class Diff:
    """A page whose URL is only respelled is not added or removed. `changed` has its new URL."""

    old: ListSummary
    new: ListSummary
    added: list[str]
    removed: list[str]
    changed: list[str]
    former_spellings: dict[str, str]

    def contexts_before(self, url: str) -> Contexts:
        return self.old.contexts.get(self.former_spellings.get(url, url), frozenset())

    def removes_over(self, percent: float) -> bool:
        # Rounded, because in floating point 18.4 * 375 is slightly under 6,900.
        return len(self.removed) * 100 > round(percent * len(self.old.contexts), 6)

    @property
    def removed_percent(self) -> float:
        return 100 * len(self.removed) / (len(self.old.contexts) or 1)

    @property
    def rules_no_longer_matching(self) -> list[str]:
        return [rule for rule in self.new.idle_rules if rule not in self.old.idle_rules]

    def removed_from(self, surface: str) -> int:
        """Return how many pages a surface loses, not counting respellings."""
        before, after = self.old.pages_of(surface), self.new.pages_of(surface)
        gained = set(map(address_of, after - before))
        return sum(address_of(url) not in gained for url in before - after)

    def by_host(self) -> dict[str, PageCounts]:
        # With an unescaped @ and / in a password, a part of it would be read as the host.
        site = cache(lambda url: site_of(masked(url)))
        groups = (self.old.contexts, self.new.contexts, self.added, self.removed, self.changed)
        return _page_counts(map(site, urls) for urls in groups)

    def by_surface(self) -> dict[str, PageCounts]:
        """A page that moves between surfaces counts as removed from one and added to the other."""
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
        return _page_counts([*totals, added, removed, changed])


def compare(old_list: LoadedList, new_list: LoadedList, settings: Settings, now_ms: int) -> Diff:
    old, new = (_summarise(loaded, settings, now_ms) for loaded in (old_list, new_list))
    old_only = {url: contexts for url, contexts in old.contexts.items() if url not in new.contexts}
    new_only = {url: contexts for url, contexts in new.contexts.items() if url not in old.contexts}
    former = _former_spellings(old_only, new_only) if old_only and new_only else {}
    respelled = set(former.values())
    return Diff(
        old,
        new,
        added=[url for url in new_only if url not in former],
        removed=[url for url in old_only if url not in respelled],
        changed=[
            url
            for url, contexts in new.contexts.items()
            if old.contexts.get(former.get(url, url), contexts) != contexts
        ],
        former_spellings=former,
    )


def _summarise(loaded: LoadedList, settings: Settings, now_ms: int) -> ListSummary:
    pages = loaded.items["pages"]
    distinct: dict[ContextSet, Contexts] = {
        shared: frozenset(shared.pairs) for shared in {page.context_set for page in pages}
    }
    pairs = {pair for contexts in distinct.values() for pair in contexts}
    inputs = list_inputs(loaded, settings)
    jobs = round(inputs.jobs_per_day(now_ms))
    cap = caps_of(settings.spend).typical_day(now_ms)
    rules = [rule for rule in inputs.rules if not rule.has_ended(now_ms)]
    idle = Cadences([*chain(*loaded.items.values())], 0, rules).unmatched_rules()
    return ListSummary(
        {page.url: distinct[page.context_set] for page in pages},
        {surface for surface, _ in pairs},
        {topic for _, topic in pairs},
        {article.url for article in loaded.items["live_articles"]},
        jobs_per_day=jobs if cap is None else min(jobs, cap),
        jobs_per_day_without_cap=None if cap is None else jobs,
        idle_rules=[rule.name for rule in idle],
    )


def _former_spellings(
    old_only: Mapping[str, Contexts], new_only: Mapping[str, Contexts]
) -> dict[str, str]:
    """Map each new URL to an old one with the same normal form, preferring equal contexts."""
    address = cache(address_of)
    former: dict[str, str] = {}

    def pair_by(key: Callable[[str, Contexts], Hashable]) -> None:
        taken = set(former.values())
        unpaired: dict[Hashable, deque[str]] = defaultdict(deque)
        for url, contexts in old_only.items():
            if url not in taken:
                unpaired[key(url, contexts)].append(url)
        for url, contexts in new_only.items():
            if url not in former and (matches := unpaired.get(key(url, contexts))):
                former[url] = matches.popleft()

    pair_by(lambda url, contexts: (address(url), contexts))
    pair_by(lambda url, _: address(url))
    return former


def _surfaces(contexts: Contexts) -> set[str]:
    return {surface for surface, _ in contexts}


def _page_counts(columns: Iterable[Iterable[str]]) -> dict[str, PageCounts]:
    """Take a list of names for each field of PageCounts. Return only the names with changes."""
    counts = [Counter(names) for names in columns]
    rows = {name: PageCounts(*(count[name] for count in counts)) for name in set().union(*counts)}
    return {name: rows[name] for name in sorted(rows) if rows[name].changes}
