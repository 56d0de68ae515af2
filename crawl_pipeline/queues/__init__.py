"""Where jobs go, and how workers take them."""

from collections.abc import Sequence
from typing import Protocol

from crawl_pipeline.contracts.items import KINDS, Kind
from crawl_pipeline.queues.resends import Resends
from crawl_pipeline.settings.groups import QueueSettings


class JobQueue(Protocol):
    """Threads may share one."""

    def publish(self, kind: Kind, jobs: Sequence[bytes]) -> None:
        """Return once all the jobs are safely held, or raise a ServiceError within 20 s."""

    def close(self) -> None: ...


def open_queue(settings: QueueSettings, run_id: str | None, resends: Resends) -> JobQueue:
    if settings.uses_outbox:
        from crawl_pipeline.queues.outbox import Outbox

        return Outbox(settings)

    from crawl_pipeline.queues.pubsub import PubSubQueue

    return PubSubQueue(settings, run_id, resends)


def check_credentials_file(settings: QueueSettings) -> None:
    """With no file named there is nothing to check offline: Google asks the machine's metadata."""
    is_real = not settings.uses_outbox and not settings.pubsub_emulator_host
    if is_real and settings.google_application_credentials:
        from crawl_pipeline.queues.credentials import find_credentials

        find_credentials(settings)


def describe_queue(settings: QueueSettings) -> str:
    if settings.uses_outbox:
        return f"outbox at {settings.outbox_folder}"
    emulator = settings.pubsub_emulator_host
    service = f"Pub/Sub emulator at {emulator}" if emulator else "Pub/Sub"
    return f"{service}: {', '.join(settings.topic(kind) for kind in KINDS)}"
