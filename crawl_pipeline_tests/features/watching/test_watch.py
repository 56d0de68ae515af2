"""Watching, through the public doors."""

import json
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from redis import RedisCluster

from crawl_pipeline import article_enqueued_key, page_enqueued_key, run_tick
from crawl_pipeline.support.clock import system_clock
from crawl_pipeline_tests.support.pubsub_server import ARTICLES
from crawl_pipeline_tests.support.samples import (
    MINUTE,
    START_MS,
    article,
    at,
    page,
    pages,
    write_list,
)
from crawl_pipeline_tests.support.workers import Workers

PAGES = pages(20)


def fetch_key(url):
    return page_enqueued_key(url).replace("enqueued", "fetch")


@pytest.fixture
def history(redis, pubsub, env):
    """Give each page the minutes since it was sent, and since it was fetched."""

    def write(*ages, watch="report"):
        env(WORKER_WATCH=watch)
        run_tick(write_list(PAGES), now=datetime.now(UTC) - timedelta(minutes=1))
        pubsub.requests.clear()
        now_ms = system_clock()
        for entry, (sent, fetched) in zip(PAGES, ages * (20 // len(ages)), strict=True):
            redis.client.set(page_enqueued_key(entry["url"]), round(now_ms - sent * MINUTE))
            if fetched is not None:
                redis.client.set(fetch_key(entry["url"]), round(now_ms - fetched * MINUTE))

    return write


@pytest.mark.parametrize(
    ("ages", "state"),
    [
        ([(15, None)], "unseen"),
        ([(15, 14)], "ok"),
        ([(9, 28)], "ok"),
        ([(11, 30)], "stalled"),
        ([(0, 180)], "stalled"),
        ([(15, 34), (8, 7), (5, 4), (3, 2)], "dropping"),
        ([(15, 34), *[(5, 4)] * 19], "ok"),
        ([(25, 2)], "behind"),
        ([(25, 6)], "ok"),
        # The worker was quicker than the marker.
        ([(15, 15.2)], "ok"),
    ],
)
def test_status_gives_the_state_and_still_probes_only_the_scheduler(history, cli, ages, state):
    history(*ages)
    result = cli("status", "--json")
    report = json.loads(result.stdout)
    assert (report["workers"]["state"], result.exit_code) == (state, 0)
    assert len(report["warnings"]) == (state != "ok")


@pytest.mark.parametrize(("minutes_queued", "state"), [(2, "ok"), (11, "stalled")])
def test_the_long_time_between_throttled_jobs_is_not_taken_for_a_fault(
    history, cli, rules, minutes_queued, state
):
    rules('[[throttle]]\nname = "asked"\nhosts = ["example"]\ngap_minutes = 60')
    history((minutes_queued, 1_200), *[(60 * n, 60 * n - 3) for n in range(1, 20)])
    assert json.loads(cli("status", "--json").stdout)["workers"]["state"] == state


@pytest.mark.parametrize("interval", [3, 5, 8])
def test_a_stall_shows_through_many_renewals_of_a_short_interval(history, cli, env, interval):
    env(PAGE_REFRESH_MINUTES=interval)
    history((0, 30))
    assert json.loads(cli("status", "--json").stdout)["workers"]["state"] == "stalled"


def test_waits_and_the_pages_longest_unfetched_are_shown(history, cli):
    history((15, 90), *[(8, 7)] * 6, *[(8, 5)] * 3)
    figures = json.loads(cli("tick", "--json").stdout)["workers"]["pages"]
    assert (figures["median_wait_seconds"], figures["p90_wait_seconds"]) == (60, 180)
    assert figures["never_taken_share"] == 0.1
    assert [p["url"] for p in figures["longest_unfetched"]] == [PAGES[0]["url"], PAGES[10]["url"]]
    for words in ("60 s (median)", "10% of jobs", PAGES[10]["url"]):
        assert words in cli("status").stdout
    fetched = json.loads(cli("explain", PAGES[1]["url"], "--json").stdout)["last_fetched"]
    assert round((datetime.now(UTC) - datetime.fromisoformat(fetched)) / timedelta(minutes=1)) == 7
    assert f"Last fetched:  {fetched}" in cli("explain", PAGES[1]["url"]).stdout


@pytest.mark.parametrize(
    ("name", "percent", "fetched", "state"),
    [
        ("fetch", 50, 26, "stalled"),
        ("extracted", 50, 26, "stalled"),
        ("fetch", 100, 44, "dropping"),
        ("fetch", 100, 90, "stalled"),
    ],
)
def test_live_articles_are_watched_under_either_key(
    history, redis, cli, env, name, percent, fetched, state
):
    env(WORKER_WINDOW_PERCENT=percent)
    history((5, 4))
    write_list(PAGES, [article()])
    key, now_ms = article_enqueued_key(article()["url"]), system_clock()
    redis.client.mset(
        {key: now_ms - 14 * MINUTE, key.replace("enqueued", name): now_ms - fetched * MINUTE}
    )
    workers = json.loads(cli("status", "--json").stdout)["workers"]
    assert (workers["state"], workers["pages"]["state"]) == (state, "ok")


def test_the_advice_for_a_stall_names_the_clocks(history, cli):
    history((15, 300))
    assert "clocks" in json.loads(cli("status", "--json").stdout)["workers"]["advice"]


@pytest.mark.slow
@pytest.mark.parametrize("pacing", ["off", "even"])
@pytest.mark.parametrize(
    ("habits", "problems"),
    [({}, set()), ({"drop_share": 0.5}, {"dropping"}), ({"is_up": False}, {"unseen"})],
)
def test_a_key_that_may_have_expired_is_no_evidence(
    redis, pubsub, env, caplog, pacing, habits, problems
):
    env(WORKER_WATCH="hold", WORKER_WINDOW_PERCENT=50, PACING=pacing)
    workers = Workers(window_minutes=7.5, keys_expire=True, **habits)
    articles = [article(f"https://a.example/{number}") for number in range(30)]
    for minute in range(35):
        run_tick({"pages": [], "live_articles": articles}, now=at(minute))
        if minute == 0:
            # Before the first job, no worker can have been seen.
            caplog.clear()
        workers.receive(pubsub.urls(ARTICLES), now_ms := START_MS + minute * MINUTE)
        pubsub.requests.clear()
        workers.work(now_ms, now_ms + MINUTE)
        for key in redis.client.keys("article:extracted:*"):
            redis.client.delete(key)
        for url, taken_ms in workers.keys.items():
            redis.client.set(article_enqueued_key(url).replace("enqueued", "extracted"), taken_ms)
    assert set(re.findall(r"Workers for live articles: (\w+)", caplog.text)) == problems


def test_keys_left_by_the_earlier_workers_do_not_count_against_the_later(history, redis, cli, env):
    env(WORKER_WINDOW_PERCENT=50)
    history((5, 4))
    write_list(PAGES, articles := [article(f"https://a.example/{number}") for number in range(2)])
    (old, new), now_ms = (article_enqueued_key(a["url"]) for a in articles), system_clock()
    minutes_ago = {old: 14, old.replace("enqueued", "fetch"): 600}
    minutes_ago |= {new: 3, new.replace("enqueued", "extracted"): 2}
    redis.client.mset({key: now_ms - minutes * MINUTE for key, minutes in minutes_ago.items()})
    assert json.loads(cli("status", "--json").stdout)["workers"]["state"] == "ok"


def test_held_items_are_counted_and_explained_but_force_sends_them(history, cli, pubsub):
    history((25, 44), watch="hold")
    assert "1 page and 0 live articles would be" in cli("tick", "--dry-run").stdout
    counts = json.loads(cli("tick", "--json").stdout)["counts"]["pages"]
    assert (counts["due"], counts["held"], counts["published"]) == (20, 19, 1)
    url = PAGES[0]["url"]
    assert json.loads(cli("explain", url, "--json").stdout)["state"] == "held"
    assert json.loads(cli("tick", "--json", "--url", url).stdout)["pages"] == 0
    assert json.loads(cli("tick", "--json", "--force").stdout)["pages"] == 20


def test_a_long_list_is_sampled_only_while_nothing_is_due(history, cli, monkeypatch):
    monkeypatch.setattr("crawl_pipeline.features.watching.feature.SAMPLE_ITEMS", 10)
    for age, share in ((15, 0), (25, 0.5)):
        history((5, 4), (age, 44))
        figures = json.loads(cli("status", "--json").stdout)["workers"]["pages"]
        assert figures["never_taken_share"] == share


def test_reporting_holds_nothing(history):
    history((25, 44))
    assert run_tick({"pages": PAGES}).pages == 20


@pytest.mark.parametrize(
    ("damage", "warning"),
    [
        (lambda client, keys: client.delete(*keys), "unseen"),
        (lambda client, keys: client.set(keys[0], "soon"), "no recent time"),
        (lambda client, keys: client.set(keys[0], 9e15), "no recent time"),
        (lambda client, keys: client.mset(dict.fromkeys(keys, 1_769_847_300)), "no recent time"),
        (lambda client, keys: client.delete(keys[0]) + client.lpush(keys[0], 1), "no recent time"),
        (
            lambda client, _: client.execute_command(
                "ACL SETUSER default resetkeys ~*:enqueued:* ~crawl-pipeline:*"
            ),
            "cannot be read",
        ),
    ],
)
def test_keys_that_cannot_be_trusted_hold_nothing(history, redis, caplog, damage, warning):
    history((25, 44), watch="hold")
    damage(redis.client, [fetch_key(entry["url"]) for entry in PAGES])
    caplog.clear()
    assert run_tick({"pages": PAGES}).pages == 20
    assert warning in caplog.text


def test_a_bug_in_watching_stops_no_tick(history, monkeypatch, caplog):
    history((25, 44), watch="hold")
    monkeypatch.setattr("crawl_pipeline.features.watching.feature.assess", lambda _: 1 / 0)
    assert run_tick({"pages": PAGES}).pages == 20
    assert "Watching the workers failed" in caplog.text


@pytest.mark.slow
def test_holding_works_on_a_cluster_and_never_writes_the_workers_keys(cluster, pubsub, env, stack):
    env(WORKER_WATCH="hold", TICK_MINUTES=5, DUE_TOLERANCE_SECONDS=30)
    client, workers, sent = stack.enter_context(RedisCluster.from_url(cluster[0].url)), Workers(), 0
    for minute in range(0, 150, 5):
        if minute == 120:
            assert sent < 3 * len(PAGES)
            workers.queue.clear()
        workers.is_up, now_ms = not 5 <= minute < 120, START_MS + minute * MINUTE
        sent += run_tick({"pages": PAGES}, now=at(minute)).pages
        assert {url: int(client.get(fetch_key(url))) for url in workers.keys} == workers.keys
        workers.receive(pubsub.urls(), now_ms)
        pubsub.requests.clear()
        workers.work(now_ms, now_ms + 5 * MINUTE)
        for url, taken_ms in workers.keys.items():
            client.set(fetch_key(url), taken_ms)
    assert min(workers.keys.values()) > START_MS + 120 * MINUTE


@pytest.mark.slow
def test_a_plain_tick_neither_imports_nor_reads_nor_reports_what_is_off(redis, pubsub, cli):
    redis.client.execute_command("ACL SETUSER default resetkeys ~*:enqueued:* ~crawl-pipeline:*")
    write_list(PAGES)
    script = (
        "import sys, crawl_pipeline as c; c.run_tick(c.load_publisher_list('publishers.json'));"
        "print(*sys.modules)"
    )
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert modules & {"numpy", "ada_url", "httpx", "redis"} == {"redis"}
    of_features = {
        name.split(".", 3)[3] for name in modules if re.match(r".*features\.\w+\.", name)
    }
    assert of_features == {"settings"}
    report = json.loads(cli("tick", "--json").stdout)
    assert (report["warnings"], report["notes"]) == ([], [])
    assert not {"workers", "held", "blocked"} & {*report, *report["counts"]["pages"]}


@pytest.mark.parametrize(
    ("variables", "page_window", "article_window"),
    [
        ({}, 10, 12),
        ({"WORKER_WINDOW_PERCENT": 100}, 20, 15),
        ({"WORKER_WINDOW_PERCENT": 50}, 10, 7.5),
        ({"WORKER_WINDOW_PERCENT": 35}, 7, 5.25),
        ({"WORKER_WINDOW_PERCENT": 50, "PAGE_INTERVALS": "learnt"}, 5, 7.5),
    ],
)
def test_legacy_jobs_name_the_window_of_the_shortest_interval(
    pubsub, env, rules, variables, page_window, article_window
):
    env(LEGACY_JOB_FIELDS="true", **variables)
    rules('[[rule]]\nname = "slow"\nrefresh_minutes = 120')
    run_tick({"pages": [page()], "live_articles": [article()]})
    (page_job,), (job,) = pubsub.jobs(), pubsub.jobs(ARTICLES)
    assert repr(page_job) == repr(page() | {"interval_minutes": page_window})
    assert job["article_refresh_minutes"] == job["refresh_interval_minutes"] == article_window


def test_the_window_alone_adds_no_field(pubsub, env):
    env(WORKER_WINDOW_PERCENT=50)
    run_tick({"pages": [page()], "live_articles": [article()]})
    (job,) = pubsub.jobs(ARTICLES)
    assert (job["article_refresh_minutes"], "refresh_interval_minutes" in job) == (7.5, False)
    assert pubsub.jobs() == [page()]
