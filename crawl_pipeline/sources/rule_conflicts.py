"""Rules that cannot do what they say, because of another rule or because no tick sees them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby, islice, starmap
from typing import NamedTuple

from crawl_pipeline.contracts.items import Item
from crawl_pipeline.contracts.problems import Problem
from crawl_pipeline.planning.policy import Policy
from crawl_pipeline.planning.rules import Rule, rules_by_url
from crawl_pipeline.planning.timeline import Timeline
from crawl_pipeline.support.clock import MINUTE_MS
from crawl_pipeline.support.wording import counted, quoted

_MAX_TICK_WARNINGS = 10
_MAX_NAMED = 3


def tick_warnings(pages: Sequence[Item], policy: Policy, now_ms: int) -> list[str]:
    """Return the first few conflicts, for a tick's report."""
    found = list(map(str, islice(rule_conflicts(pages, policy, now_ms), _MAX_TICK_WARNINGS + 1)))
    if len(found) > _MAX_TICK_WARNINGS:
        found[-1] = "The rules have more warnings: `crawl-pipeline validate` lists them."
    return found


def rule_conflicts(pages: Sequence[Item], policy: Policy, now_ms: int) -> Iterator[Problem]:
    rules = tuple(r for r in policy.rules if not r.is_block and not r.has_ended(now_ms))
    if not rules:
        return
    timeline = Timeline(rules, policy.tick_ms, now_ms)
    outcome = _Outcome(timeline, policy.ceiling_ms or policy.interval_ms)
    rules_for = rules_by_url(rules)
    alike = Counter((page.context_set, rules_for(page.url)) for page in pages)
    for (contexts, url_rules), size in alike.items():
        matches = {tuple(r for r in url_rules if r.covers_context(*p)): 0 for p in contexts.pairs}
        outcome.add_pages(list(matches), size)

    ticks = f"ticks come every {counted(policy.tick_ms // MINUTE_MS, 'minute')}"
    for rule in rules:
        if not timeline.active(rule) & timeline.ticks:
            span = "hours" if rule.hours else "dates"
            span += " before it ends" if rule.hours and rule.until_ms is not None else ""
            message = f"{rule.label} never applies: no tick falls inside its {span} ({ticks})"
            yield Problem("", message, kind="no_tick")
        elif outcome.matched[rule]:
            yield from _losses(rule, outcome)
    for ended, started in outcome.tickless_gaps:
        start = "its next start" if started is ended else f"the start of {started.label}"
        yield Problem(
            "",
            f"no tick falls between the end of {ended.label} and {start} ({ticks}), "
            "so nothing is sent in that gap",
            kind="no_tick",
        )


class _Winner(NamedTuple):
    """When a rule, or none, applies to a context."""

    rule: Rule | None
    moments: int


class _Contest(NamedTuple):
    """The winners of one context, and each (loser, winner) pair."""

    winners: list[_Winner]
    losses: list[tuple[Rule, Rule]]


