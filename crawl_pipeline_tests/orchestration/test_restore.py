"""Real runs against a real Redis that loses writes, with Dagster's copy in each kind of storage."""

import json
from hashlib import sha256
from pathlib import Path

import dagster as dg
import pytest
import sqlalchemy
import yaml

from crawl_pipeline.definitions import build_definitions, defs
from crawl_pipeline.state.copy import COPIED
from crawl_pipeline.support.clock import system_clock
from crawl_pipeline_tests.support.jobs import crawl_tick, prune_history
from crawl_pipeline_tests.support.postgres_server import postgres_server
from crawl_pipeline_tests.support.processes import free_port, wait_for
from crawl_pipeline_tests.support.redis_server import redis_server
from crawl_pipeline_tests.support.runs import log_lines, problems_of, with_config
from crawl_pipeline_tests.support.samples import PROJECT_ROOT, pages, write_list
from crawl_pipeline_tests.support.spending import spent, start_ledger


@pytest.fixture(scope="module")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture
def in_memory():
    with dg.DagsterInstance.ephemeral() as opened:
        yield opened


@pytest.fixture(params=["sqlite", "postgresql"])
def on_disk(request, tmp_path):
    config = {"telemetry": {"enabled": False}}
    if request.param == "postgresql":
        port = request.getfixturevalue("postgres").port
        url = f"postgresql://dagster:hunter2@127.0.0.1:{port}/postgres"
        config["storage"] = {"postgres": {"postgres_url": url}}
    Path("dagster.yaml").write_text(yaml.safe_dump(config))
    with dg.DagsterInstance.from_config(str(tmp_path)) as opened:
        # The tests share PostgreSQL, so an earlier one's copy would be restored.
        with opened.run_storage.connect() as connection:
            connection.execute(sqlalchemy.text("DELETE FROM kvs"))
        yield opened


def tick(instance, **config):
    """Return the report, or the error of a run that had none."""
    result = crawl_tick.execute_in_process(with_config(**config), instance, raise_on_error=False)
    if result.success:
        return result.output_for_node("publish_jobs")
    (failure,) = result.get_step_failure_events()
    return failure.step_failure_data.user_failure_data.description


class LossyRedis:
    """What is written after `checkpoint` is gone after `lose`."""

    def __init__(self, fault, stack):
        self._fault, self._stack, self._port = fault, stack, free_port()
        self._options = ["--dir", Path.cwd(), "--repl-diskless-sync-delay", 0]
        self.server = self._start()

    def _start(self, *options):
        return self._stack.enter_context(redis_server(*self._options, *options, port=self._port))

    def checkpoint(self):
        if self._fault == "restart from a snapshot":
            self.server.client.save()
        elif self._fault == "failover to a stale replica":
            self._replica = self._stack.enter_context(
                redis_server("--replicaof", "127.0.0.1", self._port)
            )
            wait_for(lambda: self._replica.client.info().get("master_link_status") == "up")
            self._replica.client.replicaof("NO", "ONE")

    def lose(self):
        self.server.process.kill()
        self.server.process.wait()
        if self._fault == "recreated at a new address":
            self._port = free_port()
        if self._fault == "failover to a stale replica":
            # As a managed service does, the replica takes the primary's address.
            self._replica.client.config_set("port", self._port)
        else:
            self.server = self._start()


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault",
    [
        "restart with nothing",
        "restart from a snapshot",
        "failover to a stale replica",
        "recreated at a new address",
    ],
)
def test_the_count_the_pause_and_the_blocks_survive(on_disk, fault, pubsub, env, cli, stack):
    redis = LossyRedis(fault, stack)
    env(REDIS_URL=redis.server.url, MAX_JOBS_PER_DAY=250)
    start_ledger(system_clock())
    write_list(pages(100))
    tick(on_disk, force=True)
    redis.checkpoint()
    tick(on_disk, force=True)
    cli("pause", "--reason", "too dear")
    cli("block", "host1.example")
    tick(on_disk)
    env(HISTORY_KEEP_HOURS=1e-9)
    prune_history.execute_in_process(instance=on_disk)

    redis.lose()
    env(REDIS_URL=redis.server.url)
    report = tick(on_disk)
    assert (report.paused.reason, report.today.jobs) == ("too dear", 200)
    assert report.by_block == {"host1.example": 2}
    assert "the ledger's totals, the pause, the blocks" in report.checks["store_intact"]
    assert any("restored from Dagster's copy" in warning for warning in report.warnings)
    cli("resume")
    assert "only 50 are left of today's cap of 250" in tick(on_disk, force=True)
    assert len(pubsub.urls()) == 200


