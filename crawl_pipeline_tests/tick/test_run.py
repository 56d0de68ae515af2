import gc
import json
import random
import threading
import time
import tracemalloc
import uuid
from datetime import datetime

import psutil
import pytest

from crawl_pipeline import MessageValidationError, ServiceError, run_tick
from crawl_pipeline.state.store import LEASE_KEY
from crawl_pipeline.support.clock import system_clock
from crawl_pipeline_tests.support.processes import wait_for
from crawl_pipeline_tests.support.pubsub_server import ARTICLES
from crawl_pipeline_tests.support.samples import (
    START,
    START_MS,
    article,
    at,
    outbox,
    page,
    pages,
    write_list,
)

LIST = {"pages": pages(1_203), "live_articles": [article()]}


@pytest.fixture(params=["local mode", "redis and pubsub"])
def sent(request):
    """Return a function that gives the page jobs and the article jobs so far."""
    if request.param == "local mode":
        return lambda: (outbox(), outbox("crawl-article"))
    request.getfixturevalue("redis")
    pubsub = request.getfixturevalue("pubsub")
    return lambda: (pubsub.jobs(), pubsub.jobs(ARTICLES))


def counts(now):
    result = run_tick(LIST, now=now)
    return result.pages, result.live_articles


def test_jobs_have_exactly_the_fields_of_the_contract(sent):
    old_page = page(" https://a.example/é ", "US/a", "GB/b") | {"interval_minutes": 5}
    run_tick({"pages": [old_page], "live_articles": [article(), article("b")]}, now=START)
    page_jobs, (first, second) = sent()
    assert page_jobs == [page(" https://a.example/é ", "US/a", "GB/b")]
    assert uuid.UUID(first.pop("crawl_id")) != uuid.UUID(second["crawl_id"])
    assert first == article() | {
        "source_url": article()["url"],
        "enqueued_at": "2026-01-31T08:15:00.123Z",
        "article_refresh_minutes": 12,
    }
    assert isinstance(first["article_refresh_minutes"], int)


def test_each_kind_comes_round_at_its_own_interval(sent):
    ticks = [counts(at(minute)) for minute in (0, 1, 14.49, 14.5, 19.49, 19.5)]
    assert ticks == [(1_203, 1), (0, 0), (0, 0), (0, 1), (0, 0), (1_203, 0)]
    assert list(map(len, sent())) == [2_406, 2]


def test_after_three_hours_off_each_item_goes_out_once(sent):
    assert [counts(at(minute)) for minute in (0, 180, 181)] == [(1_203, 1), (1_203, 1), (0, 0)]


def test_a_clock_set_back_silences_nothing(sent):
    assert [counts(at(minute))[0] for minute in (0, -600, -599, -580)] == [1_203, 1_203, 0, 1_203]


