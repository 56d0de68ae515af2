"""Sending a run's metrics to StatsD, with DogStatsD's tags."""

from collections.abc import Sequence
from importlib import import_module

from crawl_pipeline.features.monitoring.metrics import Measurement
from crawl_pipeline.features.monitoring.settings import MonitoringSettings


def check(settings: MonitoringSettings) -> list[str]:
    """Return a warning if metrics cannot be sent with this set-up."""
    try:
        import_module("datadog.dogstatsd.base")
    except ImportError:
        return ["STATSD_HOST is set, but the extra `statsd` is not installed."]
    return []


def send(settings: MonitoringSettings, measurements: Sequence[Measurement]) -> list[str]:
    """Return a warning if the metrics could not be sent."""
    try:
        from datadog.dogstatsd.base import DogStatsd

        client = DogStatsd(
            settings.statsd_host,
            settings.statsd_port,
            disable_telemetry=True,
            origin_detection_enabled=False,
        )
        # The client adds DD_SERVICE and DD_ENV itself, and a tag must not have two values.
        taken = {tag.partition(":")[0] for tag in client.constant_tags}
        sender = {name: value for name, value in settings.sender_tags.items() if name not in taken}
        senders = {"counter": client.increment, "gauge": client.gauge, "timer": client.timing}
        try:
            # The client hides errors when it sends, so open the socket first to see them.
            client.get_socket()
            for each in measurements:
                tags = [f"{name}:{value}" for name, value in (each.tags | sender).items()]
                senders[each.metric.type](each.metric.name, each.value, tags)
        finally:
            client.close_socket()
    except Exception as error:
        return [f"Metrics were not sent to STATSD_HOST: {error}"]
    return []
