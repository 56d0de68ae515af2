"""A page's part of `explain`: what it publishes, when, and the interval that follows."""

import math
from typing import Any

from crawl_pipeline.features.inspection import Explained
from crawl_pipeline.features.learning.budget import Budget
from crawl_pipeline.features.learning.intervals import PROBLEMS, PageEstimates, read_estimates
from crawl_pipeline.features.learning.rates import slot_of
from crawl_pipeline.features.learning.settings import LearningSettings
from crawl_pipeline.features.learning.summary import RATE_OF_CODE, Flag, read_summaries
from crawl_pipeline.features.learning.yields import page_rows
from crawl_pipeline.support.clock import HOUR_MS, MINUTE_MS, duration

_BARS, _ASCII_BARS = "▁▂▃▄▅▆▇█", "_.:-=+*#"


def explain_page(asked: Explained, settings: LearningSettings) -> dict[str, Any] | None:
    """Return None if there is nothing to say. The caller sets `interval_minutes` if it applies."""
    page, planner, store, now_ms = asked.item, asked.pages, asked.store, asked.now_ms
    is_on = settings.page_intervals == "learnt"
    if page not in planner.items or not (is_on or read_summaries(store, [page]).found[0]):
        return None
    budget = Budget(planner, settings, now_ms).lowered(asked.min_mean_ms)
    estimates = read_estimates(budget, planner.items, store, now_ms)
    index = planner.items.index(page)
    (row,) = page_rows(estimates, planner.items, [index])
    rates = RATE_OF_CODE[estimates.summaries.records["codes"][index]].round(4).tolist()
    is_observed = estimates.summaries.have(Flag.OBSERVED_FOR_A_DAY)[index]
    has_rates = is_observed and row["problem"] != "changing_links"
    minutes = int(estimates.ticks(now_ms)[index]) * planner.policy.tick_ms // MINUTE_MS
    return {
        **{name: row[name] for name in ("new_articles_per_day", "fetches_per_article", "problem")},
        "interval_minutes": None,
        "learnt_interval_minutes": minutes,
        "why": _why(estimates, index, now_ms),
        "articles_by_hour": {"weekday": rates[:24], "weekend": rates[24:]} if has_rates else None,
    }


def explanation_fields(learning: dict[str, Any], ascii_only: bool) -> dict[str, str]:
    """Format the result of `explain_page` as labels and their texts."""
    new, cost = learning["new_articles_per_day"], learning["fetches_per_article"]
    found = "not measured" if new is None else f"{new:g} a day over the last week"
    if cost:
        found += f", for {cost:g} fetches each"
    if learning["problem"]:
        found += f". It shows {PROBLEMS[learning['problem']]}."
    label = "Learnt" if learning["interval_minutes"] else "If learnt"
    fields = {
        "New articles": found,
        label: f"{learning['learnt_interval_minutes']} minutes now. {learning['why']}",
    }
    if days := learning["articles_by_hour"]:
        bars, top = _ASCII_BARS if ascii_only else _BARS, max(map(max, days.values())) or 1
        for day, rates in days.items():
            chart = "".join(bars[max(0, math.ceil(rate / top * len(bars)) - 1)] for rate in rates)
            fields[day.capitalize()] = f"{chart}  up to {_figure(max(rates))} an hour"
        fields["Hour (UTC)"] = "".join(f"{hour:<6}" for hour in range(0, 24, 6)).rstrip()
    return fields


def _why(estimates: PageEstimates, index: int, now_ms: int) -> str:
    budget, summaries = estimates.budget, estimates.summaries
    even = f"the even interval of {duration(budget.even_interval_ms)}"
    if estimates.outage:
        return f"Every page has {even}: {estimates.outage}."
    if budget.slowed_by_throttles[index]:
        return f"A throttle decides how often it goes, so it has {even}."
    if estimates.dead[index]:
        return "It has shown no links for three days, so it has the longest interval until it does."
    if estimates.problems["no_links"][index]:
        return f"It shows no links to learn from, so it has {even}."
    if summaries.have(Flag.CHANGING_LINKS)[index]:
        return f"Its new links rarely stay until the next fetch, so it has {even}."
    if not estimates.learnt[index]:
        return f"It has less than a day of events, so it has {even}."
    rate = RATE_OF_CODE[summaries.records["codes"][index, slot_of(now_ms // HOUR_MS)]]
    ticks, bound = int(estimates.ticks(now_ms)[index]), ""
    if ticks == budget.most_ticks:
        bound = " MAX_PAGE_REFRESH_MINUTES allows no longer one."
    elif ticks == budget.fewest_ticks:
        bound = " MIN_PAGE_REFRESH_MINUTES allows no shorter one."
    return (
        f"It publishes about {_figure(rate)} an hour at this time, and busier pages get more of "
        f"the {budget.jobs_per_day:,} jobs a day.{bound}"
    )


def _figure(rate: float) -> str:
    return f"{float(f'{rate:.2g}'):g}"
