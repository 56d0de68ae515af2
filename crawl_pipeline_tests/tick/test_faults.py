"""Faults, met by the real command. The slow tests start processes, or wait out real deadlines."""

import json
import signal
import socket
import time
from collections import Counter

import pytest

from crawl_pipeline import page_enqueued_key, run_tick
from crawl_pipeline.state.store import LEASE_KEY
from crawl_pipeline_tests.support.processes import free_port, run_cli, started_cli, wait_for
from crawl_pipeline_tests.support.pubsub_server import PAGES
from crawl_pipeline_tests.support.samples import outbox, pages, write_list
from crawl_pipeline_tests.support.spending import spent

SIZE = 6_000
URLS = {entry["url"] for entry in pages(SIZE)}


@pytest.fixture(autouse=True)
def publishers():
    return write_list(pages(SIZE))


@pytest.fixture
def failed_tick(cli):
    def run():
        result = cli("tick")
        assert result.exit_code == 1, result.stderr
        assert "Traceback" not in result.stderr
        return result.stderr

    return run


@pytest.mark.slow
def test_two_ticks_at_once_both_succeed_and_send_each_job_once(redis, pubsub):
    pubsub.stall_when(lambda number: number == 1)
    with started_cli("tick", "--json") as first, started_cli("tick", "--json") as second:
        # Nothing is marked yet, so several SETs are tries at the lease: one waits for the other.
        wait_for(
            lambda: redis.client.info("commandstats").get("cmdstat_set", {}).get("calls", 0) > 5
        )
        pubsub.released.set()
        published = [
            json.loads(tick.communicate(timeout=90)[0])["pages"] for tick in (first, second)
        ]
        assert (first.returncode, second.returncode) == (0, 0)
    assert sorted(published) == [0, SIZE]
    assert sorted(pubsub.urls()) == sorted(URLS)


@pytest.mark.slow
def test_two_first_ticks_in_local_mode_send_each_job_once():
    with started_cli("tick") as first, started_cli("tick") as second:
        assert [tick.wait(90) for tick in (first, second)] == [0, 0]
    assert sorted(job["url"] for job in outbox()) == sorted(URLS)


@pytest.mark.slow
def test_a_kill_in_mid_publish_loses_nothing_and_repeats_at_most_1000(redis, pubsub):
    pubsub.stall_when(lambda number: number > 4)
    with started_cli("tick") as tick:
        wait_for(lambda: len(pubsub.requests) == 6)
        tick.kill()
    pubsub.released.set()
    assert 0 < redis.client.pttl(LEASE_KEY) <= 30_000
    assert run_cli("tick").returncode == 0
    assert set(pubsub.urls()) == URLS
    assert len(pubsub.urls()) <= SIZE + 1_000


@pytest.mark.slow
def test_a_terminated_tick_marks_what_is_in_flight_and_frees_the_lease(redis, pubsub):
    pubsub.stall_when(lambda number: number > 2)
    with started_cli("tick") as tick:
        wait_for(lambda: len(pubsub.requests) == 4)
        tick.terminate()
        time.sleep(1)
        pubsub.released.set()
        assert "Traceback" not in tick.communicate(timeout=60)[1]
        assert tick.returncode != 0
    assert len(redis.marker_keys()) == len(pubsub.urls()) < SIZE
    assert not redis.client.exists(LEASE_KEY)


@pytest.mark.slow
def test_a_former_holder_that_wakes_up_sends_no_further_batch(redis, pubsub):
    pubsub.stall_when(lambda number: number in (2, 3))
    with started_cli("tick") as tick:
        wait_for(lambda: len(pubsub.requests) == 3)
        tick.send_signal(signal.SIGSTOP)
        redis.client.set(LEASE_KEY, "its successor")
        pubsub.released.set()
        tick.send_signal(signal.SIGCONT)
        assert "lost its lease" in tick.communicate(timeout=60)[1]
    assert len(pubsub.requests) == 3
    assert (redis.client.get(LEASE_KEY), redis.client.ttl(LEASE_KEY)) == ("its successor", -1)


