from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg
import pytest

from crawl_pipeline import run_tick
from crawl_pipeline.orchestration.instance import pruning
from crawl_pipeline.orchestration.scope import PROJECT_TAG, SPEND_TAG, Scope
from crawl_pipeline.orchestration.spend import record_today
from crawl_pipeline_tests.support.jobs import crawl_tick, prune_history
from crawl_pipeline_tests.support.runs import add_run, add_spend_run
from crawl_pipeline_tests.support.samples import pages, write_list

AT_ONCE = 1e-9


def test_only_our_finished_runs_go_and_failed_ones_stay_longer(instance):
    def aged(days, job, status, **fields):
        created = datetime.now(UTC) - timedelta(days=days)
        return add_run(instance, job, status, created, **fields).run_id

    kept = {
        aged(1, "crawl_tick", "SUCCESS"),
        aged(13, "crawl_tick", "FAILURE"),
        aged(99, "crawl_tick", "STARTED"),
        aged(99, "their_job", "SUCCESS"),
        aged(99, "prune_history", "SUCCESS", tags={}),
        aged(99, "crawl_tick", "SUCCESS", tags={}),
    }
    aged(3, "crawl_tick", "SUCCESS")
    aged(3, "crawl_backfill", "CANCELED")
    aged(3, "prune_history", "SUCCESS", tags={PROJECT_TAG: "true"})
    aged(15, "crawl_tick", "FAILURE")
    result = prune_history.execute_in_process(instance=instance)
    assert set(instance.get_run_ids()) == kept | {result.run_id}


def test_a_spend_run_goes_only_once_each_of_its_days_has_a_later_record(instance, monkeypatch):
    monkeypatch.setattr(pruning, "_PAGE", 2)
    add_spend_run(instance, 401, ["2026-01-01"])
    kept = {add_spend_run(instance, 399, ["2026-01-02"])}
    add_spend_run(instance, 30, ["2026-01-03"])
    kept.add(add_spend_run(instance, 29, ["2026-01-03", "2026-01-04"]))
    add_spend_run(instance, 28, ["2026-01-04"])
    add_spend_run(instance, 20, [], "FAILURE")
    kept |= {
        add_spend_run(instance, 20, ["2026-01-04"], "FAILURE"),
        add_spend_run(instance, 13, [], "FAILURE"),
        add_spend_run(instance, 500, ["2026-01-05"], job_name="__ASSET_JOB"),
        add_spend_run(instance, 9, [], tags={SPEND_TAG: "stage"}),
        add_spend_run(instance, 1, ["2026-01-05"]),
        add_spend_run(instance, 1, ["2026-01-05"]),
    }
    result = prune_history.execute_in_process(instance=instance)
    assert set(instance.get_run_ids()) == kept | {result.run_id}


def test_of_real_hourly_runs_the_latest_and_the_one_that_completed_yesterday_stay(instance, env):
    env(HISTORY_KEEP_HOURS=AT_ONCE)
    now = datetime.now(UTC)
    run_tick(write_list(pages(1)), now=now - timedelta(days=1))
    for _ in range(3):
        record_today(Scope(), instance)
    prune_history.execute_in_process(instance=instance)
    records = instance.fetch_materializations(dg.AssetKey("crawl_spend"), 9).records
    today, yesterday = str(now.date()), str(now.date() - timedelta(days=1))
    assert [record.partition_key for record in records] == [today, today, yesterday]
    assert len(instance.get_run_records(dg.RunsFilter(job_name="record_spend"))) == 2


@pytest.mark.history
def test_no_file_of_a_run_is_left_on_a_default_instance(env, tmp_path):
    env(HISTORY_KEEP_HOURS=AT_ONCE)
    write_list(pages(1))
    with dg.DagsterInstance.from_config(str(tmp_path)) as instance:
        run_id = crawl_tick.execute_in_process(instance=instance).run_id
        assert {path.name for path in tmp_path.rglob(f"{run_id}*")} >= {run_id, f"{run_id}.db"}
        prune_history.execute_in_process(instance=instance)
    assert list(tmp_path.rglob(f"{run_id}*")) == []


@pytest.mark.slow
def test_disk_use_levels_off(instance, env, history_engines):
    env(HISTORY_KEEP_HOURS=AT_ONCE, OUTBOX_MAX_MB=0.05, PAGE_REFRESH_MINUTES=AT_ONCE)
    write_list(pages(500))
    sizes = []
    for _ in range(5):
        for _ in range(3):
            crawl_tick.execute_in_process(instance=instance)
        prune_history.execute_in_process(instance=instance)
        history_engines.close()
        sizes.append(sum(path.stat().st_size for path in Path(".crawl-pipeline").rglob("*")))
    # Nine more runs would leave over a megabyte.
    assert sizes[-1] - sizes[1] < 50_000
