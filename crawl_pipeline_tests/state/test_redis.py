import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from redis import RedisCluster

from crawl_pipeline import ServiceError, SettingsError, page_enqueued_key, run_tick
from crawl_pipeline.features import Settings
from crawl_pipeline.settings import load
from crawl_pipeline.state import lease, open_store
from crawl_pipeline.state.store import LEASE_KEY
from crawl_pipeline_tests.support.processes import free_port, require
from crawl_pipeline_tests.support.redis_server import redis_cluster, redis_server
from crawl_pipeline_tests.support.samples import START, START_MS, page, pages

LIST = {"pages": [page()]}
KEY = page_enqueued_key(page()["url"])
RECORDS = [
    f"crawl-pipeline:{name}" for name in ("heartbeat", "owner", "ledger", "ledger:2026-01-31")
]


def test_markers_last_30_days_and_the_workers_keys_are_left_alone(redis, pubsub):
    workers_key = KEY.replace("enqueued", "fetch")
    redis.client.set(workers_key, START_MS)
    assert run_tick(LIST, now=START).pages == 1
    assert redis.client.get(KEY) == str(START_MS)
    assert redis.client.ttl(KEY) == pytest.approx(30 * 86_400, abs=120)
    assert set(redis.client.keys()) == {KEY, workers_key, *RECORDS}


def test_a_marker_of_the_typescript_scheduler_is_honoured(redis, pubsub):
    redis.client.set(KEY, START_MS - 1_000)
    assert run_tick(LIST, now=START).pages == 0


def test_a_trial_with_the_outbox_silences_nothing(redis, pubsub, env):
    env(JOB_SINK="outbox")
    run_tick(LIST, now=START)
    assert set(redis.client.keys()) == {f"outbox:{key}" for key in (KEY, *RECORDS)}
    env(JOB_SINK=None)
    assert run_tick(LIST, now=START).pages == 1


def test_a_password_is_used_and_never_shown(pubsub, env):
    with redis_server("--requirepass", "p@ss/word") as server:
        env(REDIS_URL=f"redis://:p%40ss%2Fword@127.0.0.1:{server.port}/2")
        assert [run_tick(LIST).pages for _ in range(2)] == [1, 0]
        env(REDIS_URL=f"redis://:hunter2@127.0.0.1:{server.port}")
        with pytest.raises(ServiceError, match="Check the password") as raised:
            run_tick(LIST)
    assert "hunter2" not in str(raised.value)


def test_a_password_that_the_server_echoes_is_hidden(pubsub, env):
    with redis_server("--rename-command", "AUTH", "") as server:
        env(REDIS_URL=f"redis://:hunter2@127.0.0.1:{server.port}")
        with pytest.raises(ServiceError, match=r"\*\*\*") as raised:
            run_tick(LIST)
    assert "hunter2" not in str(raised.value)


