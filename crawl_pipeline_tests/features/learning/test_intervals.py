from collections import Counter

import pytest

from crawl_pipeline import run_tick
from crawl_pipeline.features.learning.record import record_discoveries
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline_tests.features.learning.conftest import propose
from crawl_pipeline_tests.support.news import DAY, HOUR, Site, articles, watch, when
from crawl_pipeline_tests.support.samples import outbox, page

BUSY = Site("busy", range(7, 30 * DAY, 30))
USUAL = Site("usual", range(7, 30 * DAY, 120))
SILENT = Site("silent")


def test_a_page_is_fetched_by_the_square_root_of_its_rate(scheduler):
    watch([BUSY, USUAL], days=3)
    busy, usual = scheduler(BUSY, USUAL).minutes(3 * DAY)
    assert (busy, usual) == pytest.approx((15, 30), abs=2)


def test_rates_are_scaled_to_the_list_that_a_tick_is_given(scheduler):
    watch([BUSY, USUAL], days=2)
    assert scheduler(BUSY).minutes(2 * DAY) == [20]


def test_a_page_watched_for_less_than_a_day_has_the_even_interval(scheduler, env):
    env(PAGE_JOBS_PER_DAY=4 * 48)
    watch([BUSY, SILENT], days=2)
    watch([USUAL], days=2, start=DAY + 2 * HOUR)
    learnt = scheduler(BUSY, SILENT, USUAL, Site("unseen")).at(2 * DAY)
    busy, silent, *young = (ms / 60_000 for ms in learnt.intervals_ms)
    assert busy < 20 < 100 < silent
    assert (young, learnt.warnings) == ([30, 30], [])


def test_a_page_that_wakes_up_is_noticed_within_a_day(scheduler):
    waking = Site("waking", articles(48, 15, start=14 * DAY))
    watch([BUSY, waking], days=14, every=4 * HOUR)
    assert scheduler(BUSY, waking).minutes(14 * DAY)[1] == 120
    watch([BUSY, waking], days=14.75, start=14 * DAY)
    assert scheduler(BUSY, waking).minutes(14.75 * DAY)[1] < 40


@pytest.mark.parametrize(
    ("link", "shortest"),
    [
        (lambda n, minute: f"v{minute >= 2 * DAY - 4 * HOUR}/{n}", 60),
        (lambda n, minute: f"{n}?t={minute}", 60),
        (lambda n, minute: f"{minute}/{n}", 20),
    ],
    ids=["redesign", "fresh parameter", "fresh path"],
)
def test_links_that_change_do_not_capture_the_budget(scheduler, link, shortest):
    changing = Site("changing", link=link)
    watch([BUSY, USUAL, changing], days=2)
    assert scheduler(BUSY, USUAL, changing).minutes(2 * DAY)[2] >= shortest


def test_with_no_events_for_some_hours_every_page_has_the_even_interval(scheduler):
    watch([BUSY, SILENT], days=2)
    both = scheduler(BUSY, SILENT)
    assert both.at(2 * DAY + 2 * HOUR).warnings == []
    learnt = both.at(2 * DAY + 4 * HOUR)
    assert learnt.intervals_ms == [20 * 60_000] * 2
    assert "no event has come for 4 hours" in learnt.warnings[0]
    assert "Check the workers" in learnt.checks["pages_yield"]

    watch([BUSY], days=5, start=5 * DAY)
    learnt = both.at(5 * DAY)
    assert (learnt.warnings, learnt.checks["pages_yield"]) == ([], None)
    assert both.minutes(5 * DAY)[0] < 13


@pytest.mark.parametrize(
    "damage",
    [
        lambda client, key: client.delete(key),
        lambda client, key: client.set(key, "garbage"),
        lambda client, key: client.setrange(key, 30, "x"),
        lambda client, key: client.setrange(key, 0, "\x02"),
        lambda client, key: client.delete(key) and client.lpush(key, "x"),
    ],
)
@pytest.mark.parametrize("pattern", ["*:rates:*", "*:learning"])
def test_with_missing_or_damaged_state_every_page_has_the_even_interval(
    scheduler, redis_client, damage, pattern
):
    watch([BUSY, SILENT], days=1, every=4 * HOUR)
    for key in redis_client.keys(pattern):
        damage(redis_client, key)
    learnt = scheduler(BUSY, SILENT).at(DAY)
    assert learnt.intervals_ms == [20 * 60_000] * 2
    assert learnt.warnings[0].startswith("Every page has the even interval")


def test_one_damaged_page_has_the_even_interval_until_its_next_events(scheduler, redis_client):
    watch([BUSY, USUAL, SILENT], days=1)
    three = scheduler(BUSY, USUAL, SILENT)
    redis_client.set(f"outbox:page:rates:{three.planner.items[2].key[-64:]}", "garbage")
    assert three.minutes(DAY)[0] < three.minutes(DAY)[2] == 20
    assert "rates of 1 page are damaged" in three.at(DAY).warnings[0]
    record_discoveries(SILENT.events(DAY + 20))
    assert three.minutes(DAY + 20)[2] > 40


def test_a_store_that_cannot_be_read_gives_the_even_interval(scheduler, redis, env):
    env(JOB_SINK="outbox")
    one = scheduler(BUSY)
    redis.process.kill()
    learnt = one.at(0)
    assert learnt.intervals_ms == [20 * 60_000]
    assert "cannot be read" in learnt.warnings[0]


def test_a_tick_reads_no_history(scheduler, redis_client):
    watch([BUSY, SILENT], days=1)
    both = scheduler(BUSY, SILENT)
    before = both.at(DAY)
    redis_client.delete(*redis_client.keys("*:links:*"))
    assert (both.at(DAY).intervals_ms, both.at(DAY).warnings) == (before.intervals_ms, [])
    assert max(map(redis_client.strlen, redis_client.keys())) < 100


def test_a_list_with_no_pages_has_nothing_to_warn_of(scheduler):
    planner, store, settings = scheduler(BUSY).parts
    learnt = propose(Planner([], planner.policy), store, settings, 0)
    assert (learnt.intervals_ms, learnt.warnings) == ([], [])


@pytest.mark.slow
def test_recording_and_ticking_are_the_whole_loop():
    sites = {site.url: site for site in (BUSY, USUAL, SILENT)}
    publishers = {"pages": [page(url) for url in sites], "live_articles": []}
    settings = {"PAGE_INTERVALS": "learnt", "TICK_MINUTES": 20, "PAGE_REFRESH_MINUTES": 40}
    watch(sites.values(), days=1)
    for minute in range(DAY, 2 * DAY, 20):
        if sent := run_tick(publishers, now=when(minute), settings=settings).pages:
            events = [e for job in outbox()[-sent:] for e in sites[job["url"]].events(minute)]
            record_discoveries(events, now=when(minute), settings=settings)
    busy, usual, silent = (Counter(job["url"] for job in outbox())[url] for url in sites)
    assert busy > 1.5 * usual > 4 * silent
    assert busy + usual + silent == pytest.approx(3 * 36, abs=3)


def test_a_page_that_turns_over_is_learnt_once_some_of_its_links_stay(scheduler):
    wire = Site("wire", range(1, 3 * DAY, 3))
    watch([wire, USUAL], days=2, every=HOUR)
    both = scheduler(wire, USUAL)
    assert both.minutes(2 * DAY)[0] == 20
    record_discoveries(wire.events(2 * DAY + 30))
    assert both.minutes(2 * DAY + 30)[0] < 17
