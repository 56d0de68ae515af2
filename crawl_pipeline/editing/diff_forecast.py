"""What a list would send in the next 24 hours, under the current settings and rules."""

import math
from collections import Counter
from itertools import chain
from typing import NamedTuple

from crawl_pipeline.diagnostics.simulation import planners_for
from crawl_pipeline.planning.cadence import Cadences
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.settings.groups import PlanSettings
from crawl_pipeline.sources.list_file import LoadedList
from crawl_pipeline.support.clock import DAY_MS
from crawl_pipeline.tick.load import scheduled_items


class Forecast(NamedTuple):
    jobs_per_day: int
    idle_rules: list[str]


def forecast(loaded: LoadedList, settings: PlanSettings, now_ms: int) -> Forecast:
    planners = planners_for(scheduled_items(loaded, settings), settings)
    jobs = _jobs_per_day(planners["live_articles"], now_ms)
    if settings.page_intervals == "learnt":
        from crawl_pipeline.features.learning.budget import Budget

        jobs += Budget(planners["pages"], settings, now_ms).jobs_per_day
    else:
        jobs += _jobs_per_day(planners["pages"], now_ms)
    rules = [r for r in planners["pages"].policy.rules if not r.is_block or r.is_active(now_ms)]
    idle = Cadences([*chain(*loaded.items.values())], 0, rules).unmatched_rules()
    return Forecast(round(jobs), [rule.name for rule in idle])


def _jobs_per_day(planner: Planner, now_ms: int) -> float:
    """Add up each tick's rate. `simulate` plays every job, which takes minutes on a large list."""
    policy = planner.policy
    jobs = per_tick = 0.0
    counted = None
    for tick_ms in range(now_ms, now_ms + DAY_MS, policy.tick_ms):
        if (cadences := planner.cadences.at(tick_ms)) is not counted:
            counted = cadences
            per_tick = sum(
                items / max(1, math.ceil((interval_ms - policy.tolerance_ms) / policy.tick_ms))
                for interval_ms, items in Counter(c.interval_ms for c in cadences).items()
                if interval_ms is not None
            )
        jobs += per_tick
    return jobs
