import json
import signal

import pytest

from crawl_pipeline import run_tick, subscribe
from crawl_pipeline_tests.support.processes import started_cli, wait_for
from crawl_pipeline_tests.support.pubsub_client import create_subscription, publish
from crawl_pipeline_tests.support.pubsub_server import PAGES
from crawl_pipeline_tests.support.samples import article, outbox, page


def test_tail_follows_the_outbox():
    run_tick({"pages": [page("earlier")]})
    with started_cli("tail") as tail:
        assert "Following" in tail.stderr.readline()
        run_tick({"pages": [page()], "live_articles": [article()]})
        lines = tail.stdout.readline() + tail.stdout.readline()
        tail.send_signal(signal.SIGINT)
        assert (tail.communicate(timeout=60), tail.returncode) == (("", ""), 0)
    assert f"{page()['url']}  US/news" in lines
    assert article()["corpus_item"]["title"] in lines


def test_tail_masks_a_password_that_the_job_keeps():
    secret = page("https://me:secret@a.example/")
    with started_cli("tail", "--json") as tail:
        assert "Following" in tail.stderr.readline()
        run_tick({"pages": [secret]})
        assert json.loads(tail.stdout.readline()) == page("https://me:***@a.example/")
    assert outbox() == [secret]


@pytest.mark.slow
def test_tail_takes_no_message_from_the_workers(project, stack):
    path = create_subscription(project, "crawl-article-discovery", "workers")
    with started_cli("tail", "--json") as tail:
        assert "Following" in tail.stderr.readline()
        run_tick({"pages": [page()]})
        assert json.loads(tail.stdout.readline()) == page()
    stack.callback(subscribe(path, (jobs := []).append, validate=dict).stop)
    assert wait_for(lambda: jobs) == [page()]


@pytest.mark.slow
def test_tail_names_a_malformed_job_and_removes_its_subscriptions(pubsub):
    with started_cli("tail") as tail:
        tail.stderr.readline()
        assert [s.expiration_policy.ttl.seconds for s in pubsub.subscriptions.values()] == [
            86_400
        ] * 2
        publish(PAGES, b'{"url": "u"}')
        assert "malformed page job: contexts: is missing" in tail.stderr.readline()
        tail.terminate()
        assert (tail.communicate(timeout=60), tail.returncode) == (("", ""), 0)
    assert pubsub.subscriptions == {}
