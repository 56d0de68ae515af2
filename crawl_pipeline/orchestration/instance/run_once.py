"""Running `crawl_tick` in this process, as a recorded run."""

import io
import sys
from contextlib import redirect_stderr
from pathlib import Path

import dagster as dg

from crawl_pipeline.orchestration.dagster_internals import STORAGE_FAILURE_TEXT
from crawl_pipeline.orchestration.failures import RunFailed
from crawl_pipeline.orchestration.instance.home import history_errors
from crawl_pipeline.orchestration.jobs import tick_job
from crawl_pipeline.orchestration.scope import Scope
from crawl_pipeline.tick.report import Report

_CUT_SHORT = (
    "The tick stopped there. Whatever it had sent is marked, and the next one sends the rest."
)


def run_recorded_tick(instance: dg.DagsterInstance, home: Path, **options: object) -> Report:
    """Return the report, which may hold an error, or raise what stopped the run before it."""
    run_config = {
        "ops": {"compute_due_items": {"config": options}},
        "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
    }
    # Dagster prints each SQL statement that fails. For those, the plain error says enough.
    printed = io.StringIO()
    try:
        with history_errors(home, _CUT_SHORT), redirect_stderr(printed):
            result = tick_job(Scope()).execute_in_process(run_config, instance)
    except RunFailed as failed:
        if failed.report is None:
            raise failed.error from None
        return failed.report
    except dg.DagsterExecutionInterruptedError:
        raise KeyboardInterrupt from None
    finally:
        if STORAGE_FAILURE_TEXT not in printed.getvalue():
            sys.stderr.write(printed.getvalue())
    report: Report = result.output_for_node("publish_jobs")
    return report
