"""A Redis that evicts markers does not multiply the bill, and starves no page."""

import json
import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from crawl_pipeline import page_enqueued_key, run_tick
from crawl_pipeline_tests.support.samples import article, at, outbox, pages, write_list

LIST = {"pages": pages(200)}


@pytest.fixture(autouse=True)
def evict(redis, env):
    """Call it to delete a share of the keys that have an expiry, as `volatile-lru` would."""
    env(JOB_SINK="outbox", PAGE_REFRESH_MINUTES=10)
    rng = random.Random(1)

    def delete(share=1.0):
        keys = [key for key in sorted(redis.client.keys()) if redis.client.ttl(key) > 0]
        if chosen := rng.sample(keys, round(share * len(keys))):
            redis.client.delete(*chosen)

    return delete


@pytest.mark.slow
@pytest.mark.parametrize("pacing", ["off", "even"])
@pytest.mark.parametrize("share", [1.0, 0.3])
def test_every_page_goes_about_once_an_interval_however_often_markers_vanish(
    evict, env, pacing, share
):
    env(PACING=pacing)
    for minute in range(40):
        run_tick(LIST, now=at(minute))
        evict(share)
    jobs = Counter(job["url"] for job in outbox())
    assert len(jobs) == 200
    assert 3 <= min(jobs.values()) <= max(jobs.values()) <= 5


def test_a_short_list_that_loses_one_marker_a_tick_is_not_sent_more_often(evict):
    for minute in range(60):
        run_tick({"pages": pages(4)}, now=at(minute))
        evict()
    assert set(Counter(job["url"] for job in outbox()).values()) <= {6, 7}


def test_the_run_warns_and_fails_a_check_for_one_interval(evict, cli):
    write_list(LIST["pages"])
    now = datetime.now(UTC)
    run_tick(LIST, now=now - timedelta(minutes=1))
    evict()
    report = json.loads(cli("tick", "--json").stdout)
    assert 0 < report["pages"] < 80
    assert "lost 200 markers" in report["checks"]["store_intact"]
    assert "evicts" in report["checks"]["store_intact"]
    assert report["checks"]["store_intact"] in report["warnings"]
    assert "lost 200 markers" in cli("status").stderr
    run_tick(LIST, now=now + timedelta(minutes=11))
    assert "lost 200" not in str(json.loads(cli("status", "--json").stdout)["problems"])


def test_a_first_run_new_pages_and_a_marker_deleted_by_hand_go_at_once(redis):
    assert run_tick(LIST, now=at(0)).pages == 200
    other = {"pages": pages(500)[150:]}
    assert run_tick(other, now=at(1)).pages == 300
    redis.client.delete("outbox:" + page_enqueued_key(other["pages"][0]["url"]))
    assert run_tick(other, now=at(2)).pages == 1


def test_a_list_in_another_order_is_the_same_list(evict):
    run_tick(LIST, now=at(0))
    evict()
    assert run_tick({"pages": LIST["pages"][::-1]}, now=at(1)).pages < 50


def test_markers_that_reach_their_expiry_are_not_a_loss(evict, rules, caplog):
    run_tick(LIST, now=at(0))
    rules('[[rule]]\nname = "all"\npause = true')
    run_tick(LIST, now=at(30 * 24 * 60 - 1))
    evict()
    rules("# None")
    assert run_tick(LIST, now=at(30 * 24 * 60)).pages == 200
    assert "lost" not in caplog.text


def test_live_articles_hold_their_bill_with_no_page_to_lose(evict):
    listed = {"pages": [], "live_articles": [article(f"https://a.example/{n}") for n in range(30)]}
    for minute in range(45):
        run_tick(listed, now=at(minute))
        evict()
    assert set(Counter(job["url"] for job in outbox("crawl-article")).values()) <= {3, 4}


@pytest.mark.slow
def test_a_slow_loss_adds_up(evict, caplog):
    for minute in range(40):
        run_tick(LIST, now=at(minute))
        evict(0.03)
    assert "evicts" in caplog.text
    assert len(outbox()) < 1.15 * 4 * 200


@pytest.mark.slow
def test_a_cap_that_slows_starves_no_page_while_markers_vanish(evict, env):
    env(MAX_JOBS_PER_DAY=900, TICK_MINUTES=10)
    midnight = datetime(2027, 3, 1, tzinfo=UTC)
    for tick in range(144):
        run_tick(LIST, now=midnight + timedelta(minutes=10 * tick))
        evict()
    jobs = Counter(job["url"] for job in outbox())
    assert len(jobs) == 200
    assert 3 <= min(jobs.values()) <= max(jobs.values()) <= 7
    assert 0.9 * 900 <= jobs.total() <= 900
