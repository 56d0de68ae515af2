"""A streaming pull that says when it breaks, and opens again until it is stopped."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from google.cloud import pubsub_v1
from google.cloud.pubsub_v1.subscriber.scheduler import ThreadScheduler
from google.pubsub_v1.services.subscriber.transports import SubscriberGrpcTransport

from crawl_pipeline.queues.connection import explained, open_transport
from crawl_pipeline.settings.groups import PubSubSettings
from crawl_pipeline.support.errors import ServiceError

REOPEN_AFTER_SECONDS = 10.0
_POLL_SECONDS = 0.1


class Stream:
    def __init__(
        self,
        settings: PubSubSettings,
        subscription: str,
        receive: Callable[[Any], None],
        on_break: Callable[[Exception], None],
        max_messages: int,
    ) -> None:
        self._subscription = subscription
        self._receive = receive
        self._on_break = on_break
        self._max_messages = max_messages
        self._transport = open_transport(SubscriberGrpcTransport, settings)
        self._client = pubsub_v1.SubscriberClient(transport=self._transport)
        self._unreachable = threading.Event()
        self._stopping = threading.Event()
        self._own_threads = threading.local()
        self._supervisor = threading.Thread(target=self._supervise, name="stream", daemon=True)
        self._supervisor.start()

    def stop(self) -> None:
        self._stopping.set()
        # A handler or on_error that waited here would wait for itself.
        if not hasattr(self._own_threads, "is_ours"):
            self._supervisor.join()

    def _claim_thread(self) -> None:
        self._own_threads.is_ours = True

    def _supervise(self) -> None:
        self._claim_thread()
        self._transport.grpc_channel.subscribe(self._on_connectivity)
        while not self._stopping.is_set():
            try:
                with explained(f"read the subscription {self._subscription}"):
                    self._pull()
            except Exception as error:
                self._on_break(error)
            self._stopping.wait(REOPEN_AFTER_SECONDS)
        self._transport.grpc_channel.unsubscribe(self._on_connectivity)
        self._client.close()

    def _pull(self) -> None:
        handlers = ThreadPoolExecutor(self._max_messages, "handler", self._claim_thread)
        pull = self._client.subscribe(
            self._subscription,
            self._receive,
            flow_control=pubsub_v1.types.FlowControl(max_messages=self._max_messages),
            scheduler=ThreadScheduler(handlers),
            await_callbacks_on_shutdown=True,
        )
        was_unreachable = False
        while not pull.done() and not self._stopping.wait(_POLL_SECONDS):
            # Google's client reconnects for ever in silence, so an outage is told from here.
            is_unreachable = self._unreachable.is_set()
            if is_unreachable and not was_unreachable:
                self._on_break(ServiceError(f"Pub/Sub cannot be reached for {self._subscription}"))
            was_unreachable = is_unreachable
        pull.cancel()
        pull.result()

    def _on_connectivity(self, state: grpc.ChannelConnectivity) -> None:
        if state is grpc.ChannelConnectivity.TRANSIENT_FAILURE:
            self._unreachable.set()
        elif state is grpc.ChannelConnectivity.READY:
            self._unreachable.clear()
