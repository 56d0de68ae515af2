"""What Dagster loads, and what a team merges into definitions of its own."""

from collections.abc import Mapping

import dagster as dg

from crawl_pipeline.features import Settings, enabled_features
from crawl_pipeline.features.protocol import FailureReporter
from crawl_pipeline.orchestration import assets, jobs
from crawl_pipeline.orchestration.failures import dead_run_sensor
from crawl_pipeline.orchestration.resources import DEFAULT_QUEUES, chosen_queues
from crawl_pipeline.orchestration.schedules import prune_schedule, tick_schedule
from crawl_pipeline.orchestration.scope import Scope
from crawl_pipeline.orchestration.sensors import status_sensor
from crawl_pipeline.orchestration.spend import spend_asset, spend_schedule
from crawl_pipeline.settings import load_usable, read_variables
from crawl_pipeline.tick.health import declared_checks

__all__ = ["build_definitions", "defs"]


def build_definitions(
    *,
    settings: Mapping[str, object] | None = None,
    prefix: str | None = None,
    resources: Mapping[str, object] | None = None,
) -> dg.Definitions:
    """Return the scheduler's jobs, schedules, assets and checks.

    `settings` maps variable names to values, in place of the environment and `.env`. `prefix`
    keeps this set apart from others in one instance. `resources` may hold `queues`: anything with
    `publish(kind, jobs)` and `close()`. A bad prefix or resource raises SettingsError.
    """
    queues = chosen_queues(resources or {})
    scope = Scope(
        prefix, None if settings is None else dict(settings), queues is not DEFAULT_QUEUES
    )
    # An import opens no file. Whatever starts Dagster has put `.env` into the environment.
    given = read_variables(env_file=False) if settings is None else settings
    # A bad setting fails each run, which names it. A location that did not load would be idle.
    usable, _ = load_usable(Settings, given)
    features, is_dev = enabled_features(usable), usable.queue.environment == "dev"

    tick, prune = jobs.tick_job(scope, queues), jobs.prune_job(scope)
    all_jobs = [tick, jobs.backfill_job(scope, queues), prune, *jobs.operators_jobs(scope)]
    schedules = [
        tick_schedule(scope, tick, usable.plan.tick_minutes, is_dev),
        prune_schedule(scope, prune),
        spend_schedule(scope),
    ]
    if usable.learning.discoveries_subscription:
        from crawl_pipeline.orchestration.learning import learning_definitions

        learn, learn_schedule = learning_definitions(scope, is_dev)
        all_jobs.append(learn)
        schedules.append(learn_schedule)
    checks = assets.queue_checks(scope, declared_checks(features, usable.spend.has_cap))
    sensors = [status_sensor(scope, set(checks.check_keys))]
    if any(isinstance(feature, FailureReporter) for feature in features):
        sensors.append(dead_run_sensor(scope, all_jobs))
    return dg.Definitions(
        assets=[*assets.queue_assets(scope, usable.plan.max_tick_age_minutes), spend_asset(scope)],
        asset_checks=[checks],
        jobs=all_jobs,
        schedules=schedules,
        sensors=sensors,
    )


defs = build_definitions()
