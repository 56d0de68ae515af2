import math
import random
import subprocess
import sys
from collections import Counter, defaultdict
from itertools import accumulate, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawl_pipeline.planning.addresses import host_of
from crawl_pipeline.planning.decisions import Verdict
from crawl_pipeline.planning.planner import DueQuery, Planner
from crawl_pipeline.planning.policy import Policy
from crawl_pipeline.planning.rules import Rule
from crawl_pipeline_tests.support.planning import decide_one
from crawl_pipeline_tests.support.samples import (
    MINUTE,
    PROJECT_ROOT,
    listed_items,
    page,
    pages,
    realistic_pages,
)

T0 = 30_000_000 * MINUTE
LIST = realistic_pages(3_399)


def paced(entries, interval=20, tolerance=0, rules=()):
    items = listed_items({"pages": entries})["pages"]
    return Planner(items, Policy(interval * MINUTE, MINUTE, tolerance * 1000, True, rules))


def run(planner, minutes, markers, **options):
    """Tick 2 to 9 s into each minute, and return the URLs sent in each."""
    rng, sent, last = random.Random(1), {}, None
    for minute in minutes:
        now = T0 + minute * MINUTE + rng.randint(2_000, 9_000)
        stored = [markers.get(item.url) for item in planner.items]
        plan = decide_one(planner, stored, now, since_last_tick_ms=last and now - last, **options)
        last = now
        sent[minute] = [item.url for item in plan.items_to_send]
        markers.update(dict.fromkeys(sent[minute], now))
    return sent


def minutes_sent(sent):
    by_url = defaultdict(list)
    for minute, urls in sent.items():
        for url in urls:
            by_url[url].append(minute)
    return by_url


def gaps(sent):
    return {b - a for minutes in minutes_sent(sent).values() for a, b in pairwise(minutes)}


def assert_within_caps(sent, jobs=170, per_host=4):
    assert max(map(len, sent.values())) <= jobs
    assert (
        max(n for urls in sent.values() for n in Counter(map(host_of, urls)).values()) <= per_host
    )


@pytest.mark.parametrize(("tolerance", "allowed"), [(0, {20, 21}), (30, {20})])
def test_a_cold_start_is_level_and_every_page_comes_round(tolerance, allowed):
    sent = run(paced(LIST, tolerance=tolerance), range(120), {})
    assert_within_caps(sent)
    assert gaps(sent) <= allowed
    assert len({url for minute in range(20) for url in sent[minute]}) == len(LIST)


@pytest.mark.parametrize("outage", [3, 13, 180, 40_000])
def test_the_caps_hold_after_an_outage(outage):
    planner, markers = paced(LIST), {}
    run(planner, range(47), markers)
    sent = run(planner, range(47 + outage, 110 + outage), markers)
    assert_within_caps(sent)
    assert max(gaps(sent)) <= 22
    assert len(minutes_sent(sent)) == len(LIST)


@pytest.mark.parametrize("burst_second", [1, 4, 7, 59])
def test_the_caps_hold_after_a_burst_that_left_markers_in_list_order(burst_second):
    markers = {p["url"]: T0 + burst_second * 1000 + n for n, p in enumerate(LIST)}
    sent = run(paced(LIST), range(1, 120), markers)
    assert_within_caps(sent)
    assert max(gaps(sent)) <= 22
    assert len(minutes_sent(sent)) == len(LIST)


def test_the_share_rises_with_the_list_and_nothing_starves():
    markers = {}
    run(paced(LIST), range(40), markers)
    sent = run(paced(LIST + pages(500)), range(40, 120), markers)
    assert max(map(len, sent.values())) == 195
    assert min(map(len, minutes_sent(sent).values())) >= 3
    assert len(minutes_sent(sent)) == len(LIST) + 500


def test_a_huge_host_crowds_nobody_out():
    entries = [page(f"https://huge.example/{n}") for n in range(1_800)] + pages(200)
    sent = run(paced(entries, tolerance=30), range(60), {})
    assert_within_caps(sent, jobs=100, per_host=91)
    assert {len(minutes) for minutes in minutes_sent(sent).values()} == {3}


