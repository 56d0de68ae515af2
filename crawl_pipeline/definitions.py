"""What Dagster loads, and what a team merges into definitions of its own."""

from collections.abc import Mapping
from typing import cast

import dagster as dg

from crawl_pipeline.orchestration import jobs
from crawl_pipeline.orchestration.failures import dead_run_sensor
from crawl_pipeline.orchestration.metadata import queue_assets
from crawl_pipeline.orchestration.resources import chosen_queues
from crawl_pipeline.orchestration.schedules import prune_schedule, tick_schedule
from crawl_pipeline.orchestration.scope import Scope
from crawl_pipeline.settings import read_variables


def build_definitions(
    *,
    settings: Mapping[str, object] | None = None,
    prefix: str | None = None,
    resources: Mapping[str, object] | None = None,
) -> dg.Definitions:
    """Return the scheduler's jobs, schedules and assets.

    `settings` maps variable names to values, in place of the environment and `.env`. `prefix`
    keeps this set apart from others in one instance. `resources` may hold `queues`: anything with
    `publish(kind, jobs)` and `close()`. A bad prefix or resource raises SettingsError.
    """
    scope = Scope(prefix, None if settings is None else dict(settings))
    queues = chosen_queues(resources or {})
    # An import opens no file. Whatever starts Dagster has put `.env` into the environment.
    given = read_variables(env_file=False) if settings is None else settings
    variables = {name: str(value).strip() for name, value in given.items() if value is not None}

    tick, prune = jobs.tick_job(scope, queues), jobs.prune_job(scope)
    all_jobs = [tick, jobs.backfill_job(scope, queues), prune]
    return dg.Definitions(
        assets=list(queue_assets(scope).values()),
        jobs=all_jobs,
        schedules=[tick_schedule(scope, tick, variables), prune_schedule(scope, prune)],
        sensors=[dead_run_sensor(scope, all_jobs)] if variables.get("SENTRY_DSN") else [],
    )


defs = build_definitions()
crawl_tick, crawl_backfill, prune_history = cast(list[dg.JobDefinition], defs.jobs)[:3]
crawl_tick_schedule = cast(list[dg.ScheduleDefinition], defs.schedules)[0]
