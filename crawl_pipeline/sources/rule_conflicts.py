"""Finds rules that do not take effect, because another rule wins or no tick falls in their time.

Rules are compared in pairs, on the day after each of their dates. So this misses a rule that only
several others hide together, and hours in two zones that overlap only in another season.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice, product

from crawl_pipeline.contracts.problems import Problem
from crawl_pipeline.planning.items import Item
from crawl_pipeline.planning.policy import Policy
from crawl_pipeline.planning.rules import Rule, rules_by_url
from crawl_pipeline.support.clock import MINUTE_MS, YEAR_9999_MS, next_tick_ms
from crawl_pipeline.support.wording import counted, listed, quoted

_MAX_TICK_WARNINGS = 10

# The rules that match one context of a page, in the file's order.
_Matching = tuple[Rule, ...]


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
    check, rules_for = _Check(policy, now_ms), rules_by_url(rules)
    alike = Counter((page.context_set, rules_for(page.url)) for page in pages)
    for (contexts, url_rules), size in alike.items():
        matching = {tuple(r for r in url_rules if r.covers_context(*p)) for p in contexts.pairs}
        check.add_pages(matching, size)

    ticks = f"ticks come every {counted(policy.tick_ms // MINUTE_MS, 'minute')}"
    for rule in rules:
        if not check.states_during(rule, rule):
            span = "hours" if rule.hours else "dates"
            if rule.hours and rule.until_ms is not None:
                span = "hours before it ends"
            message = f"{rule.label} never applies: no tick falls inside its {span} ({ticks})"
            yield Problem("", message, kind="no_tick")
        elif check.matched[rule]:
            yield from check.shadows(rule)


class _Check:
    """Which rules win and lose on the pages, from now on."""

    def __init__(self, policy: Policy, now_ms: int) -> None:
        self._tick_ms, self._default_ms = policy.tick_ms, policy.ceiling_ms or policy.interval_ms
        # The tick that is running started a little before now.
        self._start_ms = now_ms - now_ms % policy.tick_ms
        self.states_during = cache(self._states_during)
        self.matched: Counter[Rule] = Counter()
        # For each rule, the number of pages that each earlier rule takes from it.
        self._lost_to: defaultdict[Rule, Counter[Rule]] = defaultdict(Counter)
        # For each rule, the rules that give another context of its pages a shorter interval. None
        # stands for the default interval.
        self._outpaced_by: defaultdict[Rule, set[Rule | None]] = defaultdict(set)
        self._wins_a_page: set[Rule] = set()

    def add_pages(self, contexts: set[_Matching], size: int) -> None:
        """Count `size` pages whose contexts match these rules."""
        for rule in {rule for matching in contexts for rule in matching}:
            self.matched[rule] += size
            winners = {matching: self._winners(matching, rule) for matching in contexts}
            own_winners = [winners[matching] for matching in contexts if rule in matching]
            # A page takes the shortest interval of its contexts, so a rule that always has one of
            # them loses only to a faster rule.
            always_wins_one = [rule] in own_winners
            contenders = set().union(*own_winners)
            for other in filter(None, contenders - {rule}):
                if not always_wins_one or self._interval(other) < self._interval(rule):
                    self._lost_to[rule][other] += size
            if rule in contenders:
                self._add_win(rule, winners.values())

    def _add_win(self, rule: Rule, winners_by_context: Iterable[list[Rule | None]]) -> None:
        """Record that the rule wins a context, and the page too unless another is always faster."""
        interval_ms = self._interval(rule)
        faster = [w for w in winners_by_context if max(map(self._interval, w)) < interval_ms]
        self._outpaced_by[rule].update(*faster)
        if not faster:
            self._wins_a_page.add(rule)

    def shadows(self, rule: Rule) -> Iterator[Problem]:
        lost_to, name = self._lost_to[rule], quoted(rule.name)
        mistakes = [other for other in lost_to if self._should_be_above(rule, other)]
        mistakes.sort(key=lambda other: other.name)
        is_pause = rule.interval_ms is None
        if rule not in self._wins_a_page and not (is_pause and mistakes):
            yield Problem("", self._never_wins(rule), kind="shadowed_rule")
            return
        for other in mistakes:
            pages, other_name = counted(lost_to[other], "page"), quoted(other.name)
            if is_pause:
                message = (
                    f"the pause rule {name} is shadowed on {pages} by the earlier rule "
                    f"{other_name}, which keeps sending; move {name} above it, or use [[block]]"
                )
            else:
                message = (
                    f"{rule.label} loses {pages} to the broader rule {other_name} above it; "
                    f"move {name} above {other_name}"
                )
            yield Problem("", message, kind="shadowed_pause" if is_pause else "shadowed_rule")

    def _should_be_above(self, rule: Rule, earlier: Rule) -> bool:
        # Pause rules belong at the top, so losing some pages to one is no mistake.
        if earlier.interval_ms in (None, rule.interval_ms):
            return False
        if rule.interval_ms is None:
            # A dated rule above a permanent pause rule is taken as a deliberate exception, such as
            # an election night, unless the pause rule names sites or has dates.
            return earlier.until_ms is None or rule.names_sites or bool(rule.dates_ms)
        is_for_an_event = bool(rule.dates_ms) and rule.interval_ms < self._interval(earlier)
        is_broader = not earlier.names_sites or self.matched[earlier] > self.matched[rule]
        return is_broader and (rule.names_sites or is_for_an_event)

    def _never_wins(self, rule: Rule) -> str:
        faster = self._outpaced_by[rule]
        # If another context sets the interval, moving this rule up helps only if it then comes
        # before the rule that gives that interval.
        to_blame = faster or self._lost_to[rule]
        if above := sorted(other.name for other in self._lost_to[rule] if other in to_blame):
            return (
                f"{rule.label} never wins, because the first matching rule applies; "
                f"move {quoted(rule.name)} above {listed(above)}, or remove it"
            )
        names = sorted(other.name for other in faster if other)
        source = f" (from {listed(names)})" if names else ""
        return (
            f"{rule.label} never wins: its pages are also listed under other surfaces or topics "
            f"with a shorter interval{source}, and a page takes the shortest; widen the rule, or "
            "remove it"
        )

    def _winners(self, matching: _Matching, during: Rule) -> list[Rule | None]:
        """Return the rules that a context takes while `during` is active. None is the default."""
        winners: list[Rule | None] = []
        for rule in matching:
            states = self.states_during(during, rule)
            if any(states):
                winners.append(rule)
                if all(states):
                    return winners
        return [*winners, None]

    def _states_during(self, rule: Rule, other: Rule) -> set[bool]:
        """Return whether `other` is active, at each of the ticks at which `rule` is."""
        # Nothing changes except at the rules' dates, and at the ends of their hours.
        dates = [ms for ms in rule.dates_ms + other.dates_ms if self._start_ms < ms < YEAR_9999_MS]
        changes = {self._start_ms, *dates}
        for hours, date_ms in product({rule.hours, other.hours}, {self._start_ms, *dates}):
            if hours:
                changes.update(hours.next_changes(date_ms))
        ticks = {next_tick_ms(ms, self._tick_ms) for ms in changes}
        return {other.is_active(ms) for ms in ticks if rule.is_active(ms)}

    def _interval(self, rule: Rule | None) -> float:
        if rule is None:
            return self._default_ms
        return rule.interval_ms or math.inf
