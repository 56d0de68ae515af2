"""StatsD, OTLP and Sentry, each off unless set. A failure to report never fails a tick."""

import logging
from collections.abc import Mapping
from typing import Literal

from crawl_pipeline.features.monitoring import otlp, sentry, statsd
from crawl_pipeline.features.monitoring.metrics import FAILED, Measurement, measure
from crawl_pipeline.settings import load, read_variables
from crawl_pipeline.settings.monitoring import MonitoringSettings
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.tick.plan import RunOptions
from crawl_pipeline.tick.report import Report

logger = logging.getLogger(__name__)

# "died" is for a run that was killed or timed out, and could not say where it was.
Step = Literal["load", "plan", "publish", "died"]


def is_on(variables: Mapping[str, object] | None = None) -> bool:
    settings = _readable_settings(variables)
    return bool(settings.sentry_dsn) or _has_metrics(settings)


def check_settings(settings: MonitoringSettings) -> list[str]:
    """Return a warning for each destination that cannot work as set. Nothing is sent."""
    return [*statsd.check(settings), *otlp.check(settings), *sentry.check(settings)]


def report_run(settings: MonitoringSettings, report: Report, options: RunOptions) -> list[str]:
    """Send the metrics of a run that got as far as publishing. Return warnings for it to show."""
    warnings = _send(settings, [*measure(report, options)]) if _has_metrics(settings) else []
    return [*warnings, *sentry.check(settings)]


def report_failure(
    failure: Exception | str,
    run_id: str | None = None,
    variables: Mapping[str, object] | None = None,
    *,
    step: Step | None = None,
) -> bool:
    """Tell Sentry of a failed run and, given its step, count it as a failed tick.

    Return whether it had anywhere to go, and so must not be reported again.
    """
    settings = _readable_settings(variables)
    tags = {name: value for name, value in {"run_id": run_id, "step": step}.items() if value}
    warnings = _send(settings, [Measurement(FAILED, 1, {"step": step})]) if step else []
    for warning in (*warnings, *sentry.send(settings, failure, tags)):
        logger.warning("%s", warning)
    return bool(settings.sentry_dsn or (step and _has_metrics(settings)))


def _has_metrics(settings: MonitoringSettings) -> bool:
    return bool(settings.statsd_host or settings.otlp_url)


def _send(settings: MonitoringSettings, measurements: list[Measurement]) -> list[str]:
    return [*statsd.send(settings, measurements), *otlp.send(settings, measurements)]


def _readable_settings(variables: Mapping[str, object] | None) -> MonitoringSettings:
    """The failure may be a bad setting, or a broken `.env`. What can be read still serves."""
    if variables is None:
        try:
            variables = read_variables()
        except SettingsError:
            variables = read_variables(env_file=False)
    try:
        return load(MonitoringSettings, variables)
    except SettingsError:
        # Only StatsD's can be refused.
        return load(MonitoringSettings, {**variables, "STATSD_HOST": None, "STATSD_PORT": None})
