"""`run_tick`: the steps of `run.py` for a caller that has no Dagster, and so no copy."""

import logging
import os
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import datetime

from crawl_pipeline.contracts.types import PublisherList
from crawl_pipeline.features import Settings, report_failure
from crawl_pipeline.features.findings import Findings
from crawl_pipeline.features.protocol import Step
from crawl_pipeline.settings import Source, load
from crawl_pipeline.sources.list_file import check_list_or_file
from crawl_pipeline.support.clock import fixed_clock, system_clock
from crawl_pipeline.support.errors import ServiceError, plain_cause
from crawl_pipeline.tick.backends import backends_for_run
from crawl_pipeline.tick.health import failure_problems, record_failure
from crawl_pipeline.tick.load import load_inputs
from crawl_pipeline.tick.options import RunOptions
from crawl_pipeline.tick.run import carry_out, plan_tick

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TickCounts:
    """How many jobs were published."""

    pages: int
    live_articles: int


def run_tick(
    publishers: PublisherList | str | os.PathLike[str],
    *,
    now: datetime | None = None,
    settings: Mapping[str, object] | None = None,
) -> TickCounts:
    """Publish a job for each item that is due, and mark it.

    `publishers` is a list, or the path of its file, which is faster. An aware `now` stands in for
    the clock. `settings` maps variable names to values, in place of the environment and `.env`.
    Raises MessageValidationError, SettingsError or ServiceError.
    """
    clock = system_clock if now is None else fixed_clock(now)
    step: Step = "load"
    backends, report, findings = None, None, Findings()
    with ExitStack() as stack:
        try:
            backends = backends_for_run(load(Settings, settings), clock)
            stack.enter_context(closing(backends))
            inputs = load_inputs(
                backends.settings, lambda _: check_list_or_file(publishers), clock()
            )
            step = "plan"
            plan = plan_tick(inputs, RunOptions(), backends, findings)
            step = "publish"
            report = carry_out(plan, backends, findings)
            for warning in report.warnings:
                logger.warning("%s", warning)
            if report.error:
                raise ServiceError(report.error)
        except Exception as error:
            # A tick that has a report has recorded its own failure.
            if backends and not report:
                problems = failure_problems(plain_cause(error), is_loading=step == "load")
                record_failure(backends, problems)
            report_failure(error, source=Source(settings), step=step)
            raise
    return TickCounts(report.counts["pages"].published, report.counts["live_articles"].published)
