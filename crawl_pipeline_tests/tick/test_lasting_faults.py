"""Faults that last, or that hit only a part: repeats stay bounded, and nothing starves."""

import json
import random
import threading
import time
from collections import Counter
from contextlib import suppress
from unittest.mock import Mock

import grpc
import pytest

from crawl_pipeline import ServiceError, run_tick
from crawl_pipeline.queues import connection
from crawl_pipeline.state.store import LEASE_KEY
from crawl_pipeline.tick import publish
from crawl_pipeline_tests.support.processes import free_port
from crawl_pipeline_tests.support.pubsub_server import ARTICLES, PAGES, PubSubServer
from crawl_pipeline_tests.support.samples import article, at, page, pages, write_list

LIST = {"pages": pages(3_000), "live_articles": [article(f"live/{n}") for n in range(120)]}


@pytest.fixture
def no_pauses(monkeypatch):
    monkeypatch.setattr("crawl_pipeline.queues.pubsub.DELAYS_SECONDS", (0, 0))


def take_then_refuse(pubsub, condition, code=grpc.StatusCode.UNAVAILABLE):
    pubsub.after = lambda number, context: condition(number) and context.abort(code, "injected")


def copies(pubsub):
    return Counter(pubsub.urls() + pubsub.urls(ARTICLES))


@pytest.mark.parametrize("code", ["UNAVAILABLE", "INTERNAL", "RESOURCE_EXHAUSTED"])
def test_no_batch_is_sent_more_than_three_times(pubsub, no_pauses, code):
    take_then_refuse(pubsub, lambda _: True, grpc.StatusCode[code])
    with pytest.raises(ServiceError):
        run_tick(LIST)
    assert Counter(copies(pubsub).values()) == {3: 2}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_a_tick_resends_at_most_1000_jobs_counts_them_and_then_fails(pubsub, no_pauses, cli, seed):
    write_list(pages(20_000))
    rng = random.Random(seed)
    take_then_refuse(pubsub, lambda number: number > 1 and rng.random() < 0.3)
    result = cli("tick", "--json")
    repeats = sum(times - 1 for times in copies(pubsub).values())
    assert json.loads(result.stdout)["counts"]["pages"]["maybe_repeated"] == repeats == 1_000
    assert (result.exit_code, "1,000 jobs may have arrived twice" in result.stderr) == (1, True)


def test_the_three_sends_outlast_a_blip_of_a_few_seconds(pubsub, monkeypatch):
    pauses = []
    monkeypatch.setattr("crawl_pipeline.queues.pubsub.time", Mock(wraps=time, sleep=pauses.append))
    pubsub.fail_when(lambda _: sum(pauses) < 4, grpc.StatusCode.UNAVAILABLE)
    assert run_tick({"pages": pages(1)}).pages == 1


def test_after_a_lone_first_batch_two_are_in_flight(pubsub):
    both_there, seen = threading.Barrier(2, timeout=15), []

    def hold(number, _context):
        if number == 1:
            time.sleep(0.3)
            seen.append(len(pubsub.requests))
        else:
            both_there.wait()

    pubsub.after = hold
    run_tick({"pages": pages(1_001)})
    assert (seen, [len(request.messages) for request in pubsub.requests]) == ([1], [1, 500, 500])


def test_a_tick_that_lost_its_lease_sends_no_further_batch(redis, pubsub):
    pubsub.after = lambda *_: redis.client.set(LEASE_KEY, "its successor")
    with pytest.raises(ServiceError, match="lost its lease"):
        run_tick(LIST)
    assert len(pubsub.requests) == 1


@pytest.mark.slow
def test_a_refusing_article_topic_leaves_the_pages_fairly_paced(pubsub, env, rules):
    env(PACING="even")
    rules('[[rule]]\nname = "slow"\ntopics = ["slow"]\nrefresh_minutes = 240')
    slow = [page(f"https://slow{n}.example", "US/slow") for n in range(240)]
    pubsub.topics, pubsub.may_create_topics = {PAGES}, False
    for minute in range(44):
        with pytest.raises(ServiceError):
            run_tick({"pages": pages(20) + slow, "live_articles": [article()]}, now=at(minute))
    assert min(copies(pubsub)[entry["url"]] for entry in pages(20)) == 2


@pytest.mark.slow
def test_waiting_for_a_connection_is_no_resend(env, stack, caplog):
    env(PUBSUB_EMULATOR_HOST=f"127.0.0.1:{(port := free_port())}")
    servers = []
    timer = threading.Timer(1.5, lambda: servers.append(stack.enter_context(PubSubServer(port))))
    timer.start()
    assert run_tick(LIST).pages == 3_000
    assert (set(copies(servers[0]).values()), caplog.text) == ({1}, "")


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["late acknowledgements", "markers denied"])
def test_while_nothing_can_be_marked_one_job_a_topic_repeats(redis, pubsub, monkeypatch, fault):
    if fault == "markers denied":
        redis.client.execute_command("ACL SETUSER default resetkeys ~crawl-pipeline:* %R~*")
    else:
        monkeypatch.setattr(connection, "DEADLINE_SECONDS", 0.5)
        pubsub.stall_when(lambda _: True)
    for minute in range(3):
        with pytest.raises(ServiceError):
            run_tick(LIST, now=at(minute))
    assert (len(set(pubsub.urls())), len(set(pubsub.urls(ARTICLES)))) == (1, 1)

    redis.client.execute_command("ACL SETUSER default allkeys")
    monkeypatch.setattr(connection, "DEADLINE_SECONDS", 18)
    pubsub.released.set()
    counts = run_tick(LIST, now=at(3))
    assert (counts.pages, counts.live_articles) == (3_000, 120)


