import json
from datetime import UTC, datetime, timedelta

import pytest

from crawl_pipeline import run_tick
from crawl_pipeline.definitions import defs
from crawl_pipeline.state.ledger import Ledger
from crawl_pipeline.support.clock import system_clock
from crawl_pipeline_tests.support.samples import article, page, write_list
from crawl_pipeline_tests.support.spending import opened_store

HOME, SPORT = "https://www.gazette.example/news", "https://sport.gazette.example/tennis"
STORY, OTHER = "https://gazette.example/story", "https://notgazette.example/news"


@pytest.fixture
def explain(cli):
    return lambda name: json.loads(cli("explain", name, "--json").stdout)


@pytest.fixture
def now(monkeypatch):
    """Every item was sent two days ago, and all but SPORT a minute ago."""
    noon = datetime.now(UTC).replace(hour=12, minute=0, second=0, microsecond=0)
    monkeypatch.setattr("time.time_ns", lambda: int(noon.timestamp()) * 10**9)
    run_tick({"pages": [page(HOME), page(SPORT), page(OTHER)]}, now=noon - timedelta(days=2))
    run_tick({"pages": [], "live_articles": [article(STORY)]}, now=noon - timedelta(minutes=2))
    run_tick({"pages": [page(HOME), page(OTHER)]}, now=noon - timedelta(minutes=1))
    write_list([page(HOME), page(SPORT), page(OTHER)], [article(STORY)])
    return noon


@pytest.mark.parametrize("typed", ["gazette.example", " Gazette.Example. ", "gazette.example/"])
def test_a_host_is_described_with_its_subdomains(explain, now, typed):
    publisher = explain(typed)["publisher"]
    assert (publisher["pages"], publisher["live_articles"]) == (2, 1)
    assert publisher["states"] == {
        "pages": {"due": 1, "waiting": 1},
        "live_articles": {"waiting": 1},
    }
    assert publisher["last_job"] == {"at": f"{now.date()}T11:59:00.000Z", "url": HOME}
    assert [row["jobs"] for row in publisher["jobs_by_day"]] == [*[None] * 4, 2, None, 2]


def test_an_end_in_the_year_9999_is_shown_as_it_was_written(explain, now, rules):
    table = 'name = "for ever"\nhosts = ["gazette.example"]\nuntil = 9999-12-31T00:00:00Z\n'
    rules(f"[[block]]\n{table}[[throttle]]\n{table}gap_minutes = 5\n")
    publisher = explain("gazette.example")["publisher"]
    ends = [limit["until"] for limit in publisher["blocks"] + publisher["throttles"]]
    assert ends == ["9999-12-31T00:00:00.000Z"] * 2


def test_it_names_the_blocks_and_throttles_that_cover_any_of_it(cli, explain, now, rules):
    rules(
        '[[throttle]]\nname = "they asked"\nhosts = ["gazette.example"]\ngap_minutes = 5\n'
        '[[throttle]]\nname = "another"\nhosts = ["notgazette.example"]\ngap_minutes = 5\n'
        '[[block]]\nname = "ended"\nhosts = ["gazette.example"]\nuntil = 2020-01-01T00:00:00Z\n'
        '[[block]]\nname = "archive"\nurls = ["https://old.gazette.example/archive/*"]\n'
    )
    cli("block", STORY, "--reason", "a lawsuit")
    publisher = explain("gazette.example")["publisher"]
    assert [block["name"] for block in publisher["blocks"]] == ["archive", STORY]
    assert publisher["throttles"] == [{"name": "they asked", "until": None, "gap_minutes": 5}]
    assert publisher["states"]["pages"]["throttled"] == 1
    assert explain("sport.gazette.example")["publisher"]["throttles"] == publisher["throttles"]

    printed = cli("explain", "gazette.example").stdout
    assert ("not listed" in printed, "(a lawsuit)" in printed) == (False, True)
    config = {"ops": {"explain": {"config": {"url": "gazette.example"}}}}
    answer = (
        defs.resolve_job_def("explain_url").execute_in_process(config).output_for_node("explain")
    )
    assert answer["publisher"] == publisher


def test_a_day_with_jobs_of_no_known_host_is_a_lower_bound(cli, now):
    assert f" 2 on {now.date()}" in cli("explain", "gazette.example").stdout
    with opened_store() as store:
        Ledger(store).add(5, system_clock())
    assert f"at least 2 on {now.date()}" in cli("explain", "gazette.example").stdout


def test_a_mistyped_host_has_nothing_listed_and_gets_near_matches(cli, now):
    printed = cli("explain", "gazete.example").stdout
    assert ("has 0 pages" in printed, f"  {HOME}\n" in printed) == (True, True)


@pytest.mark.parametrize(("url", "minute"), [(HOME, 59), (STORY, 58)])
def test_a_url_that_has_left_the_list_still_has_its_last_job(cli, explain, now, url, minute):
    write_list([page(OTHER)])
    answer = explain(url)
    assert (answer["listed"], answer["last_enqueued"]) == (
        False,
        f"{now.date()}T11:{minute}:00.000Z",
    )
    assert answer["last_enqueued"] in cli("explain", url).stdout
    assert explain(f"{url}/never")["last_enqueued"] is None


@pytest.mark.parametrize("command", ["block", "explain"])
def test_a_www_address_names_the_subdomains_that_it_leaves_out(cli, now, command):
    hint = 'leaves out 1 listed item on "sport.gazette.example". Give gazette.example to cover'
    assert hint in cli(command, "https://www.gazette.example/").output
    assert "leaves out" not in cli(command, "gazette.example").output


def test_a_listed_home_page_is_explained_as_a_page_and_points_to_its_host(cli):
    write_list([page("https://gazette.example/")])
    printed = cli("explain", "https://gazette.example/").stdout
    assert ("listed as a page" in printed, "explain gazette.example." in printed) == (True, True)
