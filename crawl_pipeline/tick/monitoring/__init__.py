"""StatsD and Sentry, each off unless set. A failure to report never fails a tick."""

import logging
from collections.abc import Mapping

from crawl_pipeline.contracts.items import Kind
from crawl_pipeline.settings import Settings, load
from crawl_pipeline.settings.monitoring import SentrySettings
from crawl_pipeline.support.errors import ExpectedError
from crawl_pipeline.tick.report import Report

logger = logging.getLogger(__name__)

_KIND_TAGS: dict[Kind, str] = {"pages": "kind:page", "live_articles": "kind:live_article"}
_SENTRY_FLUSH_SECONDS = 2.0


def send_metrics(settings: Settings, report: Report, *, timed: bool) -> list[str]:
    """Return a warning, for the run to show, if they could not be sent."""
    if settings.statsd_host is None:
        return []
    try:
        from datadog.dogstatsd.base import DogStatsd

        statsd = DogStatsd(
            settings.statsd_host,
            settings.statsd_port,
            disable_telemetry=True,
            origin_detection_enabled=False,
        )
        try:
            # The client swallows a failed send, so ask for the socket first.
            statsd.get_socket()
            for kind, tag in _KIND_TAGS.items():
                statsd.increment("crawl.tick.enqueued", report.counts[kind].published, [tag])
            if timed:
                statsd.timing("crawl.tick.duration_ms", round(sum(report.seconds.values()) * 1000))
        finally:
            statsd.close_socket()
    except ImportError:
        return ["STATSD_HOST is set, but the extra `statsd` is not installed."]
    except Exception as error:
        return [f"Metrics were not sent to STATSD_HOST: {error}"]
    return []


def report_failure(
    failure: Exception | str,
    run_id: str | None = None,
    variables: Mapping[str, object] | None = None,
) -> bool:
    """Send a failed run to Sentry. Return whether Sentry is set and the event was handed over."""
    try:
        settings = load(SentrySettings, variables)
        if settings.sentry_dsn is None:
            return False
        import sentry_sdk
        from sentry_sdk.types import Event
        from sentry_sdk.utils import event_from_exception

        # A client of our own leaves the host program's Sentry alone.
        client = sentry_sdk.Client(
            settings.sentry_dsn.get_secret_value(),
            environment=settings.sentry_environment,
            default_integrations=False,
            attach_stacktrace=False,
        )
        if isinstance(failure, (str, ExpectedError)):
            event: Event = {"level": "error", "message": str(failure)}
        else:
            event, _ = event_from_exception(failure, client.options)
            # Local variables can hold secrets, and the client's option for them is not read here.
            for raised in event["exception"]["values"]:
                for frame in raised.get("stacktrace", {}).get("frames", ()):
                    frame.pop("vars", None)
        event["tags"] = {"run_id": run_id} if run_id else {}
        client.capture_event(event)
        client.close(_SENTRY_FLUSH_SECONDS)
    except Exception as error:
        logger.warning("The failure was not reported to Sentry: %s", type(error).__name__)
        return False
    return True


def check_sentry(settings: SentrySettings) -> list[str]:
    """Find out on a good day that a failure could not be reported."""
    if settings.sentry_dsn is None:
        return []
    try:
        from sentry_sdk.utils import Dsn

        Dsn(settings.sentry_dsn.get_secret_value())
    except ImportError:
        return ["SENTRY_DSN is set, but the extra `sentry` is not installed."]
    except ValueError:
        return ["SENTRY_DSN is not a valid DSN, so failed runs are not reported."]
    return []
