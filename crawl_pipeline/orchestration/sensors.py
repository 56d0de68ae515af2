"""A sensor that keeps the checks in the UI up to date while no run starts."""

from collections.abc import Iterator

import dagster as dg

from crawl_pipeline.orchestration.assets import current_problems, evaluation, queue_key
from crawl_pipeline.orchestration.dagster_internals import AssetCheckEvaluation, shown_result
from crawl_pipeline.orchestration.run_tags import reset_inherited_counts
from crawl_pipeline.orchestration.scope import Scope


def status_sensor(scope: Scope, declared: set[dg.AssetCheckKey]) -> dg.SensorDefinition:
    @dg.sensor(
        name=scope.name("refresh_status"),
        description="Keeps the checks current while no run starts. For example, it fails on_time "
        "when ticks stop. It also corrects the tag `sent` of runs that never started. It launches "
        "nothing.",
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        reset_inherited_counts(context.instance, scope)
        events = _problems_not_shown(context.instance, scope, declared)
        return dg.SensorResult(asset_events=list(events))

    return sensor


def _problems_not_shown(
    instance: dg.DagsterInstance, scope: Scope, declared: set[dg.AssetCheckKey]
) -> Iterator[dg.AssetObservation | AssetCheckEvaluation]:
    """Report each problem only once, since an event that belongs to no run is never pruned."""
    for problem in current_problems(scope):
        key = dg.AssetCheckKey(queue_key(scope, problem.queue), problem.check)
        if key not in declared:
            continue
        wanted, shown = evaluation(scope, key, [problem]), shown_result(instance, key)
        if shown and shown.metadata == wanted.metadata:
            continue
        if problem.check == "on_time" and problem.severity == "standstill":
            yield dg.AssetObservation(key.asset_key, metadata={"published": 0})
        yield wanted