@pytest.fixture
def ticked(in_memory, redis, pubsub):
    write_list(pages(100))
    tick(in_memory)


@pytest.mark.usefixtures("ticked")
def test_after_a_restore_missing_markers_wait_for_their_own_ticks(in_memory, redis, cli):
    redis.client.flushall()
    report = tick(in_memory)
    assert report.counts["pages"].published < 30
    assert "lost 100 markers" in report.checks["store_intact"]
    assert "the owner" in report.checks["store_intact"]
    assert all(redis.client.ttl(model.key) < 0 for model in COPIED)
    assert "restored" in tick(in_memory).checks["store_intact"]


@pytest.mark.usefixtures("ticked")
def test_a_sound_redis_has_nothing_restored(in_memory, cli):
    cli("pause")
    tick(in_memory)
    cli("resume")
    assert tick(in_memory).checks["store_intact"] is None


@pytest.mark.usefixtures("ticked")
def test_resume_and_unblock_hold_even_with_nothing_to_lift(in_memory, redis, cli):
    cli("pause")
    cli("block", "host1.example", "host2.example")
    tick(in_memory)
    redis.client.flushall()
    assert "was not paused" in cli("resume").stdout
    cli("unblock", "host1.example")
    report = tick(in_memory)
    assert (report.paused, list(report.by_block)) == (None, ["host2.example"])


@pytest.mark.usefixtures("ticked")
def test_a_pause_from_the_ui_is_copied_at_once(in_memory, redis):
    defs.resolve_job_def("pause_sending").execute_in_process(instance=in_memory)
    redis.client.flushall()
    assert tick(in_memory).paused


def test_what_a_run_counted_is_kept_if_redis_empties_under_it(in_memory, redis, pubsub):
    write_list(pages(3_000))
    pubsub.after = lambda number, _: number == 2 and redis.client.flushall()
    assert "lost its lease" in tick(in_memory)
    redis.client.flushall()
    assert tick(in_memory).today.jobs >= len(pubsub.urls())


@pytest.mark.usefixtures("ticked")
def test_a_dry_run_restores_nothing_and_the_copy_can_be_discarded(in_memory, redis):
    redis.client.flushall()
    tick(in_memory, dry_run=True, discard_copy=True)
    assert redis.client.keys() == []
    report = tick(in_memory, discard_copy=True)
    assert (report.today.jobs, report.checks["store_intact"]) == (100, None)


@pytest.mark.slow
@pytest.mark.usefixtures("ticked")
def test_another_prefix_or_key_prefix_starts_afresh_and_another_database_does_not(
    in_memory, redis, env
):
    env(REDIS_URL=f"{redis.url}/1")
    assert "restored" in tick(in_memory).checks["store_intact"]
    redis.client.flushall()
    job = build_definitions(prefix="other").resolve_job_def("other_crawl_tick")
    report = job.execute_in_process(instance=in_memory).output_for_node("publish_jobs")
    assert report.checks["store_intact"] is None
    env(JOB_SINK="outbox")
    assert tick(in_memory).checks["store_intact"] is None


@pytest.mark.usefixtures("ticked")
def test_an_adoption_survives_a_replica_that_never_saw_it(in_memory, redis, env):
    old_owner = redis.client.get("crawl-pipeline:owner")
    env(CRAWL_ARTICLE_DISCOVERY_TOPIC="renamed")
    tick(in_memory, adopt=True)
    redis.client.set("crawl-pipeline:owner", old_owner)
    assert "the owner" in tick(in_memory).checks["store_intact"]
    assert json.loads(redis.client.get("crawl-pipeline:owner"))["queue"].endswith("renamed")


