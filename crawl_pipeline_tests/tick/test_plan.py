"""Planning as a whole tick does it: pacing, fast rules and changes in the list's size."""

import json
from pathlib import Path

import grpc
import pytest

from crawl_pipeline import MessageValidationError, ServiceError, run_tick
from crawl_pipeline_tests.support.pubsub_server import ARTICLES
from crawl_pipeline_tests.support.samples import article, at, outbox, page, pages, write_list

ELECTION = """
[[rule]]
name = "election night"
topics = ["politics"]
refresh_minutes = 5
from = 2026-01-31T08:45:00Z
until = 2026-01-31T09:15:00Z
"""


def articles(count):
    return [article(f"https://a.example/{n}") for n in range(count)]


@pytest.mark.parametrize("path", ["publishers.json", Path("publishers.json")])
def test_run_tick_takes_the_path_of_a_list(path):
    with pytest.raises(MessageValidationError, match=r"publishers\.json: no such file"):
        run_tick(path)
    write_list(pages(3))
    assert [run_tick(path, now=at(minute)).pages for minute in (0, 1)] == [3, 0]


@pytest.mark.parametrize("page_count", [200, 20])
def test_a_failing_queue_does_not_make_the_other_burst(pubsub, env, page_count):
    env(PACING="even")
    publishers = {"pages": pages(page_count), "live_articles": articles(30)}
    run_tick(publishers, now=at(0))
    pubsub.topics.remove(ARTICLES)
    pubsub.may_create_topics = False
    for minute in range(1, 8):
        with pytest.raises(ServiceError):
            run_tick(publishers, now=at(minute))
        assert len(pubsub.urls()) == (minute + 1) * page_count / 20


def test_a_queue_with_nothing_due_counts_as_served_while_the_other_fails(pubsub, env):
    env(PACING="even")
    run_tick({"pages": [page()]}, now=at(0))
    pubsub.fail_when(lambda _: True, grpc.StatusCode.PERMISSION_DENIED)
    for minute in (1, 2, 3):
        with pytest.raises(ServiceError):
            run_tick({"pages": [page()], "live_articles": articles(1)}, now=at(minute))
    pubsub.fail_when(lambda _: False)
    assert run_tick({"pages": [page(), *pages(199)]}, now=at(4)).pages == 10


@pytest.mark.slow
def test_pacing_makes_room_for_a_fast_rule_from_its_first_tick(env, rules):
    env(PACING="even", LEGACY_JOB_FIELDS="true", WORKER_WINDOW_PERCENT=50)
    rules(ELECTION)
    politics = [page(f"https://vote{n}.example/", "US/politics") for n in range(40)]
    sent = [run_tick({"pages": pages(40) + politics}, now=at(n)).pages for n in range(85)]
    assert (set(sent[:30]), set(sent[30:60])) == ({4}, {10})
    assert max(sent[60:]) == 4
    windows = [(job["contexts"][0]["topic"], job["interval_minutes"]) for job in outbox()]
    assert set(windows[120:420]) == {("politics", 2.5), ("news", 10)}
    assert {minutes for _, minutes in windows[:120] + windows[420:]} == {10}


@pytest.mark.parametrize("minutes", [15, 7, 0.5, 11.1])
def test_a_live_articles_window_is_whole_seconds_for_any_percentage(env, minutes):
    for number, percent in enumerate([1, 7, 13.7, 33, 50, 55, 99]):
        env(LIVE_ARTICLE_REFRESH_MINUTES=minutes, WORKER_WINDOW_PERCENT=percent)
        run_tick({"pages": [], "live_articles": [article(f"https://a.example/{number}")]})
        seconds = outbox("crawl-article")[-1]["article_refresh_minutes"] * 60
        assert seconds == int(seconds) == pytest.approx(max(1, minutes * percent * 0.6), abs=3)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["pages", "live_articles"])
@pytest.mark.parametrize(
    ("before", "after", "fails"), [(400, 900, True), (400, 899, False), (600, 1_200, False)]
)
def test_list_size_fails_when_a_queue_more_than_doubles_by_500(cli, kind, before, after, fails):
    def size_problem(count):
        entries = {"pages": [page()], kind: (pages if kind == "pages" else articles)(count)}
        write_list(**entries)
        return json.loads(cli("tick", "--json").stdout)["checks"]["list_size"]

    assert size_problem(before) is None
    for _ in range(2):
        assert (f"grown from {before} to {after}" in (size_problem(after) or "")) == fails


def test_growth_in_steps_counts_for_an_hour(caplog):
    for minute, count, is_named in [
        (0, 400, False),
        (30, 700, False),
        (59, 1_000, True),
        (61, 1_000, False),
    ]:
        caplog.clear()
        run_tick({"pages": pages(count)}, now=at(minute))
        assert ("grown from 400" in caplog.text) == is_named


def test_a_run_says_when_it_finds_nothing_stored(cli):
    write_list([page()])
    assert "no markers and no earlier tick" in cli("tick").stdout
    assert "no markers" not in cli("tick").stdout


def test_a_budget_with_fixed_intervals_points_to_the_cap(cli, env):
    write_list([page()])
    env(PAGE_JOBS_PER_DAY=10)
    for command in ("tick", "validate", "doctor"):
        assert "MAX_JOBS_PER_DAY" in cli(command).output


def test_restoring_a_list_that_was_cut_short_is_not_growth(caplog):
    for minute, count, change in [
        (0, 1_200, ""),
        (1, 400, "shrunk from 1,200"),
        (2, 1_200, ""),
        (3, 1_201, ""),
        (4, 2_500, "grown from 1,200"),
        (5, 2_500, "grown from 1,200"),
    ]:
        caplog.clear()
        run_tick({"pages": pages(count)}, now=at(minute))
        assert change in caplog.text if change else "The list has" not in caplog.text
