"""The Pub/Sub test server, with the pull of a batch, and redelivery of what is nacked."""

import json

import grpc
from google import pubsub_v1

from crawl_pipeline_tests.support.pubsub_server import PubSubServer

DISCOVERIES = "projects/local/subscriptions/discoveries"


class PullServer(PubSubServer):
    """Set `on_pull` to a function of the context, to inject a fault or to publish."""

    def __init__(self):
        super().__init__()
        self.waiting, self.delivered = [], []
        self.on_pull = lambda context: None
        self.waits_when_empty = False

    def offer(self, events, published_at=0):
        for event in events:
            data = event if isinstance(event, bytes) else json.dumps(event).encode()
            self.waiting.append({"data": data, "publish_time": {"seconds": int(published_at)}})

    def _pull(self, request, context):
        self._require(request.subscription == DISCOVERIES, context)
        self.on_pull(context)
        while self.nacked:
            self.waiting.append(self.delivered[int(self.nacked.pop())])
        if self.waits_when_empty and not self.waiting and not request.return_immediately:
            self.released.wait()
        response = pubsub_v1.PullResponse.pb()()
        for message in self.waiting[: request.max_messages]:
            response.received_messages.add(ack_id=str(len(self.delivered)), message=message)
            self.delivered.append(message)
        del self.waiting[: request.max_messages]
        return response

    def _handlers(self):
        pull = grpc.unary_unary_rpc_method_handler(
            self._pull, pubsub_v1.PullRequest.pb().FromString, lambda r: r.SerializeToString()
        )
        ours = grpc.method_handlers_generic_handler("google.pubsub.v1.Subscriber", {"Pull": pull})
        return [ours, *super()._handlers()]
