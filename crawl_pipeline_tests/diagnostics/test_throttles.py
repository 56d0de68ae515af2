"""What `validate`, `diff` and `simulate` say of throttles."""

import json

import pytest

from crawl_pipeline_tests.support.samples import article, page, write_list

THROTTLE = '[[throttle]]\nname = "asked"\nhosts = ["{}"]\ngap_minutes = {}\n'


@pytest.fixture(autouse=True)
def _publishers():
    pages = [page(f"https://gazette.example/{n}") for n in range(24)]
    write_list([*pages, page()], [article(f"https://live.gazette.example/{n}") for n in range(8)])


def test_validate_says_how_often_the_items_go(cli, rules):
    rules(THROTTLE.format("gazette.example", 3))
    result = cli("validate", "--strict")
    assert result.exit_code == 0
    assert "with 1 throttle." in result.stdout
    assert (
        'The throttle "asked" allows one job in 3 minutes for 24 pages and 8 live articles. '
        "Each goes about every 96 minutes. Jobs a day: 480, in place of 2,496."
    ) in result.stdout


def test_validate_says_when_a_throttle_only_spaces_the_jobs(cli, rules):
    rules(THROTTLE.format("live.gazette.example", 1) + "until = 2097-01-01T00:00Z")
    assert (
        "for 8 live articles, until 2097-01-01T00:00:00.000Z. Each goes about every 15 minutes. "
        "Jobs a day: 768, as with no throttle."
    ) in cli("validate").stdout


@pytest.mark.parametrize(
    ("text", "kind", "words"),
    [
        (THROTTLE.format("gazete.example", 3), "idle_throttle", 'did you mean "gazette.example"'),
        (THROTTLE.format("a.example", 3) + "until = 2020-01-01T00:00Z", "ended_throttle", "ended"),
    ],
)
def test_validate_warns_of_a_throttle_that_does_nothing(cli, rules, text, kind, words):
    rules(text)
    result = json.loads(cli("validate", "--json").stdout)
    assert result["warning_counts"] == {kind: 1}
    assert words in result["warnings"][0]["message"]


def test_diff_and_simulate_know_the_lower_demand(cli, rules):
    rules(THROTTLE.format("gazette.example", 3))
    diff = json.loads(cli("diff", "publishers.json", "publishers.json", "--json").stdout)
    simulated = json.loads(cli("simulate", "--json").stdout)
    assert diff["jobs_per_day"]["after"] == simulated["jobs_per_day"] == 480 + 72
    assert simulated["peak_per_host"] == 1
