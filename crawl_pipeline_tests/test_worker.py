import asyncio
import json
import re
import signal
import subprocess
import sys
import threading
import time

import grpc
import pytest

from crawl_pipeline import (
    SettingsError,
    run_tick,
    subscribe,
    validate_crawl_article_discovery_message,
)
from crawl_pipeline.queues import stream
from crawl_pipeline_tests.support.processes import running, wait_for
from crawl_pipeline_tests.support.pubsub_client import create_subscription, publish
from crawl_pipeline_tests.support.pubsub_server import PAGES, PubSubServer
from crawl_pipeline_tests.support.samples import PROJECT_ROOT, page

GOOD = json.dumps(page() | {"added_later": 1}).encode()


@pytest.fixture
def start(pubsub, stack):
    path = create_subscription("local", "crawl-article-discovery", "workers")

    def start_worker(handler, subscription=path, **options):
        validate = validate_crawl_article_discovery_message
        handle = subscribe(subscription, handler, validate=validate, **options)
        stack.callback(handle.stop)
        return handle

    return start_worker


class Errors(list):
    def __call__(self, error, kind, message_id):
        self.append((kind, message_id, str(error)))


def test_a_handled_message_is_acked(start, pubsub):
    start((jobs := []).append)
    publish(PAGES, GOOD)
    wait_for(lambda: pubsub.acked)
    assert (jobs, pubsub.acked, pubsub.nacked) == ([page()], ["1"], [])


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (b"{", "parse-error"),
        (GOOD.decode().encode("utf-16"), "parse-error"),
        (b"NaN", "parse-error"),
        (b"[" * 200_000, "parse-error"),
        (b'{"url": "u"}', "validation-error"),
        (GOOD, "handler-error"),
    ],
    ids=["syntax", "utf-16", "nan", "deep", "shape", "handler"],
)
def test_a_failure_is_nacked_and_reported_by_kind(start, pubsub, data, kind):
    # A handler's own validation error is still a handler-error.
    start(lambda job: validate_crawl_article_discovery_message(None), on_error=(errors := Errors()))
    publish(PAGES, data)
    wait_for(lambda: pubsub.nacked and errors)
    assert ([e[:2] for e in errors], pubsub.acked) == ([(kind, "1")], [])


def test_the_default_report_logs_the_kind_the_id_and_the_field(start, caplog):
    start(print)
    publish(PAGES, b'{"url": "u", "contexts": [{}]}')
    wait_for(lambda: "validation-error" in caplog.text)
    assert "validation-error in message 1: contexts[0].surface_id" in caplog.text


@pytest.mark.parametrize("error", [SystemExit(3), asyncio.CancelledError(), KeyboardInterrupt()])
def test_a_handler_that_exits_or_is_cancelled_stops_nothing(start, pubsub, caplog, error):
    def handler(job):
        if not pubsub.nacked:
            raise error

    handle = start(handler)
    publish(PAGES, GOOD)
    wait_for(lambda: pubsub.nacked)
    publish(PAGES, GOOD)
    assert (wait_for(lambda: pubsub.acked), pubsub.nacked) == (["2"], ["1"])
    assert f"handler-error in message 1: {error!r}" in caplog.text
    assert handle.is_alive()


@pytest.mark.parametrize("on_error", [lambda *_: 1 / 0, lambda *_: sys.exit()])
def test_an_on_error_that_raises_stops_nothing(start, pubsub, on_error):
    start(lambda job: None, on_error=on_error, max_messages=1)
    publish(PAGES, b"{", GOOD)
    wait_for(lambda: pubsub.acked and pubsub.nacked)
    assert (pubsub.nacked, pubsub.acked) == (["1"], ["2"])


@pytest.mark.slow
def test_messages_in_hand_are_bounded_and_stop_lets_them_finish(start, pubsub):
    begun, go_on = [], threading.Event()
    handle = start(lambda job: (begun.append(job), go_on.wait(60)), max_messages=3)
    publish(PAGES, *[GOOD] * 20)
    wait_for(lambda: len(begun) == 3)
    time.sleep(0.3)
    threading.Timer(1.5, go_on.set).start()
    handle.stop()
    assert go_on.is_set()
    assert len(begun) == len(pubsub.acked) == 3


def test_a_handler_may_stop_its_own_subscription(start, pubsub):
    handle = start(lambda job: handle.stop())
    publish(PAGES, GOOD)
    assert wait_for(lambda: pubsub.acked) == ["1"]


def test_a_broken_stream_is_reported_and_opened_again(start, monkeypatch):
    monkeypatch.setattr(stream, "REOPEN_AFTER_SECONDS", 0.1)
    start((jobs := []).append, "later", on_error=(errors := Errors()))
    kind, message_id, text = wait_for(lambda: errors)[0]
    assert (kind, message_id) == ("stream-error", None)
    assert "projects/local/subscriptions/later: NotFound" in text
    create_subscription("local", "crawl-article-discovery", "later")
    publish(PAGES, GOOD)
    assert wait_for(lambda: jobs) == [page()]


