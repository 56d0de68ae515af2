"""Cadence rules: the interval that each page has at a given time."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import time
from functools import cache
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from crawl_pipeline.contracts.items import ContextSet, Item
from crawl_pipeline.planning.addresses import host_of
from crawl_pipeline.support.clock import to_datetime


@dataclass(frozen=True)
class Window:
    """From `start` up to but not including `end`, on the wall clock of `zone`."""

    start: time
    end: time
    zone: ZoneInfo

    def is_open(self, now_ms: int) -> bool:
        local = to_datetime(now_ms).astimezone(self.zone).time()
        if self.start < self.end:
            return self.start <= local < self.end
        return local >= self.start or local < self.end


@dataclass(frozen=True, eq=False)
class Rule:
    """An empty condition always holds. No interval means a pause."""

    name: str
    interval_ms: int | None
    surfaces: frozenset[str] = frozenset()
    topics: frozenset[str] = frozenset()
    hosts: frozenset[str] = frozenset()
    window: Window | None = None

    def covers_host(self, host: str) -> bool:
        labels = host.split(".")
        domains = (".".join(labels[start:]) for start in range(len(labels)))
        return not self.hosts or not self.hosts.isdisjoint(domains)

    def covers_context(self, surface: str, topic: str) -> bool:
        return (not self.surfaces or surface in self.surfaces) and (
            not self.topics or topic in self.topics
        )


class Cadence(NamedTuple):
    """An interval, or None for a pause, and what set it."""

    interval_ms: int | None
    set_by: Literal["setting", "rule", "block", "learnt"] = "setting"
    rule: str | None = None


class _Group(NamedTuple):
    """Items that no rule can tell apart."""

    context_set: ContextSet
    host_rules: tuple[Rule, ...]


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
        """Return one cadence for each item, as the same list until a window opens or closes."""
        active = frozenset(r for r in self._rules if not r.window or r.window.is_open(now_ms))
        if self._latest is None or self._latest[0] != active:
            by_group = [self._cadence(group, active) for group in self._groups]
            by_item = [by_group[group] for group in self._group_of_item]
            self._latest = active, by_item or [self._default] * self._count
        return self._latest[1]

    def unmatched_rules(self) -> list[Rule]:
        """Return the rules that match no item at any time of day."""
        matched = {
            rule
            for context_set, host_rules in self._groups
            for rule in host_rules
            if any(rule.covers_context(*pair) for pair in context_set.pairs)
        }
        return [rule for rule in self._rules if rule not in matched]

    def _group(self, items: Sequence[Item]) -> list[int]:
        @cache
        def rules_for(host: str) -> tuple[Rule, ...]:
            return tuple(rule for rule in self._rules if rule.covers_host(host))

        by_host = any(rule.hosts for rule in self._rules)
        return [
            self._groups.setdefault(
                _Group(item.context_set, rules_for(host_of(item.url) if by_host else "")),
                len(self._groups),
            )
            for item in items
        ]

    def _cadence(self, group: _Group, active: frozenset[Rule]) -> Cadence:
        """Each context takes its first matching rule, and the page takes the shortest of them."""
        rules = [rule for rule in group.host_rules if rule in active]
        by_context = [
            next(
                (Cadence(r.interval_ms, "rule", r.name) for r in rules if r.covers_context(*pair)),
                self._default,
            )
            for pair in group.context_set.pairs
        ]
        return min(by_context, key=lambda cadence: cadence.interval_ms or float("inf"))
