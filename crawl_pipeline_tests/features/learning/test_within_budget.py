import json
from datetime import UTC, datetime, timedelta

import pytest

from crawl_pipeline import run_tick
from crawl_pipeline.support.clock import DAY_MS, system_clock
from crawl_pipeline_tests.support.samples import pages, write_list
from crawl_pipeline_tests.support.spending import start_ledger

MIDNIGHT = datetime(2026, 2, 2, tzinfo=UTC)


@pytest.fixture(autouse=True)
def _learnt(env):
    env(PAGE_INTERVALS="learnt", MAX_PAGE_REFRESH_MINUTES=1_440, TICK_MINUTES=30)


def test_forced_ticks_count_against_the_budget(cli, env):
    env(PAGE_JOBS_PER_DAY=40)
    write_list(pages(34))
    start_ledger(system_clock() - DAY_MS)
    first, second, dry_run = (
        json.loads(cli("tick", flag, "--json").stdout)["checks"]["within_budget"]
        for flag in ("--force", "--force", "--dry-run")
    )
    assert first is None
    assert "68 page jobs were sent today, against a budget of 40" in second == dry_run
    assert "68 page jobs" in cli("status").stderr


@pytest.mark.slow
@pytest.mark.parametrize("is_flushed", [False, True])
def test_a_day_passes_unless_lost_data_made_it_send_more(redis_client, env, caplog, is_flushed):
    env(PAGE_JOBS_PER_DAY=120)
    for tick in range(48):
        if is_flushed and tick == 26:
            redis_client.flushall()
        run_tick({"pages": pages(20)}, now=MIDNIGHT + timedelta(minutes=30 * tick))
    assert ("against a budget" in caplog.text) == is_flushed
