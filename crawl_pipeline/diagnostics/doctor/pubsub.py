"""Checks of Pub/Sub. They only look things up: nothing is published, pulled or created."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from google.api_core import exceptions
from google.api_core.retry import Retry, if_exception_type
from google.auth.exceptions import GoogleAuthError
from google.auth.transport.requests import Request

from crawl_pipeline.contracts.items import KINDS, Kind
from crawl_pipeline.features.inspection import Subscription
from crawl_pipeline.queues.connection import CREATE_IT, explained, open_publisher, open_subscriber
from crawl_pipeline.queues.credentials import find_credentials
from crawl_pipeline.queues.follow_pubsub import TAIL_PREFIX
from crawl_pipeline.settings.fields import is_valid_topic
from crawl_pipeline.settings.groups import PubSubSettings, QueueSettings
from crawl_pipeline.support.checks import Check, failed, failed_with, ok, unchecked, warning
from crawl_pipeline.support.errors import ExpectedError, ServiceError
from crawl_pipeline.support.wording import printable

LOOK_UP_SECONDS = 6.0

_EXPORTS = {
    "bigquery_config": "BigQuery",
    "cloud_storage_config": "Cloud Storage",
    "bigtable_config": "Bigtable",
}
_RIGHTS = {
    "publish to": ("pubsub.topics.publish", "roles/pubsub.publisher"),
    "pull from": ("pubsub.subscriptions.consume", "roles/pubsub.subscriber"),
}
# After one of these errors, every further look-up would fail the same way.
_FATAL_ERRORS = (
    exceptions.DeadlineExceeded,
    exceptions.RetryError,
    exceptions.ServiceUnavailable,
    exceptions.Unauthenticated,
)


def check_pubsub(settings: QueueSettings, pulled: Sequence[Subscription]) -> Iterator[Check]:
    credentials = _credentials(settings.pubsub)
    yield credentials
    if credentials.status == "failed":
        yield unchecked("pubsub", "the topics need credentials. Fix those first.")
        return
    with open_publisher(settings.pubsub) as topics, open_subscriber(settings.pubsub) as readers:
        inspector = _Inspector(topics, readers)
        if not settings.uses_outbox:
            for kind in KINDS:
                yield from inspector.check_topic(kind, settings.topic(kind))
        for subscription in pulled:
            yield from inspector.check_pulled(subscription, settings)


def _credentials(settings: PubSubSettings) -> Check:
    name = "pubsub.credentials"
    if settings.pubsub_emulator_host:
        return ok(name, f"The emulator at {settings.pubsub_emulator_host} needs none.")
    try:
        credentials = find_credentials(settings)
        credentials.refresh(partial(Request(), timeout=LOOK_UP_SECONDS))
    except ExpectedError as error:
        return failed_with(name, error)
    except GoogleAuthError as error:
        # Google's own text can quote a token, or a proxy's password.
        return failed(
            name,
            f"Google gave no access token ({type(error).__name__}). Check that the key or login "
            "is still valid, this machine's clock, and the network.",
        )
    account = getattr(credentials, "service_account_email", None) or "a user's login"
    return ok(name, f"Google gave an access token for {printable(account)}.")


class _Inspector:
    def __init__(self, topics: Any, subscriptions: Any) -> None:
        self._topics, self._subscriptions = topics, subscriptions
        self._has_given_up = False
        retry = Retry(if_exception_type(exceptions.ServiceUnavailable), 0.2, timeout=1.5)
        self._deadline = {"retry": retry, "timeout": LOOK_UP_SECONDS}

    def check_topic(self, kind: Kind, topic: str) -> Iterator[Check]:
        name = f"pubsub.{kind}"
        if not is_valid_topic(topic):
            yield unchecked(f"{name}.topic", "fix its name first.")
            return
        yield (exists := self._run(f"{name}.topic", self._exists, topic))
        if exists.status == "failed" or self._has_given_up:
            return
        yield self._run(f"{name}.publish", partial(self._has_permission, "publish to"), topic)
        readers: list[str] = []
        yield self._run(f"{name}.subscriptions", partial(self._has_workers, readers), topic)
        for subscription in readers:
            yield self._run(f"{name}.dead_letter", self._has_dead_letters, subscription)

    def check_pulled(self, subscription: Subscription, settings: QueueSettings) -> Iterator[Check]:
        name, path = subscription.check_name, subscription.path
        job_topics = [settings.topic(kind) for kind in KINDS]
        yield (
            found := self._run(
                name, partial(self._can_be_pulled, job_topics, subscription.remedy), path
            )
        )
        if found.status != "failed" and not self._has_given_up:
            yield self._run(f"{name}.pull", partial(self._has_permission, "pull from"), path)

    def _run(self, name: str, check: Callable[[str, str], Check], path: str) -> Check:
        if self._has_given_up:
            return unchecked(name, "Pub/Sub failed above. Fix that first.")
        try:
            with explained(f"look up {path}"):
                try:
                    return check(name, path)
                except exceptions.PermissionDenied:
                    reason = "To check it, use credentials with roles/pubsub.viewer."
                    return unchecked(name, f"no right to look at {path}. {reason}")
                except exceptions.MethodNotImplemented:
                    return unchecked(name, f"this server does not support the call, for {path}.")
                except exceptions.NotFound:
                    return failed(name, f"{path} does not exist. {CREATE_IT}")
                except _FATAL_ERRORS:
                    self._has_given_up = True
                    raise
        except ServiceError as error:
            return failed_with(name, error)

    def _exists(self, name: str, topic: str) -> Check:
        self._topics.get_topic(topic=topic, **self._deadline)
        return ok(name, f"{topic} exists.")

    def _has_permission(self, action: str, name: str, path: str) -> Check:
        permission, role = _RIGHTS[action]
        # Either client can make this call for any resource, and it needs no permission.
        request = {"resource": path, "permissions": [permission]}
        if permission in self._topics.test_iam_permissions(request, **self._deadline).permissions:
            return ok(name, f"These credentials may {action} it.")
        return failed(name, f"These credentials may not {action} {path}. Grant them {role}.")

    def _has_workers(self, readers: list[str], name: str, topic: str) -> Check:
        """Append to `readers` each subscription that a worker could read."""
        exports = {path: self._exports_to(path) for path in self._subscriptions_of(topic)}
        readers += [path for path, service in exports.items() if not service]
        if readers:
            return ok(name, f"It is read by {printable(', '.join(map(_short, readers)))}.")
        ignored = [f"{_short(path)} exports to {service}" for path, service in exports.items()]
        reasons = "; ".join([*ignored, "tail's do not count"])
        return failed(
            name,
            f"{topic} has no subscription that workers could read ({reasons}), so no job is "
            "fetched. Create one.",
        )

    def _exports_to(self, path: str) -> str | None:
        try:
            subscription = self._subscriptions.get_subscription(subscription=path, **self._deadline)
        except (exceptions.PermissionDenied, exceptions.MethodNotImplemented):
            # The dead-letter check makes the same call, and reports that it was refused.
            return None
        return _export_service(subscription)

    def _has_dead_letters(self, name: str, path: str) -> Check:
        subscription = self._subscriptions.get_subscription(subscription=path, **self._deadline)
        if not (topic := subscription.dead_letter_policy.dead_letter_topic):
            return warning(
                name,
                f"{_short(path)} has no dead-letter policy, so a job that workers refuse comes "
                "back until it expires. Give it a --dead-letter-topic.",
            )
        found = f"{_short(path)} has the dead-letter topic {_short(topic)}"
        try:
            if not self._subscriptions_of(topic):
                return warning(name, f"{found}, which has no subscription to keep them. Add one.")
        except exceptions.NotFound:
            return warning(name, f"{found}, which does not exist. Create it, with a subscription.")
        except (exceptions.PermissionDenied, exceptions.MethodNotImplemented):
            return ok(name, f"{found}, whose own subscriptions could not be looked at.")
        return ok(name, f"{found}.")

    def _can_be_pulled(self, job_topics: list[str], remedy: str, name: str, path: str) -> Check:
        subscription = self._subscriptions.get_subscription(subscription=path, **self._deadline)
        if subscription.topic in job_topics:
            fault = (
                f"is on {_short(subscription.topic)}, so pulling it would take the workers' jobs"
            )
        elif subscription.detached or subscription.topic == "_deleted-topic_":
            fault = "has lost its topic, and gets no events"
        elif subscription.push_config.push_endpoint:
            fault = "pushes its messages, so they cannot be pulled"
        elif service := _export_service(subscription):
            fault = f"exports its messages to {service}, so they cannot be pulled"
        else:
            return ok(name, f"{path} reads {_short(subscription.topic)}.")
        return failed(name, f"{path} {fault}. {remedy}")

    def _subscriptions_of(self, topic: str) -> list[str]:
        paths = self._topics.list_topic_subscriptions(topic=topic, **self._deadline)
        return [path for path in paths if not _short(path).startswith(TAIL_PREFIX)]


def _export_service(subscription: Any) -> str | None:
    return next((service for key, service in _EXPORTS.items() if getattr(subscription, key)), None)


def _short(path: str) -> str:
    return printable(path.rpartition("/")[2])
