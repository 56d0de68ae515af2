import json
import os

import pytest

from crawl_pipeline import ServiceError, run_tick
from crawl_pipeline.state.stops import change_blocks, new_stop
from crawl_pipeline.support.clock import DAY_MS, parse_time
from crawl_pipeline_tests.support.samples import article, at, outbox, page, write_list
from crawl_pipeline_tests.support.spending import opened_store

URLS = [
    "https://www.a.example/sport",
    "https://news.a.example/sport/tennis",
    "https://b.example/sport",
    "https://b.example/sport/tennis?page=2",
    "https://b.example/sports",
]


@pytest.fixture(autouse=True)
def listed():
    return write_list(map(page, URLS), [article("https://a.example/story")])


def sent_urls():
    return {job["url"] for job in outbox() + outbox("crawl-article")}


@pytest.mark.parametrize(
    ("typed", "key", "stops"),
    [
        ("A.example.", "hosts", 3),
        ("www.a.example", "hosts", 2),
        ("http://B.example/sport/", "urls", 1),
        ("b.example/sport/*", "urls", 2),
    ],
)
def test_it_stops_exactly_what_the_same_block_in_the_rules_file_does(
    cli, env, rules, typed, key, stops
):
    result = cli("block", typed)
    assert f"stops {stops} listed item" in result.stdout
    cli("tick", "--force")
    by_command = sent_urls()
    cli("unblock", typed)
    rules(f'[[block]]\nname = "x"\n{key} = ["{typed}"]')
    sample = json.loads(cli("tick", "--force", "--dry-run", "--json").stdout)["sample"]
    assert by_command == {*sample["pages"], *sample["live_articles"]}
    assert len(by_command) == 6 - stops


def test_status_and_explain_say_who_when_and_why_and_resume_does_not_lift_it(cli):
    cli("block", "b.example", "--reason", "they asked", "--for", "2h")
    cli("resume")
    for command in (["status"], ["explain", URLS[2]]):
        assert "b.example was blocked by " in cli(*command).stdout
        (stop,) = json.loads(cli(*command, "--json").stdout)["blocks"].values()
        assert (stop["reason"], stop["until"] > stop["at"]) == ("they asked", True)
    assert json.loads(cli("explain", URLS[2], "--json").stdout)["state"] == "blocked"
    assert json.loads(cli("explain", URLS[0], "--json").stdout)["blocks"] == {}
    assert "Unblocked b.example" in cli("unblock", "B.example").stdout
    assert run_tick("publishers.json").pages == 5


def test_one_that_stops_nothing_warns_and_offers_near_matches(cli):
    result = cli("block", "https://b.example/sprot")
    assert result.exit_code == 0
    assert "stops no listed item. Near matches:\n  https://b.example/sport" in result.stderr
    assert "Near matches:\n  b.example" in cli("block", "b.exmple").stderr


def test_it_works_with_a_broken_list(cli, listed):
    write_list([{"url": "a"}])
    assert "The block holds" in cli("block", "b.example").stderr
    assert run_tick(listed).pages == 2


@pytest.mark.parametrize("typed", ["", "*.b.example", "b.example:80", "https://b.example/*/x"])
def test_one_bad_name_blocks_nothing(cli, listed, typed):
    assert cli("block", "a.example", typed).exit_code == 2
    assert run_tick(listed).pages == 5


def test_on_another_owners_store_block_works_and_unblock_does_not(cli, env, listed):
    env(ENVIRONMENT="dev")
    run_tick(listed, now=at())
    env(ENVIRONMENT="local")
    result = cli("block", "b.example")
    assert (result.exit_code, "belongs to ENVIRONMENT=dev" in result.stderr) == (0, True)
    assert cli("unblock", "b.example").exit_code == 2
    env(ENVIRONMENT="dev")
    assert run_tick(listed).pages == 2


def test_blocks_that_cannot_be_read_stop_sending(redis, pubsub, listed):
    redis.client.set("crawl-pipeline:blocks", "[]")
    with pytest.raises(ServiceError, match="the blocks are unknown"):
        run_tick(listed)
    assert pubsub.requests == []


