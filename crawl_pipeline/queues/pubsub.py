"""Publishing to Pub/Sub in whole requests: the batching client spends its time on futures."""

from collections.abc import Sequence
from itertools import count

from google.api_core.exceptions import NotFound
from google.api_core.gapic_v1.method import wrap_method
from google.api_core.gapic_v1.routing_header import to_grpc_metadata
from google.pubsub_v1 import PublisherClient, PublishRequest
from google.pubsub_v1.services.publisher.transports import PublisherGrpcTransport

from crawl_pipeline.contracts.items import KINDS, Kind
from crawl_pipeline.queues.connection import (
    ensure_topic,
    explained,
    open_transport,
    within_deadline,
)
from crawl_pipeline.queues.resends import MAX_SENDS_OF_A_BATCH, Resends
from crawl_pipeline.settings.groups import QueueSettings


class PubSubQueue:
    def __init__(self, settings: QueueSettings, run_id: str | None, resends: Resends) -> None:
        self._resends = resends
        self._settings = settings
        self._attributes = {"run_id": run_id} if run_id else None
        self._client = PublisherClient(transport=open_transport(PublisherGrpcTransport, settings))
        # Unlike the client's own method, this passes options on to gRPC.
        self._call = wrap_method(self._client.transport.publish)

    def publish(self, kind: Kind, jobs: Sequence[bytes]) -> None:
        request = PublishRequest(topic=self._settings.topic(kind))
        # The bare protobuf message is several times faster than its wrapper.
        add_message = PublishRequest.pb(request).messages.add
        for job in jobs:
            add_message(data=job, attributes=self._attributes)
        with explained(f"publish to the topic {request.topic}"):
            try:
                self._send(request, kind, len(jobs))
            except NotFound:
                if not self._settings.pubsub_emulator_host:
                    raise
                for each_kind in KINDS:
                    ensure_topic(self._client, self._settings.topic(each_kind))
                self._send(request, kind, len(jobs))

    def _send(self, request: PublishRequest, kind: Kind, jobs: int) -> None:
        sends = count(2)

        def may_resend() -> bool:
            return next(sends) <= MAX_SENDS_OF_A_BATCH and self._resends.allow(kind, jobs)

        # gRPC holds the request until it has a connection, so waiting for one is no resend.
        self._call(
            request,
            wait_for_ready=True,
            metadata=[to_grpc_metadata({"topic": request.topic})],
            **within_deadline(may_resend),
        )

    def close(self) -> None:
        self._client.transport.close()
