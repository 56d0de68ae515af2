"""`crawl-pipeline dev`, with the real daemon and web server, outside the checkout."""

import re
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg
import psutil
import pytest

from crawl_pipeline import run_tick
from crawl_pipeline.orchestration.instance.home import open_instance
from crawl_pipeline.settings import load
from crawl_pipeline.settings.groups import HistorySettings
from crawl_pipeline.state.store import LEASE_KEY
from crawl_pipeline_tests.support.browser import browser_at
from crawl_pipeline_tests.support.dagster_ui import DagsterUi
from crawl_pipeline_tests.support.processes import CLI, free_port, running, wait_for
from crawl_pipeline_tests.support.runs import add_run, with_config
from crawl_pipeline_tests.support.samples import PROJECT_ROOT, article, page, write_list

pytestmark = pytest.mark.slow

UNFINISHED = ("QUEUED", "STARTING", "STARTED")
PAGES = [page("both", "US/a", "GB/a"), page("us", "US/a"), page("gb", "GB/a"), page("de", "DE/a")]


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def dev(stop_with=signal.SIGTERM):
    write_list(PAGES, [article()])
    port = free_port()
    with running([*CLI, "dev", "--port", port], stdout=subprocess.PIPE, text=True) as process:
        assert any("The UI is at" in line for line in process.stdout)
        yield DagsterUi(port)
        family = psutil.Process(process.pid).children(recursive=True)
        ours = {member.pid for member in family}
        listening = [c for c in psutil.net_connections() if c.pid in ours and c.status == "LISTEN"]
        assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
        process.send_signal(stop_with)
        assert process.wait(90) == (-stop_with if stop_with == signal.SIGKILL else 0)
        wait_for(lambda: not any(map(is_alive, family)), 90 if stop_with == signal.SIGKILL else 2)


def leave_a_run_started_an_hour_ago():
    with open_instance(load(HistorySettings)) as instance:
        tags = {"crawl_pipeline/writes_markers": "true", "dagster/max_runtime": "180"}
        long_ago = datetime.now(UTC) - timedelta(hours=1)
        run = add_run(instance, "crawl_tick", "STARTING", long_ago, tags=tags)
        started = dg.DagsterEvent(dg.DagsterEventType.RUN_START.value, "crawl_tick")
        instance.run_storage.handle_run_event(run.run_id, started, long_ago)
    return run.run_id


def hold_a_run_by_hand_as_the_minute_turns(ui, redis):
    wait_for(lambda: 40 <= time.time() % 60 < 55 and not ui.runs("crawl_tick", *UNFINISHED), 180, 1)
    redis.client.set(LEASE_KEY, "the test", ex=60)
    launched_at = time.time()
    ui.launch("crawl_tick", with_config(url="us"))
    wait_for(lambda: len(ui.runs("crawl_tick", *UNFINISHED)) == 2, 40, every=0.5)
    redis.client.delete(LEASE_KEY)
    return launched_at


def test_the_daemon_ticks_after_a_reboot_and_backfills_work_and_history_survives(
    redis, pubsub, env
):
    dead_run = leave_a_run_started_an_hour_ago()
    # Dagster's own loader would let this file win, and every run would fail.
    Path(".env").write_text("PAGE_REFRESH_MINUTES=bad")
    env(PAGE_REFRESH_MINUTES=600)
    with dev() as ui:
        assert len(pubsub.urls()) == 4
        scheduled = ui.await_scheduled_success()
        assert [run["runId"] for run in ui.runs("crawl_tick", "FAILURE")] == [dead_run]
        launched_at = hold_a_run_by_hand_as_the_minute_turns(ui, redis)
        assert ui.await_scheduled_success(after=launched_at)["creationTime"] < launched_at + 60
        assert len(pubsub.urls()) == 4

        backfill_id = ui.launch_backfill("US", "GB")
        ui.await_successes("crawl_backfill", 2)
        ui.re_execute_backfill(backfill_id)
        ui.await_successes("crawl_backfill", 4)
        assert Counter(pubsub.urls()) == {"both": 2, "us": 2, "gb": 2, "de": 1}

        env(DAGSTER_HOME=Path(".crawl-pipeline").absolute())
        Path(".env").unlink()
        command = "-m dagster job backfill -j crawl_backfill --partitions US,GB --noprompt -w"
        subprocess.run(
            [sys.executable, *command.split(), PROJECT_ROOT / "workspace.yaml"], check=True
        )
        ui.await_successes("crawl_backfill", 6)
        assert Counter(pubsub.urls()) == {"both": 3, "us": 3, "gb": 3, "de": 1}

    with dev(stop_with=signal.SIGKILL) as ui:
        assert scheduled in ui.runs("crawl_tick", "SUCCESS")


def test_in_dev_nothing_is_sent_unasked_and_ctrl_c_stops_it_all(pubsub, env):
    env(ENVIRONMENT="dev")
    with dev(stop_with=signal.SIGINT) as ui:
        assert (ui.runs("crawl_tick"), pubsub.requests) == ([], [])


def test_the_spend_of_today_and_yesterday_is_on_its_page_with_no_click(env):
    env(ENVIRONMENT="dev", PRICE_PER_1000=1_500)
    now = datetime.now(UTC)
    yesterday = now - timedelta(days=1)
    run_tick(write_list(PAGES), now=yesterday)
    run_tick(write_list(PAGES[:3]), now=now)
    with dev() as ui, browser_at(ui.url) as browser:
        browser.tab.goto("/assets/crawl_spend")
        browser.sees(f"{now.date()}, so far")
        browser.sees(re.compile(r"^\d\d:\d\d UTC$"))
        browser.sees(re.compile(r"^4\.5$"))
        browser.sees(f"{yesterday.date()}: 4 jobs, cost 6.00")
