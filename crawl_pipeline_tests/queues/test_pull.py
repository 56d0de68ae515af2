import time

import grpc
import pytest

from crawl_pipeline import ServiceError
from crawl_pipeline.features import Settings
from crawl_pipeline.queues import connection, pull
from crawl_pipeline.settings import load
from crawl_pipeline_tests.support.pull_server import DISCOVERIES, PullServer

BACKLOG = [b"%d" % number for number in range(5_000)]


@pytest.fixture
def server(env, monkeypatch):
    monkeypatch.setattr(pull, "QUIET_SECONDS", 0)
    with PullServer() as server:
        env(PUBSUB_EMULATOR_HOST=server.address)
        yield server


def drained():
    handled = []
    assert pull.drain(load(Settings).queue.pubsub, DISCOVERIES, handled.extend, max_seconds=60)
    return handled


@pytest.mark.parametrize("reply", [[], [b"new"]], ids=["empty", "all new"])
def test_replies_with_no_old_message_do_not_hide_the_backlog(server, reply):
    replies = []
    for start in range(0, len(BACKLOG), 1_000):
        replies += [(reply, time.time() + 60)] * 4 + [(BACKLOG[start : start + 1_000], 0)]
    server.on_pull = lambda _: replies and server.offer(*replies.pop(0))
    assert [data for data in drained() if data != b"new"] == BACKLOG
    assert len(server.acked) == len(server.delivered)


@pytest.mark.slow
def test_many_quick_empty_replies_do_not_hide_the_backlog(server, monkeypatch):
    monkeypatch.setattr(pull, "QUIET_SECONDS", 2)
    replies = [[]] * 8 + [BACKLOG]
    server.on_pull = lambda _: replies and server.offer(replies.pop(0))
    assert drained() == BACKLOG


def test_a_busy_subscription_is_drained_once_only_new_messages_come(server):
    server.offer(BACKLOG)
    server.on_pull = lambda _: server.offer([b"new"], published_at=time.time() + 60)
    assert drained() == BACKLOG + [b"new"] * (5 + pull.QUIET_PULLS)


@pytest.mark.parametrize("code", [grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.UNAVAILABLE])
def test_a_failed_pull_is_tried_again(server, code):
    faults = [code] * 3
    server.offer(BACKLOG)
    server.on_pull = lambda context: faults and context.abort(faults.pop(), "try again")
    assert drained() == BACKLOG


@pytest.mark.slow
def test_a_service_slower_than_the_wait_still_gives_its_backlog(server, monkeypatch):
    def answer_late(context):
        time.sleep(0.1)
        if not context.is_active():
            context.abort(grpc.StatusCode.CANCELLED, "the client left")

    monkeypatch.setattr(pull, "WAIT_SECONDS", 0.02)
    server.offer(BACKLOG)
    server.on_pull = answer_late
    assert drained() == BACKLOG


def test_an_empty_subscription_that_keeps_a_pull_waiting_is_no_failure(server, monkeypatch):
    monkeypatch.setattr(pull, "WAIT_SECONDS", 0.05)
    server.waits_when_empty = True
    assert drained() == []


@pytest.mark.slow
def test_pulls_that_all_time_out_are_a_failure(server, monkeypatch):
    monkeypatch.setattr(pull, "WAIT_SECONDS", 0.05)
    monkeypatch.setattr(connection, "DEADLINE_SECONDS", 1.6)
    server.offer(BACKLOG)
    server.on_pull = lambda _: server.released.wait()
    with pytest.raises(ServiceError, match="subscriptions/discoveries: DeadlineExceeded"):
        drained()


def test_a_service_that_is_down_is_a_failure(server, monkeypatch):
    monkeypatch.setattr(connection, "DEADLINE_SECONDS", 1.6)
    server.stop()
    with pytest.raises(ServiceError, match="Check that it is up"):
        drained()
