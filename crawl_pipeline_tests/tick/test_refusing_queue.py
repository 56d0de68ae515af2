"""A queue that takes nothing is never healthy, however many idle ticks succeed in between."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from crawl_pipeline import ServiceError, SettingsError, run_tick
from crawl_pipeline_tests.support.samples import page, write_list

OLD, NEW = page("https://a.example/old"), page("https://a.example/new")


@pytest.fixture(autouse=True)
def refusing(pubsub, env):
    env(PAGE_REFRESH_MINUTES=600)
    tick(60, OLD)
    pubsub.fail_when(lambda _: True)


def tick(minutes_ago, *listed):
    with suppress(ServiceError, SettingsError):
        run_tick(write_list(listed), now=datetime.now(UTC) - timedelta(minutes=minutes_ago))


def status_after_an_idle_tick(cli):
    tick(0, OLD)
    return cli("status")


@pytest.mark.parametrize(("first", "latest", "exit_code"), [(30, 19, 1), (30, 21, 0), (30, 30, 0)])
def test_status_fails_once_failed_attempts_span_the_maximum_age(cli, first, latest, exit_code):
    tick(first, OLD, NEW)
    tick(latest, OLD, NEW)
    result = status_after_an_idle_tick(cli)
    assert result.exit_code == exit_code
    assert ("Every attempt to send pages has failed" in result.stderr) == bool(exit_code)


def test_a_queue_that_cannot_be_opened_counts_too(cli, monkeypatch):
    def no_credentials(_):
        raise SettingsError("no credentials")

    monkeypatch.setattr("crawl_pipeline.queues.pubsub.open_publisher", no_credentials)
    tick(30, OLD, NEW)
    tick(19, OLD, NEW)
    assert status_after_an_idle_tick(cli).exit_code == 1


def test_a_filtered_run_adds_no_attempt_but_its_job_ends_the_failure(cli, pubsub):
    tick(30, OLD, NEW)
    assert cli("tick", "--url", NEW["url"]).exit_code == 1
    assert status_after_an_idle_tick(cli).exit_code == 0
    tick(0, OLD, NEW)
    assert cli("status").exit_code == 1
    pubsub.fail_when(lambda _: False)
    cli("tick", "--url", NEW["url"])
    assert cli("status").exit_code == 0


def test_a_pause_starts_the_count_again(cli):
    tick(30, OLD, NEW)
    tick(19, OLD, NEW)
    cli("pause")
    cli("resume")
    tick(0, OLD, NEW)
    assert status_after_an_idle_tick(cli).exit_code == 0
