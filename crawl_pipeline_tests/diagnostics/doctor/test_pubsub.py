import json
from pathlib import Path

import pytest
from grpc import StatusCode

from crawl_pipeline.diagnostics.doctor import pubsub as checks
from crawl_pipeline.features import Settings
from crawl_pipeline.queues import connection
from crawl_pipeline.queues.follow_pubsub import follow
from crawl_pipeline.settings import load
from crawl_pipeline_tests.support.http_servers import http_server, signing_key
from crawl_pipeline_tests.support.pubsub_client import create_subscription
from crawl_pipeline_tests.support.pubsub_server import ARTICLES, PAGES

LOOK_UPS = ["GetTopic", "TestIamPermissions", "ListTopicSubscriptions", "GetSubscription"]
EVENTS = "projects/local/topics/article-discoveries"


def test_a_whole_set_up_passes_and_nothing_is_published(doctor, pubsub):
    found = doctor()
    assert (found.exit_code, found.named("warning"), pubsub.requests) == (0, set(), [])
    assert found.named("ok") >= {
        f"pubsub.{kind}.{check}"
        for kind in ("pages", "live_articles")
        for check in ("topic", "publish", "subscriptions", "dead_letter")
    }


@pytest.mark.slow
def test_a_topic_needs_a_subscription_that_is_not_tails(doctor, project):
    missing = {"pubsub.pages.topic", "pubsub.live_articles.topic"}
    # The second time shows that the first created nothing.
    assert doctor().named("failed") == doctor().named("failed") == missing

    with follow(load(Settings).queue):
        create_subscription(project, "crawl-article", "workers")
        found = doctor()
    assert (found.exit_code, found.named("failed")) == (1, {"pubsub.pages.subscriptions"})
    assert found.said("pubsub.live_articles.subscriptions") == "It is read by workers."
    assert "no dead-letter policy" in found.said("pubsub.live_articles.dead_letter")

    create_subscription(project, "crawl-article-discovery", "page-workers")
    assert doctor().exit_code == 0


@pytest.mark.parametrize(
    ("service", "fields"),
    [
        ("BigQuery", {"bigquery_config": {"table": "a.b.c"}}),
        ("Cloud Storage", {"cloud_storage_config": {"bucket": "archive"}}),
        ("Bigtable", {"bigtable_config": {"table": "projects/a/instances/b/tables/c"}}),
    ],
)
def test_a_subscription_that_exports_is_no_worker(doctor, env, pubsub, service, fields):
    pubsub.subscribe("archive", PAGES, **fields)
    pubsub.subscribe("articles-dead", f"{ARTICLES}-dead", **fields)
    found = doctor()
    assert (found.exit_code, found.named("warning")) == (0, set())
    assert found.said("pubsub.pages.subscriptions") == "It is read by pages."

    pubsub.subscriptions.pop("projects/local/subscriptions/pages")
    pubsub.subscribe("events", EVENTS, **fields)
    env(DISCOVERIES_SUBSCRIPTION="events")
    found = doctor()
    assert found.named("failed") == {"pubsub.pages.subscriptions", "pubsub.discoveries"}
    assert f"archive exports to {service}" in found.said("pubsub.pages.subscriptions")
    assert service in found.said("pubsub.discoveries")


def test_no_right_to_publish_fails(doctor, pubsub):
    pubsub.denied_permissions.add("pubsub.topics.publish")
    found = doctor()
    assert found.named("failed") == {"pubsub.pages.publish", "pubsub.live_articles.publish"}
    assert "roles/pubsub.publisher" in found.said("pubsub.pages.publish")


@pytest.mark.parametrize("code", [StatusCode.PERMISSION_DENIED, StatusCode.UNIMPLEMENTED])
@pytest.mark.parametrize(
    ("look_up", "check"),
    list(zip(LOOK_UPS, ["topic", "publish", "subscriptions", "dead_letter"], strict=True)),
)
def test_a_refused_look_up_is_no_failure(doctor, pubsub, code, look_up, check):
    pubsub.refuse(code, look_up)
    found = doctor()
    assert found.exit_code == 0
    assert found.named("warning") == {f"pubsub.pages.{check}", f"pubsub.live_articles.{check}"}
    assert found.said(f"pubsub.pages.{check}").startswith("could not check")


