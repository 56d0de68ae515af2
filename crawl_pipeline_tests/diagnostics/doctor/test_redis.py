import re
import time

import pytest

from crawl_pipeline import (
    ServiceError,
    load_publisher_list,
    page_enqueued_key,
    record_discoveries,
    run_tick,
)
from crawl_pipeline.diagnostics.doctor import redis_server as checks
from crawl_pipeline.state.store import LEASE_KEY
from crawl_pipeline.support.clock import system_clock, timestamp
from crawl_pipeline_tests.support.processes import free_port
from crawl_pipeline_tests.support.redis_server import redis_cluster, redis_server
from crawl_pipeline_tests.support.samples import PROJECT_ROOT, pages, write_list

pytestmark = pytest.mark.usefixtures("pubsub")

COMMANDS = ["+mget", "+exists", "+get", "+set", "+pexpire", "+eval"]
PATTERNS = ["~page:enqueued:*", "~article:enqueued:*", "~crawl-pipeline:*"]


def documented_rules():
    text = (PROJECT_ROOT / "docs/services.md").read_text()
    return re.search(r"ACL SETUSER crawler on >\S+ (.*)", text)[1].split()


@pytest.fixture
def grant(env):
    def set_user(server, *rules):
        server.client.execute_command("ACL SETUSER crawler reset on >hunter2", *rules)
        env(REDIS_URL=server.url.replace("//", "//crawler:hunter2@"))

    return set_user


def missing(found, name="redis.rights"):
    assert "hunter2" not in found.output
    return found.said(name).rpartition(": ")[2].split() if found.status(name) == "failed" else []


def tick():
    return run_tick(load_publisher_list("publishers.json")).pages


def learn():
    event = {
        "url": "https://a.example/story",
        "source_url": pages(1)[0]["url"],
        "crawled_at": timestamp(system_clock()),
        "surface_id": "US",
        "topic": "news",
        "page_position": 1,
    }
    return record_discoveries([event]).recorded


def test_nothing_is_written_and_a_running_tick_keeps_its_lease(doctor, redis):
    redis.client.set(LEASE_KEY, "run 7", px=500_000)
    changes = redis.client.info("persistence")["rdb_changes_since_last_save"]
    found = doctor()
    assert (found.exit_code, found.status("redis.rights")) == (0, "ok")
    assert "held by run 7" in found.said("last_tick")
    assert redis.client.info("persistence")["rdb_changes_since_last_save"] == changes


def test_the_documented_acl_passes_and_runs_a_tick(doctor, env, redis, grant, caplog):
    env(WORKER_WATCH="report", PAGE_INTERVALS="learnt")
    grant(redis, *documented_rules())
    found = doctor()
    assert found.exit_code == 0
    assert [c["name"] for c in found.checks if "could not" in c["message"]] == ["redis.persistence"]
    assert tick() == 30
    assert "ACL" not in caplog.text
    assert learn() == 1


def test_each_missing_right_is_named_and_a_tick_does_need_it(doctor, redis, grant):
    for rule in [*COMMANDS, *PATTERNS[:2]]:
        redis.client.flushall()
        # Only a marker of the wrong type makes a tick send GET.
        redis.client.lpush(page_enqueued_key(pages(1)[0]["url"]), "x")
        redis.client.acl_log_reset()
        grant(redis, "+info", *(other for other in COMMANDS + PATTERNS if other != rule))
        found = doctor()
        assert (found.exit_code, missing(found)) == (1, [rule])

        redis.client.acl_log_reset()
        try:
            tick()
        except ServiceError as error:
            assert "crawl-pipeline doctor" in str(error)  # noqa: PT017
        refusals = str(redis.client.execute_command("ACL LOG"))
        assert rule.strip("+~*") in refusals


def test_the_remedy_for_a_user_with_no_keys_is_enough_for_a_tick(doctor, redis, grant, corpus):
    grant(redis, *COMMANDS)
    grant(redis, *COMMANDS, *missing(doctor()))
    assert doctor().exit_code == 0
    redis.client.acl_log_reset()
    assert tick() == 30
    assert "'key'" not in str(redis.client.execute_command("ACL LOG"))


def test_the_prefix_of_a_trial_needs_rights_of_its_own(doctor, env, redis, grant):
    env(JOB_SINK="outbox")
    grant(redis, *documented_rules())
    assert "~outbox:page:enqueued:*" in missing(doctor())


def test_learning_needs_its_keys_only_when_it_is_on(doctor, env, redis, grant):
    grant(redis, *COMMANDS, *PATTERNS)
    assert doctor().exit_code == 0
    env(PAGE_INTERVALS="learnt")
    assert missing(doctor(), "redis.learning_rights") == ["~page:links:*", "~page:rates:*"]

    grant(redis, *COMMANDS)
    grant(redis, *COMMANDS, *missing(doctor(), "redis.learning_rights"))
    assert learn() == 1