@pytest.mark.usefixtures("ticked")
def test_another_scheduler_that_finds_redis_empty_keeps_it_until_it_is_adopted(
    in_memory, redis, env, cli
):
    cli("block", "host1.example")
    tick(in_memory)
    redis.client.flushall()
    env(ENVIRONMENT="stage")
    tick(in_memory)
    # Nothing tells this from an address that now leads to a Redis of stage's own.
    env(ENVIRONMENT=None)
    assert "belongs to ENVIRONMENT=stage" in tick(in_memory)
    assert tick(in_memory, adopt=True).by_block == {"host1.example": 2}
    env(ENVIRONMENT="stage")
    assert "these settings name ENVIRONMENT=stage" in tick(in_memory)


@pytest.mark.slow
@pytest.mark.usefixtures("ticked")
def test_a_short_pause_after_a_loss_does_not_shorten_the_lost_one(in_memory, redis, cli):
    cli("pause", "--reason", "too dear")
    tick(in_memory)
    redis.client.flushall()
    cli("pause", "--for", "1h", "--reason", "upkeep")
    paused = tick(in_memory).paused
    assert (paused.until, paused.reason) == (None, "too dear; upkeep")
    assert cli("status").stderr.count("had lost 100 markers") == 1


@pytest.mark.usefixtures("ticked")
def test_a_short_pause_on_a_stale_replica_does_not_shorten_the_lost_one(in_memory, redis, cli):
    cli("pause")
    cli("resume")
    stale = redis.client.get("crawl-pipeline:pause")
    cli("pause", "--reason", "too dear")
    tick(in_memory)
    redis.client.set("crawl-pipeline:pause", stale)
    cli("pause", "--for", "5s")
    report = tick(in_memory)
    assert (report.paused.until, report.paused.reason) == (None, "too dear")
    assert "the pause" in report.checks["store_intact"]


@pytest.mark.usefixtures("ticked")
def test_short_blocks_after_a_loss_do_not_shorten_the_lost_one(in_memory, redis, cli):
    cli("block", "host1.example")
    tick(in_memory)
    redis.client.flushall()
    for _ in range(2):
        cli("block", "host1.example", "--for", "2s")
    tick(in_memory)
    assert json.loads(cli("status", "--json").stdout)["blocks"]["host1.example"]["until"] is None


def copy_rows(instance):
    with instance.run_storage.connect() as connection:
        return dict(connection.execute(sqlalchemy.text("SELECT key, value FROM kvs")).all())


@pytest.mark.usefixtures("ticked")
def test_the_keys_differ_in_the_64_characters_that_mysql_indexes(in_memory, cli):
    cli("pause")
    cli("block", "host1.example")
    tick(in_memory)
    keys = [key for key in copy_rows(in_memory) if key.startswith("crawl_pipeline/copy/")]
    assert len(keys) == len(COPIED)
    assert max(map(len, keys)) <= 64


@pytest.fixture
def released_copy(in_memory, redis, pubsub):
    """What 0.2.0 left in Dagster after 100 jobs, a pause and a block. Redis is empty."""
    write_list(pages(100))
    released = PROJECT_ROOT / "crawl_pipeline_tests/released/copy_version_1/records.json"
    names = [
        None,
        "",
        "projects/local/topics/crawl-article-discovery",
        f"127.0.0.1:{redis.port}/0/",
    ]
    folder = f"crawl_pipeline/copy/{sha256(json.dumps(names).encode()).hexdigest()[:32]}/"
    for key, record in json.loads(released.read_text()).items():
        in_memory.daemon_cursor_storage.set_cursor_values({folder + key: json.dumps(record)})


@pytest.mark.usefixtures("released_copy")
def test_a_released_copy_is_found_at_its_address_and_then_at_any(in_memory, redis, env):
    for database in (0, 1):
        env(REDIS_URL=f"{redis.url}/{database}")
        report = tick(in_memory)
        assert (report.paused.reason, report.by_block) == ("too dear", {"host1.example": 2})
        assert all(model.title in report.checks["store_intact"] for model in COPIED)
    assert spent()["jobs"] == 100


