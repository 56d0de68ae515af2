"""How many jobs each rule with a `from` or an `until` adds or saves."""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from typing import Any

from crawl_pipeline.planning.forecast import jobs_per_day_of_both
from crawl_pipeline.planning.items import Item
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.planning.policy import Policy
from crawl_pipeline.planning.rules import Rule, rules_by_url
from crawl_pipeline.support.clock import DAY_MS, YEAR_9999_MS, timestamp
from crawl_pipeline.support.wording import quoted
from crawl_pipeline.tick.load import Inputs


def dated_rules(inputs: Inputs, now_ms: int) -> dict[str, Any]:
    """Return this part of `validate --json`. It is empty if no rule has dates."""
    pages, policy = inputs.items["pages"], inputs.policy("pages")
    rules = tuple(rule for rule in policy.rules if not rule.has_ended(now_ms))
    dated = [rule for rule in rules if rule.dates_ms and rule.is_cadence_rule]
    if not dated:
        return {}
    # Forecast only a rule's own pages and the rules that share them, so that many rules are quick.
    rules_for = rules_by_url(rules)
    pages_of: defaultdict[Rule, list[Item]] = defaultdict(list)
    for page in pages:
        for rule in rules_for(page.url):
            if rule.dates_ms and any(rule.covers_context(*p) for p in page.context_set.pairs):
                pages_of[rule].append(page)
    throttled = [pages[index] for index in inputs.pages.throttles_at(now_ms)]
    rows, notes = [], []
    for rule in dated:
        own_pages, articles = pages_of[rule], Planner([], inputs.policy("live_articles"))
        if throttled and not set(throttled).isdisjoint(own_pages):
            # Under a throttle, one item's extra jobs are taken from the others.
            own_pages = list(dict.fromkeys(own_pages + throttled))
            articles = inputs.planner("live_articles")
        related = {other for page in own_pages for other in rules_for(page.url)}
        own_policy = replace(policy, rules=tuple(other for other in rules if other in related))
        rows.append(_effect(rule, own_pages, own_policy, articles, now_ms))
        if rule.interval_ms and rule.interval_ms < policy.interval_ms:
            notes.append(
                f"The rule {quoted(rule.name)} is faster than PAGE_REFRESH_MINUTES. Workers with a "
                "deduplication window of their own may drop its extra jobs, unless you shorten "
                "that window."
            )
    if inputs.settings.spend.has_cap:
        notes.append("The figures of dated rules are before the cap, which still holds.")
    return {"dated_rules": rows, "notes": notes}


def _effect(
    rule: Rule, pages: list[Item], policy: Policy, articles: Planner, now_ms: int
) -> dict[str, Any]:
    """Count the jobs that the rule adds from now until its end. A saving is negative."""
    others = tuple(other for other in policy.rules if other is not rule)
    planners = Planner(pages, policy), Planner(pages, replace(policy, rules=others))
    start_ms = min(max(now_ms, rule.from_ms or 0), YEAR_9999_MS)

    def extra_on(day: int) -> float:
        day_ms = start_ms + day * DAY_MS
        with_it, without = (jobs_per_day_of_both(each, articles, day_ms) for each in planners)
        return with_it - without

    row = {
        "name": rule.name,
        "from": None if rule.from_ms is None else timestamp(rule.from_ms),
        "until": rule.until,
        "extra_jobs": None,
        "extra_jobs_per_day": round(extra_on(0)),
    }
    if rule.until_ms is None:
        return row
    # The extra jobs change only on a day when a rule starts or ends, and on the day after. So
    # forecast only those days, and repeat each figure until the next change.
    last_day = (min(rule.until_ms, YEAR_9999_MS) - start_ms) // DAY_MS
    dates_ms = (ms for other in policy.rules + policy.throttles for ms in other.dates_ms)
    days = {(ms - start_ms) // DAY_MS for ms in dates_ms}
    changes = {0, last_day + 1} | {day + n for day in days if 0 <= day <= last_day for n in (0, 1)}
    jobs = sum(extra_on(day) * (end - day) for day, end in pairwise(sorted(changes)))
    return row | {"extra_jobs": round(jobs)}