def test_the_stalest_go_first_and_the_rest_are_deferred():
    plan = decide_one(paced(pages(40)), [T0 - n * MINUTE for n in range(40)], T0)
    assert [item.url for item in plan.items_to_send] == [pages(40)[n]["url"] for n in (39, 38)]
    assert (plan.due, plan.count(Verdict.DEFERRED)) == (20, 18)


def test_force_and_backfills_are_not_paced():
    resend = paced(pages(100)).find_due([None] * 100, DueQuery(T0, resend_before_ms=T0))
    assert len(resend.items_to_send) == 100


def test_the_order_depends_on_neither_the_process_nor_the_lists_order():
    script = f"from {__name__} import *; print(run(paced(pages(300)[::-1]), range(3), {{}}))"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=PROJECT_ROOT, text=True)
    assert printed.strip() == str(run(paced(pages(300)), range(3), {}))


@settings(max_examples=60)
@given(
    host_sizes=st.lists(st.integers(1, 60), min_size=1, max_size=6),
    interval=st.integers(1, 12),
    slowdown=st.integers(1, 3),
    seed=st.integers(0, 999),
)
def test_never_early_never_over_the_share_and_nothing_starves(host_sizes, interval, slowdown, seed):
    rng = random.Random(seed)
    entries = [
        page(f"https://h{host}.example/{n}", rng.choice(["US/slow", "US/news"]))
        for host, size in enumerate(host_sizes)
        for n in range(size)
    ]
    slow = interval * slowdown
    minutes = {e["url"]: slow if e["contexts"][0]["topic"] == "slow" else interval for e in entries}
    rule = Rule("slow", slow * MINUTE, topics=frozenset(["slow"]))
    markers = {url: T0 - rng.randrange(3 * slow * MINUTE) for url in minutes if rng.random() < 0.7}
    sent = run(paced(entries, interval, 30, (rule,)), range(6 * slow + 6), markers)

    assert max(map(len, sent.values())) <= math.ceil(sum(1 / m for m in minutes.values()) - 1e-9)
    by_url = minutes_sent(sent)
    for url, own_interval in minutes.items():
        times = by_url[url]
        assert all(b - a >= own_interval for a, b in pairwise(times))
        assert all(b - a <= own_interval + slow + 1 for a, b in pairwise([0, *times, len(sent)]))


def test_a_host_that_fell_behind_gets_its_share_plus_one():
    behind = [page(f"https://big.example/{n}") for n in range(100)]
    markers = [T0 - 60 * MINUTE] * 100 + [T0] * 200
    assert len(decide_one(paced(behind + pages(200)), markers, T0).items_to_send) == 100 / 20 + 1


@pytest.mark.parametrize(("size", "fast_every"), [(3_399, 10), (200, 20), (70, 7)])
@pytest.mark.parametrize("tolerance", [0, 30])
def test_a_backlog_of_slow_pages_does_not_take_the_share_of_fast_ones(size, fast_every, tolerance):
    entries = [
        page(p["url"], "US/slow" if n % fast_every else "US/news")
        for n, p in enumerate(LIST[:size])
    ]
    rule = Rule("slow", 180 * MINUTE, topics=frozenset(["slow"]))
    by_url = minutes_sent(run(paced(entries, 20, tolerance, (rule,)), range(200), {}))
    assert len(by_url) == size
    for entry in entries[::fast_every]:
        assert max(b - a for a, b in pairwise([*by_url[entry["url"]], 200])) <= 25


def test_a_tick_that_is_seconds_early_keeps_fast_pages_ahead_of_a_backlog():
    entries = [page(p["url"], "US/slow" if n % 3 else "US/news") for n, p in enumerate(LIST[:300])]
    planner = paced(entries, 20, 30, (Rule("slow", 180 * MINUTE, topics=frozenset(["slow"])),))
    by_url = minutes_sent(run(planner, range(100), {}))
    assert {b - a for entry in entries[::3] for a, b in pairwise(by_url[entry["url"]])} == {20}


