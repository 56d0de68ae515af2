"""A Pub/Sub server for the real client to talk to. It can be told to fail or stall."""

import itertools
import json
import queue
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
from google import pubsub_v1
from google.protobuf.empty_pb2 import Empty

PublishRequest = pubsub_v1.PublishRequest.pb()
PublishResponse = pubsub_v1.PublishResponse.pb()

PAGES = "projects/local/topics/crawl-article-discovery"
ARTICLES = "projects/local/topics/crawl-article"


class PubSubServer:
    """Set `before` or `after` to a function of (request number, context) to inject a fault."""

    def __init__(self, port=0):
        self.topics = {PAGES, ARTICLES}
        self.may_create_topics = True
        self.before = self.after = lambda number, context: None
        self.requests = []
        self.subscriptions = {}
        self.acked, self.nacked = [], []
        self.released = threading.Event()
        self._backlogs = defaultdict(queue.SimpleQueue)
        self._request_numbers, self._message_ids = itertools.count(1), itertools.count(1)
        self._pool = ThreadPoolExecutor(16)
        self._server = grpc.server(self._pool, options=[("grpc.max_receive_message_length", -1)])
        self._server.add_generic_rpc_handlers(self._handlers())
        # Only a secure channel carries tokens. Local credentials make one with no certificate.
        secure_port = self._server.add_secure_port("127.0.0.1:0", grpc.local_server_credentials())
        self.secure_address = f"127.0.0.1:{secure_port}"
        self.address = f"127.0.0.1:{self._server.add_insecure_port(f'127.0.0.1:{port}')}"

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.released.set()
        self._server.stop(0).wait()
        self._pool.shutdown()

    def messages(self, topic=PAGES):
        return [m for request in self.requests if request.topic == topic for m in request.messages]

    def jobs(self, topic=PAGES):
        return [json.loads(message.data) for message in self.messages(topic)]

    def urls(self, topic=PAGES):
        return [job["url"] for job in self.jobs(topic)]

    def fail_when(self, condition, code=grpc.StatusCode.PERMISSION_DENIED):
        self.before = lambda n, context: condition(n) and context.abort(code, "injected")

    def stall_when(self, condition):
        """Keep the jobs, and give no answer until `released` is set."""
        self.after = lambda n, _: condition(n) and self.released.wait()

    def _publish(self, data, context):
        request, number = PublishRequest.FromString(data), next(self._request_numbers)
        if len(data) > 10_000_000 or not 0 < len(request.messages) <= 1_000:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "past the limits of a request")
        self._require(request.topic in self.topics, context)
        self.before(number, context)
        self.requests.append(request)
        for name, subscription in list(self.subscriptions.items()):
            for message in request.messages if subscription.topic == request.topic else ():
                message.message_id = str(next(self._message_ids))
                self._backlogs[name].put(message)
        self.after(number, context)
        return PublishResponse(message_ids=["1"] * len(request.messages))

    def _create_topic(self, topic, context):
        if self.may_create_topics:
            self.topics.add(topic.name)
        return topic

    def _create_subscription(self, subscription, context):
        self._require(subscription.topic in self.topics, context)
        self.subscriptions[subscription.name] = subscription
        return subscription

    def _delete_subscription(self, request, context):
        self._require(self.subscriptions.pop(request.subscription, None), context)
        return Empty()

    def _acknowledge(self, request, context):
        self.acked += request.ack_ids
        return Empty()

    def _modify_deadline(self, request, context):
        """A nacked message is not sent again, as if it had gone to a dead-letter topic."""
        if request.ack_deadline_seconds == 0:
            self.nacked += request.ack_ids
        return Empty()

    def _streaming_pull(self, requests, context):
        name = next(requests).subscription
        while context.is_active():
            self._require(name in self.subscriptions, context)
            with suppress(queue.Empty):
                message = self._backlogs[name].get(timeout=0.05)
                received = {"ack_id": message.message_id, "message": message}
                yield pubsub_v1.StreamingPullResponse.pb()(received_messages=[received])

    def _require(self, exists, context):
        if not exists:
            context.abort(grpc.StatusCode.NOT_FOUND, "Resource not found")

    def _handlers(self):
        def method(function, request=None, kind=grpc.unary_unary_rpc_method_handler):
            parse = request and request.pb().FromString
            return kind(function, parse, lambda reply: reply.SerializeToString())

        publisher = {
            "Publish": method(self._publish),
            "CreateTopic": method(self._create_topic, pubsub_v1.Topic),
        }
        subscriber = {
            "CreateSubscription": method(self._create_subscription, pubsub_v1.Subscription),
            "DeleteSubscription": method(
                self._delete_subscription, pubsub_v1.DeleteSubscriptionRequest
            ),
            "Acknowledge": method(self._acknowledge, pubsub_v1.AcknowledgeRequest),
            "ModifyAckDeadline": method(self._modify_deadline, pubsub_v1.ModifyAckDeadlineRequest),
            "StreamingPull": method(
                self._streaming_pull,
                pubsub_v1.StreamingPullRequest,
                grpc.stream_stream_rpc_method_handler,
            ),
        }
        return [
            grpc.method_handlers_generic_handler("google.pubsub.v1.Publisher", publisher),
            grpc.method_handlers_generic_handler("google.pubsub.v1.Subscriber", subscriber),
        ]
