import json
import shlex
import sqlite3
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import dagster as dg
import pytest
from click.testing import CliRunner

from crawl_pipeline.cli.prune import prune
from crawl_pipeline_tests.support.jobs import crawl_tick_schedule
from crawl_pipeline_tests.support.processes import CLI
from crawl_pipeline_tests.support.runs import add_run, add_spend_run, evaluate
from crawl_pipeline_tests.support.samples import outbox, page, write_list


@pytest.fixture
def full_while(monkeypatch):
    write_list([page()])

    def fill(condition):
        def usage(_):
            return SimpleNamespace(total=10**9, free=0 if condition() else 10**9)

        monkeypatch.setattr("shutil.disk_usage", usage)

    return fill


def events_of(instance, days, status="SUCCESS", **fields):
    run = add_run(instance, "crawl_tick", status, datetime.now(UTC) - timedelta(days), **fields)
    instance.report_engine_event("It ran.", run)
    return Path(f".crawl-pipeline/history/runs/{run.run_id}.db")


def test_no_tick_starts_on_a_full_disk_and_the_error_says_how_to_make_room(
    instance, cli, full_while
):
    full_while(lambda: True)
    result = cli("tick", "--json")
    assert (result.exit_code, outbox()) == (1, [])
    assert "crawl-pipeline prune" in json.loads(result.stdout)["error"]
    outcome = evaluate(crawl_tick_schedule, instance)
    assert "is full" in outcome.skip_message


def test_a_tick_makes_room_with_our_expired_runs_alone(instance, cli, full_while):
    expired = events_of(instance, 3)
    kept = [
        events_of(instance, 1),
        events_of(instance, 3, "FAILURE"),
        events_of(instance, 3, tags={}),
        events_of(instance, 3, tags={"crawl_pipeline/writes_markers": "stage"}),
    ]
    full_while(expired.exists)
    assert (cli("tick").exit_code, len(outbox())) == (0, 1)
    assert [path.exists() for path in (expired, *kept)] == [False, True, True, True, True]


def test_a_full_disk_costs_no_day_its_record_of_spend(instance, full_while):
    superseded, latest = (add_spend_run(instance, days, ["2026-01-31"]) for days in (9, 8))
    full_while(events_of(instance, 3).exists)
    assert json.loads(CliRunner().invoke(prune, ["--json"]).stdout)["runs_deleted"] == 2
    runs = Path(".crawl-pipeline/history/runs")
    assert [(runs / f"{run}.db").exists() for run in (superseded, latest)] == [False, True]
    (record,) = instance.fetch_materializations(dg.AssetKey("crawl_spend"), 9).records
    assert record.run_id == latest


def test_the_command_prunes_and_records_no_run(instance):
    events_of(instance, 3)
    result = CliRunner().invoke(prune, ["--json"])
    assert json.loads(result.stdout) == {"runs_deleted": 1, "outbox_bytes_freed": 0}
    assert instance.get_run_records() == []


@pytest.mark.history
def test_a_disk_that_fills_in_mid_run_gives_a_plain_error(cli, full_while, monkeypatch):
    handle = dg.DagsterInstance.handle_new_event

    def handle_until_full(*arguments, **options):
        if outbox():
            raise sqlite3.OperationalError("database or disk is full")
        handle(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(dg.DagsterInstance, "handle_new_event", handle_until_full)
        full_while(outbox)
        result = cli("tick", "--json")
    error = json.loads(result.stdout)["error"]
    assert (result.exit_code, result.stderr) == (1, f"Error: {error}\n")
    assert "is full" in error
    full_while(lambda: False)
    assert (cli("tick").exit_code, len(outbox())) == (0, 1)


@pytest.mark.slow
def test_pruning_frees_a_real_disk_with_no_byte_left(env):
    mount = "mkdir -p disk && mount -t tmpfs -o size=4m tmpfs disk"
    own_mounts = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if subprocess.run(shlex.join([*own_mounts, mount]), shell=True).returncode:
        pytest.skip("This machine lets no test mount a tmpfs of its own.")
    write_list([page()])
    env(CRAWL_PIPELINE_HOME="disk/home")
    command = shlex.join(CLI)
    script = f"""{mount} && for n in 1 2 3 4 5 6 7; do {command} tick; done
        cat /dev/zero > disk/filler
        {command} tick --json > full.json 2> full.txt
        HISTORY_KEEP_HOURS=0.0001 {command} tick --json > freed.json"""
    subprocess.run([*own_mounts, script], check=True)
    error = json.loads(Path("full.json").read_text())["error"]
    assert ("is full" in error, Path("full.txt").read_text()) == (True, f"Error: {error}\n")
    assert json.loads(Path("freed.json").read_text())["error"] is None