@pytest.mark.parametrize(("step", "longest"), [(2, 22), (3, 24)])
def test_skipped_ticks_are_made_up_for_within_the_caps(step, longest):
    sent = run(paced(LIST), range(0, 150, step), {})
    assert_within_caps(sent, jobs=170 * step, per_host=4 * step)
    assert max(gaps(sent)) <= longest
    assert len(minutes_sent(sent)) == len(LIST)


def test_a_hosts_cap_makes_up_for_skipped_ticks_too():
    planner = paced([page(f"https://big.example/{n}") for n in range(400)])
    assert (
        len(decide_one(planner, [None] * 400, T0, since_last_tick_ms=2 * MINUTE).items_to_send)
        == 40
    )


def test_a_host_is_one_with_and_without_www():
    behind = [page(f"https://{'www.' * (n % 2)}big.example/{n}") for n in range(20)]
    markers = [T0 - 60 * MINUTE] * 20 + [T0] * 200
    assert len(decide_one(paced(behind + pages(200)), markers, T0).items_to_send) == 4


@pytest.mark.slow
@settings(max_examples=60)
@given(
    size=st.integers(1, 120),
    distinct=st.sampled_from([1, 2, 5, 100]),
    steps=st.lists(st.integers(1, 6), min_size=1, max_size=4),
    tolerance=st.sampled_from([0, 30, 150]),
    seed=st.integers(0, 999),
)
def test_with_any_intervals_and_skipped_ticks_none_is_early_or_starves_and_the_peak_is_bounded(
    size, distinct, steps, tolerance, seed
):
    rng = random.Random(seed)
    choices = [rng.randint(4 * MINUTE, 24 * MINUTE) for _ in range(distinct)]
    entries = [page(f"https://h{rng.randrange(5)}.example/{n}") for n in range(size)]
    intervals = {entry["url"]: rng.choice(choices) for entry in entries}
    minutes = list(accumulate(steps * (240 // sum(steps))))
    planner = paced(entries, tolerance=tolerance)
    sent = run(planner, minutes, {}, intervals_ms=list(intervals.values()))

    rate = sum(MINUTE / interval for interval in intervals.values())
    for before, minute in pairwise([minutes[0] - 1, *minutes]):
        assert len(sent[minute]) <= math.ceil(rate * min(3, minute - before))
    # Past three ticks, time is lost for good, and every item waits longer.
    slowdown = sum(steps) / sum(min(3, step) for step in steps)
    by_url = minutes_sent(sent)
    for url, interval in intervals.items():
        times = by_url[url]
        shortest = interval - tolerance * 1_000 - 7_000
        assert all((b - a) * MINUTE >= shortest for a, b in pairwise(times))
        longest = (interval + max(choices)) / MINUTE * slowdown + 2 * max(steps)
        assert all(b - a <= longest for a, b in pairwise([0, *times, minutes[-1]]))


def test_a_share_that_is_a_whole_number_is_not_rounded_up_past_it():
    # As floats, 200 twentieths add up to just over 10.
    behind = [page(f"https://big.example/{n}") for n in range(200)]
    markers = [T0 - 60 * MINUTE] * 200 + [T0] * 200
    assert len(decide_one(paced(behind + pages(200)), markers, T0).items_to_send) == 10 + 1


def test_the_share_follows_a_change_of_the_intervals():
    planner = paced(pages(100))
    for minutes in (20, 10):
        decided = decide_one(planner, [None] * 100, T0, intervals_ms=[minutes * MINUTE] * 100)
        assert len(decided.items_to_send) == 100 / minutes


def test_a_host_is_capped_though_all_that_is_due_fits_in_the_share():
    behind = [page(f"https://big.example/{n}") for n in range(6)]
    markers = [T0 - 60 * MINUTE] * 6 + [T0] * 200
    assert len(decide_one(paced(behind + pages(200)), markers, T0).items_to_send) == 4


def test_staleness_is_a_part_of_the_interval():
    markers, intervals = [T0 - 150 * MINUTE, T0 - 20 * MINUTE], [120 * MINUTE, 10 * MINUTE]
    assert decide_one(paced(pages(2)), markers, T0, intervals_ms=intervals).sending_order == [1]
