"""What someone on call sees in a real browser. The tests share one running Dagster."""

import json
import os
import re
import subprocess
from contextlib import ExitStack
from types import SimpleNamespace

import grpc
import pytest

from crawl_pipeline.features import Settings
from crawl_pipeline_tests.support.browser import browser_at
from crawl_pipeline_tests.support.dagster_ui import DagsterUi
from crawl_pipeline_tests.support.processes import CLI, free_port, running, wait_for
from crawl_pipeline_tests.support.pubsub_server import PubSubServer
from crawl_pipeline_tests.support.runs import with_config
from crawl_pipeline_tests.support.samples import page

pytestmark = pytest.mark.slow

URLS = [f"https://a.example/{name}" for name in ("food", "sport", "travel")]
LIST = json.dumps({"pages": [page(url, "US/news") for url in URLS]})
QUEUE = "crawl_article_discovery"
TOPIC = "projects/local/topics/dev-crawl-article-discovery"


@pytest.fixture(scope="module")
def running_dagster(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("ui"), free_port()
    (folder / "publishers.json").write_text(LIST)
    with ExitStack() as stack:
        pubsub = stack.enter_context(PubSubServer())
        variables = {k: v for k, v in os.environ.items() if k.upper() not in Settings.names()}
        variables |= {
            "ENVIRONMENT": "dev",
            "PUBSUB_EMULATOR_HOST": pubsub.address,
            "PAGE_REFRESH_MINUTES": "600",
            "HEALTH_MAX_AGE_MINUTES": "1",
            "FRESHNESS_DAEMON_INTERVAL_SECONDS": "5",
            "no_proxy": "127.0.0.1,localhost",
        }
        options = {"cwd": folder, "env": variables, "stdout": subprocess.PIPE, "text": True}
        subprocess.run([*CLI, "tick"], check=True, **options)
        process = stack.enter_context(running([*CLI, "dev", "--port", port], **options))
        assert any("The UI is at" in line for line in process.stdout)
        api = DagsterUi(port)
        browser = stack.enter_context(browser_at(api.url))
        yield SimpleNamespace(folder=folder, pubsub=pubsub, api=api, browser=browser)


@pytest.fixture
def dagster(running_dagster):
    """Every page has been sent, and none is due."""
    (running_dagster.folder / "publishers.json").write_text(LIST)
    running_dagster.pubsub.fail_when(lambda _: False)
    running_dagster.pubsub.requests.clear()
    return running_dagster


@pytest.fixture
def browser(dagster):
    return dagster.browser


def test_a_run_opens_on_its_count_and_the_list_of_runs_tells_kinds_apart(dagster, browser):
    browser.open_launchpad("crawl_tick")
    for option in ("dry_run", "force", "surface", "topic", "url"):
        browser.sees(re.compile(rf"^{option}$"))
    browser.run("crawl_tick", with_config(dry_run=True, force=True))
    browser.sees("Would publish 3 pages and 0 live articles")
    browser.run("crawl_tick", with_config(force=True, url=URLS[:2]))
    browser.tab.reload()
    browser.sees("Published 2 pages and 0 live articles")
    browser.tab.get_by_text("View full message").last.click()
    browser.expect(browser.tab.get_by_role("dialog")).to_contain_text("jobs today (UTC)US")
    assert sorted(dagster.pubsub.urls(TOPIC)) == URLS[:2]

    browser.tab.goto("/runs")
    for tag in ("kind: forced, filtered", "sent: 2 pages", "kind: dry run", "sent: nothing"):
        browser.expect(browser.tab.get_by_text(tag).first).to_be_in_viewport()

    browser.tab.goto(f"/assets/{QUEUE}")
    browser.tab.get_by_role("button", name="Plots").click()
    browser.expect(browser.tab.locator("canvas").first).to_be_visible()
    browser.expect(browser.tab.get_by_text("jobs_today", exact=True)).to_be_visible()


def test_a_url_that_is_not_sent_is_explained_where_it_was_typed(dagster, browser):
    browser.run("crawl_tick", with_config(url=URLS[0]))
    browser.sees(re.compile("was not sent.*next due at.*force"))

    browser.run("crawl_tick", with_config(url="https://a.example/travle"), "RUN_FAILURE")
    browser.expect(
        browser.tab.get_by_text(re.compile(r"Near matches:\s+\S+/travel")).first
    ).to_be_visible()
    assert dagster.pubsub.requests == []


def test_explain_url_ends_on_its_answer(browser):
    browser.run("explain_url", {"ops": {"explain": {"config": {"url": URLS[0]}}}})
    browser.sees(re.compile(r"State:\s+waiting"))
    browser.tab.goto("/runs")
    browser.sees(f"url: {URLS[0]}")


def test_a_dry_run_survives_the_choice_of_a_partition_and_completes_nothing(dagster, browser):
    browser.open_launchpad("crawl_backfill", with_config(dry_run=True))
    browser.tab.get_by_placeholder("Partition").click()
    browser.tab.get_by_text("US", exact=True).click()
    browser.sees("partition: US")
    browser.launch()
    browser.sees(re.compile("Would publish 3 pages.*tick Completed"))
    assert dagster.pubsub.requests == []

    browser.open_job("crawl_backfill", "partitions")
    browser.tab.get_by_role("button", name=re.compile("Launch backfill")).click()
    browser.tab.get_by_role("dialog").get_by_role("button", name="All").click()
    browser.sees("Missing (2)")
    browser.sees("Completed (0)")


def test_a_backfills_run_shows_its_count_and_keeps_its_partition_in_the_launchpad(dagster, browser):
    backfill_id = dagster.api.launch_backfill("US")
    (run,) = wait_for(
        lambda: dagster.api.runs("crawl_backfill", "SUCCESS", tags={"kind": "backfill"}), 180, 1
    )
    browser.tab.goto(f"/runs/b/{backfill_id}?tab=runs")
    browser.sees("sent: 3 pages")

    browser.tab.goto(f"/runs/{run['runId']}")
    browser.tab.get_by_text("Open in Launchpad").click()
    browser.launch()
    browser.sees("Published 3 pages")
    assert sorted(dagster.pubsub.urls(TOPIC)) == sorted(URLS * 2)


def test_a_pause_shows_in_a_check_and_in_each_run_until_it_is_resumed(dagster, browser):
    config = "ops: {pause: {config: {reason: over budget, until: 2999-01-01T08:00:00Z}}}"
    sentence = re.compile("Sending was paused.*over budget.*until 2999-01-01T08")
    browser.run("pause_sending", config)
    browser.sees(sentence)
    browser.open_check(QUEUE, "not_paused")
    browser.sees(sentence)
    browser.run("crawl_tick", with_config())
    browser.sees(sentence)
    browser.open_job("resume_sending", "playground")
    browser.launch()
    browser.sees("Resumed, as asked by")


def test_a_publisher_is_blocked_shown_and_unblocked_with_no_shell(dagster, browser):
    reason = "the editor's request"
    browser.open_launchpad("block_publisher")
    browser.sees(re.compile("^targets$"))
    config = {"targets": ["https://a.example/"], "by": "the desk", "reason": reason, "for": "1w"}
    browser.run("block_publisher", {"ops": {"block": {"config": config}}})
    browser.sees("a.example stops 3 listed items")
    browser.run("crawl_tick", with_config(url=URLS[0]))
    browser.tab.goto(f"/assets/{QUEUE}")
    browser.expect(browser.tab.get_by_text(reason, exact=True)).to_be_visible()
    config = {"targets": ["a.example"], "by": "the night shift"}
    browser.run("unblock_publisher", {"ops": {"unblock": {"config": config}}})
    browser.sees("as asked by the night shift")


def test_a_pubsub_outage_fails_the_check_and_materializes_nothing(dagster, browser):
    before = dagster.api.materializations(QUEUE)
    dagster.pubsub.fail_when(lambda _: True, grpc.StatusCode.UNAVAILABLE)
    browser.run("crawl_tick", with_config(force=True), "RUN_FAILURE")
    assert dagster.api.materializations(QUEUE) == before
    browser.open_check(QUEUE, "published")
    browser.sees("Pub/Sub failed")
    browser.sees(re.compile("may have arrived.*force it again"))


def test_re_executing_from_failure_names_the_choice_that_works(dagster, browser):
    dagster.pubsub.fail_when(lambda _: True)
    browser.run("crawl_tick", with_config(force=True), "RUN_FAILURE")
    dagster.pubsub.fail_when(lambda _: False)
    browser.re_execute("From failure", "RUN_FAILURE")
    browser.sees('choose "All steps in root run"')
    browser.re_execute("All steps in root run")
    assert sorted(dagster.pubsub.urls(TOPIC)) == URLS


def test_a_broken_list_fails_the_check_of_each_queue_even_when_it_is_executed(dagster, browser):
    (dagster.folder / "publishers.json").write_text('{"pages": [{"url": "a"}]}')
    browser.run("crawl_tick", with_config(), "RUN_FAILURE")
    for queue in (QUEUE, "crawl_article"):
        browser.open_check(queue, "list_valid")
        browser.sees("pages[0].contexts: is missing")
    browser.tab.get_by_role("button", name="Execute all").click()
    dagster.api.await_successes("__ASSET_JOB", 1)
    assert browser.red_queues() == 2


def test_a_quiet_tick_keeps_a_queue_fresh_and_no_tick_turns_it_stale(dagster, browser):
    def shows(state):
        browser.tab.goto(f"/assets/{QUEUE}")
        label = browser.tab.get_by_text(re.compile("^(Passing|Failed)$")).first
        return label.inner_text() == state

    wait_for(lambda: shows("Failed"), 120, every=5)
    browser.run("crawl_tick", with_config())
    browser.sees("Published 0 pages")
    assert browser.red_queues() == 0
    wait_for(lambda: shows("Passing"), 60, every=2)
    wait_for(lambda: browser.red_queues() == 2, 180, every=10)
    browser.open_check(QUEUE, "on_time")
    browser.sees("No tick has succeeded in the last minute")
