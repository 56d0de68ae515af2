"""Pulling a subscription's backlog in batches, which are acked once they have been dealt with."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from google.api_core.exceptions import DeadlineExceeded
from google.api_core.retry import Retry
from google.pubsub_v1 import PullResponse, SubscriberClient
from google.pubsub_v1.services.subscriber.transports import SubscriberGrpcTransport

from crawl_pipeline.queues.connection import explained, open_transport, within_deadline
from crawl_pipeline.settings.groups import PubSubSettings
from crawl_pipeline.support.errors import ServiceError

BATCH_MESSAGES = 50_000
BATCH_SECONDS = 20
# A pull of an empty subscription may wait for as long as it is allowed.
EMPTY_AFTER_SECONDS = 5.0
# A batch is gathered, waits for a lease and is stored within this, whatever the subscription says.
_ACK_DEADLINE_SECONDS = 180
_MESSAGES_A_REQUEST = 1_000


def drain(
    settings: PubSubSettings,
    subscription: str,
    handle: Callable[[list[bytes]], None],
    max_seconds: float,
) -> bool:
    """Handle what was published before the call. Return False if the time ran out first."""
    give_up_at = time.monotonic() + max_seconds
    with (
        SubscriberClient(transport=open_transport(SubscriberGrpcTransport, settings)) as client,
        explained(f"read the subscription {subscription}"),
    ):
        puller = _Puller(client, subscription)
        while True:
            held: list[Any] = []
            try:
                is_drained = puller.fill(held)
                handle([received.message.data for received in held])
            except BaseException:
                # They come again in any case, but this way the next run has them.
                with suppress(ServiceError), explained("take messages back"):
                    puller.set_deadline(held, 0)
                raise
            for ack_ids in _ack_ids(held):
                client.acknowledge(subscription=subscription, ack_ids=ack_ids, **within_deadline())
            if is_drained or time.monotonic() >= give_up_at:
                return is_drained


class _Puller:
    def __init__(self, client: SubscriberClient, subscription: str) -> None:
        self._client, self._subscription = client, subscription
        self._started_at = time.time()

    def fill(self, held: list[Any]) -> bool:
        """Add a batch to `held`, and return whether that was the end of the backlog."""
        full_at = time.monotonic() + BATCH_SECONDS
        while len(held) < BATCH_MESSAGES and time.monotonic() < full_at:
            pulled = self._pull()
            held += pulled
            self.set_deadline(pulled, _ACK_DEADLINE_SECONDS)
            # A busy subscription is never empty.
            if all(each.message.publish_time.seconds > self._started_at for each in pulled):
                return True
        return False

    def set_deadline(self, messages: list[Any], seconds: int) -> None:
        for ack_ids in _ack_ids(messages):
            self._client.modify_ack_deadline(
                subscription=self._subscription,
                ack_ids=ack_ids,
                ack_deadline_seconds=seconds,
                **within_deadline(),
            )

    def _pull(self) -> list[Any]:
        try:
            response = self._client.pull(
                subscription=self._subscription,
                max_messages=_MESSAGES_A_REQUEST,
                retry=Retry(initial=0.1, maximum=1, timeout=EMPTY_AFTER_SECONDS),
                timeout=EMPTY_AFTER_SECONDS,
            )
        except DeadlineExceeded:
            return []
        return list(PullResponse.pb(response).received_messages)


def _ack_ids(messages: list[Any]) -> Iterator[list[str]]:
    for start in range(0, len(messages), _MESSAGES_A_REQUEST):
        yield [each.ack_id for each in messages[start : start + _MESSAGES_A_REQUEST]]
