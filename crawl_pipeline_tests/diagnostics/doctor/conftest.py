import json
from dataclasses import dataclass

import grpc
import pytest
from click.testing import CliRunner
from google import pubsub_v1
from google.iam.v1 import iam_policy_pb2

from crawl_pipeline.cli.doctor import doctor as command
from crawl_pipeline_tests.support.pubsub_server import ARTICLES, PAGES, PubSubServer
from crawl_pipeline_tests.support.samples import article, pages, write_list


@dataclass
class Findings:
    exit_code: int
    checks: list
    output: str

    def status(self, name):
        (status,) = {check["status"] for check in self.checks if check["name"] == name}
        return status

    def said(self, name):
        return "\n".join(check["message"] for check in self.checks if check["name"] == name)

    def named(self, status):
        return {check["name"] for check in self.checks if check["status"] == status}


@pytest.fixture
def doctor():
    write_list(pages(30), [article()])

    def run():
        result = CliRunner().invoke(command, ["--json"], catch_exceptions=False)
        answer = json.loads(result.stdout)
        assert answer["ok"] == (result.exit_code == 0)
        assert not any("\n" in check["message"] for check in answer["checks"])
        return Findings(result.exit_code, answer["checks"], result.output)

    return run


class InspectablePubSub(PubSubServer):
    """Answers look-ups too. `faults` maps a look-up's name to a function of its context."""

    def __init__(self):
        super().__init__()
        self.faults = {}
        self.denied_permissions = set()

    def subscribe(self, name, topic, **fields):
        path = f"projects/local/subscriptions/{name}"
        self.subscriptions[path] = pubsub_v1.Subscription.pb()(name=path, topic=topic, **fields)

    def refuse(self, code, *look_ups):
        self.faults |= dict.fromkeys(look_ups, lambda context: context.abort(code, "injected"))

    def _get_topic(self, request, context):
        self._require(request.topic in self.topics, context)
        return pubsub_v1.Topic.pb()(name=request.topic)

    def _list(self, request, context):
        """One subscription to a page, so that a client must turn them."""
        self._require(request.topic in self.topics, context)
        names = [name for name, s in self.subscriptions.items() if s.topic == request.topic]
        start = int(request.page_token or 0)
        return pubsub_v1.ListTopicSubscriptionsResponse.pb()(
            subscriptions=names[start : start + 1],
            next_page_token=str(start + 1) if names[start + 1 :] else "",
        )

    def _get_subscription(self, request, context):
        self._require(request.subscription in self.subscriptions, context)
        return self.subscriptions[request.subscription]

    def _test_permissions(self, request, context):
        self._require(request.resource in {*self.topics, *self.subscriptions}, context)
        granted = set(request.permissions) - self.denied_permissions
        return iam_policy_pb2.TestIamPermissionsResponse(permissions=granted)

    def _handlers(self):
        def look_up(service, name, answer, request):
            def handle(message, context):
                self.faults.get(name, lambda _: None)(context)
                return answer(message, context).SerializeToString()

            method = grpc.unary_unary_rpc_method_handler(handle, request.FromString)
            return grpc.method_handlers_generic_handler(f"google.{service}", {name: method})

        publisher, subscriber = "pubsub.v1.Publisher", "pubsub.v1.Subscriber"
        listing = pubsub_v1.ListTopicSubscriptionsRequest.pb()
        getting = pubsub_v1.GetSubscriptionRequest.pb()
        testing = iam_policy_pb2.TestIamPermissionsRequest
        return [
            look_up(publisher, "GetTopic", self._get_topic, pubsub_v1.GetTopicRequest.pb()),
            look_up(publisher, "ListTopicSubscriptions", self._list, listing),
            look_up(subscriber, "GetSubscription", self._get_subscription, getting),
            look_up("iam.v1.IAMPolicy", "TestIamPermissions", self._test_permissions, testing),
            *super()._handlers(),
        ]


@pytest.fixture
def pubsub(env):
    """Set up as docs/services.md says."""
    with InspectablePubSub() as server:
        for name, topic in (("pages", PAGES), ("articles", ARTICLES)):
            dead = f"{topic}-dead"
            server.topics.add(dead)
            server.subscribe(f"{name}-dead", dead)
            server.subscribe(name, topic, dead_letter_policy={"dead_letter_topic": dead})
        env(PUBSUB_EMULATOR_HOST=server.address)
        yield server
