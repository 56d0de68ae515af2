"""Rules and blocks that are legal, but will not do what they seem to."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cache, cached_property
from itertools import islice

from crawl_pipeline.contracts.items import Item
from crawl_pipeline.contracts.problems import Finding, Problem
from crawl_pipeline.planning.addresses import address_of, domains_of, host_of, near_matches, site_of
from crawl_pipeline.planning.cadence import Cadences
from crawl_pipeline.planning.rules import Hours, Rule
from crawl_pipeline.support.clock import DAY_MS, MINUTE_MS, timestamp
from crawl_pipeline.support.wording import counted, did_you_mean, quoted

_MAX_NAMED = 5
_MAX_HOSTS_COMPARED = 20_000
# A guess at a host or a URL searches the whole list.
_MAX_SEARCHES = 10
# 15 January and 15 July 2026, for zones that change their clocks on one side only.
_WINTER_AND_SUMMER_MS = (20_468 * DAY_MS, 20_649 * DAY_MS)


def lint_rules(
    pages: list[Item], articles: list[Item], rules: Sequence[Rule], now_ms: int
) -> Iterator[Finding]:
    for problem in shadowed_pauses(pages, rules):
        yield Finding("shadowed_pause", problem)
    in_force = []
    for rule in rules:
        if rule.until_ms is not None and not rule.is_active(now_ms):
            message = f"{_label(rule)} ended at {timestamp(rule.until_ms)}, and stops nothing"
            yield Finding("ended_block", Problem("", message))
        else:
            in_force.append(rule)
    yield from _unmatched([r for r in in_force if not r.is_block], pages, "no page")
    blocks = [rule for rule in in_force if rule.is_block]
    yield from _unmatched(blocks, pages + articles, "nothing in the list")


def shadowed_pauses(pages: Sequence[Item], rules: Sequence[Rule]) -> Iterator[Problem]:
    """Find each pause that loses, on some page, to an earlier rule."""
    pauses = [rule.interval_ms is None for rule in rules if not rule.is_block]
    if pauses == sorted(pauses, reverse=True):
        return
    shadowed: Counter[tuple[Rule, Rule]] = Counter()
    for by_context, size in Cadences(pages, 0, rules).contests():
        losses = dict.fromkeys(loss for matching in by_context for loss in _losses(matching))
        shadowed.update(dict.fromkeys(losses, size))
    for (pause, winner), size in shadowed.items():
        yield Problem(
            "",
            f"the pause {quoted(pause.name)} is shadowed on {counted(size, 'page')} by the earlier "
            f"rule {quoted(winner.name)}, which keeps sending; move the pause up, or use [[block]]",
        )


def _losses(matching: list[Rule]) -> Iterator[tuple[Rule, Rule]]:
    for place, earlier in enumerate(matching):
        for later in matching[place + 1 :] if earlier.interval_ms else ():
            if later.interval_ms is None and _overlap(earlier.hours, later.hours):
                yield later, earlier
        if earlier.hours is None:
            return


@cache
def _overlap(one: Hours | None, other: Hours | None) -> bool:
    minutes = (ms for day in _WINTER_AND_SUMMER_MS for ms in range(day, day + DAY_MS, MINUTE_MS))
    return not one or not other or any(one.is_open(ms) and other.is_open(ms) for ms in minutes)


def _unmatched(rules: list[Rule], items: list[Item], nothing: str) -> Iterator[Finding]:
    if not rules:
        return
    idle, listed = set(Cadences(items, 0, rules).unmatched_rules()), _Listed(items, rules)
    for rule in rules:
        unknown = list(listed.unknown_names(rule))
        named = [
            f"the {k} {quoted(name)}{listed.hint(k, name)}" for k, name in unknown[:_MAX_NAMED]
        ]
        more = f", and {len(unknown) - len(named):,} more" if len(unknown) > len(named) else ""
        detail = f"nothing listed has {', '.join(named)}{more}"
        if rule in idle:
            message = f"{_label(rule)} matches {nothing}" + (f": {detail}" if unknown else "")
            yield Finding("idle_block" if rule.is_block else "idle_rule", Problem("", message))
        elif unknown:
            yield Finding("unmatched_name", Problem("", f"{_label(rule)}: {detail}"))


def _label(rule: Rule) -> str:
    return f"the {'block' if rule.is_block else 'rule'} {quoted(rule.name)}"


class _Listed:
    """The names that a list has."""

    def __init__(self, items: list[Item], rules: list[Rule]) -> None:
        self._urls = [item.url for item in items]
        pairs = {pair for shared in {item.context_set for item in items} for pair in shared.pairs}
        self._names = {"surface": {s for s, _ in pairs}, "topic": {t for _, t in pairs}}
        sites = {site_of(url) for rule in rules for url in rule.urls}
        self._addresses = {address_of(u) for u in self._urls if sites and site_of(u) in sites}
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
            is_same_site = rule.is_block and host.removeprefix("www.") in self._hosts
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
