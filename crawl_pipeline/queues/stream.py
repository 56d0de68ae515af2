"""A streaming pull that reports its failures, and reconnects until it is stopped."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import grpc
from google.api_core.exceptions import from_grpc_status
from google.cloud import pubsub_v1
from google.cloud.pubsub_v1.subscriber.scheduler import ThreadScheduler
from google.pubsub_v1.services.subscriber.transports import SubscriberGrpcTransport

from crawl_pipeline.queues.connection import explained, open_transport
from crawl_pipeline.settings.groups import PubSubSettings
from crawl_pipeline.support.errors import ServiceError

REOPEN_AFTER_SECONDS = 10.0
# A stream that ends within this time counts as refused. The error code cannot tell us that, since
# Pub/Sub also ends healthy streams with UNAVAILABLE, though only after a minute or more.
REFUSED_WITHIN_SECONDS = 30.0
_REFUSALS_TO_REPORT = 3
_REPORT_EVERY_SECONDS = 5.0
_POLL_SECONDS = 0.1


class _Client(pubsub_v1.SubscriberClient):  # type: ignore[misc]
    """Counts consecutive streams that end at once. Google's client retries those silently."""

    refusals = 0
    last_refusal: Exception | None = None
    _call: Any = None

    def forget_refusals(self) -> None:
        self.refusals, self.last_refusal = 0, None

    def end_stream(self) -> None:
        if self._call is not None:
            self._call.cancel()
        self.forget_refusals()

    def streaming_pull(self, *args: Any, **kwargs: Any) -> Any:
        # After an instant refusal, Google's client may open two streams and read only the second.
        if self._call is not None and self._call.is_active():
            return self._call
        opened_at = time.monotonic()
        call = self._call = super().streaming_pull(*args, **kwargs)

        def on_end() -> None:
            is_brief = time.monotonic() - opened_at < REFUSED_WITHIN_SECONDS
            self.refusals = self.refusals + 1 if is_brief else 0
            if self.refusals >= _REFUSALS_TO_REPORT and call.code() != grpc.StatusCode.CANCELLED:
                self.last_refusal = from_grpc_status(call.code(), call.details())

        if not call.add_callback(on_end):
            on_end()
        return call


@dataclass(eq=False, repr=False)
class Stream:
    """A running subscription. It starts in a thread of its own as soon as it is created."""

    _settings: PubSubSettings
    _subscription: str
    _receive: Callable[[Any], None]
    _on_break: Callable[[Exception], None]
    _max_messages: int

    def __post_init__(self) -> None:
        self._transport = open_transport(SubscriberGrpcTransport, self._settings)
        self._client = _Client(transport=self._transport)
        self._unreachable = threading.Event()
        self._stopping = threading.Event()
        self._stopped = threading.Event()
        self._own_threads = threading.local()
        threading.Thread(target=self._supervise, name="stream", daemon=True).start()

    def stop(self) -> None:
        """Take no more messages, and wait for running handlers. It may be called again."""
        self._stopping.set()
        # Do not wait when called from a handler or from on_error. The stream stops only after they
        # return, so that would be a deadlock.
        if not hasattr(self._own_threads, "is_ours"):
            self.wait()

    def wait(self, timeout: float | None = None) -> bool:
        """Block until it has stopped, or for `timeout` seconds. Return whether it has stopped."""
        if timeout is None and hasattr(self._own_threads, "is_ours"):
            raise RuntimeError("a handler or on_error cannot wait for its own subscription")
        give_up_at = time.monotonic() + (math.inf if timeout is None else timeout)
        # Poll instead of waiting on the event, which would take its lock. That way Ctrl-C gets
        # through, and a signal handler can safely call stop().
        while self.is_alive() and (left := give_up_at - time.monotonic()) > 0:
            time.sleep(min(left, _POLL_SECONDS))
        return not self.is_alive()

    def is_alive(self) -> bool:
        """Return True until it has stopped, even while it reconnects."""
        return not self._stopped.is_set()

    def _mark_own_thread(self) -> None:
        self._own_threads.is_ours = True

    def _supervise(self) -> None:
        self._mark_own_thread()
        try:
            self._transport.grpc_channel.subscribe(self._on_connectivity)
            while not self._stopping.is_set():
                with self._reported():
                    self._pull()
                self._stopping.wait(REOPEN_AFTER_SECONDS)
            self._transport.grpc_channel.unsubscribe(self._on_connectivity)
            self._client.close()
        finally:
            self._stopped.set()

    @contextmanager
    def _reported(self) -> Iterator[None]:
        try:
            with explained(f"read the subscription {self._subscription}"):
                yield
        except Exception as error:
            self._on_break(error)

    def _pull(self) -> None:
        self._client.end_stream()
        handlers = ThreadPoolExecutor(self._max_messages, "handler", self._mark_own_thread)
        pull = self._client.subscribe(
            self._subscription,
            self._on_message,
            flow_control=pubsub_v1.types.FlowControl(max_messages=self._max_messages),
            scheduler=ThreadScheduler(handlers),
            await_callbacks_on_shutdown=True,
        )
        was_unreachable, quiet_until = False, 0.0
        while not pull.done() and not self._stopping.wait(_POLL_SECONDS):
            # Google's client reconnects silently for ever, so report an outage here.
            is_unreachable = self._unreachable.is_set()
            if is_unreachable and not was_unreachable:
                self._on_break(ServiceError(f"Pub/Sub cannot be reached for {self._subscription}"))
            was_unreachable = is_unreachable
            if is_unreachable:
                self._client.forget_refusals()
            elif refusal := self._client.last_refusal:
                self._client.last_refusal = None
                if time.monotonic() >= quiet_until:
                    quiet_until = time.monotonic() + _REPORT_EVERY_SECONDS
                    with self._reported():
                        raise refusal
        pull.cancel()
        pull.result()

    def _on_message(self, message: Any) -> None:
        self._client.forget_refusals()
        self._receive(message)

    def _on_connectivity(self, state: grpc.ChannelConnectivity) -> None:
        if state is grpc.ChannelConnectivity.TRANSIENT_FAILURE:
            self._unreachable.set()
        elif state is grpc.ChannelConnectivity.READY:
            self._unreachable.clear()
