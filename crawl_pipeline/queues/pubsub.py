"""Publishing to Pub/Sub in whole requests.

Google's batching client is several times slower, since it makes a future for each message.
"""

import time
from collections.abc import Sequence

import grpc
from google.api_core import exceptions
from google.api_core.gapic_v1.method import wrap_method
from google.api_core.gapic_v1.routing_header import to_grpc_metadata
from google.pubsub_v1 import PublishRequest

from crawl_pipeline.contracts.items import KINDS, Kind
from crawl_pipeline.queues import Attempt, connection
from crawl_pipeline.queues.connection import (
    ensure_topic,
    explained,
    is_transient,
    open_publisher,
)
from crawl_pipeline.queues.resends import DELAYS_SECONDS, Resends
from crawl_pipeline.settings.groups import QueueSettings
from crawl_pipeline.support.errors import SendingStoppedError

# How gRPC reports that the credentials gave no access token.
_NO_TOKEN = "Getting metadata from plugin failed"


class TokenUnavailableError(exceptions.ServiceUnavailable):
    """With no access token, the request never left this machine."""


# These prove that a request was not accepted, so its jobs do not count in the ledger.
_REFUSALS = (
    TokenUnavailableError,
    exceptions.NotFound,
    exceptions.PermissionDenied,
    exceptions.Unauthenticated,
    exceptions.InvalidArgument,
    exceptions.ResourceExhausted,
    exceptions.FailedPrecondition,
)


class PubSubQueue:
    def __init__(self, settings: QueueSettings, run_id: str | None, resends: Resends) -> None:
        self._resends = resends
        self._settings = settings
        self._attributes = {"run_id": run_id} if run_id else None
        self._client = open_publisher(settings.pubsub)
        # Unlike the client's own method, this passes options on to gRPC.
        self._call = wrap_method(self._client.transport.publish)

    def publish(self, kind: Kind, jobs: Sequence[bytes], attempt: Attempt) -> None:
        request = PublishRequest(topic=self._settings.topic(kind))
        # The bare protobuf message is several times faster than its wrapper.
        add_message = PublishRequest.pb(request).messages.add
        for job in jobs:
            add_message(data=job, attributes=self._attributes)
        with explained(f"publish to the topic {request.topic}"):
            try:
                self._send(request, kind, len(jobs), attempt)
            except exceptions.NotFound:
                if not self._settings.pubsub.pubsub_emulator_host:
                    raise
                # An emulator starts with no topics.
                for each_kind in KINDS:
                    ensure_topic(self._client, self._settings.topic(each_kind))
                self._send(request, kind, len(jobs), attempt)

    def _send(self, request: PublishRequest, kind: Kind, jobs: int, attempt: Attempt) -> None:
        give_up_at = time.monotonic() + connection.DEADLINE_SECONDS
        delays, last_error, repeated = list(DELAYS_SECONDS), None, 0
        while True:
            self._wait_for_connection(give_up_at)
            try:
                with attempt(_REFUSALS):
                    self._resends.count(kind, repeated)
                    self._request(request, give_up_at - time.monotonic())
                return
            except SendingStoppedError:
                # If a pause or the cap forbids a resend, the batch has still failed.
                if last_error:
                    raise last_error from None
                raise
            except exceptions.GoogleAPIError as error:
                has_another_try = delays and time.monotonic() + delays[0] + 1 < give_up_at
                # A batch that certainly did not arrive cannot arrive twice.
                repeated = 0 if isinstance(error, _REFUSALS) else jobs
                if not (is_transient(error) and has_another_try and self._resends.allow(repeated)):
                    raise
                last_error = error
            time.sleep(delays.pop(0))

    def _request(self, request: PublishRequest, timeout: float) -> None:
        metadata = [to_grpc_metadata({"topic": request.topic})]
        try:
            self._call(request, timeout=timeout, wait_for_ready=True, metadata=metadata)
        except exceptions.ServiceUnavailable as error:
            if _NO_TOKEN in error.message:
                raise TokenUnavailableError(error.message) from None  # type: ignore[no-untyped-call]
            raise

    def _wait_for_connection(self, give_up_at: float) -> None:
        """Connect before an attempt is counted, so that an outage does not use up a cap."""
        # The public `channel_ready_future` starts a thread that delays closing by up to 0.2 s.
        channel = self._client.transport.grpc_channel._channel  # type: ignore[attr-defined]
        ready, _ = grpc.ChannelConnectivity.READY.value
        while (state := channel.check_connectivity_state(True)) != ready:
            if (seconds_left := give_up_at - time.monotonic()) <= 0:
                raise exceptions.DeadlineExceeded("no connection could be made")
            channel.watch_connectivity_state(state, time.time() + seconds_left)

    def close(self) -> None:
        self._client.transport.close()
