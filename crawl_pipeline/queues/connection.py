"""Reaching Pub/Sub or its emulator, with a deadline on every call."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import grpc
from google.api_core import exceptions
from google.api_core.retry import Retry, if_exception_type
from google.auth.exceptions import GoogleAuthError
from google.pubsub_v1 import PublisherClient, SubscriberClient
from google.pubsub_v1.services.publisher.transports import PublisherGrpcTransport
from google.pubsub_v1.services.subscriber.transports import SubscriberGrpcTransport

from crawl_pipeline.queues.credentials import find_credentials
from crawl_pipeline.settings.groups import PubSubSettings
from crawl_pipeline.support.errors import ServiceError
from crawl_pipeline.support.wording import printable

# One deadline spans all attempts. A slow request is not cut short and sent again, since the
# first copy may have arrived.
DEADLINE_SECONDS = 18.0

_CHANNEL_OPTIONS = [
    ("grpc.max_send_message_length", -1),
    ("grpc.max_receive_message_length", -1),
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.max_reconnect_backoff_ms", 2_000),
]
is_transient = if_exception_type(
    exceptions.Aborted,
    exceptions.Cancelled,
    exceptions.DeadlineExceeded,
    exceptions.InternalServerError,
    exceptions.ResourceExhausted,
    exceptions.ServiceUnavailable,
    exceptions.Unknown,
)
CREATE_IT = "Create it, or correct the settings that name it."
_ADVICE: tuple[tuple[type[Exception], str], ...] = (
    (exceptions.NotFound, CREATE_IT),
    (exceptions.PermissionDenied, "Check the IAM roles of these credentials."),
    (exceptions.Unauthenticated, "Check the Application Default Credentials."),
    (exceptions.ResourceExhausted, "A quota is used up: check the project's Pub/Sub quotas."),
    (
        exceptions.FailedPrecondition,
        "Check the project's billing, the topic's encryption key, and the regions that it allows.",
    ),
)


def open_publisher(settings: PubSubSettings) -> PublisherClient:
    return PublisherClient(transport=open_transport(PublisherGrpcTransport, settings))


def open_subscriber(settings: PubSubSettings) -> SubscriberClient:
    return SubscriberClient(transport=open_transport(SubscriberGrpcTransport, settings))


def open_transport(transport_class: Any, settings: PubSubSettings) -> Any:
    """Return a transport to Pub/Sub or its emulator.

    Google's clients could build their own, but they read only the process's environment, and would
    miss the settings that come from a file or from the caller.
    """
    if settings.pubsub_emulator_host:
        options = [*_CHANNEL_OPTIONS, ("grpc.enable_http_proxy", 0)]
        channel = grpc.insecure_channel(settings.pubsub_emulator_host, options)
    else:
        channel = transport_class.create_channel(
            "pubsub.googleapis.com:443",
            credentials=find_credentials(settings),
            options=_CHANNEL_OPTIONS,
        )
    return transport_class(channel=channel)


def within_deadline() -> dict[str, Any]:
    """Return `retry` and `timeout` for a call. By default, Google retries for ten minutes."""
    # Stop retrying a little before the deadline. Google's client gives the whole timeout again to
    # an attempt that begins in the last second.
    retry = Retry(is_transient, initial=0.1, maximum=2, timeout=DEADLINE_SECONDS - 1.5)
    return {"retry": retry, "timeout": DEADLINE_SECONDS}


@contextmanager
def explained(action: str) -> Iterator[None]:
    """Turn the client's errors into a ServiceError: "Pub/Sub failed to <action>: ..."."""
    try:
        yield
    except (exceptions.GoogleAPIError, GoogleAuthError) as error:
        cause = error.cause if isinstance(error, exceptions.RetryError) else error
        usual = "Check that it is up and can be reached."
        advice = next((advice for kind, advice in _ADVICE if isinstance(cause, kind)), usual)
        detail = printable(str(getattr(cause, "message", cause)), limit=300).rstrip(".")
        raise ServiceError(
            f"Pub/Sub failed to {action}: {type(cause).__name__}: {detail}. {advice}"
        ) from None


def ensure_topic(publisher: Any, topic: str) -> None:
    with suppress(exceptions.AlreadyExists):
        publisher.create_topic(name=topic, **within_deadline())
