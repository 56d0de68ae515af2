"""A sensor that keeps the UI true when no run starts."""

import time
from collections.abc import Iterator

import dagster as dg

from crawl_pipeline.orchestration.queue_events import health_of_queues, observed
from crawl_pipeline.orchestration.run_tags import reset_inherited_counts
from crawl_pipeline.orchestration.scope import Scope
from crawl_pipeline.support.clock import SECOND_MS, timestamp


def status_sensor(scope: Scope, max_age_minutes: float) -> dg.SensorDefinition:
    @dg.sensor(
        name=scope.name("refresh_status"),
        description="Fails the check on_time when ticks stop, and corrects the tag `sent` of runs "
        "that never started. It launches nothing.",
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        reset_inherited_counts(context.instance, scope)
        events = list(_stopped_ticks(context.instance, scope, max_age_minutes))
        return dg.SensorResult(asset_events=events)

    return sensor


def _stopped_ticks(
    instance: dg.DagsterInstance, scope: Scope, max_age_minutes: float
) -> Iterator[dg.AssetObservation | dg.AssetCheckEvaluation]:
    for queue, health in health_of_queues(instance, scope):
        problem = (
            f"No tick has finished since {timestamp(round(health.tick_at * SECOND_MS))}, which is "
            f"longer ago than HEALTH_MAX_AGE_MINUTES ({max_age_minutes:g}).\n"
            f"Start {scope.name('crawl_tick_schedule')}, or look for skipped, queued or dead runs."
        )
        is_stale = time.time() - health.tick_at > max_age_minutes * 60
        # Report it once: an event that belongs to no run is never pruned.
        if is_stale and health.problems.get("on_time") != problem:
            yield from observed(queue, health, {"on_time": problem}, {"published": 0})
