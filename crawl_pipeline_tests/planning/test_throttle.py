"""Throttles in `decide` and the forecasts, on a virtual clock."""

import math
import random
from collections import Counter
from dataclasses import replace
from datetime import time
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from crawl_pipeline.contracts.items import KINDS
from crawl_pipeline.planning.allowance import Allowance
from crawl_pipeline.planning.decide import Advice, ItemRequest, Snapshot, decide
from crawl_pipeline.planning.decisions import Verdict
from crawl_pipeline.planning.forecast import jobs_per_day_of_both
from crawl_pipeline.planning.next_due import next_due
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.planning.policy import Policy
from crawl_pipeline.planning.rules import Hours, Rule
from crawl_pipeline_tests.support.samples import MINUTE, START_MS, article, listed_items, page

DAY = 1_440 * MINUTE
MIDNIGHT = START_MS // DAY * DAY


def throttle(minutes, *hosts, **fields):
    name = "+".join(hosts)
    return Rule(name, None, hosts=frozenset(hosts), gap_ms=minutes * MINUTE, **fields)


def urls(host, count):
    return [f"https://{host}/{n}" for n in range(count)]


def others(count):
    return [f"https://other{n}.example/" for n in range(count)]


class Crawl:
    def __init__(self, throttles, pages, articles=(), rules=(), **policy):
        document = {"pages": list(map(page, pages)), "live_articles": list(map(article, articles))}
        self.items = listed_items(document)
        self.policy = of_pages = Policy(
            20 * MINUTE,
            **{"tick_ms": MINUTE, "tolerance_ms": 30_000} | policy,
            rules=tuple(rules),
            throttles=tuple(throttles),
        )
        blocks = tuple(rule for rule in rules if rule.is_block)
        policies = of_pages, replace(of_pages, interval_ms=15 * MINUTE, rules=blocks)
        self.planners = {k: Planner(self.items[k], p) for k, p in zip(KINDS, policies, strict=True)}
        self.markers = {kind: [None] * len(self.items[kind]) for kind in KINDS}
        # The minute and the URL of each job, and the plan of each tick.
        self.jobs, self.plans = [], []

    def plan(self, now_ms, options=None, held=frozenset(), **state):
        state = Snapshot(now_ms, self.markers, **state)
        return decide(self.planners, state, options or ItemRequest(), Advice(hold=lambda _: held))

    def sent_at(self, now_ms, *arguments, **state):
        decisions = self.plan(now_ms, *arguments, **state).decisions.values()
        return [item.url for decided in decisions for item in decided.items_to_send]

    def play(self, minutes, cap=None, late_seconds=14):
        rng, served, spent = random.Random(1), {}, Counter()
        for minute in range(0, minutes, self.policy.tick_ms // MINUTE):
            now_ms = MIDNIGHT + minute * MINUTE + rng.randint(0, late_seconds) * 1_000
            day = minute // 1_440
            allowance = cap and Allowance(cap, spent[day], MIDNIGHT + (day + 1) * DAY)
            self.plans.append(plan := self.plan(now_ms, served_at_ms=served, allowance=allowance))
            served = dict.fromkeys(KINDS, now_ms)
            for kind, decided in plan.decisions.items():
                for index in decided.sending_order:
                    self.markers[kind][index] = now_ms
                    self.jobs.append((minute, decided.items[index].url))
                    spent[day] += 1
        return self

    def minutes(self, *parts):
        return [minute for minute, url in self.jobs if any(part in url for part in parts)]

    def gaps(self, *parts):
        return {later - earlier for earlier, later in pairwise(self.minutes(*parts))}

    def rounds(self, part):
        return Counter(url for _, url in self.jobs if part in url)

    @property
    def overdue(self):
        return sum(of.overdue for plan in self.plans for of in plan.decisions.values())


def gazette(gap=3, **arguments):
    pages = urls("gazette.example", 24) + others(200)
    articles = urls("sport.gazette.example", 8)
    return Crawl([throttle(gap, "gazette.example")], pages, articles, **arguments)


@pytest.mark.parametrize("cap", [None, 11_000])
@pytest.mark.parametrize("paced", [False, True])
def test_both_queues_share_one_gap_and_use_every_chance(paced, cap):
    crawl = gazette(paced=paced).play(400, cap)
    assert crawl.gaps("gazette") == {3}
    assert len(crawl.minutes("gazette")) == 134
    assert len(rounds := crawl.rounds("gazette")) == 32
    assert min(rounds.values()) >= 3
    assert crawl.overdue == 0


@pytest.mark.parametrize("paced", [False, True])
def test_other_publishers_go_exactly_as_if_the_throttled_one_were_not_listed(paced):
    without = Crawl([], others(200), paced=paced).play(100)
    with_it = gazette(paced=paced).play(100)
    assert [job for job in with_it.jobs if "other" in job[1]] == without.jobs


def test_pacing_spreads_many_throttles_and_the_busy_ones_still_use_their_chances():
    gaps = {f"h{n}.example": 2 + n % 4 for n in range(120)}
    busy = list(gaps)[:12]
    pages = [url for host in gaps for url in urls(host, 15 if host in busy else 2)]
    crawl = Crawl([throttle(gap, host) for host, gap in gaps.items()], pages, paced=True).play(300)
    # The mean is under 15 jobs a tick.
    assert max(Counter(minute for minute, _ in crawl.jobs).values()) <= 23
    for host, gap in gaps.items():
        jobs = sum(minute >= 60 for minute in crawl.minutes(f"/{host}"))
        assert jobs >= 0.95 * (240 / gap if host in busy else 2 * 12)
    assert crawl.overdue == 0


def test_a_throttle_sends_nothing_before_it_is_due():
    crawl = Crawl([throttle(2, "a.example")], urls("a.example", 3)).play(45)
    assert crawl.minutes("a.example") == [0, 2, 4, 20, 22, 24, 40, 42, 44]


@pytest.mark.parametrize(
    ("tick", "tolerance_seconds", "gap", "expected"),
    [(1, 300, 3, 3), (1, 300, 1, 1), (5, 30, 2, 5), (5, 30, 6, 10), (5, 150, 7, 5), (1, 0, 2, 2)],
)
def test_the_tolerance_applies_up_to_half_a_tick(tick, tolerance_seconds, gap, expected):
    crawl = gazette(gap, tick_ms=tick * MINUTE, tolerance_ms=tolerance_seconds * 1_000)
    assert crawl.play(60, late_seconds=0).gaps("gazette") == {expected}


@pytest.mark.parametrize("is_block", [False, True])
@pytest.mark.parametrize("resend_before_ms", [None, math.inf])
def test_the_marker_of_a_stopped_or_unselected_item_counts(is_block, resend_before_ms):
    stop = Rule("stop", None, urls=frozenset(["https://a.example/0"]), is_block=is_block)
    crawl = Crawl([throttle(5, "a.example")], urls("a.example", 3), rules=[stop])
    crawl.markers["pages"][0] = MIDNIGHT
    options = ItemRequest(
        {"pages": crawl.items["pages"][2:], "live_articles": []}, resend_before_ms
    )
    assert crawl.sent_at(MIDNIGHT + 4 * MINUTE, options) == []
    assert crawl.sent_at(MIDNIGHT + 5 * MINUTE, options) == ["https://a.example/2"]


@pytest.mark.parametrize("marker", [math.nan, math.inf, -1, MIDNIGHT + DAY])
def test_a_bad_marker_does_not_close_a_throttle(marker):
    crawl = Crawl([throttle(5, "a.example")], urls("a.example", 2))
    crawl.markers["pages"] = [MIDNIGHT - DAY, marker]
    assert crawl.sent_at(MIDNIGHT) == ["https://a.example/1"]


def test_a_slow_throttle_inside_a_fast_one_costs_the_fast_one_no_chance():
    throttles = [throttle(2, "a.example"), throttle(7, "slow.a.example")]
    crawl = Crawl(throttles, urls("a.example", 20) + urls("slow.a.example", 20)).play(600)
    assert crawl.gaps("a.example") == {2}
    assert min(crawl.gaps("slow")) >= 7
    assert len(crawl.rounds("a.example")) == 40


@pytest.mark.parametrize("gaps", [(2, 2, 2), (2, 4, 6), (3, 2, 5)])
def test_an_item_under_busy_throttles_that_are_out_of_step_does_not_starve(gaps):
    hosts = ["a.example", "b.example", "c.example"]
    throttles = [throttle(gap, h, "all.example") for gap, h in zip(gaps, hosts, strict=True)]
    crawl = Crawl(throttles, [*(u for h in hosts for u in urls(h, 20)), "https://all.example/"])
    crawl.markers["pages"][0], crawl.markers["pages"][20] = MIDNIGHT, MIDNIGHT - MINUTE
    crawl.play(1_000)
    assert len(crawl.minutes("all.example")) >= 7
    for gap, host in zip(gaps, hosts, strict=True):
        assert min(crawl.gaps(host, "all.example")) == gap
        assert len(crawl.minutes(host, "all.example")) >= 0.95 * 1_000 / gap


def test_an_item_far_back_in_one_line_does_not_keep_another_throttle_idle():
    throttles = [throttle(2, "a.example", "all.example"), throttle(5, "b.example", "all.example")]
    pages = urls("a.example", 100) + urls("b.example", 6) + urls("all.example", 2)
    crawl = Crawl(throttles, pages).play(1_000)
    assert min(crawl.rounds("all.example").values()) >= 4
    assert len(crawl.minutes("a.example", "all.example")) >= 0.95 * 1_000 / 2
    assert len(crawl.minutes("b.example", "all.example")) >= 0.95 * 1_000 / 5


def test_the_stalest_item_that_is_not_held_goes():
    crawl = Crawl([throttle(5, "a.example")], urls("a.example", 3))
    crawl.markers["pages"] = [MIDNIGHT - minutes * MINUTE for minutes in (30, 50, 40)]
    decided = crawl.plan(MIDNIGHT, held={crawl.items["pages"][1]}).decisions["pages"]
    assert list(decided.verdicts) == [Verdict.THROTTLED, Verdict.HELD, Verdict.DUE]
    assert decided.due == 3


def test_an_item_that_waits_after_lost_markers_keeps_no_other_waiting():
    crawl = Crawl([throttle(1, "a.example")], urls("a.example", 2))
    crawl.markers["pages"][1] = MIDNIGHT - DAY
    times_ms = range(MIDNIGHT, MIDNIGHT + 20 * MINUTE, MINUTE)
    sent = Counter(url for ms in times_ms for url in crawl.sent_at(ms, markers_lost_at_ms=MIDNIGHT))
    assert sent == {"https://a.example/0": 1, "https://a.example/1": 19}


def test_a_queue_that_the_cap_stops_keeps_no_other_waiting():
    crawl = Crawl([throttle(5, "a.example")], urls("a.example", 1), ["https://a.example/story"])
    crawl.markers["pages"] = [MIDNIGHT - DAY]
    # The one job that is left goes to the pages.
    allowance = Allowance(100, 99, MIDNIGHT + DAY)
    assert crawl.sent_at(MIDNIGHT, allowance=allowance) == ["https://a.example/0"]


@pytest.mark.parametrize("cap", [100, 250, 600, 2_400])
def test_a_tight_cap_is_kept_and_spent_and_starves_nobody(cap):
    pages = urls("a.example", 30) + others(30)
    crawl = Crawl([throttle(5, "a.example")], pages, tick_ms=5 * MINUTE).play(1_440, cap)
    assert min(len(crawl.rounds("a.example")), len(crawl.rounds("other"))) == 30
    assert min(crawl.gaps("a.example")) >= 5
    assert 0.95 * min(cap, 288 + 30 * 72) <= len(crawl.jobs) <= cap


def test_a_cap_that_only_the_throttled_demand_fits_slows_nothing():
    crawl = gazette(10, tick_ms=5 * MINUTE).play(1_440, cap=200 * 72 + 144)
    assert not any(effect.is_slowed for plan in crawl.plans for effect in plan.cap.values())
    assert len(crawl.jobs) == 200 * 72 + 144


def test_a_resend_sends_one_item_and_needs_no_room_for_the_rest():
    crawl = Crawl([throttle(5, "a.example")], urls("a.example", 9) + others(2))
    forced = ItemRequest(resend_before_ms=math.inf)
    for left, sent in ((3, 3), (2, 0)):
        plan = crawl.plan(MIDNIGHT, forced, allowance=Allowance(left, 0, MIDNIGHT + DAY))
        decided = plan.decisions["pages"]
        assert (len(decided.sending_order), decided.count(Verdict.THROTTLED)) == (sent, 8)


@pytest.mark.parametrize("paced", [False, True])
def test_when_a_throttle_ends_its_items_go_as_usual_and_are_not_overdue(paced):
    ending = throttle(10, "a.example", until_ms=MIDNIGHT + 400 * MINUTE)
    crawl = Crawl([ending], urls("a.example", 30), paced=paced).play(480)
    minutes = crawl.minutes("a.example")
    assert [minute for minute in minutes if minute < 400] == list(range(0, 400, 10))
    assert sum(minute >= 440 for minute in minutes) == 60
    assert crawl.overdue == 0


def test_the_next_due_time_of_a_waiting_item_is_that_of_its_turn():
    decided = gazette().play(201).plans[200].decisions["pages"]
    crawl = gazette().play(300)
    assert len(decided.turns) > 15
    for index in decided.turns:
        item = decided.items[index]
        went = next(minute for minute, url in crawl.jobs if url == item.url and minute > 200)
        assert next_due(item, decided, None).tick_ms == MIDNIGHT + went * MINUTE


NIGHT = Hours(time(20), time(8), ZoneInfo("UTC"))
A, B = "a.example", "b.example"


@pytest.mark.parametrize(
    ("throttles", "rules"),
    [
        ([throttle(5, A)], []),
        ([throttle(7, A, B)], []),
        ([throttle(180, A)], []),
        ([throttle(5, A, B), throttle(30, A)], []),
        ([throttle(10, A, "other1.example"), throttle(10, B, "other1.example")], []),
        ([throttle(10, A)], [Rule("night", None, hours=NIGHT)]),
        ([throttle(10, B)], [Rule("night", None, hours=NIGHT), Rule("slow", 600 * MINUTE)]),
        ([throttle(90, B)], [Rule("night", None, hours=NIGHT), Rule("daily", DAY)]),
        ([throttle(10, B)], [Rule("slow nights", 240 * MINUTE, hours=NIGHT)]),
        ([throttle(10, A)], [Rule("block", None, hosts=frozenset([A]), is_block=True)]),
    ],
)
@pytest.mark.parametrize("paced", [False, True])
def test_the_forecast_agrees_with_the_ticks(throttles, rules, paced):
    pages, articles = urls(A, 20) + urls(B, 12) + others(2), urls(f"live.{A}", 6)
    crawl = Crawl(throttles, pages, articles, rules, paced=paced, tick_ms=5 * MINUTE)
    jobs = sum(minute >= 1_440 for minute, _ in crawl.play(4 * 1_440).jobs) / 3
    forecast = jobs_per_day_of_both(*crawl.planners.values(), MIDNIGHT)
    assert forecast == pytest.approx(jobs, rel=0.03)


def test_the_forecast_knows_when_a_throttle_ends():
    crawl = Crawl([throttle(10, A, until_ms=MIDNIGHT + DAY // 2)], urls(A, 30))
    assert jobs_per_day_of_both(*crawl.planners.values(), MIDNIGHT) == pytest.approx(72 + 30 * 36)


def send(crawl, minute, **state):
    """Mark and record what a tick at this minute sends."""
    now_ms = MIDNIGHT + minute * MINUTE
    for kind, decided in crawl.plan(now_ms, **state).decisions.items():
        for index in decided.sending_order:
            crawl.markers[kind][index] = now_ms
            crawl.jobs.append((minute, decided.items[index].url))


@pytest.mark.parametrize("first_article_minute", [0, 70])
def test_a_stream_of_new_articles_and_the_pages_both_get_turns(first_article_minute):
    sent_ms, jobs = {}, []
    for minute in range(0, 600, 5):
        newest = range(minute // 9, minute // 9 + 6) if minute >= first_article_minute else []
        articles = [f"https://{A}/story/{n}" for n in newest]
        crawl = Crawl([throttle(10, A)], urls(A, 6), articles, tick_ms=5 * MINUTE)
        crawl.markers = {k: [sent_ms.get(item.url) for item in crawl.items[k]] for k in KINDS}
        for url in crawl.sent_at(MIDNIGHT + minute * MINUTE):
            sent_ms[url] = MIDNIGHT + minute * MINUTE
            jobs.append(url)
    assert min(map(jobs.count, urls(A, 6))) >= 4
    assert sum("story" in url for url in jobs) >= 25


@pytest.mark.parametrize("minutes_between_runs", [2, 5])
def test_a_new_item_gets_a_turn_within_a_round_even_if_ticks_are_skipped(minutes_between_runs):
    crawl = Crawl([throttle(2, A)], urls(A, 40))
    step_ms = minutes_between_runs * MINUTE
    crawl.markers["pages"] = [None, *(MIDNIGHT - n * step_ms for n in range(1, 40))]
    for turn in range(40):
        send(crawl, turn * minutes_between_runs)
    assert len(crawl.rounds(A)) == 40


def test_a_new_page_goes_first_even_after_an_outage():
    crawl = Crawl([throttle(2, A)], urls(A, 4))
    crawl.markers["pages"] = [MIDNIGHT - 2 * MINUTE, MIDNIGHT - DAY, MIDNIGHT - DAY, None]
    assert crawl.sent_at(MIDNIGHT) == urls(A, 4)[-1:]


def test_a_cold_start_gives_every_item_one_turn_before_any_gets_two():
    rounds = gazette().play(32 * 3).rounds("gazette")
    assert list(rounds.values()) == [1] * 32


@pytest.mark.parametrize(("interval", "other_pages"), [(20, 10), (20, 200), (60, 30)])
def test_the_backlog_of_an_ended_throttle_slows_no_other_publisher(interval, other_pages):
    ending = throttle(3, A, until_ms=MIDNIGHT + 140 * MINUTE)
    pages, rules = urls(A, 40) + others(other_pages), [Rule("all", interval * MINUTE)]
    crawl = Crawl([ending], pages, rules=rules, paced=True).play(140 + 3 * interval)
    assert max(max(crawl.gaps(url)) for url in others(other_pages)) <= interval + 1
    assert len({url for at, url in crawl.jobs if A in url and 140 <= at <= 142 + interval}) == 40
    assert crawl.overdue == 0


def test_a_cap_below_a_shared_throttles_rate_is_spread_over_the_day():
    pages, articles = urls(A, 24) + others(30), urls(f"live.{A}", 8)
    crawl = Crawl([throttle(3, A)], pages, articles, tick_ms=3 * MINUTE).play(1_440, cap=400)
    by_quarter = Counter(minute // 360 for minute, _ in crawl.jobs)
    assert all(75 <= by_quarter[quarter] <= 135 for quarter in range(4)), by_quarter
    assert 380 <= len(crawl.jobs) <= 400
