"""Pulling a subscription's backlog in batches. A batch is acked only after it was handled."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from google.api_core.exceptions import GoogleAPICallError
from google.pubsub_v1 import PullResponse, SubscriberClient

from crawl_pipeline.queues.connection import (
    explained,
    open_subscriber,
    within_deadline,
)
from crawl_pipeline.settings.groups import PubSubSettings
from crawl_pipeline.support.errors import ServiceError

BATCH_MESSAGES = 50_000
BATCH_SECONDS = 20
# How long one pull waits for messages.
WAIT_SECONDS = 5.0
# Pub/Sub may return no messages, or only new ones, while older ones remain. So the backlog counts
# as drained only after this many pulls in a row, over at least this long, had no older message.
QUIET_PULLS, QUIET_SECONDS = 5, 10.0
# This is long enough to gather a batch, wait for the lease and store the batch. It overrides the
# subscription's own ack deadline.
_ACK_DEADLINE_SECONDS = 180
_MESSAGES_PER_REQUEST = 1_000


def drain(
    settings: PubSubSettings,
    subscription: str,
    handle: Callable[[list[bytes]], None],
    max_seconds: float,
) -> bool:
    """Handle the messages published before the call. Return False if the time ran out first."""
    give_up_at = time.monotonic() + max_seconds
    with open_subscriber(settings) as client, explained(f"read the subscription {subscription}"):
        puller = _Puller(client, subscription)
        while True:
            batch: list[Any] = []
            try:
                is_drained = puller.fill(batch)
                handle([received.message.data for received in batch])
            except BaseException:
                # Nack them, so that the next run need not wait for their ack deadline.
                with suppress(ServiceError), explained("nack messages"):
                    puller.set_ack_deadline(batch, 0)
                raise
            for ack_ids in _ack_ids(batch):
                client.acknowledge(subscription=subscription, ack_ids=ack_ids, **within_deadline())
            if is_drained or time.monotonic() >= give_up_at:
                return is_drained


class _Puller:
    def __init__(self, client: SubscriberClient, subscription: str) -> None:
        self._client, self._subscription = client, subscription
        # A busy subscription is never empty, so the backlog is what was published before now.
        self._started_at = time.time()
        self._quiet_pulls, self._quiet_seconds = 0, 0.0

    def fill(self, batch: list[Any]) -> bool:
        """Add messages to `batch`, and return whether the backlog is drained."""
        full_at = time.monotonic() + BATCH_SECONDS
        while len(batch) < BATCH_MESSAGES and (asked_at := time.monotonic()) < full_at:
            pulled = self._pull()
            batch += pulled
            self.set_ack_deadline(pulled, _ACK_DEADLINE_SECONDS)
            if any(each.message.publish_time.seconds <= self._started_at for each in pulled):
                self._quiet_pulls, self._quiet_seconds = 0, 0.0
                continue
            if not pulled:
                # An empty reply may come at once. Do not ask again in a tight loop.
                time.sleep(QUIET_SECONDS / 50)
            self._quiet_pulls += 1
            self._quiet_seconds += time.monotonic() - asked_at
            if self._quiet_pulls >= QUIET_PULLS and self._quiet_seconds >= QUIET_SECONDS:
                return True
        return False

    def set_ack_deadline(self, messages: list[Any], seconds: int) -> None:
        for ack_ids in _ack_ids(messages):
            self._client.modify_ack_deadline(
                subscription=self._subscription,
                ack_ids=ack_ids,
                ack_deadline_seconds=seconds,
                **within_deadline(),
            )

    def _pull(self) -> list[Any]:
        request = {"subscription": self._subscription, "max_messages": _MESSAGES_PER_REQUEST}
        try:
            response = self._client.pull(request, retry=None, timeout=WAIT_SECONDS)
        except GoogleAPICallError:
            # A pull that waits can time out on an empty subscription as well as on a stalled
            # service. Retry without waiting: a healthy service answers that, so an error is real.
            request["return_immediately"] = True
            response = self._client.pull(request, **within_deadline())
        return list(PullResponse.pb(response).received_messages)


def _ack_ids(messages: list[Any]) -> Iterator[list[str]]:
    for start in range(0, len(messages), _MESSAGES_PER_REQUEST):
        yield [each.ack_id for each in messages[start : start + _MESSAGES_PER_REQUEST]]