def test_after_a_failure_part_way_exactly_the_acknowledged_are_marked(
    redis, pubsub, cli, failed_tick
):
    pubsub.fail_when(lambda number: number > 3)
    error = failed_tick()
    assert PAGES in error
    assert "1,001 jobs sent and 4,999 unsent" in error
    assert (
        redis.marker_keys()
        == set(redis.client.keys()) - set(redis.client.keys("crawl-pipeline:*"))
        == set(map(page_enqueued_key, pubsub.urls()))
    )
    pubsub.fail_when(lambda number: False)
    assert json.loads(cli("tick", "--json").stdout)["pages"] == 4_999
    assert Counter(pubsub.urls()) == Counter(URLS)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["no topic", "down", "silent"])
def test_a_failing_pubsub_is_named_within_its_deadline(redis, pubsub, fault):
    if fault == "no topic":
        pubsub.topics, pubsub.may_create_topics = set(), False
    elif fault == "down":
        pubsub.stop()
    else:
        pubsub.stall_when(lambda number: True)
    with started_cli("tick") as tick:
        wait_for(lambda: redis.client.info("commandstats").get("cmdstat_set"))
        assert f"Pub/Sub failed to publish to the topic {PAGES}" in tick.communicate(timeout=30)[1]
        assert tick.returncode == 1
    assert not redis.marker_keys()
    assert not redis.client.exists(LEASE_KEY)
    assert spent()["jobs"] == len(pubsub.urls())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda redis: redis.process.kill(), "Connection refused"),
        (lambda redis: redis.client.config_set("maxmemory", 1), "It is full"),
        (lambda redis: redis.client.replicaof("127.0.0.1", free_port()), "It is read-only"),
    ],
    ids=["down", "full", "read-only"],
)
def test_with_a_failing_redis_nothing_is_published(redis, pubsub, failed_tick, fault, cause):
    fault(redis)
    error = failed_tick()
    assert f"Redis at 127.0.0.1:{redis.port}" in error
    assert cause in error
    assert pubsub.requests == []


@pytest.mark.slow
@pytest.mark.parametrize("is_cluster", [False, True])
def test_a_silent_redis_is_named_within_its_deadline(pubsub, env, is_cluster):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        env(
            REDIS_URL=f"redis://:hunter2@127.0.0.1:{silent.getsockname()[1]}",
            REDIS_CLUSTER=is_cluster,
        )
        with started_cli("tick") as tick, silent.accept()[0]:
            error = tick.communicate(timeout=20)[1]
    assert (tick.returncode, pubsub.requests) == (1, [])
    assert "Redis" in error
    assert "hunter2" not in error


@pytest.mark.slow
def test_a_redis_that_falls_silent_in_mid_tick_is_named_within_its_deadline(redis, pubsub):
    pubsub.after = lambda *_: redis.process.send_signal(signal.SIGSTOP)
    with started_cli("tick") as tick:
        wait_for(lambda: pubsub.requests)
        assert "Redis" in tick.communicate(timeout=20)[1]
    assert len(pubsub.urls()) <= 1_000


def test_when_marking_fails_publishing_stops_at_once(redis, pubsub, failed_tick):
    pubsub.after = lambda *_: redis.client.config_set("maxmemory", 1)
    error = failed_tick()
    assert len(pubsub.urls()) <= 1_000
    assert f"{len(pubsub.urls()):,} could not be marked" in error


def test_a_bad_marker_is_due_rewritten_and_counted(redis, pubsub, cli, publishers):
    run_tick(publishers)
    keys = [page_enqueued_key(url) for url in sorted(URLS)[:6]]
    redis.client.mset(dict(zip(keys, ["soon", "Infinity", "NaN", b"\xff", 9e15], strict=False)))
    redis.client.delete(keys[5])
    redis.client.hset(keys[5], "wrong", "type")
    report = json.loads(cli("tick", "--json").stdout)
    assert report["pages"] == report["counts"]["pages"]["bad_markers"] == 6
    assert all(abs(int(marker) / 1000 - time.time()) < 600 for marker in redis.client.mget(keys))