def test_ticks_in_several_threads_send_each_job_once(sent):
    threads = [threading.Thread(target=run_tick, args=[LIST]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert list(map(len, sent())) == [1_203, 1]


def test_the_tolerance_lets_a_job_go_early(env):
    env(DUE_TOLERANCE_SECONDS=30)
    assert [counts(now)[0] for now in (START, at(19, 29), at(19, 30))] == [1_203, 0, 1_203]


def test_passed_settings_replace_the_environment(env):
    env(PAGE_REFRESH_MINUTES="bad")
    assert run_tick(LIST, settings={"PUBLISHER_PAGE_LIMIT": 7}).pages == 7


def test_the_outbox_does_not_silence_the_emulator(pubsub, env):
    env(JOB_SINK="outbox")
    counts(START)
    env(JOB_SINK=None)
    assert counts(START) == (1_203, 1)


@pytest.mark.parametrize("publishers", [None, {"pages": []}, {"pages": [page(), {"url": "b"}]}])
def test_a_bad_list_sends_nothing(publishers):
    with pytest.raises(MessageValidationError):
        run_tick(publishers)
    assert outbox() == []


def test_a_naive_time_is_refused():
    with pytest.raises(ValueError, match="time zone"):
        run_tick(LIST, now=datetime.fromisoformat("2026-01-31T08:15"))


def test_no_more_than_1000_jobs_are_ever_sent_and_unmarked(redis, pubsub):
    unmarked = []
    pubsub.after = lambda *_: unmarked.append(len(pubsub.messages()) - len(redis.marker_keys()))
    run_tick({"pages": pages(10_000)})
    assert 0 < max(unmarked) <= 1_000


def test_if_the_lock_call_fails_nothing_is_published(redis, pubsub):
    redis.client.execute_command("ACL SETUSER default -set")
    with pytest.raises(ServiceError, match="Redis"):
        run_tick(LIST)
    assert pubsub.requests == []


@pytest.mark.slow
def test_hundreds_of_ticks_leave_threads_sockets_and_memory_flat(redis, pubsub, stack):
    def usage_after(minutes):
        for minute in minutes:
            assert run_tick({"pages": pages(20)}, now=at(20 * minute)).pages == 20
            pubsub.requests.clear()
        gc.collect()
        ours = [t for t in threading.enumerate() if not t.name.startswith("ThreadPoolExecutor")]
        return len(ours), psutil.Process().num_fds(), tracemalloc.get_traced_memory()[0]

    usage_after(range(5))
    tracemalloc.start()
    stack.callback(tracemalloc.stop)
    threads, sockets, memory = usage_after(range(5, 50))
    threads_later, _, memory_later = usage_after(range(50, 300))
    assert threads_later <= threads
    assert wait_for(lambda: psutil.Process().num_fds() <= sockets + 2)
    assert memory_later < memory + 500_000


@pytest.mark.slow
def test_a_tick_that_waited_for_the_lease_plans_by_the_time_it_got_it(redis, pubsub, env):
    env(PAGE_REFRESH_MINUTES=1 / 60)
    run_tick({"pages": [page()]})
    redis.client.set(LEASE_KEY, "another tick", px=1_200)
    assert run_tick({"pages": [page()]}).pages == 1


def test_a_marker_holds_the_time_of_the_acknowledgement(redis, pubsub):
    answered = []
    pubsub.after = lambda *_: (time.sleep(0.05), answered.append(system_clock()))
    run_tick({"pages": [page()]})
    assert int(redis.client.get(*redis.marker_keys())) >= answered[0]


@pytest.mark.parametrize("effect", ["pause = true", "refresh_minutes = 600"])
def test_cadence_rules_leave_live_articles_alone(rules, effect):
    rules(f'[[rule]]\nname = "everything"\n{effect}')
    assert [counts(at(minute))[1] for minute in (0, 14, 15)] == [1, 0, 1]


BLOCK = """
[[rule]]
name = "all"
refresh_minutes = 30

[[block]]
name = "asked"
hosts = ["a.example"]
"""


def test_a_block_stops_pages_and_live_articles_even_with_force_and_is_counted(cli, rules):
    write_list([page(), page("https://b.example")], [article()])
    rules(BLOCK)
    result = cli("tick", "--force", "--json")
    report = json.loads(result.stdout)
    assert (report["pages"], report["live_articles"], report["by_block"]) == (1, 0, {"asked": 2})
    assert [of["blocked"] for of in report["counts"].values()] == [1, 1]
    assert '1 live article not sent: stopped by the block "asked"' in result.stderr


@pytest.mark.parametrize("until", [None, "2099-03-01T00:00:00.000Z"])
def test_explain_names_a_block_and_its_end(cli, rules, until):
    write_list([page()])
    rules(BLOCK + f"until = {until}" * bool(until))
    result = json.loads(cli("explain", page()["url"], "--json").stdout)
    assert (result["state"], result["rule"], result["next_due"]) == ("blocked", "asked", until)
    other_spelling = cli("explain", "http://www.a.example/news/").stdout
    assert f"The same address is listed as {page()['url']}" in other_spelling
    assert 'The block "asked" covers it' in other_spelling


def test_pacing_counts_from_the_last_plan_so_a_slow_tick_hides_no_skipped_one(
    pubsub, env, monkeypatch
):
    env(PACING="even")
    now = [START_MS]
    monkeypatch.setattr("crawl_pipeline.tick.standalone.system_clock", lambda: now[0])
    pubsub.after = lambda *_: now.insert(0, now[0] + 45_000)
    assert run_tick({"pages": pages(400)}).pages == 20
    now.insert(0, START_MS + 120_000)
    assert run_tick({"pages": pages(400)}).pages == 40


@pytest.mark.parametrize(("tick_minutes", "interval"), [(1, 20), (1, 1), (5, 20), (20, 20)])
def test_with_nothing_set_late_ticks_keep_the_interval_exactly(env, tick_minutes, interval):
    env(TICK_MINUTES=tick_minutes, PAGE_REFRESH_MINUTES=interval)
    lateness, minutes = random.Random(1), range(0, 5 * interval, tick_minutes)
    sent_at = [
        minute
        for minute in minutes
        if run_tick({"pages": [page()]}, now=at(minute, lateness.choice([0, 2, 9, 25]))).pages
    ]
    assert sent_at == list(range(0, 5 * interval, interval))


def test_the_tolerance_is_at_most_half_the_shortest_interval(env):
    env(PAGE_REFRESH_MINUTES=0.5)
    assert [run_tick({"pages": [page()]}, now=at(0, s)).pages for s in (0, 14, 15)] == [1, 0, 1]
