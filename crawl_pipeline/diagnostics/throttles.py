"""How often each throttle's items will go."""

from dataclasses import replace
from typing import Any

from crawl_pipeline.contracts.items import KINDS, NOUNS, Kind
from crawl_pipeline.planning.forecast import Forecast
from crawl_pipeline.planning.rules import Rule
from crawl_pipeline.planning.throttled_demand import Demand, jobs_let_through
from crawl_pipeline.support.clock import DAY_MS, MINUTE_MS, duration
from crawl_pipeline.support.wording import counted, quoted
from crawl_pipeline.tick.load import Inputs


def throttle_effects(inputs: Inputs, now_ms: int) -> dict[str, Any]:
    """Return this part of `validate --json`. It is empty if no throttle is in force."""
    if not (throttles := inputs.throttles(now_ms)):
        return {}
    # The figures are for a whole day under the throttle, even if it ends sooner.
    lasting = {throttle: replace(throttle, until_ms=None) for throttle in throttles}
    others = [rule for rule in inputs.rules if not rule.is_throttle]
    inputs = replace(inputs, rules=(*others, *lasting.values()))
    pages, articles = (Forecast(inputs.planner(kind), now_ms) for kind in KINDS)
    of_pages = pages.throttled_demands(inputs.proposed_ms(now_ms))
    demands = of_pages + articles.throttled_demands()
    sent = jobs_let_through(demands, pages.times_ms, inputs.policy("pages"))

    under: dict[Rule, list[tuple[Kind, Demand, float]]] = {each: [] for each in lasting.values()}
    for number, (demand, jobs) in enumerate(zip(demands, sent, strict=True)):
        kind: Kind = "pages" if number < len(of_pages) else "live_articles"
        for throttle in demand.throttles:
            under[throttle].append((kind, demand, jobs))
    return {"by_throttle": [_row(throttle, under[lasting[throttle]]) for throttle in throttles]}


def _row(throttle: Rule, demands: list[tuple[Kind, Demand, float]]) -> dict[str, Any]:
    jobs = sum(sent for _, _, sent in demands)
    running = sum(demand.items for _, demand, _ in demands if demand.jobs)
    return {
        "name": throttle.name,
        "gap_minutes": throttle.gap_ms // MINUTE_MS,
        "until": throttle.until,
        **{kind: sum(demand.items for of, demand, _ in demands if of == kind) for kind in KINDS},
        "jobs_per_day": round(jobs, 2),
        "jobs_per_day_without_throttles": round(sum(demand.jobs for _, demand, _ in demands), 2),
        "mean_interval_minutes": round(running * DAY_MS / MINUTE_MS / jobs, 1) if jobs else None,
    }


def throttle_in_words(row: dict[str, Any]) -> str:
    items = " and ".join(counted(row[kind], NOUNS[kind]) for kind in KINDS if row[kind])
    until = f", until {row['until']}" if row["until"] else ""
    line = (
        f"The throttle {quoted(row['name'])} allows one job in "
        f"{counted(row['gap_minutes'], 'minute')} for {items or 'nothing listed'}{until}."
    )
    if not row["mean_interval_minutes"]:
        return f"{line} Blocks or pause rules stop them all." if items else line
    jobs, wanted = row["jobs_per_day"], row["jobs_per_day_without_throttles"]
    saving = f"in place of {_figure(wanted)}" if jobs < wanted else "as with no throttle"
    every = duration(row["mean_interval_minutes"] * MINUTE_MS)
    return f"{line} Each goes about every {every}. Jobs a day: {_figure(jobs)}, {saving}."


def _figure(jobs: float) -> str:
    return f"{jobs:,.0f}" if jobs >= 10 else f"{jobs:.2g}"
