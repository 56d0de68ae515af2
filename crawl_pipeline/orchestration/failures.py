"""How a failure reaches the UI, the command line and the features."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import dagster as dg

from crawl_pipeline.features import report_failure
from crawl_pipeline.features.protocol import Step
from crawl_pipeline.orchestration.dagster_internals import tag_run
from crawl_pipeline.orchestration.run_tags import may_send
from crawl_pipeline.orchestration.scope import Scope
from crawl_pipeline.support.errors import ExpectedError, ServiceError
from crawl_pipeline.support.wording import masked
from crawl_pipeline.tick.report import Report

REPORTED_TAG = "crawl_pipeline/reported_to_sentry"

_STEPS: dict[str, Step] = {
    "load_publishers": "load",
    "compute_due_items": "plan",
    "publish_jobs": "publish",
}

Result = TypeVar("Result")


class RunFailed(dg.Failure):
    """An expected error, in the same words that the command prints."""

    def __init__(
        self, error: Exception, report: Report | None = None, metadata: dict[str, Any] | None = None
    ) -> None:
        super().__init__(str(error), metadata, allow_retries=False)
        self.error = error
        self.report = report


def guarded(context: dg.OpExecutionContext, step: Callable[[], Result]) -> Result:
    """Call `step`. Turn an expected error into a plain failure that shows no secret."""
    try:
        return step()
    except ExpectedError as error:
        expected = error
    except MemoryError:
        expected = ServiceError("The run ran out of memory. Give it more, or shorten the list.")
    except Exception as error:
        if masked(str(error)) == str(error):
            _report(context, error)
            raise
        # The error's text quotes a URL's password, and its traceback would put that into the run
        # history.
        expected = ServiceError(f"{type(error).__name__}: {masked(str(error))}")
    # Raise outside the handlers: the UI shows chained errors, and a library's may quote a secret.
    raise failure(context, expected)


def failure(
    context: dg.OpExecutionContext,
    error: Exception,
    report: Report | None = None,
    metadata: dict[str, Any] | None = None,
) -> RunFailed:
    _report(context, error)
    return RunFailed(error, report, metadata)


def _report(context: dg.OpExecutionContext, error: Exception) -> None:
    run_id = context.run.run_id
    step = _STEPS.get(context.op_def.name) if may_send(context.run) else None
    if report_failure(error, run_id, context.resources.scope.source, step=step):
        # Store the run's id, because a retry inherits its parent's tags.
        tag_run(context.instance, run_id, {REPORTED_TAG: run_id})


def dead_run_sensor(scope: Scope, jobs: Sequence[dg.JobDefinition]) -> dg.SensorDefinition:
    @dg.run_failure_sensor(
        name=scope.name("report_dead_runs"),
        description="Reports runs that died or timed out before they could do so.",
        monitored_jobs=jobs,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.RunFailureSensorContext) -> None:
        run = context.dagster_run
        if run.tags.get(REPORTED_TAG) != run.run_id:
            message = f"{run.job_name}: {context.failure_event.message}"
            step: Step | None = "died" if may_send(run) else None
            report_failure(message, run.run_id, scope.source, step=step)

    return sensor