@pytest.mark.slow
def test_an_outage_is_reported(start, pubsub):
    start(lambda job: None, on_error=(errors := Errors()))
    publish(PAGES, GOOD)
    wait_for(lambda: pubsub.acked)
    pubsub.stop()
    assert wait_for(lambda: errors)[0][0] == "stream-error"


class RefusingServer(PubSubServer):
    """Ends a stream at once with each status in `refusals`."""

    refusals = ()

    def _streaming_pull(self, requests, context):
        if self.refusals:
            context.abort(self.refusals.pop(0), "injected")
        yield from super()._streaming_pull(requests, context)


@pytest.mark.slow
class TestRefusedStreams:
    @pytest.fixture
    def pubsub(self, env):
        with RefusingServer() as server:
            env(PUBSUB_EMULATOR_HOST=server.address)
            yield server

    @pytest.mark.parametrize("code", ["UNAVAILABLE", "RESOURCE_EXHAUSTED", "INTERNAL"])
    def test_refusals_in_a_row_are_reported_and_the_worker_goes_on(self, start, pubsub, code):
        pubsub.refusals = [grpc.StatusCode[code]] * 4
        handle = start(lambda job: None, on_error=(errors := Errors()))
        kind, message_id, text = wait_for(lambda: errors)[0]
        assert (kind, message_id, handle.is_alive()) == ("stream-error", None, True)
        assert re.search(r"subscriptions/workers: \w+: injected", text)
        publish(PAGES, GOOD)
        assert wait_for(lambda: pubsub.acked) == ["1"]

    @pytest.mark.parametrize(("ends", "brief_seconds"), [(2, 30), (4, 0)], ids=["few", "long"])
    def test_routine_ends_are_not_reported(self, start, pubsub, monkeypatch, ends, brief_seconds):
        monkeypatch.setattr(stream, "REFUSED_WITHIN_SECONDS", brief_seconds)
        pubsub.refusals = [grpc.StatusCode.UNAVAILABLE] * ends
        start(lambda job: None, on_error=(errors := Errors()))
        wait_for(lambda: not pubsub.refusals)
        time.sleep(0.4)
        assert errors == []

    def test_a_second_stream_is_not_opened_beside_a_live_one(self, start, pubsub):
        handle = start(lambda job: None)
        publish(PAGES, GOOD)
        wait_for(lambda: pubsub.acked)
        first, second = (handle._client.streaming_pull(iter([])) for _ in range(2))
        assert first is second


@pytest.mark.slow
def test_wait_blocks_and_it_is_alive_until_the_last_handler_has_finished(start):
    go_on = threading.Event()
    handle = start(lambda job: (handle.stop(), go_on.wait(60)))
    assert (handle.wait(0.1), handle.is_alive()) == (False, True)
    publish(PAGES, GOOD)
    threading.Timer(0.5, go_on.set).start()
    assert (handle.wait(), go_on.is_set(), handle.is_alive()) == (True, True, False)


def test_a_handler_that_waits_for_itself_is_an_error_and_no_deadlock(start):
    handle = start(lambda job: handle.wait(), on_error=(errors := Errors()))
    publish(PAGES, GOOD)
    assert "cannot wait for its own" in wait_for(lambda: errors)[0][2]


def test_a_call_that_cannot_work_is_refused():
    async def never_awaited(job):
        pass

    with pytest.raises(
        SettingsError, match=r"(?s)needs Pub/Sub or its emulator.*gcloud.*PROJECT_ID"
    ):
        subscribe("workers", print, validate=dict)
    with pytest.raises(TypeError, match="async"):
        subscribe("workers", never_awaited, validate=dict)


@pytest.mark.slow
def test_the_worker_in_the_docs_runs(pubsub):
    (script,) = re.findall(
        r"```python\n(.*?)```", (PROJECT_ROOT / "docs/workers.md").read_text(), re.S
    )
    create_subscription("local", "crawl-article-discovery", "crawl-article-discovery")
    run_tick({"pages": [page()]})
    with running([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True) as worker:
        wait_for(lambda: pubsub.acked)
        worker.send_signal(signal.SIGTERM)
        assert page()["url"] in worker.communicate(timeout=60)[1]
        assert worker.returncode == 0


@pytest.mark.filterwarnings("ignore:coroutine 'sleep' was never awaited")
def test_a_handler_that_returns_a_coroutine_is_not_acked(start, pubsub):
    start(lambda job: asyncio.sleep(0), on_error=(errors := Errors()))
    publish(PAGES, GOOD)
    wait_for(lambda: pubsub.nacked and errors)
    assert (errors[0][0], pubsub.acked) == ("handler-error", [])
