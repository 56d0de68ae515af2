"""Monitoring's part in a tick: it sends the finished report's figures, and any failure."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

from crawl_pipeline.features.inspection import DoctorInputs, Inspector
from crawl_pipeline.features.monitoring import otlp, sentry, statsd
from crawl_pipeline.features.monitoring.metrics import FAILED, Measurement, measure
from crawl_pipeline.features.monitoring.settings import MonitoringSettings
from crawl_pipeline.features.protocol import DeclaredCheck, RunAccess, RunKind, Step
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.support.checks import Check, warning

logger = logging.getLogger(__name__)


class Monitoring(Inspector):
    title = "Monitoring"

    def __init__(self, settings: MonitoringSettings) -> None:
        self._settings = settings
        self.checks: dict[str, DeclaredCheck] = {}
        addresses = {statsd: settings.statsd_host, otlp: settings.otlp_url}
        self._metric_senders = [sender for sender, address in addresses.items() if address]

    def warnings(self, pages: Planner, now_ms: int) -> list[str]:
        return self._unusable_destinations()

    def read_figures(
        self, figures: Mapping[str, Any], kind: RunKind, pages: Planner, run: RunAccess
    ) -> None:
        if not figures["dry_run"]:
            run.findings.warnings += self._send(list(measure(figures, kind)))

    def report_failure(self, error: Exception | str, run_id: str | None, step: Step | None) -> bool:
        settings = self._settings
        tags = {name: value for name, value in {"run_id": run_id, "step": step}.items() if value}
        warnings = self._send([Measurement(FAILED, 1, {"step": step})]) if step else []
        for message in (*warnings, *sentry.send(settings, error, tags)):
            logger.warning("%s", message)
        return bool(settings.sentry_dsn or (step and self._metric_senders))

    def doctor(self, found: DoctorInputs) -> Iterator[Check]:
        for message in self._unusable_destinations():
            yield warning("settings.monitoring", message)

    def _unusable_destinations(self) -> list[str]:
        senders = [*self._metric_senders, sentry]
        return [message for sender in senders for message in sender.check(self._settings)]

    def _send(self, measurements: list[Measurement]) -> list[str]:
        warnings: list[str] = []
        for sender in self._metric_senders:
            warnings += sender.check(self._settings) or sender.send(self._settings, measurements)
        return warnings
