import json
from pathlib import Path

import dagster as dg
import pytest

from crawl_pipeline.state.store import LEASE_KEY
from crawl_pipeline_tests.support.processes import run_cli
from crawl_pipeline_tests.support.samples import article, outbox, page, write_list

PAGES = [page("https://a.example", "US/food", "GB/news"), page("https://b.example", "GB/food")]


@pytest.fixture(autouse=True)
def publishers():
    write_list(PAGES, [article()])


def published(cli, *options):
    report = json.loads(cli("tick", "--json", *options).stdout)
    return report["pages"], report["live_articles"]


@pytest.mark.slow
def test_a_tick_prints_a_short_summary_and_is_recorded():
    result = run_cli("tick")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith("Published 2 pages and 1 live article")
    assert len(result.stdout.splitlines()) < 15
    with dg.DagsterInstance.from_config(str(Path(".crawl-pipeline").absolute())) as instance:
        (run,) = instance.get_runs()
    assert (run.job_name, run.is_success, run.run_id in result.stdout) == ("crawl_tick", True, True)


def test_force_ignores_markers_and_still_writes_them(cli):
    ticks = [published(cli, *options) for options in (["--force"], [], ["--force"])]
    assert ticks == [(2, 1), (0, 0), (2, 1)]


def test_a_dry_run_writes_nothing_and_needs_no_lease(cli, redis, pubsub):
    redis.client.set(LEASE_KEY, "another tick")
    assert "2 pages and 1 live article would be published" in cli("tick", "--dry-run").stdout
    assert published(cli, "--dry-run") == (0, 0)
    assert (redis.client.keys(), pubsub.requests) == ([LEASE_KEY], [])


def test_filters_choose_whole_pages(cli):
    assert published(cli, "--surface", "US", "--topic", "food") == (1, 0)
    assert published(cli, "--url", article()["url"]) == (0, 1)
    assert outbox() == PAGES[:1]


def test_a_repeated_filter_chooses_each_of_its_values(cli):
    assert published(cli, "--url", PAGES[1]["url"], "--url", article()["url"]) == (1, 1)
    assert published(cli, "--force", "--topic", "news", "--topic", "food") == (2, 0)


@pytest.mark.history
def test_the_password_in_a_named_url_goes_into_the_job_and_not_the_history(cli):
    write_list([page(url := "https://me:hunter2@a.example/")])
    assert published(cli, "--url", url) == (1, 0)
    assert outbox() == [page(url)]
    history = [path for path in Path(".crawl-pipeline/history").rglob("*") if path.is_file()]
    assert not any(b"hunter2" in path.read_bytes() for path in history)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--surface", "US", "--topic", "news"], 'surface "US" and topic "news"'),
        (["--topic", "fod"], 'did you mean "food"'),
        (["--url", "https://c.example"], "Near matches:"),
        (["--surface", ""], 'surface ""'),
    ],
)
def test_a_filter_that_matches_nothing_is_a_bad_call(cli, options, words):
    result = cli("tick", "--json", *options)
    assert (result.exit_code, outbox()) == (2, [])
    assert words in result.stderr
    assert words in json.loads(result.stdout)["error"]


def test_the_page_limit_applies_before_force_and_filters(cli, env):
    env(PUBLISHER_PAGE_LIMIT=1)
    assert published(cli, "--force") == (1, 1)
    (left_out,) = [entry["url"] for entry in PAGES if entry not in outbox()]
    assert cli("tick", "--force", "--url", left_out).exit_code == 2


def test_a_pause_holds_for_force_and_it_says_so(cli, rules):
    rules('[[rule]]\nname = "stop"\nhosts = ["a.example"]\npause = true')
    assert 'paused by the rule "stop"' in cli("tick", "--force").stderr
    assert outbox() == PAGES[1:]


def test_a_paced_tick_reports_what_it_deferred(cli, env):
    env(PACING="even")
    counts = json.loads(cli("tick", "--json").stdout)["counts"]["pages"]
    assert (counts["due"], counts["published"], counts["deferred"], counts["failed"]) == (
        2,
        1,
        1,
        0,
    )


@pytest.mark.slow
def test_text_from_the_list_cannot_steer_the_terminal_in_any_locale(env):
    env(LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    write_list([page("https://a.example/\x1b[2J[bold]\u202eé")])
    result = run_cli("tick", "--dry-run")
    assert "https://a.example/\\x1b[2J[bold]\\u202e" in result.stdout


@pytest.mark.parametrize("home", ["publishers.json/home", "/proc/home"])
@pytest.mark.history
def test_a_home_that_cannot_be_made_is_named(cli, env, home):
    env(CRAWL_PIPELINE_HOME=home)
    result = cli("tick")
    assert (result.exit_code, "CRAWL_PIPELINE_HOME" in result.stderr) == (2, True)


@pytest.mark.history
def test_a_damaged_run_history_is_named(cli):
    Path(".crawl-pipeline/history").mkdir(parents=True)
    Path(".crawl-pipeline/history/runs.db").write_text("not a database" * 100)
    result = cli("tick")
    assert (result.exit_code, "run history" in result.stderr, outbox()) == (1, True, [])


@pytest.mark.history
def test_an_instance_config_of_ones_own_is_kept(cli, env, tmp_path):
    env(DAGSTER_HOME=tmp_path)
    Path("dagster.yaml").write_text("telemetry: {enabled: false}")
    assert published(cli) == (2, 1)
    assert Path("dagster.yaml").read_text() == "telemetry: {enabled: false}"
    assert Path("history/runs.db").exists()


@pytest.mark.parametrize("config", ["telemetry: [", "telemetri: {}"])
@pytest.mark.history
def test_a_bad_instance_config_is_a_bad_setting(cli, env, tmp_path, config):
    env(DAGSTER_HOME=tmp_path)
    Path("dagster.yaml").write_text(config)
    result = cli("tick")
    assert (result.exit_code, "dagster.yaml" in result.stderr) == (2, True)
