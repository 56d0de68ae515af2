"""A cap that stops a queue for an hour or more is loud. One that only slows it is a warning."""

import json
from datetime import UTC, datetime

import pytest

from crawl_pipeline import run_tick
from crawl_pipeline_tests.support.samples import pages, write_list
from crawl_pipeline_tests.support.spending import start_ledger

NOON = datetime(2026, 4, 11, 12, tzinfo=UTC)


@pytest.fixture(autouse=True)
def spent_at_noon(monkeypatch):
    now_ms = round(NOON.timestamp() * 1_000)
    monkeypatch.setattr("crawl_pipeline.support.clock.time.time_ns", lambda: now_ms * 1_000_000)
    start_ledger(now_ms)
    run_tick(write_list(pages(100)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cap", "restart"),
    [
        ({"MAX_JOBS_PER_DAY": 90}, "2026-04-12T00:00:00.000Z"),
        ({"MAX_JOBS_PER_MONTH": 90}, "2026-05-01T00:00:00.000Z"),
        ({"MAX_JOBS_PER_MONTH": 90, "BILLING_DAY": 17}, "2026-04-17T00:00:00.000Z"),
    ],
)
def test_every_view_says_when_sending_restarts(cli, env, cap, restart):
    env(**cap)
    for command in ("status", "doctor"):
        result = cli(command)
        assert (result.exit_code, f"stops pages until {restart}" in result.output) == (1, True)
    explained = json.loads(cli("explain", pages(1)[0]["url"], "--json").stdout)
    assert (explained["state"], explained["next_due"]) == ("capped", restart)
    report = json.loads(cli("tick", "--json").stdout)
    assert (report["pages"], report["counts"]["pages"]["overdue"]) == (0, 100)

    # A probe that is given only the store's settings sees what the tick found.
    env(**dict.fromkeys(cap))
    assert cli("status").exit_code == 1
    cli("tick")
    assert cli("status").exit_code == 0


@pytest.mark.parametrize("cap", [3_000, 200])
def test_a_cap_that_only_slows_is_a_warning(cli, env, cap):
    env(MAX_JOBS_PER_DAY=cap)
    for command in ("status", "doctor"):
        result = cli(command)
        assert (result.exit_code, "The cap slows pages by" in result.output) == (0, True)
