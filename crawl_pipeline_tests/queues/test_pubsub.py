import json
from pathlib import Path

import google.auth
import grpc
import pytest

from crawl_pipeline import (
    ServiceError,
    SettingsError,
    run_tick,
    subscribe,
    validate_crawl_article_discovery_message,
    validate_crawl_article_message,
)
from crawl_pipeline.queues import connection
from crawl_pipeline_tests.support.processes import wait_for
from crawl_pipeline_tests.support.pubsub_client import create_subscription
from crawl_pipeline_tests.support.pubsub_server import ARTICLES, PAGES
from crawl_pipeline_tests.support.samples import article, page, pages


@pytest.fixture
def receive(project, stack):
    def start(topic, validate):
        jobs = []
        create_subscription(project, topic, f"{topic}-workers")
        handle = subscribe(f"{topic}-workers", jobs.append, validate=validate, max_messages=100)
        stack.callback(handle.stop)
        return jobs

    return start


@pytest.mark.slow
def test_every_job_of_a_tick_reaches_a_handler(receive):
    got_pages = receive("crawl-article-discovery", validate_crawl_article_discovery_message)
    got_articles = receive("crawl-article", validate_crawl_article_message)
    run_tick({"pages": pages(1_100), "live_articles": [article()]})
    wait_for(lambda: len(got_pages) >= 1_100 and got_articles)
    assert sorted(map(json.dumps, got_pages)) == sorted(map(json.dumps, pages(1_100)))
    assert got_articles[0]["corpus_item"] == article()["corpus_item"]


@pytest.mark.slow
def test_large_jobs_are_split_to_fit_a_request(receive):
    jobs = receive("crawl-article", validate_crawl_article_message)
    articles = [article(f"u{n}", excerpt="é" * 450_000) for n in range(14)]
    assert run_tick({"pages": [], "live_articles": articles}).live_articles == 14
    wait_for(lambda: len(jobs) >= 14)
    assert {job["url"] for job in jobs} == {a["url"] for a in articles}


def test_missing_topics_are_created_on_an_emulator(project):
    assert run_tick({"pages": pages(1_100), "live_articles": [article()]}).pages == 1_100


def test_the_largest_legal_job_is_sent(pubsub):
    run_tick({"pages": [], "live_articles": [article(excerpt="x" * 8_999_000), article("b")]})
    assert len(pubsub.jobs(ARTICLES)) == 2


@pytest.mark.parametrize("code", ["UNAVAILABLE", "INTERNAL", "RESOURCE_EXHAUSTED"])
def test_a_passing_error_is_retried(pubsub, monkeypatch, code):
    monkeypatch.setattr("crawl_pipeline.queues.pubsub.DELAYS_SECONDS", (0, 0))
    pubsub.fail_when(lambda number: number <= 2, grpc.StatusCode[code])
    run_tick({"pages": [page()]})
    assert pubsub.jobs() == [page()]


@pytest.mark.slow
def test_an_unanswered_request_is_neither_marked_nor_sent_twice(pubsub, monkeypatch):
    monkeypatch.setattr(connection, "DEADLINE_SECONDS", 2)
    pubsub.stall_when(lambda number: number == 1)
    with pytest.raises(ServiceError, match=f"Pub/Sub.*{PAGES}.*DeadlineExceeded"):
        run_tick({"pages": [page()]})
    assert len(pubsub.jobs()) == 1
    assert run_tick({"pages": [page()]}).pages == 1


def test_missing_or_bad_credentials_are_a_settings_error(redis, env, monkeypatch):
    def find_none(*_):
        raise google.auth.exceptions.DefaultCredentialsError

    monkeypatch.setattr(google.auth, "default", find_none)
    Path("key.json").write_text('{"private_key": "hunter2"')
    for path in ("key.json", None):
        env(PROJECT_ID="news", GOOGLE_APPLICATION_CREDENTIALS=path)
        with pytest.raises(SettingsError, match="GOOGLE_APPLICATION_CREDENTIALS") as raised:
            run_tick({"pages": [page()]})
        assert "hunter2" not in str(raised.value)
        assert "hunter2" not in (redis.client.get("crawl-pipeline:heartbeat") or "")
    assert set(redis.client.keys()) == {
        f"crawl-pipeline:{record}" for record in ("ledger", "owner", "heartbeat")
    }


def test_no_topic_is_created_on_real_pubsub(redis, pubsub, env, monkeypatch):
    env(PUBSUB_EMULATOR_HOST=None, PROJECT_ID="news", GOOGLE_APPLICATION_CREDENTIALS=None)
    channel = grpc.insecure_channel(pubsub.address)
    monkeypatch.setattr(
        "crawl_pipeline.queues.connection.open_transport", lambda kind, _: kind(channel=channel)
    )
    with pytest.raises(
        ServiceError, match="projects/news/topics/crawl-article-discovery: NotFound"
    ):
        run_tick({"pages": [page()]})
    assert pubsub.topics == {PAGES, ARTICLES}
