"""Throttles in whole runs."""

import json
from contextlib import suppress
from itertools import pairwise

import pytest

from crawl_pipeline import ServiceError, run_tick
from crawl_pipeline.support.clock import MINUTE_MS, parse_time, system_clock
from crawl_pipeline_tests.features.corpus.test_corpus import approved, section
from crawl_pipeline_tests.support.pubsub_server import ARTICLES, PAGES
from crawl_pipeline_tests.support.samples import article, at, outbox, page, write_list

THROTTLE = """
[[throttle]]
name = "the Gazette asked"
hosts = ["www.gazette.example"]
gap_minutes = {}
"""
GAZETTE = [page(f"https://gazette.example/{n}") for n in range(12)]
STORIES = [article(f"https://www.gazette.example/story/{n}") for n in range(8)]


def tick(cli, *arguments):
    result = cli("tick", "--json", *arguments)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.mark.parametrize(("failing", "healthy"), [(ARTICLES, PAGES), (PAGES, ARTICLES)])
def test_a_failing_queue_leaves_the_turns_to_the_other_and_recovers(
    pubsub, env, rules, failing, healthy
):
    rules(THROTTLE.format(2))
    env(PAGE_REFRESH_MINUTES=10, LIVE_ARTICLE_REFRESH_MINUTES=10)
    publishers, sent = {"pages": GAZETTE, "live_articles": STORIES}, []
    pubsub.may_create_topics = False
    for minute in range(90):
        pubsub.topics = {healthy} if minute < 60 else {healthy, failing}
        pubsub.requests.clear()
        with suppress(ServiceError):
            run_tick(publishers, now=at(minute))
        sent += [(minute, topic) for topic in pubsub.topics for _ in pubsub.urls(topic)]
    assert {later - earlier for (earlier, _), (later, _) in pairwise(sent)} == {2, 3}
    assert sum(minute < 60 for minute, _ in sent) >= 0.95 * 30
    # It is tried again within 20 ticks, and its items are then the stalest.
    recovered = [minute for minute, topic in sent if topic == failing]
    assert recovered[0] <= 60 + 20
    assert recovered[:5] == list(range(recovered[0], recovered[0] + 10, 2))


def test_a_failing_queue_is_tried_whenever_the_other_needs_no_turn(pubsub, rules):
    rules(THROTTLE.format(2))
    pubsub.topics, pubsub.may_create_topics = {PAGES}, False
    with pytest.raises(ServiceError):
        run_tick({"pages": [page()], "live_articles": STORIES}, now=at(0))
    pubsub.topics.add(ARTICLES)
    assert run_tick({"pages": [page()], "live_articles": STORIES}, now=at(1)).live_articles == 1


def test_a_forced_run_sends_one_item_and_reports_the_rest(cli, rules):
    rules(THROTTLE.format(60))
    write_list([*GAZETTE, page()])
    preview = cli("tick", "--force", "--dry-run")
    assert "2 pages and 0 live articles would be published" in preview.stdout
    first, second = (tick(cli, "--force") for _ in range(2))
    assert [run["counts"]["pages"]["throttled"] for run in (first, second)] == [11, 12]
    assert [run["pages"] for run in (first, second)] == [2, 1]
    assert '11 pages not sent: throttled by "the Gazette asked"' in first["warnings"][0]
    assert not any(second["checks"].values())
    assert sum("gazette" in job["url"] for job in outbox()) == 1


def test_a_run_for_one_url_does_not_promise_that_force_sends_it(cli, rules):
    rules(THROTTLE.format(60))
    write_list(GAZETTE)
    assert tick(cli, "--url", GAZETTE[0]["url"])["pages"] == 1
    (note,) = tick(cli, "--url", GAZETTE[1]["url"])["notes"]
    assert 'the throttle "the Gazette asked" allows one job in 60 minutes' in note
    assert "With force, it is sent now" not in note


def test_the_counts_have_throttled_only_with_a_throttle(cli, rules):
    write_list(GAZETTE)
    assert "throttled" not in tick(cli, "--dry-run")["counts"]["pages"]
    rules(THROTTLE.format(60))
    assert tick(cli)["counts"]["pages"]["throttled"] == 11
    assert json.loads(cli("status", "--json").stdout)["counts"]["pages"]["throttled"] == 11


def test_explain_names_the_throttle_and_the_time_of_the_turn(cli, rules):
    rules(THROTTLE.format(60))
    write_list(GAZETTE[:3])
    tick(cli)
    entries = [json.loads(cli("explain", p["url"], "--json").stdout) for p in GAZETTE[:3]]
    entries.sort(key=lambda entry: entry["next_tick"])
    assert [entry["state"] for entry in entries] == ["throttled", "throttled", "waiting"]
    waits = [(parse_time(entry["next_tick"]) - system_clock()) / MINUTE_MS for entry in entries]
    assert waits == pytest.approx([60, 120, 180], abs=2)
    assert {tuple(entry["throttles"]) for entry in entries} == {("the Gazette asked",)}
    assert not entries[0]["problems"]
    words = cli("explain", entries[0]["url"]).stdout
    assert 'throttled. It waits its turn: the throttle "the Gazette asked"' in words


@pytest.mark.parametrize(("has_throttle", "pages_sent"), [(False, 12), (True, 0)])
def test_a_run_for_one_surface_reads_the_stored_live_articles_only_for_a_throttle(
    cli, corpus, env, rules, has_throttle, pages_sent
):
    env(CORPUS_SCHEDULED_SURFACE_GUIDS="US")
    corpus.sections = {"US": [section(approved(STORIES[0]["url"]))]}
    write_list([page()])
    assert tick(cli)["live_articles"] == 1
    rules(THROTTLE.format(60) if has_throttle else "# None")
    write_list(GAZETTE)
    report = tick(cli, "--surface", "US")
    assert report["counts"]["live_articles"]["listed"] == has_throttle
    assert (report["pages"], report["live_articles"]) == (pages_sent, 0)
    assert corpus.asked_for == ["US"]


def test_a_throttle_adds_no_round_trip(redis, pubsub, rules):
    def commands_at(minute):
        redis.client.config_resetstat()
        run_tick({"pages": GAZETTE[:1]}, now=at(minute))
        return {name: of["calls"] for name, of in redis.client.info("commandstats").items()}

    commands_at(0)
    without = commands_at(20)
    rules(THROTTLE.format(2))
    assert commands_at(40) == without