def test_what_the_acl_hides_is_no_failure(doctor, redis, grant):
    grant(redis, *COMMANDS, *PATTERNS)
    found = doctor()
    hidden = {"redis.eviction", "redis.persistence", "redis.room", "redis.clock", "workers"}
    assert (found.exit_code, found.named("warning")) == (0, hidden)
    assert all(found.said(name).startswith("could not check") for name in hidden)
    assert "~page:fetch:*" in found.said("workers")


@pytest.mark.slow
def test_every_node_of_a_cluster_is_checked(doctor, env, grant):
    with redis_cluster() as nodes:
        env(REDIS_URL=nodes[0].url)
        assert "REDIS_CLUSTER=true" in doctor().said("redis.rights")

        env(REDIS_CLUSTER="true")
        for node in nodes:
            grant(node, *documented_rules())
        assert "+cluster|slots +command" in doctor().said("redis.reachable")

        whole = [*documented_rules(), "+cluster|slots", "+command"]
        for odd in nodes:
            for node in nodes:
                grant(node, *(rule for rule in whole if node is not odd or rule != "~page:*"))
            assert missing(doctor()) == ["~page:enqueued:*"]

        grant(nodes[2], *whole)
        nodes[1].client.config_set("maxmemory-policy", "allkeys-lru")
        found = doctor()
        assert found.exit_code == 0
        assert found.said("redis.eviction").startswith(f"On 127.0.0.1:{nodes[1].port}")
        assert [node.client.dbsize() for node in nodes] == [0, 0, 0]
        assert tick() == 30


def test_pubsub_is_checked_when_redis_refuses_the_password(doctor, env, redis):
    env(REDIS_URL=redis.url.replace("//", "//crawler:hunter2@"))
    found = doctor()
    assert (found.exit_code, found.named("failed")) == (1, {"redis.reachable"})
    assert found.status("pubsub.pages.topic") == "ok"
    assert "hunter2" not in found.output


def test_a_replica_fails(doctor, env):
    with redis_server("--replicaof", "127.0.0.1", free_port()) as replica:
        env(REDIS_URL=replica.url)
        assert "read-only" in doctor().said("redis.rights")


@pytest.mark.parametrize(
    ("config", "name", "status"),
    [
        ({}, "redis.eviction", "ok"),
        ({"maxmemory-policy": "volatile-lru"}, "redis.eviction", "ok"),
        ({"maxmemory-policy": "allkeys-lru"}, "redis.eviction", "warning"),
        ({}, "redis.persistence", "warning"),
        ({"save": "3600 1"}, "redis.persistence", "ok"),
        ({"appendonly": "yes"}, "redis.persistence", "ok"),
    ],
)
def test_a_redis_that_can_lose_a_pause_is_a_warning(doctor, redis, config, name, status):
    for option, value in config.items():
        redis.client.config_set(option, value)
    found = doctor()
    assert (found.exit_code, found.status(name)) == (0, status)


def test_room_is_measured_against_the_list_and_what_a_tick_refuses(doctor, redis):
    write_list(pages(10_000))
    for free, status in (9e6, "ok"), (1.7e6, "warning"), (0.6e6, "failed"):
        redis.client.config_set("maxmemory", redis.client.info()["used_memory"] + int(free))
        assert doctor().status("redis.room") == status


@pytest.mark.parametrize(("ours", "said"), [(0, "within"), (-60, "ahead of"), (60, "behind")])
def test_the_clocks_are_compared(doctor, redis, monkeypatch, ours, said):
    monkeypatch.setattr(checks, "system_clock", lambda: system_clock() + ours * 1_000)
    found = doctor()
    assert found.status("redis.clock") == ("warning" if ours else "ok")
    assert said in found.said("redis.clock")


@pytest.mark.parametrize(
    ("age_seconds", "status", "said"),
    [
        (None, "warning", "Not seen on any of 31"),
        (300, "ok", "Seen on 1 of 31"),
        (3 * 3_600, "warning", "last 3 hours ago"),
        (float("nan"), "warning", "hold no time"),
    ],
)
def test_workers_are_looked_for_though_watching_is_off(doctor, redis, age_seconds, status, said):
    if age_seconds:
        key = page_enqueued_key(pages(30)[-1]["url"]).replace("enqueued", "fetch")
        redis.client.set(key, f"{(time.time() - age_seconds) * 1_000:.0f}")
    found = doctor()
    assert (found.exit_code, found.status("workers")) == (0, status)
    assert said in found.said("workers")
