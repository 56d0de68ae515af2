"""The yield of each page and host: how many new articles its fetches find."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from crawl_pipeline.features.learning.budget import Budget
from crawl_pipeline.features.learning.history import LONG_GAP_MINUTES
from crawl_pipeline.features.learning.intervals import PROBLEMS, PageEstimates, read_estimates
from crawl_pipeline.features.learning.rates import DAY_MINUTES
from crawl_pipeline.features.learning.settings import LearningSettings
from crawl_pipeline.features.learning.summary import Flag
from crawl_pipeline.planning.addresses import site_of
from crawl_pipeline.planning.items import Item
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import MINUTE_MS, timestamp
from crawl_pipeline.support.wording import masked

Row = dict[str, Any]


def yields_report(
    planner: Planner, store: StateStore, settings: LearningSettings, now_ms: int
) -> dict[str, Any]:
    """Rank pages and hosts, with the most fetches for each new article first."""
    estimates = read_estimates(Budget(planner, settings, now_ms), planner.items, store, now_ms)
    pages = _ranked(page_rows(estimates, planner.items, range(len(planner.items))))
    by_host = defaultdict(list)
    for page in pages:
        by_host[page["host"]].append(page)
    warnings = [f"Yields may be out of date: {estimates.outage}."] if estimates.outage else []
    span = estimates.event_span
    return {
        "last_event": timestamp(span.last * MINUTE_MS) if span else None,
        "total": _total(pages),
        "problems": {name: _total([p for p in pages if p["problem"] == name]) for name in PROBLEMS},
        "hosts": _ranked([{"host": host, **_total(of)} for host, of in by_host.items()]),
        "pages": pages,
        "warnings": warnings,
    }


def page_rows(estimates: PageEstimates, pages: Sequence[Item], indexes: Sequence[int]) -> list[Row]:
    budget = estimates.budget
    scheduled = np.where(
        estimates.dead,
        budget.jobs_per_page(budget.longest_interval_ms),
        budget.jobs_per_page(budget.even_interval_ms),
    )
    links_change = estimates.summaries.have(Flag.CHANGING_LINKS)
    rows = []
    for index in indexes:
        page, record = pages[index], estimates.summaries.records[index]
        fetches, new = record["fetches_per_day"].item(), record["new_per_day"].item()
        usual, last_fetch = record["usual_per_day"].item(), record["last_fetch"].item()
        problem = next((name for name, has in estimates.problems.items() if has[index]), None)
        # The learner skips a long pause as an outage, so its daily figure assumes no pause.
        if round(budget.stopped_share[index] * DAY_MINUTES) >= LONG_GAP_MINUTES:
            fetches *= 1 - budget.stopped_share[index]
        # A fetch that shows no links sends no event, so only the schedule tells what it costs.
        if problem == "no_links":
            fetches, new = scheduled[index], 0
        elif math.isnan(fetches) or not fetches or not scheduled[index]:
            fetches, new = scheduled[index], None
        elif links_change[index]:
            new = None
        rows.append(
            {
                "url": masked(page.url),
                "host": site_of(masked(page.url)),
                "topics": sorted({topic for _, topic in page.context_set.pairs}),
                **_figures(float(fetches), new),
                "usual_articles_per_day": None if new is None or not usual else round(usual, 2),
                "last_links": timestamp(last_fetch * MINUTE_MS) if last_fetch else None,
                "problem": problem,
            }
        )
    return rows


def _figures(fetches: float, new: float | None, measured_fetches: float | None = None) -> Row:
    return {
        "fetches_per_day": round(fetches, 1),
        "new_articles_per_day": None if new is None else round(new, 2),
        "fetches_per_article": round((measured_fetches or fetches) / new, 2) if new else None,
    }


def _total(pages: Sequence[Row]) -> Row:
    measured = [page for page in pages if page["new_articles_per_day"] is not None]
    return {
        "pages": len(pages),
        **_figures(
            sum(page["fetches_per_day"] for page in pages),
            sum(page["new_articles_per_day"] for page in measured) if measured else None,
            sum(page["fetches_per_day"] for page in measured),
        ),
    }


def _ranked(rows: list[Row]) -> list[Row]:
    """Put the rows that yield nothing first, and those that are not measured last."""

    def waste(row: Row) -> tuple[bool, float, float]:
        is_measured = row["new_articles_per_day"] is not None
        return is_measured, row["fetches_per_article"] or math.inf, row["fetches_per_day"]

    return sorted(rows, key=waste, reverse=True)