@pytest.mark.slow
def test_tls_verifies_the_server(pubsub, env, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    openssl = require("openssl", how="`apt-get install openssl`")
    subprocess.run([openssl, *request.split(), "-out", cert, "-keyout", key], check=True)
    options = ["--tls-cert-file", cert, "--tls-key-file", key, "--tls-auth-clients", "no"]
    with redis_server(*options, tls=True) as server:
        env(REDIS_URL=f"rediss://127.0.0.1:{server.port}")
        with pytest.raises(ServiceError, match=r"certificate verify failed.*\?ssl_ca_certs="):
            run_tick(LIST)
        env(REDIS_URL=f"rediss://127.0.0.1:{server.port}?ssl_ca_certs={cert}")
        assert [run_tick(LIST).pages for _ in range(2)] == [1, 0]


@pytest.mark.parametrize("is_cluster", [False, True])
@pytest.mark.parametrize(
    "option",
    [
        "colour=red",
        "encoding=colour",
        "ssl_cert_reqs=colour",
        "ssl_ca_certs=colour.pem",
        "ssl_certfile=colour.pem",
    ],
)
def test_a_bad_option_in_the_url_is_refused_without_connecting(env, option, is_cluster):
    url = f"rediss://127.0.0.1:{free_port()}?{option}"
    env(REDIS_URL=url, REDIS_CLUSTER=str(is_cluster), JOB_SINK="outbox")
    with pytest.raises(SettingsError, match=r"REDIS_URL.*colour"):
        open_store(load(Settings).store)


def test_a_cluster_holds_the_same_keys_over_all_its_nodes(cluster, pubsub, caplog):
    entries = [page(), *pages(1_200)]
    with RedisCluster.from_url(cluster[0].url) as client:
        client.lpush(KEY, "the wrong type")
    assert [run_tick({"pages": entries}).pages for _ in range(2)] == [1_201, 0]
    assert "1 page had a marker that is not a time" in caplog.text
    by_node = [node.marker_keys() for node in cluster]
    assert all(by_node)
    assert set().union(*by_node) == {page_enqueued_key(entry["url"]) for entry in entries}


def test_a_cluster_taken_for_one_server_says_what_to_set(cluster, pubsub, env):
    for node in cluster:
        env(REDIS_URL=node.url, REDIS_CLUSTER=None)
        with pytest.raises(ServiceError, match="REDIS_CLUSTER=true"):
            run_tick({"pages": pages(10)})
    assert pubsub.jobs() == []


def test_one_server_taken_for_a_cluster_fails_plainly(redis, pubsub, env):
    env(REDIS_CLUSTER="true")
    with pytest.raises(ServiceError, match=r"Cluster mode is not enabled.*unset REDIS_CLUSTER"):
        run_tick(LIST)


@pytest.mark.parametrize("free_bytes", [120_000, 1_500_000])
def test_a_redis_that_fills_up_does_not_repeat_jobs_on_every_tick(redis, pubsub, free_bytes):
    redis.client.config_set("maxmemory", redis.client.info()["used_memory"] + free_bytes)
    for _ in range(4):
        with pytest.raises(ServiceError, match="It is full"):
            run_tick({"pages": pages(12_000)})
    assert len(pubsub.urls()) == len(set(pubsub.urls()))


def test_one_full_node_of_a_cluster_stops_the_tick_before_it_publishes(cluster, pubsub):
    for node in cluster:
        node.client.config_set("maxmemory", 1)
        try:
            with pytest.raises(ServiceError, match="It is full"):
                run_tick({"pages": pages(10)})
        finally:
            node.client.config_set("maxmemory", 0)
    assert pubsub.requests == []


def test_a_user_that_may_not_call_info_can_tick(redis, pubsub):
    redis.client.execute_command("ACL SETUSER default -info")
    assert run_tick(LIST).pages == 1


@pytest.mark.parametrize("option", ["ssl_ca_certs", "ssl_certfile"])
def test_a_file_that_holds_no_certificate_is_refused(env, option):
    Path("empty.pem").write_text("")
    env(REDIS_URL=f"rediss://127.0.0.1:{free_port()}?{option}=empty.pem", JOB_SINK="outbox")
    with pytest.raises(SettingsError, match=f"{option}=empty.pem cannot be loaded"):
        open_store(load(Settings).store)


def test_an_option_that_fails_only_on_a_socket_is_a_settings_error_too(redis, pubsub, env):
    env(REDIS_URL=f"{redis.url}?socket_timeout=-1")
    with pytest.raises(SettingsError, match="REDIS_URL has a bad option"):
        run_tick(LIST)


def test_bytes_stay_bytes_though_the_url_asks_for_text(redis, pubsub, env):
    env(REDIS_URL=f"{redis.url}?decode_responses=True&client_name=ours")
    with closing(open_store(load(Settings).store)) as store:
        store.put_many({"key": b"\xff"}, 60_000)
        assert store.get_many(["key"]) == [b"\xff"]


LEAST = "+mget +exists +get +set +pexpire +eval ~page:* ~article:* ~crawl-pipeline:*"
DENIED = "ACL denies this user a command or a key"


def is_before_7(server):
    return int(server.client.info()["redis_version"].partition(".")[0]) < 7


@pytest.fixture
def as_user(env, stack):
    def log_in(rights, *servers):
        for server in servers:
            server.client.execute_command(f"ACL SETUSER crawl reset on >hunter2 {rights}")
            stack.callback(server.client.acl_deluser, "crawl")
        env(REDIS_URL=servers[0].url.replace("//", "//crawl:hunter2@"))

    return log_in


@pytest.mark.parametrize("lack", ["+mget", "+set", "+eval", "+pexpire", "~page:*"])
def test_a_refusal_by_the_acl_is_called_that(redis, pubsub, as_user, lack):
    as_user(LEAST.replace(lack, ""), redis)
    with pytest.raises(ServiceError, match=DENIED):
        run_tick(LIST)


def test_markers_that_may_only_be_read_are_a_refusal_by_the_acl(redis, pubsub, as_user):
    if is_before_7(redis):
        pytest.skip("An ACL can make keys read-only only since Redis 7")
    as_user(LEAST.replace("~page", "%R~page"), redis)
    with pytest.raises(ServiceError, match=DENIED):
        run_tick(LIST)


def test_a_cluster_needs_two_more_rights(cluster, pubsub, as_user):
    for one in ("+cluster|slots", "+command"):
        as_user(f"{LEAST} {one}", *cluster)
        with pytest.raises(ServiceError, match=DENIED):
            run_tick(LIST)
    as_user(f"{LEAST} +cluster|slots +command", *cluster)
    assert [run_tick({"pages": pages(20)}).pages for _ in range(2)] == [20, 0]


STUCK_LEASES = {
    "no expiry": ["SET", LEASE_KEY, "by hand"],
    "a year": ["SET", LEASE_KEY, "by hand", "EX", 365 * 86_400],
    "empty": ["SET", LEASE_KEY, ""],
    "wrong type": ["HSET", LEASE_KEY, "by", "hand"],
}


@pytest.mark.slow
@pytest.mark.parametrize("damage", STUCK_LEASES.values(), ids=STUCK_LEASES)
def test_a_stuck_lease_heals_under_the_least_acl(redis, pubsub, as_user, monkeypatch, damage):
    monkeypatch.setattr(lease, "LIFETIME_SECONDS", 1)
    as_user(f"{LEAST} +pttl" if is_before_7(redis) else LEAST, redis)
    redis.client.execute_command(*damage)
    assert run_tick(LIST).pages == 1
    assert not redis.client.exists(LEASE_KEY)


def test_a_lease_with_no_expiry_is_given_one_and_left_to_its_holder(cluster, pubsub, caplog):
    with closing(open_store(load(Settings).store)) as store, store.connected() as client:
        client.set(LEASE_KEY, "holder")
        assert not store.take_lease("next", 25_000)
        assert 0 < client.pttl(LEASE_KEY) <= 25_000
        assert store.renew_lease("holder", 5_000)
        # Waiting does not prolong it.
        assert not store.take_lease("next", 25_000)
        assert client.pttl(LEASE_KEY) <= 5_000
    assert caplog.text.count("had no expiry") == 1


def test_a_replica_is_called_read_only_though_it_shows_a_held_lease(redis, pubsub):
    redis.client.set(LEASE_KEY, "holder", px=20_000)
    redis.client.replicaof("127.0.0.1", free_port())
    with pytest.raises(ServiceError, match="It is read-only"):
        run_tick(LIST)


def test_a_lease_whose_reply_was_lost_is_taken_by_the_retry(redis, pubsub):
    with closing(open_store(load(Settings).store)) as store:
        assert [store.take_lease("ours", 25_000) for _ in range(2)] == [True, True]


@pytest.mark.parametrize("order", [1, -1])
def test_one_live_seed_is_enough(cluster, pubsub, env, order):
    seeds = [f"127.0.0.1:{port}" for port in (free_port(), free_port(), cluster[1].port)]
    env(REDIS_URL=f"redis://{','.join(seeds[::order])}")
    assert [run_tick({"pages": pages(20)}).pages for _ in range(2)] == [20, 0]


def test_with_no_live_seed_all_are_named(pubsub, env):
    seeds = f"127.0.0.1:{free_port()},127.0.0.1:{free_port()}"
    env(REDIS_URL=f"redis://:hunter2@{seeds}", REDIS_CLUSTER="true")
    with pytest.raises(ServiceError, match=f"Redis Cluster at {seeds} failed"):
        run_tick(LIST)


@pytest.mark.slow
def test_a_slot_is_followed_while_it_moves_and_afterwards(pubsub, env):
    moved, added, slot = "{b}moved", "{b}added", 3_300
    with redis_cluster() as nodes:
        old, new = (node.client for node in nodes[:2])
        old_id, new_id = (client.execute_command("CLUSTER MYID") for client in (old, new))
        env(REDIS_URL=nodes[0].url, REDIS_CLUSTER="true")
        with closing(open_store(load(Settings).store)) as store:
            store.mark([moved, "other"], 1)
            new.execute_command("CLUSTER SETSLOT", slot, "IMPORTING", old_id)
            old.execute_command("CLUSTER SETSLOT", slot, "MIGRATING", new_id)
            old.migrate("127.0.0.1", nodes[1].port, moved, 0, 5_000)
            store.mark([added], 2)
            assert store.read([moved, added, "other"]) == [1, 2, 1]
            for client in (new, old):
                client.execute_command("CLUSTER SETSLOT", slot, "NODE", new_id)
            store.mark([added], 3)
            assert store.read([moved, added, "other"]) == [1, 3, 1]
            assert new.mget(moved, added) == ["1", "3"]


@pytest.mark.parametrize("value", ["CERT_NONE", "false", "0"])
def test_a_bad_ssl_cert_reqs_lists_the_valid_values(pubsub, env, value):
    env(REDIS_URL=f"rediss://127.0.0.1:1?ssl_cert_reqs={value}")
    with pytest.raises(SettingsError, match=f"={value} must be required, optional or none"):
        run_tick(LIST)
