"""Following the topics through temporary subscriptions, which take no job from the workers."""

import queue
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from google.api_core.exceptions import AlreadyExists, NotFound

from crawl_pipeline.contracts.items import KINDS, Kind
from crawl_pipeline.queues.connection import (
    ensure_topic,
    explained,
    open_publisher,
    open_subscriber,
    within_deadline,
)
from crawl_pipeline.queues.stream import Stream
from crawl_pipeline.settings.groups import PubSubSettings, QueueSettings

TAIL_PREFIX = "crawl-pipeline-tail-"
_MAX_MESSAGES = 50
# A `tail` that is killed leaves its subscriptions behind, so make them expire. These are the
# shortest times that Pub/Sub allows.
_EXPIRY = {
    "expiration_policy": {"ttl": {"seconds": 24 * 60 * 60}},
    "message_retention_duration": {"seconds": 10 * 60},
}


@contextmanager
def follow(settings: QueueSettings) -> Iterator[Iterator[tuple[Kind, bytes]]]:
    """Provide an endless iterator over the jobs that are published from now on."""
    arrivals: queue.SimpleQueue[tuple[Kind, Any] | Exception] = queue.SimpleQueue()

    def arrive(kind: Kind, message: Any) -> None:
        arrivals.put((kind, message))

    def jobs() -> Iterator[tuple[Kind, bytes]]:
        while True:
            try:
                # A wait with no timeout can sleep through Ctrl-C when other threads run.
                arrival = arrivals.get(timeout=0.2)
            except queue.Empty:
                continue
            if isinstance(arrival, Exception):
                raise arrival
            kind, message = arrival
            # Ack only here, so that flow control slows the stream down for a slow reader.
            message.ack()
            yield kind, message.data

    with ExitStack() as stack:
        for kind in KINDS:
            path = stack.enter_context(
                _temporary_subscription(settings.pubsub, settings.topic(kind))
            )
            stream = Stream(
                settings.pubsub, path, partial(arrive, kind), arrivals.put, _MAX_MESSAGES
            )
            stack.callback(stream.stop)
        yield jobs()


@contextmanager
def _temporary_subscription(settings: PubSubSettings, topic: str) -> Iterator[str]:
    path = f"projects/{settings.project}/subscriptions/{TAIL_PREFIX}{uuid.uuid4().hex}"
    with open_subscriber(settings) as client:
        with explained(f"subscribe to the topic {topic}"), suppress(AlreadyExists):
            if settings.pubsub_emulator_host:
                with open_publisher(settings) as publisher:
                    ensure_topic(publisher, topic)
            client.create_subscription(
                {"name": path, "topic": topic, **_EXPIRY}, **within_deadline()
            )
        try:
            yield path
        finally:
            with explained(f"delete the subscription {path}"), suppress(NotFound):
                client.delete_subscription(subscription=path, **within_deadline())