@pytest.mark.parametrize(
    ("broken", "working", "jobs"), [(PAGES, ARTICLES, 120), (ARTICLES, PAGES, 3_000)]
)
def test_each_topic_fails_alone_and_is_named(pubsub, broken, working, jobs):
    pubsub.topics, pubsub.may_create_topics = {working}, False
    with pytest.raises(ServiceError, match=f"topic {broken}:") as raised:
        run_tick(LIST)
    assert f"topic {working}:" not in str(raised.value)
    assert len(pubsub.urls(working)) == jobs


def test_a_silent_article_topic_does_not_hold_up_the_pages(pubsub, monkeypatch):
    monkeypatch.setattr(publish, "HEAD_START_SECONDS", 0.3)

    def answer_articles_last(number, _context):
        if number == 1:
            assert pubsub.released.wait(15)
        elif len(pubsub.messages()) == 3_000:
            pubsub.released.set()

    pubsub.after = answer_articles_last
    assert run_tick(LIST).live_articles == 120
    assert set(copies(pubsub).values()) == {1}


def test_a_failed_batch_counts_among_the_1000_that_are_sent_and_unmarked(redis, pubsub):
    unmarked = []

    def lose_the_second_answer(number, context):
        if number == 2:
            context.abort(grpc.StatusCode.DATA_LOSS, "injected")
        threading.Event().wait(0.05)
        unmarked.append(copies(pubsub).total() - len(redis.marker_keys()))

    pubsub.after = lose_the_second_answer
    with pytest.raises(ServiceError):
        run_tick(LIST | {"live_articles": [article(f"live/{n}") for n in range(550)]})
    assert (max(unmarked), len(pubsub.urls())) == (1_000, 3_000)


def test_ticks_that_are_always_cut_short_starve_nothing(pubsub, env):
    env(PAGE_REFRESH_MINUTES=2, LIVE_ARTICLE_REFRESH_MINUTES=2)
    publishers, sent = {"pages": pages(12), "live_articles": [article()]}, Counter()
    pubsub.fail_when(lambda _: len(pubsub.requests) >= 2)
    for tick in range(24):
        with suppress(ServiceError):
            run_tick(publishers, now=at(2 * tick))
        assert pubsub.requests[0].topic == ARTICLES
        sent += copies(pubsub)
        pubsub.requests.clear()
    assert (len(sent), min(sent.values())) == (13, 2)


def test_a_paced_tick_makes_up_for_up_to_two_skipped_ones(env):
    env(PACING="even")
    times = [at(0), at(1, 20), at(3), at(6), at(60), at(60, 5), at(-60)]
    assert [run_tick({"pages": pages(400)}, now=t).pages for t in times] == [
        20,
        20,
        40,
        60,
        60,
        20,
        20,
    ]


def test_a_list_that_shrank_by_over_a_fifth_is_warned_of_for_an_hour(caplog):
    def warns(minute, size):
        caplog.clear()
        run_tick({"pages": pages(size)}, now=at(minute))
        return "has shrunk" in caplog.text

    steps = [(0, 100), (1, 80), (2, 79), (60, 79), (61, 79), (62, 12), (63, 79)]
    assert [warns(*step) for step in steps] == [False, False, True, True, False, True, False]


def test_a_resend_needs_the_lease(redis, pubsub, no_pauses, caplog):
    def lose_the_lease_and_the_reply(_, call):
        redis.client.set(LEASE_KEY, "another run")
        call.abort(grpc.StatusCode.UNAVAILABLE, "lost")

    pubsub.after = lose_the_lease_and_the_reply
    with pytest.raises(ServiceError, match="lost its lease"):
        run_tick({"pages": pages(5)})
    assert len(pubsub.requests) == 1
    assert "arrived twice" not in caplog.text


def test_a_queue_that_cannot_be_opened_shows_in_status(pubsub, cli, monkeypatch):
    run_tick(write_list(pages(1)))
    no_credentials = Mock(side_effect=ServiceError("No credentials."))
    monkeypatch.setattr("crawl_pipeline.queues.pubsub.open_publisher", no_credentials)
    with pytest.raises(ServiceError, match="No credentials"):
        run_tick(write_list(pages(2)))
    problems = json.loads(cli("status", "--json").stdout)["problems"]
    assert any("No credentials" in p["message"] for p in problems if p["check"] == "published")
