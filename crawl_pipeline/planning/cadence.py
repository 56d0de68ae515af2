"""Cadence rules and blocks: the interval that each item has at a given time."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from crawl_pipeline.contracts.items import ContextSet, Item
from crawl_pipeline.planning.rules import Rule, rules_by_url


class Cadence(NamedTuple):
    """An interval, or None for a pause or a block, and what set it."""

    interval_ms: int | None
    set_by: Literal["setting", "rule", "block", "learnt"] = "setting"
    rule: str | None = None


class _Group(NamedTuple):
    """Items that no rule can tell apart."""

    context_set: ContextSet
    url_rules: tuple[Rule, ...]


class Cadences:
    """The cadence of each of a fixed list of items."""

    def __init__(self, items: Sequence[Item], default_ms: int, rules: Sequence[Rule]) -> None:
        self._default = Cadence(default_ms)
        self._rules = tuple(rules)
        self._count = len(items)
        self._groups: dict[_Group, int] = {}
        self._group_of_item = self._group(items) if rules else []
        self._latest: tuple[frozenset[Rule], list[Cadence]] | None = None

    def at(self, now_ms: int) -> list[Cadence]:
        """Return one cadence for each item, as the same list while the same rules are active."""
        active = frozenset(r for r in self._rules if r.is_active(now_ms))
        if self._latest is None or self._latest[0] != active:
            by_group = [self._cadence(group, active) for group in self._groups]
            by_item = [by_group[group] for group in self._group_of_item]
            self._latest = active, by_item or [self._default] * self._count
        return self._latest[1]

    def unmatched_rules(self) -> list[Rule]:
        """Return the rules and blocks that match no item at any time."""
        matched = {
            rule
            for context_set, url_rules in self._groups
            for rule in url_rules
            if rule.is_block or any(rule.covers_context(*pair) for pair in context_set.pairs)
        }
        return [rule for rule in self._rules if rule not in matched]

    def contests(self) -> Iterator[tuple[list[list[Rule]], int]]:
        """Yield the cadence rules that match each context, and the number of such items."""
        sizes = Counter(self._group_of_item)
        for (context_set, url_rules), group in self._groups.items():
            rules = [rule for rule in url_rules if not rule.is_block]
            pairs = context_set.pairs
            yield [[r for r in rules if r.covers_context(*pair)] for pair in pairs], sizes[group]

    def _group(self, items: Sequence[Item]) -> list[int]:
        rules_for = rules_by_url(self._rules)
        return [
            self._groups.setdefault(
                _Group(item.context_set, rules_for(item.url)), len(self._groups)
            )
            for item in items
        ]

    def _cadence(self, group: _Group, active: frozenset[Rule]) -> Cadence:
        """Each context takes its first matching rule, and the page takes the shortest of them."""
        rules = [rule for rule in group.url_rules if rule in active]
        if blocks := [rule for rule in rules if rule.is_block]:
            # The block that ends last is the one that the item waits for.
            return Cadence(None, "block", max(blocks, key=lambda b: b.until_ms or math.inf).name)
        by_context = [
            next(
                (Cadence(r.interval_ms, "rule", r.name) for r in rules if r.covers_context(*pair)),
                self._default,
            )
            for pair in group.context_set.pairs
        ]
        return min(by_context, key=lambda c: c.interval_ms or math.inf, default=self._default)
