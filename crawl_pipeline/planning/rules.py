"""Cadence rules, blocks and throttles: when each is active, and which URLs it covers."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from functools import cache
from zoneinfo import ZoneInfo

from crawl_pipeline.planning.addresses import (
    address_of,
    addresses_covering,
    domains_of,
    host_of,
    site_of,
)
from crawl_pipeline.support.clock import fixed_clock, timestamp, to_datetime
from crawl_pipeline.support.wording import quoted


@dataclass(frozen=True)
class Hours:
    """From `start` up to but not including `end`, on the wall clock of `zone`."""

    start: time
    end: time
    zone: ZoneInfo

    def is_open(self, now_ms: int) -> bool:
        local = to_datetime(now_ms).astimezone(self.zone).time()
        if self.start < self.end:
            return self.start <= local < self.end
        return local >= self.start or local < self.end

    def next_changes(self, now_ms: int) -> Iterator[int]:
        """Yield the next start and the next end."""
        local = to_datetime(now_ms).astimezone(self.zone)
        for edge in (self.start, self.end):
            day = local.date() if edge > local.time() else local.date() + timedelta(days=1)
            yield fixed_clock(datetime.combine(day, edge, self.zone))()


@dataclass(frozen=True, eq=False)
class Rule:
    """A [[rule]], a [[block]] or a [[throttle]]. The code calls the first a cadence rule.

    In a cadence rule, every condition that is given must hold, and no interval means a pause.
    In all three, `hosts` and `urls` are one condition: a URL needs to match only one of them.
    A URL that ends in /* covers that path and all below it.
    """

    name: str
    interval_ms: int | None
    surfaces: frozenset[str] = frozenset()
    topics: frozenset[str] = frozenset()
    hosts: frozenset[str] = frozenset()
    hours: Hours | None = None
    is_block: bool = False
    urls: frozenset[str] = frozenset()
    until_ms: int | None = None
    from_ms: int | None = None
    # The shortest time between two of a throttle's jobs. It is 0 for a rule or a block.
    gap_ms: int = 0

    @property
    def is_throttle(self) -> bool:
        return self.gap_ms > 0

    @property
    def is_cadence_rule(self) -> bool:
        """Whether this is a [[rule]]. Those cover only pages, unlike blocks and throttles."""
        return not self.is_block and not self.gap_ms

    @property
    def noun(self) -> str:
        if self.is_cadence_rule:
            return "rule"
        return "block" if self.is_block else "throttle"

    @property
    def label(self) -> str:
        return f"the {self.noun} {quoted(self.name)}"

    @property
    def names_sites(self) -> bool:
        return bool(self.hosts or self.urls)

    @property
    def until(self) -> str | None:
        """The end as output shows it, or None if there is none."""
        return None if self.until_ms is None else timestamp(self.until_ms)

    @property
    def dates_ms(self) -> list[int]:
        return [ms for ms in (self.from_ms, self.until_ms) if ms is not None]

    def is_active(self, now_ms: int) -> bool:
        if self.from_ms is not None and now_ms < self.from_ms:
            return False
        return not self.has_ended(now_ms) and (not self.hours or self.hours.is_open(now_ms))

    def has_ended(self, now_ms: int) -> bool:
        return self.until_ms is not None and now_ms >= self.until_ms

    def covers_context(self, surface: str, topic: str) -> bool:
        return (not self.surfaces or surface in self.surfaces) and (
            not self.topics or topic in self.topics
        )


def rules_by_url(rules: tuple[Rule, ...]) -> Callable[[str], tuple[Rule, ...]]:
    """Return a function that gives the rules for a URL, with cadence rules in the file's order.

    The rules are indexed by host and address, so that a long file costs no more for each item.
    """
    everywhere = tuple(rule for rule in rules if not rule.names_sites)
    if len(everywhere) == len(rules):
        return lambda _: everywhere
    place = {rule: number for number, rule in enumerate(rules)}
    by_domain, by_address = defaultdict(list), defaultdict(list)
    for rule in rules:
        for host in rule.hosts:
            by_domain[host].append(rule)
        for url in rule.urls:
            by_address[address_of(url)].append(rule)
    sites = {site_of(url) for rule in rules for url in rule.urls}

    @cache
    def on_host(host: str) -> tuple[Rule, ...]:
        found = [rule for domain in domains_of(host) for rule in by_domain.get(domain, ())]
        found += [rule for rule in by_domain.get(f"www.{host}", ()) if not rule.is_cadence_rule]
        return tuple(sorted({*everywhere, *found}, key=place.__getitem__)) if found else everywhere

    def rules_for(url: str) -> tuple[Rule, ...]:
        host = host_of(url)
        if not sites or host.removeprefix("www.") not in sites:
            return on_host(host)
        by_url = [rule for each in addresses_covering(url) for rule in by_address.get(each, ())]
        found = dict.fromkeys([*on_host(host), *by_url])
        # Blocks keep this order, so that one by host is named before one by URL.
        return tuple(sorted(found, key=lambda rule: len(rules) if rule.is_block else place[rule]))

    return rules_for