@pytest.mark.usefixtures("released_copy")
def test_discarding_clears_the_released_copy_too(in_memory, redis):
    tick(in_memory)
    for config in ({"discard_copy": True}, {}):
        redis.client.flushall()
        report = tick(in_memory, **config)
        assert (report.paused, report.by_block) == (None, None)


@pytest.mark.usefixtures("ticked")
def test_a_younger_schedulers_redis_is_refused_and_nothing_is_copied_from_it(
    in_memory, redis, env, cli
):
    env(ENVIRONMENT="stage", REDIS_URL=f"{redis.url}/1")
    tick(in_memory)
    cli("block", "host1.example")
    env(ENVIRONMENT=None)
    before = copy_rows(in_memory)
    assert "belongs to ENVIRONMENT=stage" in tick(in_memory)
    assert defs.resolve_job_def("pause_sending").execute_in_process(instance=in_memory).success
    assert copy_rows(in_memory) == before


@pytest.mark.usefixtures("ticked")
@pytest.mark.parametrize("broken", ["list", "rules", "setting"])
def test_a_run_that_cannot_load_copies_the_stops_and_only_those(
    in_memory, redis, env, cli, rules, broken
):
    if broken == "list":
        write_list([{"url": "a"}])
    elif broken == "rules":
        rules("[[rule]")
    else:
        env(PACING="uneven")
    cli("pause")
    cli("block", "host1.example")
    before = copy_rows(in_memory)
    tick(in_memory, dry_run=True)
    assert copy_rows(in_memory) == before
    assert isinstance(tick(in_memory), str)
    changed = {key.split("/")[2] for key, _ in copy_rows(in_memory).items() - before.items()}
    assert changed == {"pause", "blocks"}

    redis.client.flushall()
    write_list(pages(100))
    env(CADENCE_RULES_PATH=None, PACING=None)
    report = tick(in_memory)
    assert (bool(report.paused), report.by_block) == (True, {"host1.example": 2})


@pytest.mark.usefixtures("ticked")
def test_a_record_that_cannot_be_saved_warns_and_fails_a_check_until_it_can(in_memory, redis, cli):
    def execute(statement):
        with in_memory.run_storage.connect() as connection:
            connection.execute(sqlalchemy.text(statement))

    execute(
        "CREATE TRIGGER too_long BEFORE INSERT ON kvs WHEN NEW.key LIKE '%/blocks/%' "
        "BEGIN SELECT json_extract('{}', 'hunter2'); END"
    )
    cli("block", "host1.example")
    paused = defs.resolve_job_def("pause_sending").execute_in_process(instance=in_memory)
    (warning,) = log_lines(in_memory, paused, "WARNING")
    assert "copy of the blocks could not be saved" in warning
    assert "hunter2" not in warning
    assert warning in problems_of(paused.get_asset_check_evaluations()).values()
    assert any("/pause/" in key for key in copy_rows(in_memory))

    report = tick(in_memory)
    assert (report.checks["store_intact"], warning in report.warnings) == (warning, True)
    assert warning in cli("status").stderr
    execute("DROP TRIGGER too_long")
    assert tick(in_memory).checks["store_intact"] is None
    assert warning not in cli("status").stderr


@pytest.mark.usefixtures("ticked")
@pytest.mark.parametrize("is_first_run_filtered", [False, True])
def test_after_a_restore_an_edited_list_is_not_sent_again(in_memory, redis, is_first_run_filtered):
    redis.client.flushall()
    write_list(pages(99))
    if is_first_run_filtered:
        tick(in_memory, url=pages(1)[0]["url"])
    report = tick(in_memory)
    assert report.counts["pages"].published < 30
    assert "had lost 9" in report.checks["store_intact"]


def test_a_tick_that_fails_on_a_shell_line_copies_the_pause(redis, pubsub, cli):
    write_list(pages(3))
    Path(".env").write_text("set -a")
    assert (cli("pause").exit_code, cli("tick").exit_code) == (0, 2)
    Path(".env").unlink()
    redis.client.flushall()
    assert json.loads(cli("tick", "--json").stdout)["paused"]
