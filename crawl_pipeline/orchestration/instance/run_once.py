"""Running `crawl_tick` in this process, as a recorded run."""

import dagster as dg

from crawl_pipeline.orchestration.failures import RunFailed
from crawl_pipeline.orchestration.jobs import tick_job
from crawl_pipeline.orchestration.scope import Scope
from crawl_pipeline.tick.report import Report


def run_recorded_tick(instance: dg.DagsterInstance, **options: object) -> Report:
    """Return the report, which may hold an error, or raise what stopped the run before it."""
    run_config = {
        "ops": {"compute_due_items": {"config": options}},
        "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
    }
    try:
        result = tick_job(Scope()).execute_in_process(run_config, instance)
    except RunFailed as failed:
        if failed.report is None:
            raise failed.error from None
        return failed.report
    except dg.DagsterExecutionInterruptedError:
        raise KeyboardInterrupt from None
    report: Report = result.output_for_node("publish_jobs")
    return report
