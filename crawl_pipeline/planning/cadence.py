"""The interval that the rules and blocks give each item at a given time."""

import math
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from functools import cache, cached_property
from itertools import pairwise
from typing import Literal, NamedTuple, TypeVar

from crawl_pipeline.contracts.items import NO_CONTEXTS, ContextSet
from crawl_pipeline.planning.items import Item
from crawl_pipeline.planning.periods import change_ticks
from crawl_pipeline.planning.rules import Rule, rules_by_url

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
        """Return the cadences that the item's contexts have. The item takes the shortest."""
        cadences = [self.by_rule] if self.by_rule else []
        return [*cadences, default] if self.has_default else cadences

    def is_paused_by(self, rule_names: Container[str]) -> bool:
        if self.has_default or self.by_rule is None:
            return False
        return self.by_rule.set_by == "rule" and self.by_rule.rule in rule_names

    @property
    def is_running(self) -> bool:
        return self.has_default or bool(self.by_rule and self.by_rule.interval_ms)


class Period(NamedTuple):
    """The ticks from `start` up to but not including `end`, in which an item has one match."""

    start: int
    end: int
    match: Match


# An item's periods, in order. A rule that sets an interval is stored without its name, so that
# items with the same intervals share one schedule.
Schedule = tuple[Period, ...]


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

    def matches_at(self, now_ms: int) -> list[Match]:
        """Return a match for each group.

        The same list object is returned whenever the same rules are active, so that callers can
        cache what they derive from it.
        """
        inactive = frozenset(rule for rule in self._timed_rules if not rule.is_active(now_ms))
        if inactive not in self._matches:
            self._matches[inactive] = [_match(each, inactive) for each in self._rules_by_context]
        return self._matches[inactive]

    def schedules(self, times_ms: range) -> list[Schedule]:
        """Return a schedule for each group, worked out from only the rules that match it."""
        changes = {rule: change_ticks(rule, times_ms) for rule in self._timed_rules}

        @cache
        def schedule_of(rules_by_context: tuple[tuple[Rule, ...], ...]) -> Schedule:
            timed = {rule for rules in rules_by_context for rule in rules if rule in changes}
            starts = sorted({0}.union(*(changes[rule] for rule in timed)))
            periods: list[Period] = []
            for start, end in pairwise([*starts, len(times_ms)]):
                inactive = {rule for rule in timed if not rule.is_active(times_ms[start])}
                match = _without_name(_match(rules_by_context, inactive))
                if periods and periods[-1].match == match:
                    start = periods.pop().start
                periods.append(Period(start, end, match))
            return tuple(periods)

        return [schedule_of(tuple(dict.fromkeys(each))) for each in self._rules_by_context]

    @cached_property
    def _rules_by_context(self) -> list[list[tuple[Rule, ...]]]:
        """For each group, the rules and blocks that may apply to each of its contexts."""
        return [
            [
                tuple(rule for rule in group.url_rules if rule.covers_context(*pair))
                for pair in group.context_set.pairs
            ]
            # A live article has no contexts, and no cadence rule applies to it.
            or [tuple(rule for rule in group.url_rules if not rule.is_cadence_rule)]
            for group in self._groups
        ]

    def at(self, now_ms: int) -> list[Cadence]:
        """Return each item's cadence, given the fixed interval as the default."""
        return self.by_item([shortest(m.cadences(self._default)) for m in self.matches_at(now_ms)])

    def by_item(self, by_group: Sequence[Value]) -> list[Value]:
        if len(by_group) == 1:
            return [by_group[0]] * len(self.group_of_item)
        return [by_group[group] for group in self.group_of_item]

    def unmatched_rules(self) -> list[Rule]:
        """Return the rules, blocks and throttles that match no item at any time."""
        matched = {rule for group in self._rules_by_context for rules in group for rule in rules}
        return [rule for rule in self._rules if rule not in matched]


def _match(rules_by_context: Iterable[tuple[Rule, ...]], inactive: Container[Rule]) -> Match:
    ruled, has_default = [], False
    for rules in rules_by_context:
        active = [rule for rule in rules if rule not in inactive]
        if blocks := [rule for rule in active if rule.is_block]:
            # The item waits for the block that ends last.
            last = max(blocks, key=lambda block: block.until_ms or math.inf)
            return Match(Cadence(None, "block", last.name), has_default=False)
        if active:
            ruled.append(Cadence(active[0].interval_ms, "rule", active[0].name))
        else:
            has_default = True
    return Match(shortest(ruled) if ruled else None, has_default)


def _without_name(match: Match) -> Match:
    if match.by_rule and match.by_rule.interval_ms:
        return Match(Cadence(match.by_rule.interval_ms, "rule"), match.has_default)
    return match