@pytest.mark.parametrize("path", ["x%2Ay", "c%23/news", "s?q=c%2B%2B", "a%5Cb", "%E9t%E9", "a%20"])
def test_a_url_with_escapes_stops_that_page_alone(cli, path):
    others = ["https://a.example/c", "https://a.example/s?q=c", "https://a.example/a"]
    write_list(map(page, [f"https://a.example/{path}", *others]))
    assert "stops 1 listed item" in cli("block", f"https://a.example/{path}").stdout
    run_tick("publishers.json")
    assert sent_urls() == set(others)
    (shown,) = json.loads(cli("status", "--json").stdout)["blocks"]
    assert "Unblocked" in cli("unblock", shown).stdout


@pytest.mark.parametrize("command", [["pause"], ["block", "a.example"]])
def test_a_reason_that_is_not_utf_8_still_stops(cli, command):
    write_list([page()])
    latin_1 = os.fsdecode("trop élevé".encode("latin-1"))
    assert cli(*command, "--reason", latin_1).exit_code == 0
    assert "(trop \\udce9lev\\udce9)" in cli("status").stdout


@pytest.mark.parametrize(
    "address",
    [
        "https://www.a.example/",
        "http://WWW.a.example",
        "www.a.example/",
        "https://www.a.example/#top",
    ],
)
def test_an_address_with_no_path_acts_as_its_host(cli, address):
    write_list(map(page, [*URLS, "https://www.a.example/"]))
    printed = cli("block", address).stdout
    assert "stands for the whole site www.a.example" in printed
    assert "www.a.example stops 2 listed items" in printed
    assert list(json.loads(cli("status", "--json").stdout)["blocks"]) == ["www.a.example"]
    assert "Unblocked www.a.example" in cli("unblock", address).stdout
    assert run_tick("publishers.json").pages == 6


@pytest.mark.parametrize("address", ["https://b.example/?page=2", "https://b.example:8080/"])
def test_an_address_with_a_query_or_a_port_is_one_page(cli, address):
    write_list(map(page, [*URLS, address]))
    assert "stops 1 listed item" in cli("block", address).stdout


@pytest.mark.parametrize("typed", ["b.example", "https://www.b.example/"])
def test_a_stored_block_of_a_home_page_keeps_its_meaning_and_either_form_lifts_it(cli, typed):
    listed = write_list(map(page, [*URLS, "https://b.example/"]))
    with opened_store() as store:
        change_blocks(store, ["https://b.example"], new_stop("ops", 0))
    assert run_tick(listed).pages == 5
    assert "had stopped 1 listed item" in cli("unblock", typed).stdout
    assert run_tick(listed).pages == 1


@pytest.mark.parametrize(
    ("stop", "lift"), [(["pause"], ["resume"]), (["block", "b.example"], ["unblock", "b.example"])]
)
def test_by_names_who_stopped_and_who_lifted(cli, stop, lift):
    assert " by the day shift at " in cli(*stop, "--by", "the day shift").stdout
    printed = cli(*lift, "--by", "the night shift").stdout
    assert "as asked by the night shift" in printed
    assert " by the day shift at " in printed


@pytest.mark.parametrize(
    ("typed", "cause"), [("2 months", "have a unit"), ("1M", "may mean months")]
)
def test_a_bad_duration_lists_the_units(cli, typed, cause):
    result = cli("block", "b.example", "--for", typed)
    assert (result.exit_code, cause in result.stderr) == (2, True)
    assert "hours, days and weeks" in result.stderr


@pytest.mark.parametrize(
    ("typed", "days"), [("1w", 7), ("2 weeks", 14), ("1W", 7), ("1 Week 1D", 8)]
)
def test_a_duration_takes_weeks(cli, typed, days):
    cli("block", "b.example", "--for", typed)
    (stop,) = json.loads(cli("status", "--json").stdout)["blocks"].values()
    assert parse_time(stop["until"]) - parse_time(stop["at"]) == days * DAY_MS