def test_a_missing_topic_is_found_with_only_the_right_to_publish(doctor, pubsub):
    pubsub.refuse(StatusCode.PERMISSION_DENIED, "GetTopic", "ListTopicSubscriptions")
    pubsub.topics.remove(ARTICLES)
    assert doctor().named("failed") == {"pubsub.live_articles.publish"}


def test_dead_letters_that_nothing_would_keep_are_a_warning(doctor, pubsub):
    pubsub.topics.remove(f"{PAGES}-dead")
    pubsub.subscriptions.pop("projects/local/subscriptions/articles-dead")
    found = doctor()
    assert found.exit_code == 0
    assert "does not exist" in found.said("pubsub.pages.dead_letter")
    assert "no subscription" in found.said("pubsub.live_articles.dead_letter")


def test_a_silent_server_is_waited_for_once(doctor, pubsub, corpus, monkeypatch):
    monkeypatch.setattr(checks, "LOOK_UP_SECONDS", 0.5)
    asked = []
    pubsub.faults = dict.fromkeys(LOOK_UPS, lambda _: (asked.append(1), pubsub.released.wait()))
    found = doctor()
    assert (found.exit_code, found.named("failed")) == (1, {"pubsub.pages.topic"})
    assert len(asked) <= 1
    assert found.status("corpus.key") == "ok"


@pytest.mark.parametrize(
    ("subscription", "said"),
    [
        ({"topic": EVENTS}, None),
        (None, "does not exist"),
        ({"topic": PAGES}, "would take the workers' jobs"),
        ({"topic": "_deleted-topic_"}, "lost its topic"),
        ({"topic": EVENTS, "push_config": {"push_endpoint": "https://a.example"}}, "pushes"),
    ],
)
def test_the_discoveries_subscription_must_give_events(doctor, env, pubsub, subscription, said):
    env(DISCOVERIES_SUBSCRIPTION="learner")
    if subscription:
        pubsub.subscribe("learner", **subscription)
    found = doctor()
    assert found.named("failed") == ({"pubsub.discoveries"} if said else set())
    assert (said or "reads article-discoveries") in found.said("pubsub.discoveries")


def test_the_discoveries_subscription_needs_the_right_to_pull(doctor, env, pubsub):
    env(DISCOVERIES_SUBSCRIPTION="projects/local/subscriptions/learner")
    pubsub.subscribe("learner", EVENTS)
    pubsub.denied_permissions.add("pubsub.subscriptions.consume")
    assert doctor().named("failed") == {"pubsub.discoveries.pull"}


def test_a_missing_credentials_file_is_a_bad_setting(doctor, env, redis):
    env(PROJECT_ID="news")
    found = doctor()
    assert (found.exit_code, found.named("failed")) == (2, {"pubsub.credentials"})


@pytest.mark.parametrize(
    ("reply", "exit_code", "said"),
    [
        ((200, {"access_token": "hunter2", "expires_in": 3600}), 0, "crawler@news.example"),
        ((400, {"error": "invalid_grant", "error_description": "hunter2"}), 1, "no access token"),
    ],
)
def test_credentials_are_proved_by_getting_a_token(
    doctor, env, redis, pubsub, monkeypatch, reply, exit_code, said
):
    # The look-ups go to the test server, whatever the settings say.
    to_test_server, open_transport = load(Settings).queue.pubsub, connection.open_transport
    monkeypatch.setattr(
        connection, "open_transport", lambda t, _: open_transport(t, to_test_server)
    )
    with http_server(lambda *_: reply) as address:
        account = {
            "type": "service_account",
            "client_email": "crawler@news.example",
            "private_key": signing_key().as_pem(private=True).decode(),
            "token_uri": f"http://{address}/token",
        }
        Path("key.json").write_text(json.dumps(account))
        env(
            PUBSUB_EMULATOR_HOST=None, PROJECT_ID="local", GOOGLE_APPLICATION_CREDENTIALS="key.json"
        )
        found = doctor()
    assert found.exit_code == exit_code
    assert said in found.said("pubsub.credentials")
    assert "hunter2" not in found.output
