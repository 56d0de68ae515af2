"""What Dagster loads, and what a team merges into definitions of its own."""

import os
from collections.abc import Mapping
from pathlib import Path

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
from crawl_pipeline.settings import Source, load_usable
from crawl_pipeline.tick.health import declared_checks

__all__ = ["build_definitions", "defs"]


def build_definitions(
    *,
    settings: Mapping[str, object] | None = None,
    prefix: str | None = None,
    resources: Mapping[str, object] | None = None,
    env_file: str | os.PathLike[str] | None = None,
) -> dg.Definitions:
    """Return the scheduler's jobs, schedules, assets and checks.

    `env_file` is a file in the format of `.env`, which each run reads again. `settings` maps
    variable names to values, and wins over that file. Either one replaces the environment and
    `.env`. `prefix` keeps this set apart from others in one instance. `resources` may hold
    `queues`: anything with `publish(kind, jobs)` and `close()`. A bad prefix or resource raises
    SettingsError.
    """
    queues = chosen_queues(resources or {})
    source = Source(
        None if settings is None else dict(settings),
        None if env_file is None else Path(env_file).expanduser().absolute(),
    )
    return definitions_of(Scope(prefix, source, queues is not DEFAULT_QUEUES), queues)


def definitions_of(scope: Scope, queues: object = DEFAULT_QUEUES) -> dg.Definitions:
    """What `build_definitions` and the component share. It is not public."""
    source = scope.source
    # Importing this module must open no file, so `.env` is not read here. Whatever starts Dagster
    # has already put it into the environment.
    given = source.read_without_files() if source.is_environment else source.read_what_it_can()
    # Load in spite of a bad setting, so that each run fails and names it. A code location that did
    # not load would start no runs at all.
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