class _Outcome:
    """Which rules win and lose on the pages, at any tick from now on."""

    def __init__(self, timeline: Timeline, longest_default_ms: int) -> None:
        self._timeline, self._default_ms = timeline, longest_default_ms
        self._contest = cache(self._contest_of)
        self.tickless_gaps: dict[tuple[Rule, Rule], None] = {}
        self.matched: Counter[Rule] = Counter()
        # For each rule, the number of pages on which each earlier rule comes first.
        self.lost_to: defaultdict[Rule, Counter[Rule]] = defaultdict(Counter)
        # For each group of pages, the winners of all its contexts.
        self._winners: list[list[_Winner]] = []
        self.wins_a_page: set[Rule] = set()

    def add_pages(self, by_context: list[tuple[Rule, ...]], size: int) -> None:
        """Count pages whose contexts match these rules."""
        ticks = self._timeline.ticks
        contests = [self._contest(rules) for rules in by_context]
        winners = [winner for contest in contests for winner in contest.winners]
        losses = {loss: None for contest in contests for loss in contest.losses}
        for rule, other in losses:
            self.lost_to[rule][other] += size
        self.matched.update({rule: size for rules in by_context for rule in rules})

        # A page takes the shortest interval of its contexts.
        self._winners.append(winners)
        taken = 0
        for _, tied in groupby(sorted(winners, key=self._interval), self._interval):
            free = ticks & ~taken
            for winner, moments in tied:
                taken |= moments
                if winner and moments & free:
                    self.wins_a_page.add(winner)

    def faster_than(self, rule: Rule) -> Iterator[Rule | None]:
        """Yield what gives a shorter interval while the rule wins another context of a page."""
        for winners in self._winners:
            for own in (winner for winner in winners if winner.rule is rule):
                for other in winners:
                    is_at_once = other.moments & own.moments & self._timeline.ticks
                    if is_at_once and self._interval(other) < self._interval(own):
                        yield other.rule

    def _contest_of(self, rules: tuple[Rule, ...]) -> _Contest:
        timeline = self._timeline
        wins, unruled = timeline.first_active(rules)
        pauses = {rule: moments for rule, moments in wins.items() if rule.interval_ms is None}
        self.tickless_gaps |= dict.fromkeys(timeline.tickless_gaps(pauses))
        losses = []
        for rule in rules:
            lost = timeline.active(rule) & timeline.ticks & ~wins.get(rule, 0)
            losses += [(rule, other) for other in wins if wins[other] & lost]
        return _Contest([*starmap(_Winner, wins.items()), _Winner(None, unruled)], losses)

    def _interval(self, winner: _Winner) -> float:
        return (winner.rule.interval_ms or math.inf) if winner.rule else self._default_ms


def _losses(rule: Rule, outcome: _Outcome) -> Iterator[Problem]:
    lost_to, name = outcome.lost_to[rule], quoted(rule.name)
    # Pause rules belong at the top, so losing some pages to one is no mistake.
    sending = [other for other in lost_to if other.interval_ms]
    if rule.interval_ms is None and not (rule.dates_ms or rule.hosts or rule.urls):
        # A rule that ends, above a standing pause rule, is how to make an exception for one night.
        sending = [other for other in sending if other.until_ms is None]
    if rule.interval_ms is None and sending:
        for other in sending:
            message = (
                f"the pause rule {name} is shadowed on {counted(lost_to[other], 'page')} by the "
                f"earlier rule {quoted(other.name)}, which keeps sending; move {name} above it, "
                "or use [[block]]"
            )
            yield Problem("", message, kind="shadowed_pause")
    elif rule not in outcome.wins_a_page:
        yield Problem("", _never_wins(rule, outcome), kind="shadowed_rule")
    elif rule.hosts or rule.urls:
        for other in sending:
            names_sites = other.hosts or other.urls
            is_broader = not names_sites or outcome.matched[other] > outcome.matched[rule]
            if is_broader and other.interval_ms != rule.interval_ms:
                message = (
                    f"{rule.label} loses {counted(lost_to[other], 'page')} to the broader rule "
                    f"{quoted(other.name)} above it; move {name} above {quoted(other.name)}"
                )
                yield Problem("", message, kind="shadowed_rule")


def _never_wins(rule: Rule, outcome: _Outcome) -> str:
    faster = dict.fromkeys(outcome.faster_than(rule))
    if above := [other for other in outcome.lost_to[rule] if other in faster or not faster]:
        return (
            f"{rule.label} never wins, because the first matching rule applies; "
            f"move {quoted(rule.name)} above {_names(above)}, or remove it"
        )
    source = f" (from {_names([*filter(None, faster)])})" if any(faster) else ""
    return (
        f"{rule.label} never wins: its pages are also listed under other surfaces or topics with a "
        f"shorter interval{source}, and a page takes the shortest; widen the rule, or remove it"
    )


def _names(rules: list[Rule]) -> str:
    more = f" and {len(rules) - _MAX_NAMED:,} more" if len(rules) > _MAX_NAMED else ""
    return ", ".join(quoted(rule.name) for rule in rules[:_MAX_NAMED]) + more
