"""Receives jobs for a worker. Each is validated, so a handler never sees a malformed one."""

import inspect
import json
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeVar

from crawl_pipeline.settings import load
from crawl_pipeline.settings.groups import PubSubSettings
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.wording import masked

if TYPE_CHECKING:
    from google.cloud.pubsub_v1.subscriber.message import Message

    from crawl_pipeline.queues.stream import Stream

logger = logging.getLogger(__name__)

_NOT_ASYNC = "handler must not be async: nothing awaits it, so its work would not be done"

Job = TypeVar("Job")
ErrorKind = Literal["parse-error", "validation-error", "handler-error", "stream-error"]
ErrorHandler = Callable[[BaseException, ErrorKind, str | None], object]


def subscribe(
    subscription: str,
    handler: Callable[[Job], object],
    *,
    validate: Callable[[Any], Job],
    on_error: ErrorHandler | None = None,
    max_messages: int = 10,
) -> "Stream":
    """Call `handler(message)` for each valid message, in up to `max_messages` threads.

    A message is acked once the handler returns. On any failure it is nacked, and
    `on_error(error, kind, message_id)` is called; the default logs it. A broken stream is
    reported with no message id, and is opened again until `stop()`.
    """
    if inspect.iscoroutinefunction(handler):
        raise TypeError(_NOT_ASYNC)
    if max_messages < 1:
        raise ValueError("max_messages must be at least 1")
    settings = load(PubSubSettings)
    path = _subscription_path(subscription, settings)
    handle_error = _log_error if on_error is None else on_error

    def report(error: BaseException, kind: ErrorKind, message_id: str | None = None) -> None:
        try:
            handle_error(error, kind, message_id)
        except BaseException:
            logger.exception("on_error raised while reporting a %s (message %s)", kind, message_id)

    def receive(message: "Message") -> None:
        kind: ErrorKind = "parse-error"
        try:
            value = parse_job(message.data)
            kind = "validation-error"
            job = validate(value)
            kind = "handler-error"
            if inspect.isawaitable(handler(job)):
                raise TypeError(_NOT_ASYNC)
        # Catch SystemExit too. Handlers run in their own threads, so it would not end the process,
        # but it would end the stream.
        except BaseException as error:
            message.nack()
            report(error, kind, message.message_id)
        else:
            message.ack()

    from crawl_pipeline.queues.stream import Stream

    return Stream(settings, path, receive, lambda e: report(e, "stream-error"), max_messages)


def parse_job(data: bytes) -> object:
    """Parse strict UTF-8 JSON, or raise ValueError."""
    try:
        return json.loads(data.decode(), parse_constant=_refuse_constant)
    except RecursionError:
        raise ValueError("the JSON is nested too deep") from None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def _subscription_path(subscription: str, settings: PubSubSettings) -> str:
    if subscription.startswith("projects/"):
        return subscription
    if not settings.project:
        raise SettingsError(
            "subscribe needs Pub/Sub or its emulator, and neither is set. In local mode jobs go "
            "to files, which only `crawl-pipeline tail` follows.\n"
            "For the emulator, run `gcloud beta emulators pubsub start --host-port=localhost:8085`"
            ", and set PUBSUB_EMULATOR_HOST=localhost:8085 for the worker and the scheduler.\n"
            "For Pub/Sub, set PROJECT_ID, or give the whole path: "
            f"projects/PROJECT/subscriptions/{subscription}"
        )
    return f"projects/{settings.project}/subscriptions/{subscription}"


def _log_error(error: BaseException, kind: ErrorKind, message_id: str | None) -> None:
    place = f" in message {message_id}" if message_id else ""
    # Use repr() for a SystemExit, whose text is a bare number, and for a CancelledError, which has
    # no text.
    text = masked(str(error) if isinstance(error, Exception) else repr(error))
    logger.error("%s%s: %s", kind, place, text, exc_info=error if kind == "handler-error" else None)
