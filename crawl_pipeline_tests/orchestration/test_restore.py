"""Real runs against a real Redis that loses writes, with Dagster's copy in each kind of storage."""

import json
from pathlib import Path

import dagster as dg
import pytest
import yaml

from crawl_pipeline.definitions import build_definitions, defs
from crawl_pipeline.state.copy import COPIED
from crawl_pipeline.support.clock import system_clock
from crawl_pipeline_tests.support.jobs import crawl_tick, prune_history
from crawl_pipeline_tests.support.postgres_server import postgres_server
from crawl_pipeline_tests.support.processes import free_port, wait_for
from crawl_pipeline_tests.support.redis_server import redis_server
from crawl_pipeline_tests.support.runs import with_config
from crawl_pipeline_tests.support.samples import pages, write_list
from crawl_pipeline_tests.support.spending import start_ledger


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
        yield opened


def tick(instance, **config):
    """Return the report, or the error of a run that had none."""
    result = crawl_tick.execute_in_process(with_config(**config), instance, raise_on_error=False)
    if result.success:
        return result.output_for_node("publish_jobs")
    (failure,) = result.get_step_failure_events()
    return failure.step_failure_data.user_failure_data.description


class LossyRedis:
    """A Redis at one address. What is written after `checkpoint` is gone after `lose`."""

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
        if self._fault == "failover to a stale replica":
            # As a managed service does, the replica takes the primary's address.
            self._replica.client.config_set("port", self._port)
        else:
            self.server = self._start()


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault", ["restart with nothing", "restart from a snapshot", "failover to a stale replica"]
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
def test_another_database_or_prefix_starts_afresh_and_another_spelling_does_not(
    in_memory, redis, env
):
    env(REDIS_URL=f"{redis.url}?db=1")
    assert tick(in_memory).checks["store_intact"] is None
    redis.client.flushall()
    env(REDIS_URL=f"{redis.url}/0")
    job = build_definitions(prefix="other").resolve_job_def("other_crawl_tick")
    report = job.execute_in_process(instance=in_memory).output_for_node("publish_jobs")
    assert report.checks["store_intact"] is None
    redis.client.flushall()
    assert "restored" in tick(in_memory).checks["store_intact"]


@pytest.mark.usefixtures("ticked")
def test_an_adoption_survives_a_replica_that_never_saw_it(in_memory, redis, env):
    old_owner = redis.client.get("crawl-pipeline:owner")
    env(CRAWL_ARTICLE_DISCOVERY_TOPIC="renamed")
    tick(in_memory, adopt=True)
    redis.client.set("crawl-pipeline:owner", old_owner)
    assert "the owner" in tick(in_memory).checks["store_intact"]
    assert json.loads(redis.client.get("crawl-pipeline:owner"))["queue"].endswith("renamed")


@pytest.mark.usefixtures("ticked")
def test_another_scheduler_that_finds_redis_empty_does_not_keep_it(in_memory, redis, env):
    ours = json.loads(redis.client.get("crawl-pipeline:owner"))["environment"]
    redis.client.flushall()
    env(ENVIRONMENT="stage")
    tick(in_memory)
    env(ENVIRONMENT=ours)
    assert "the owner" in tick(in_memory).checks["store_intact"]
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
