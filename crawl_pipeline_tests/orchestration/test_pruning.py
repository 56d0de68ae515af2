from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg
import pytest

from crawl_pipeline.orchestration.scope import PROJECT_TAG
from crawl_pipeline_tests.support.jobs import crawl_tick, prune_history
from crawl_pipeline_tests.support.runs import add_run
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
