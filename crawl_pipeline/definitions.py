"""What Dagster loads."""

import dagster as dg

from crawl_pipeline.orchestration.failures import report_dead_runs
from crawl_pipeline.orchestration.jobs import crawl_backfill, crawl_tick, prune_history
from crawl_pipeline.orchestration.metadata import QUEUE_ASSETS
from crawl_pipeline.orchestration.schedules import prune_history_schedule, tick_schedule
from crawl_pipeline.settings import read_variables

__all__ = ["crawl_backfill", "crawl_tick", "crawl_tick_schedule", "defs", "prune_history"]

# An import opens no file. Whatever starts Dagster has put `.env` into the environment.
_variables = read_variables(env_file=False)

crawl_tick_schedule = tick_schedule(_variables)

defs = dg.Definitions(
    assets=list(QUEUE_ASSETS.values()),
    jobs=[crawl_tick, crawl_backfill, prune_history],
    schedules=[crawl_tick_schedule, prune_history_schedule],
    sensors=[report_dead_runs] if "SENTRY_DSN" in _variables else [],
)
