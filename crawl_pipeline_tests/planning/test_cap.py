from collections import Counter
from functools import cache
from itertools import pairwise
from statistics import mean, median

import pytest

from crawl_pipeline.contracts.items import KINDS
from crawl_pipeline.planning.allowance import Allowance
from crawl_pipeline.planning.decide import Advice, ItemRequest, Snapshot, decide
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.planning.policy import Policy
from crawl_pipeline.planning.rules import Rule
from crawl_pipeline_tests.support.samples import MINUTE, START_MS, article, listed_items, page

DAY = 1_440 * MINUTE
MIDNIGHT = START_MS // DAY * DAY
US = Rule("US", 20 * MINUTE, surfaces=frozenset(["US"]))
SLOW = Rule("slow", 45 * MINUTE, surfaces=frozenset(["DE"]))


def items_of(pages, articles):
    document = {
        "pages": [
            page(f"https://h{n}.example/", f"{['US', 'DE', 'FR'][n % 3]}/news")
            for n in range(pages)
        ],
        "live_articles": [article(f"https://a{n}.example/") for n in range(articles)],
    }
    return listed_items(document)


class Days:
    """Two days under a cap, with a third of the pages on each of three surfaces.

    `sizes_at` gives the numbers of pages and live articles that are listed at a minute.
    """

    def __init__(
        self, cap, pages=60, articles=0, rules=(), paced=False, tick=5, marker=None, sizes_at=None
    ):
        everything, tick_ms = items_of(pages, articles), tick * MINUTE
        policies = {
            "pages": Policy(20 * MINUTE, tick_ms, 0, paced, tuple(rules)),
            "live_articles": Policy(15 * MINUTE, tick_ms, 0, paced),
        }
        planner_of = cache(lambda kind, size: Planner(everything[kind][:size], policies[kind]))
        markers = {kind: [marker] * len(of) for kind, of in everything.items()}
        self.sent = {item: [] for of in everything.values() for item in of}
        self.spent, self.was_slowed, self.by_hour = [Counter(), Counter()], False, Counter()
        self.was_stopped = False
        for now_ms in range(MIDNIGHT, MIDNIGHT + 2 * DAY, tick_ms):
            day, minute = (now_ms - MIDNIGHT) // DAY, (now_ms - MIDNIGHT) // MINUTE
            sizes = dict(
                zip(KINDS, sizes_at(minute) if sizes_at else (pages, articles), strict=True)
            )
            state = Snapshot(
                now_ms,
                {kind: markers[kind][: sizes[kind]] for kind in KINDS},
                dict.fromkeys(KINDS, now_ms - tick_ms),
                Allowance(cap, self.spent[day].total(), MIDNIGHT + (day + 1) * DAY),
            )
            plan = decide(
                {k: planner_of(k, sizes[k]) for k in KINDS}, state, ItemRequest(), Advice()
            )
            for kind, decided in plan.decisions.items():
                self.was_slowed |= plan.cap[kind].is_slowed
                self.was_stopped |= bool(plan.cap[kind].stopped_until_ms)
                for index in decided.sending_order:
                    markers[kind][index] = now_ms
                    self.sent[everything[kind][index]].append(now_ms // MINUTE)
                    self.spent[day][kind] += 1
                    self.by_hour[kind, minute // 60] += 1
        assert all(day.total() <= cap for day in self.spent)

    def gaps(self, surface=None):
        return [
            later - earlier
            for item, minutes in self.sent.items()
            if surface is None or (surface, "news") in item.context_set.pairs
            for earlier, later in pairwise(minutes)
        ]


@pytest.mark.slow
@pytest.mark.parametrize("paced", [False, True])
@pytest.mark.parametrize("tick", [1, 5])
def test_a_cap_below_demand_slows_down_and_does_not_run_dry(paced, tick):
    days = Days(cap := 60 * 72 * 7 // 10, paced=paced, tick=tick)
    assert all(day.total() >= 0.95 * cap for day in days.spent)
    assert max(days.gaps()) <= 40


@pytest.mark.slow
@pytest.mark.parametrize("paced", [False, True])
@pytest.mark.parametrize("minutes", [20, 720, 1_440])
def test_a_cap_a_quarter_above_demand_changes_nothing(paced, minutes):
    options = {"rules": [Rule("all", minutes * MINUTE)], "paced": paced}
    days = Days(round(60 * 1_440 / minutes * 1.25), **options)
    assert not days.was_slowed
    assert list(days.sent.values()) == list(Days(10**9, **options).sent.values())


@pytest.mark.slow
@pytest.mark.parametrize("paced", [False, True])
def test_a_rule_at_the_fixed_interval_is_slowed_last(paced):
    days = Days(20 * 72 + 40 * 24, rules=[US, SLOW], paced=paced)
    assert max(days.gaps("US")) <= (25 if paced else 20)
    assert min(days.gaps("DE")) >= 45
    assert sum(days.gaps("FR")) / len(days.gaps("FR")) == pytest.approx(60, rel=0.1)


def test_a_slower_rule_keeps_its_interval_while_the_default_is_shorter():
    days = Days(20 * (72 + 32 + 48), rules=[US, SLOW])
    # A queue that the cap slows is paced, which now and then adds a tick.
    for surface, minutes in (("US", 20), ("DE", 45)):
        assert min(days.gaps(surface)) == median(days.gaps(surface)) == minutes
        assert mean(days.gaps(surface)) == pytest.approx(minutes, rel=0.03)


@pytest.mark.slow
def test_past_six_times_the_default_all_pages_are_slowed_alike():
    days = Days((20 * 72 + 40 * 12) // 2, rules=[US, SLOW])
    means = {s: sum(days.gaps(s)) / len(days.gaps(s)) for s in ("US", "DE", "FR")}
    assert means == pytest.approx({"US": 40, "DE": 240, "FR": 240}, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pages", "articles", "page_jobs"),
    [(60, 900, 3_000), (15, 900, 15 * 72), (600, 10, 6_000 - 10 * 96)],
)
def test_each_queue_has_half_and_what_the_other_leaves(pages, articles, page_jobs):
    for day in Days(6_000, pages, articles, paced=True).spent:
        # What whole ticks leave of one queue's half is halved again.
        assert day["pages"] == pytest.approx(page_jobs, rel=0.04)
        assert day.total() >= 0.99 * 6_000


@pytest.mark.slow
@pytest.mark.parametrize("marker", [None, MIDNIGHT - 5 * MINUTE])
def test_a_cap_below_the_size_of_the_list_goes_round_it(marker):
    days = Days(30, marker=marker)
    assert {len(minutes) for minutes in days.sent.values()} == {1}


@pytest.mark.slow
@pytest.mark.parametrize("cap", [50, 110, 350])
def test_a_cap_is_used_even_if_it_is_not_a_whole_number_of_rounds(cap):
    days = Days(cap, marker=MIDNIGHT - 5 * MINUTE)
    assert all(day.total() >= 0.95 * cap for day in days.spent)


@pytest.mark.slow
def test_live_articles_that_grow_in_the_afternoon_stop_no_page():
    def sizes_at(minute):
        return 150, 1_000 if minute >= 14 * 60 else 0

    days = Days(150 * 50, 150, 1_000, rules=[US], sizes_at=sizes_at)
    shares = [days.by_hour["pages", hour] / (150 * 50 / 24) for hour in range(14, 24)]
    assert min(shares) >= 1 / 3
    assert mean(shares) == pytest.approx(1 / 2, rel=0.1)
    assert days.spent[0].total() >= 0.95 * 150 * 50
    assert not days.was_stopped


@pytest.mark.slow
@pytest.mark.parametrize("last_minute", [600, 2_880])
def test_a_list_a_hundred_times_too_long_gets_a_ticks_share_and_the_day_goes_on(last_minute):
    def sizes_at(minute):
        return 3_000 if 600 <= minute <= last_minute else 30, 0

    days = Days(1_500, 3_000, sizes_at=sizes_at)
    hourly = [days.by_hour["pages", hour] for hour in range(24)]
    assert 0.7 * 1_500 / 24 <= min(hourly) <= max(hourly) <= 1.5 * 1_500 / 24
    assert not days.was_stopped


@pytest.mark.slow
def test_a_tight_cap_on_items_that_were_sent_together_leaves_no_hour_idle():
    days = Days(400, pages=600, marker=MIDNIGHT - 5 * MINUTE)
    assert all(days.by_hour["pages", hour] for hour in range(24))
    assert days.spent[0].total() >= 0.95 * 400
