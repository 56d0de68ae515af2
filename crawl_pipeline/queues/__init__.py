"""Where jobs go, and how workers take them."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from crawl_pipeline.contracts.items import KINDS, Kind
from crawl_pipeline.queues.resends import Resends
from crawl_pipeline.settings.groups import QueueSettings
from crawl_pipeline.support.errors import ServiceError
from crawl_pipeline.support.wording import masked

# In the record of a store's owner, this takes the place of a Pub/Sub topic.
OWN_QUEUES = "its own queues"

# The errors which prove that none of an attempt's jobs arrived.
Refusals = tuple[type[Exception], ...]
# Wraps each attempt to send a batch, to count it. It raises a ServiceError to forbid the attempt.
Attempt = Callable[[Refusals], AbstractContextManager[object]]


class JobQueue(Protocol):
    """A queue that a user supplies. Threads may share one."""

    def publish(self, kind: Kind, jobs: Sequence[bytes]) -> None:
        """Return once all the jobs are safely held, or raise a ServiceError within 20 s."""

    def close(self) -> None: ...


class CountedQueue(Protocol):
    """Like a JobQueue, but it reports each attempt, since every one that arrives costs money."""

    def publish(self, kind: Kind, jobs: Sequence[bytes], attempt: Attempt) -> None: ...

    def close(self) -> None: ...


class Destination(Protocol):
    """Where a scheduler's jobs go. Nothing connects until it is opened."""

    description: str
    # The name that the record of the store's owner holds.
    name: str
    # None if the queue is not on Pub/Sub.
    is_emulator: bool | None

    def open(self, run_id: str | None, resends: Resends) -> CountedQueue: ...


class ConfiguredQueue:
    """Pub/Sub or the outbox, as the settings say."""

    def __init__(self, settings: QueueSettings) -> None:
        self._settings = settings
        self.description = describe_queue(settings)
        self.name = "the outbox" if settings.uses_outbox else settings.topic("pages")
        has_emulator = bool(settings.pubsub.pubsub_emulator_host)
        self.is_emulator = None if settings.uses_outbox else has_emulator

    def open(self, run_id: str | None, resends: Resends) -> CountedQueue:
        if self._settings.uses_outbox:
            from crawl_pipeline.queues.outbox import Outbox

            return Outbox(self._settings)

        from crawl_pipeline.queues.pubsub import PubSubQueue

        return PubSubQueue(self._settings, run_id, resends)


class OwnQueue:
    """Counts each call of a user's queue as one attempt, which may have arrived if it fails.

    Any error becomes a ServiceError, so that the run still reports.
    """

    description = "the resource `queues`"
    is_emulator: bool | None = None

    def __init__(self, queue: JobQueue | None, prefix: str | None) -> None:
        """A job that sends nothing has no queue, and uses only the name."""
        self._queue = queue
        self.name = f"{OWN_QUEUES} (prefix {prefix})" if prefix else OWN_QUEUES

    def open(self, run_id: str | None, resends: Resends) -> CountedQueue:
        return self

    def publish(self, kind: Kind, jobs: Sequence[bytes], attempt: Attempt) -> None:
        with attempt(()):
            self._call("publish", kind, jobs)

    def close(self) -> None:
        self._call("close")

    def _call(self, method: str, *arguments: object) -> None:
        try:
            getattr(self._queue, method)(*arguments)
        except Exception as error:
            cause = f"{type(error).__name__}: {masked(str(error))}"
            raise ServiceError(f"The resource `queues` failed to {method}: {cause}") from None


def check_credentials_file(settings: QueueSettings) -> None:
    """With no file named there is nothing to check offline: Google asks the machine's metadata."""
    is_real = not settings.uses_outbox and not settings.pubsub.pubsub_emulator_host
    if is_real and settings.pubsub.google_application_credentials:
        from crawl_pipeline.queues.credentials import find_credentials

        find_credentials(settings.pubsub)


def describe_queue(settings: QueueSettings) -> str:
    if settings.uses_outbox:
        return f"outbox at {settings.outbox_folder}"
    emulator = settings.pubsub.pubsub_emulator_host
    service = f"Pub/Sub emulator at {emulator}" if emulator else "Pub/Sub"
    return f"{service}: {', '.join(settings.topic(kind) for kind in KINDS)}"
