"""Publishing to Pub/Sub in whole requests: the batching client spends its time on futures."""

from collections.abc import Sequence

from google.api_core.exceptions import NotFound
from google.pubsub_v1 import PublisherClient, PublishRequest
from google.pubsub_v1.services.publisher.transports import PublisherGrpcTransport

from crawl_pipeline.contracts.items import KINDS, Kind
from crawl_pipeline.queues.connection import (
    ensure_topic,
    explained,
    open_transport,
    within_deadline,
)
from crawl_pipeline.settings.groups import QueueSettings


class PubSubQueue:
    def __init__(self, settings: QueueSettings, run_id: str | None = None) -> None:
        self._settings = settings
        self._attributes = {"run_id": run_id} if run_id else None
        self._client = PublisherClient(transport=open_transport(PublisherGrpcTransport, settings))

    def publish(self, kind: Kind, jobs: Sequence[bytes]) -> None:
        request = PublishRequest(topic=self._settings.topic(kind))
        # The bare protobuf message is several times faster than its wrapper.
        add_message = PublishRequest.pb(request).messages.add
        for job in jobs:
            add_message(data=job, attributes=self._attributes)
        with explained(f"publish to the topic {request.topic}"):
            try:
                self._client.publish(request, **within_deadline())
            except NotFound:
                if not self._settings.pubsub_emulator_host:
                    raise
                for each_kind in KINDS:
                    ensure_topic(self._client, self._settings.topic(each_kind))
                self._client.publish(request, **within_deadline())

    def close(self) -> None:
        self._client.transport.close()
