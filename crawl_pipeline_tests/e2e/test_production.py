"""The layout of deploy/, as separate processes: PostgreSQL, code server, daemon and web server."""

import shutil
import sys
import time
from collections import Counter

import dagster as dg
import pytest
import sqlalchemy

from crawl_pipeline.orchestration.jobs import MAX_TICK_SECONDS
from crawl_pipeline_tests.support.dagster_ui import DagsterUi
from crawl_pipeline_tests.support.postgres_server import postgres_server
from crawl_pipeline_tests.support.processes import (
    free_port,
    is_listening,
    kill_tree,
    running,
    wait_for,
)
from crawl_pipeline_tests.support.samples import PROJECT_ROOT, pages, write_list

pytestmark = pytest.mark.slow


class Service:
    def __init__(self, stack, command, port=None):
        self._stack, self._port = stack, port
        self._command = [sys.executable, "-m", *command.split()]
        self._command += ["--host", "127.0.0.1", "--port", port] if port else []
        self.start()

    def start(self):
        self._process = self._stack.enter_context(running(self._command))
        wait_for(lambda: not self._port or is_listening(self._port), 120)

    def stop(self):
        kill_tree(self._process)


def let_the_maximum_run_time_pass():
    """A killed run holds the queue until then. Moving its start back spares the test the wait."""
    move_back = f"""UPDATE runs SET start_time = start_time - {MAX_TICK_SECONDS},
        create_timestamp = create_timestamp - interval '{MAX_TICK_SECONDS} seconds'
        WHERE status = 'STARTED'"""
    with dg.DagsterInstance.get() as instance, instance.run_storage.connect() as connection:
        assert connection.execute(sqlalchemy.text(move_back)).rowcount


def test_ticks_resume_after_each_part_restarts_and_no_job_is_lost(
    redis, pubsub, env, tmp_path, stack
):
    postgres = stack.enter_context(postgres_server())
    for name in ("dagster.yaml", "workspace.yaml"):
        shutil.copy(PROJECT_ROOT / "deploy" / name, tmp_path)
    code_port, web_port = free_port(), free_port()
    env(
        DAGSTER_HOME=tmp_path,
        DAGSTER_PG_HOST="127.0.0.1",
        DAGSTER_PG_PORT=postgres.port,
        DAGSTER_PG_DB="postgres",
        DAGSTER_PG_USER="dagster",
        DAGSTER_PG_PASSWORD="hunter2",
        CODE_SERVER_HOST="127.0.0.1",
        CODE_SERVER_PORT=code_port,
        PAGE_REFRESH_MINUTES=600,
        HISTORY_KEEP_HOURS=0.001,
    )
    write_list(entries := pages(600))
    code = Service(stack, "dagster api grpc -m crawl_pipeline.definitions", code_port)
    web = Service(stack, "dagster_webserver", web_port)
    daemon = Service(stack, "dagster._daemon run")
    ui = DagsterUi(web_port)
    first = ui.await_scheduled_success()

    # No tick needs the web server, so it shares the wait for one with the daemon.
    for parts in ([postgres], [code], [daemon, web]):
        for part in parts:
            part.stop()
        write_list(entries := pages(len(entries) + 600))
        for part in parts:
            part.start()
        # A run that the restart killed holds the queue for its maximum run time.
        ui.await_scheduled_success(after=time.time(), seconds=400)
        assert Counter(pubsub.urls()) == Counter(entry["url"] for entry in entries)

    # The code server dies with a run in mid-publish, past its small first batch.
    requests = len(pubsub.requests) + 1
    pubsub.stall_when(lambda number: number > requests)
    write_list(entries := pages(len(entries) + 3_000))
    wait_for(lambda: len(pubsub.requests) >= requests + 2, 150)
    code.stop()
    pubsub.released.set()
    let_the_maximum_run_time_pass()
    code.start()
    ui.await_scheduled_success(after=time.time(), seconds=400)
    assert set(pubsub.urls()) == {entry["url"] for entry in entries}
    assert len(pubsub.urls()) <= len(entries) + 1_000

    ui.launch("prune_history")
    wait_for(lambda: first not in ui.runs("crawl_tick"), 120, every=1)
    assert ui.runs("crawl_tick", "FAILURE")
    with dg.DagsterInstance.get() as instance:
        wait_for(lambda: instance.all_logs(first["runId"]) == [])
        key = dg.AssetCheckKey(dg.AssetKey("crawl_article"), "published")
        checks = instance.event_log_storage.get_asset_check_execution_history(key, 99)
        assert first["runId"] not in [check.run_id for check in checks]
