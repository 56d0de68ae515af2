"""The interval that the rules and blocks give each item at a given time."""

import math
from collections import Counter
from collections.abc import Container, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Literal, NamedTuple, TypeVar

from crawl_pipeline.contracts.items import NO_CONTEXTS, ContextSet, Item
from crawl_pipeline.planning.rules import Rule, rules_by_url

_MINUTES_A_DAY = 24 * 60

Value = TypeVar("Value")


class Cadence(NamedTuple):
    """An item's interval and what set it. A pause rule or a block leaves it with no interval."""

    interval_ms: int | None
    # A proposal is an interval that an optional feature chose for this item.
    set_by: Literal["setting", "rule", "block", "proposal", "cap"] = "setting"
    rule: str | None = None


def shortest(cadences: Sequence[Cadence]) -> Cadence:
    return min(cadences, key=lambda cadence: cadence.interval_ms or math.inf)


class Match(NamedTuple):
    """What the rules say about an item at one time. Each context takes its first matching rule."""

    # The block that stops it, or else the shortest of its contexts' rules.
    by_rule: Cadence | None
    # Whether one of its contexts has no rule, and so has the default interval.
    has_default: bool

    def cadences(self, default: Cadence) -> list[Cadence]:
        """Return the candidates. The item takes the shortest."""
        return [*filter(None, [self.by_rule]), *[default] * self.has_default]

    def is_paused_by(self, rule_names: Container[str]) -> bool:
        if self.has_default or self.by_rule is None:
            return False
        return self.by_rule.set_by == "rule" and self.by_rule.rule in rule_names


class Period(NamedTuple):
    """A run of ticks in which no rule starts or ends, with a match for each group of items."""

    times_ms: range
    matches: list[Match]


class _Group(NamedTuple):
    context_set: ContextSet
    url_rules: tuple[Rule, ...]


class Cadences:
    """Matches a fixed list of items to the rules, in groups that no rule can tell apart."""

    def __init__(self, items: Sequence[Item], default_ms: int, rules: Sequence[Rule]) -> None:
        self._default = Cadence(default_ms)
        self._rules = tuple(rules)
        self._timed_rules = {r for r in rules if r.hours or r.dates_ms}
        self._matches: dict[frozenset[Rule], list[Match]] = {}
        # A simulation with a cap asks about the rest of the day again on every tick.
        self.matches_at = lru_cache(2 * _MINUTES_A_DAY)(self._matches_at)
        self._groups: dict[_Group, int] = {}
        if rules:
            rules_for, groups = rules_by_url(self._rules), self._groups
            self.group_of_item = [
                groups.setdefault(_Group(item.context_set, rules_for(item.url)), len(groups))
                for item in items
            ]
            self.group_sizes = list(Counter(self.group_of_item).values())
        else:
            self._groups[_Group(NO_CONTEXTS, ())] = 0
            self.group_of_item, self.group_sizes = [0] * len(items), [len(items)]

    def _matches_at(self, now_ms: int) -> list[Match]:
        """Return a match for each group, as the same list whenever the same rules are active."""
        inactive = frozenset(rule for rule in self._timed_rules if not rule.is_active(now_ms))
        if inactive not in self._matches:
            self._matches[inactive] = [_match(group, inactive) for group in self._groups]
        return self._matches[inactive]

    def periods(self, times_ms: range) -> list[Period]:
        if not self._timed_rules:
            return [Period(times_ms, self.matches_at(times_ms.start))]
        periods = []
        for matches, run in groupby(times_ms, self.matches_at):
            times = list(run)
            periods.append(Period(range(times[0], times[-1] + 1, times_ms.step), matches))
        return periods

    def at(self, now_ms: int) -> list[Cadence]:
        """Return each item's cadence, given the fixed interval as the default."""
        return self.by_item([shortest(m.cadences(self._default)) for m in self.matches_at(now_ms)])

    def by_item(self, by_group: Sequence[Value]) -> list[Value]:
        if len(by_group) == 1:
            return [by_group[0]] * len(self.group_of_item)
        return [by_group[group] for group in self.group_of_item]

    def unmatched_rules(self) -> list[Rule]:
        """Return the rules and blocks that match no item at any time."""
        matched = {
            rule
            for context_set, url_rules in self._groups
            for rule in url_rules
            if rule.is_block or any(rule.covers_context(*pair) for pair in context_set.pairs)
        }
        return [rule for rule in self._rules if rule not in matched]


def _match(group: _Group, inactive: frozenset[Rule]) -> Match:
    rules = [rule for rule in group.url_rules if rule not in inactive]
    if blocks := [rule for rule in rules if rule.is_block]:
        # The item waits for the block that ends last.
        last = max(blocks, key=lambda block: block.until_ms or math.inf)
        return Match(Cadence(None, "block", last.name), has_default=False)
    winners = [
        next((rule for rule in rules if rule.covers_context(*pair)), None)
        for pair in group.context_set.pairs
    ]
    ruled = [Cadence(rule.interval_ms, "rule", rule.name) for rule in winners if rule]
    return Match(shortest(ruled), None in winners) if ruled else Match(None, has_default=True)
