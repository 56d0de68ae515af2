"""What a list would send in the next 24 hours, under the current settings and rules."""

from itertools import chain
from typing import NamedTuple

from crawl_pipeline.planning.allowance import typical_daily_cap
from crawl_pipeline.planning.cadence import Cadences
from crawl_pipeline.settings.groups import PlanSettings
from crawl_pipeline.sources.list_file import LoadedList
from crawl_pipeline.tick.load import list_inputs


class Forecast(NamedTuple):
    jobs_per_day: int
    # None if no cap is set.
    jobs_per_day_without_cap: int | None
    idle_rules: list[str]


def forecast(loaded: LoadedList, settings: PlanSettings, now_ms: int) -> Forecast:
    inputs = list_inputs(loaded, settings)
    rules = [rule for rule in inputs.rules if not rule.has_ended(now_ms)]
    idle = Cadences([*chain(*loaded.items.values())], 0, rules).unmatched_rules()
    jobs, names = round(inputs.jobs_per_day(now_ms)), [rule.name for rule in idle]
    cap = typical_daily_cap(settings.max_jobs_per_day, settings.max_jobs_per_month, now_ms)
    return Forecast(jobs, None, names) if cap is None else Forecast(min(jobs, cap), jobs, names)
