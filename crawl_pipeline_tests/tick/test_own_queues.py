"""A set that brings its own queues shares its markers with everything else on that Redis."""

import json

import pytest

from crawl_pipeline import page_enqueued_key, run_tick
from crawl_pipeline.definitions import build_definitions
from crawl_pipeline.support.clock import system_clock
from crawl_pipeline_tests.support.runs import with_config
from crawl_pipeline_tests.support.samples import MINUTE, pages, write_list
from crawl_pipeline_tests.support.spending import opened_store

PAGES = pages(6)
KEYS = [page_enqueued_key(entry["url"]) for entry in PAGES]


class ListQueue(list):
    def publish(self, kind, jobs):
        self.extend(json.loads(job)["url"] for job in jobs)

    def close(self):
        pass


def tick(**config):
    write_list(PAGES)
    job = build_definitions(resources={"queues": (queue := ListQueue())}).resolve_job_def(
        "crawl_tick"
    )
    report = job.execute_in_process(with_config(**config)).output_for_node("publish_jobs")
    return len(queue), report


def test_it_uses_the_plain_keys_and_so_the_old_schedulers_markers(redis):
    redis.client.set(KEYS[0], system_clock())
    assert tick()[0] == 5
    assert redis.client.exists(*KEYS) == 6
    assert redis.client.keys("outbox:*") == []


def test_with_the_outbox_as_its_sink_it_keeps_the_prefix(redis, env):
    env(JOB_SINK="outbox")
    assert tick()[0] == 6
    assert (redis.client.exists(*KEYS), len(redis.client.keys("outbox:page:*"))) == (0, 6)


def test_the_first_tick_copies_the_prefixed_markers_once_and_keeps_later_ones(redis):
    now_ms = system_clock()
    for key in KEYS[:4]:
        redis.client.set(f"outbox:{key}", now_ms - 5 * MINUTE)
    redis.client.mset({KEYS[0]: now_ms, KEYS[1]: now_ms - 99 * MINUTE})

    assert "will first copy 3 markers" in tick(dry_run=True)[1].warnings[0]
    assert tick()[0] == 2
    assert list(map(int, redis.client.mget(KEYS[:2]))) == [now_ms, now_ms - 5 * MINUTE]
    redis.client.delete(KEYS[2])
    assert tick()[0] == 1


def test_prefixed_keys_that_the_acl_denies_count_as_none(redis):
    redis.client.execute_command(
        "ACL SETUSER default resetkeys ~page:* ~article:* ~crawl-pipeline:*"
    )
    assert tick()[0] == 6


@pytest.mark.parametrize("variables", [{}, {"PUBSUB_EMULATOR_HOST": "127.0.0.1:1"}])
def test_markers_in_sqlite_from_before_the_ledger_carry_over(env, variables):
    with opened_store() as store:
        store.mark(KEYS[:4], system_clock())
    env(**variables)
    assert tick()[0] == 2


def test_the_markers_of_a_trial_with_the_outbox_are_not_copied(redis):
    run_tick({"pages": PAGES}, settings={"REDIS_URL": redis.url, "JOB_SINK": "outbox"})
    assert tick()[0] == 6


def test_a_queue_that_fails_to_close_loses_neither_the_report_nor_the_heartbeat(cli, monkeypatch):
    monkeypatch.setattr(ListQueue, "close", lambda _: 1 / 0)
    sent, report = tick()
    assert (sent, report.counts["pages"].published, report.error) == (6, 6, None)
    assert "failed to close: ZeroDivisionError" in report.warnings[0]
    assert cli("status").exit_code == 0
