"""Rules, blocks and throttles that are legal, but will not do what they seem to."""

import re
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import islice

from crawl_pipeline.contracts.problems import Problem
from crawl_pipeline.planning.addresses import (
    address_of,
    addresses_covering,
    domains_of,
    host_of,
    near_matches,
    site_of,
)
from crawl_pipeline.planning.cadence import Cadences
from crawl_pipeline.planning.items import Item
from crawl_pipeline.planning.policy import Policy
from crawl_pipeline.planning.rules import Rule
from crawl_pipeline.sources.rule_conflicts import rule_conflicts
from crawl_pipeline.support.clock import timestamp
from crawl_pipeline.support.wording import did_you_mean, quoted

_MAX_NAMED = 5
_MAX_HOSTS_COMPARED = 20_000
# Each suggestion for a host or a URL searches the whole list, so only the first few get one.
_MAX_SEARCHES = 10
# The zones that are named for an offset, not a place, and never change their clocks.
_FIXED_ZONE = re.compile(r"EST|MST|HST|(Etc/)?GMT.*")


def lint_rules(
    pages: list[Item], articles: list[Item], policy: Policy, now_ms: int
) -> Iterator[Problem]:
    """Check the rules, blocks and throttles of the policy for pages."""
    yield from rule_conflicts(pages, policy, now_ms)
    rules: list[Rule] = []
    blocks_and_throttles: list[Rule] = []
    for rule in policy.rules + policy.throttles:
        if rule.until_ms is not None and rule.has_ended(now_ms):
            effect = "stops nothing" if rule.is_block else "can be removed"
            message = f"{rule.label} ended at {timestamp(rule.until_ms)}, and {effect}"
            yield Problem("", message, kind=f"ended_{rule.noun}")
        elif rule.is_cadence_rule:
            rules.append(rule)
        else:
            blocks_and_throttles.append(rule)
    for rule in rules:
        if rule.hours and _FIXED_ZONE.fullmatch(rule.hours.zone.key):
            message = (
                f"{rule.label}: the timezone {quoted(rule.hours.zone.key)} has no summer time; "
                'give the name of a place, such as "America/New_York", or "UTC"'
            )
            yield Problem("", message, kind="fixed_timezone")
    yield from _unmatched(rules, pages, "no page")
    yield from _unmatched(blocks_and_throttles, pages + articles, "nothing in the list")


def _unmatched(rules: list[Rule], items: list[Item], nothing: str) -> Iterator[Problem]:
    if not rules:
        return
    idle, listed = set(Cadences(items, 0, rules).unmatched_rules()), _ListedNames(items, rules)
    for rule in rules:
        unknown = list(listed.unknown_names(rule))
        named = [
            f"the {k} {quoted(name)}{listed.hint(k, name)}" for k, name in unknown[:_MAX_NAMED]
        ]
        more = f", and {len(unknown) - len(named):,} more" if len(unknown) > len(named) else ""
        detail = f"nothing listed has {', '.join(named)}{more}"
        if rule in idle:
            message = f"{rule.label} matches {nothing}" + (f": {detail}" if unknown else "")
            yield Problem("", message, kind=f"idle_{rule.noun}")
        elif unknown:
            yield Problem("", f"{rule.label}: {detail}", kind="unmatched_name")


class _ListedNames:
    """The surfaces, topics, hosts and URLs in a list."""

    def __init__(self, items: list[Item], rules: list[Rule]) -> None:
        self._urls = [item.url for item in items]
        pairs = {pair for shared in {item.context_set for item in items} for pair in shared.pairs}
        self._names = {"surface": {s for s, _ in pairs}, "topic": {t for _, t in pairs}}
        sites = {site_of(url) for rule in rules for url in rule.urls}
        on_sites = [url for url in self._urls if sites and site_of(url) in sites]
        self._addresses = {address for url in on_sites for address in addresses_covering(url)}
        self._searches = 0

    @cached_property
    def _hosts(self) -> Collection[str]:
        return dict.fromkeys(map(host_of, self._urls))

    @cached_property
    def _domains(self) -> Collection[str]:
        return dict.fromkeys(domain for host in self._hosts for domain in domains_of(host))

    def unknown_names(self, rule: Rule) -> Iterator[tuple[str, str]]:
        for key, names in (("surface", rule.surfaces), ("topic", rule.topics)):
            yield from ((key, name) for name in sorted(names - self._names[key]))
        for host in sorted(rule.hosts):
            is_same_site = not rule.is_cadence_rule and host.removeprefix("www.") in self._hosts
            if host not in self._domains and not is_same_site:
                yield "host", host
        yield from (("URL", u) for u in sorted(rule.urls) if address_of(u) not in self._addresses)

    def hint(self, key: str, name: str) -> str:
        if key in self._names:
            return did_you_mean(name, self._names[key])
        self._searches += 1
        if self._searches > _MAX_SEARCHES:
            return ""
        if key == "host":
            return did_you_mean(name, islice(self._domains, _MAX_HOSTS_COMPARED), cutoff=0.8)
        return did_you_mean(name, near_matches(name, self._urls)[:1], cutoff=0)
