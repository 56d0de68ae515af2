"""Reporting failed runs to Sentry."""

import json
from importlib.metadata import version

from crawl_pipeline.features.monitoring.settings import MonitoringSettings
from crawl_pipeline.support.errors import ExpectedError
from crawl_pipeline.support.wording import masked

_FLUSH_SECONDS = 2.0


def check(settings: MonitoringSettings) -> list[str]:
    """Warn of a bad setup now, before there is a failure to report."""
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


def send(settings: MonitoringSettings, failure: Exception | str, tags: dict[str, str]) -> list[str]:
    """Return a warning if the failure could not be passed to Sentry's client."""
    if settings.sentry_dsn is None:
        return []
    try:
        import sentry_sdk
        from sentry_sdk.types import Event
        from sentry_sdk.utils import event_from_exception

        # Use our own client, so that the host program's Sentry setup is not changed.
        client = sentry_sdk.Client(
            settings.sentry_dsn.get_secret_value(),
            environment=settings.environment,
            release=settings.sentry_release or f"crawl-pipeline@{version('crawl-pipeline')}",
            default_integrations=False,
            attach_stacktrace=False,
            # An unexpected error can quote a URL with its password.
            before_send=lambda event, _: json.loads(masked(json.dumps(event))),
        )
        if isinstance(failure, (str, ExpectedError)):
            event: Event = {"level": "error", "message": str(failure)}
        else:
            event, _ = event_from_exception(failure, client.options)
            # Local variables can hold secrets, and this function ignores include_local_variables.
            for raised in event["exception"]["values"]:
                for frame in raised.get("stacktrace", {}).get("frames", ()):
                    frame.pop("vars", None)
        event["tags"] = settings.sender_tags | tags
        client.capture_event(event)
        client.close(_FLUSH_SECONDS)
    except Exception as error:
        return [f"The failure was not reported to Sentry: {type(error).__name__}"]
    return []
