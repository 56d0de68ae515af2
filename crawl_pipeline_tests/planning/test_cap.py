from collections import Counter
from itertools import pairwise

import pytest

from crawl_pipeline.contracts.publisher_list import check_list
from crawl_pipeline.planning.allowance import Allowance
from crawl_pipeline.planning.cap import fit_to_cap
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.planning.policy import NO_SLOWDOWN, Policy
from crawl_pipeline.planning.rules import Rule
from crawl_pipeline_tests.support.samples import MINUTE, START_MS, article, page

DAY = 1_440 * MINUTE
MIDNIGHT = START_MS // DAY * DAY
US = Rule("US", 20 * MINUTE, surfaces=frozenset(["US"]))
SLOW = Rule("slow", 45 * MINUTE, surfaces=frozenset(["DE"]))


class Days:
    """Two days under a cap, with a third of the pages on each of three surfaces."""

    def __init__(self, cap, pages=60, articles=0, rules=(), paced=False, tick=5, marker=None):
        document = {
            "pages": [
                page(f"https://h{n}.example/", f"{['US', 'DE', 'FR'][n % 3]}/news")
                for n in range(pages)
            ],
            "live_articles": [article(f"https://a{n}.example/") for n in range(articles)],
        }
        items, tick_ms = check_list(document).as_items(), tick * MINUTE
        planners = {
            "pages": Planner(items["pages"], Policy(20 * MINUTE, tick_ms, 0, paced, tuple(rules))),
            "live_articles": Planner(
                items["live_articles"], Policy(15 * MINUTE, tick_ms, 0, paced)
            ),
        }
        markers = {kind: [marker] * len(of) for kind, of in items.items()}
        self.sent = {item: [] for of in items.values() for item in of}
        self.spent, self.was_slowed = [Counter(), Counter()], False
        for now_ms in range(MIDNIGHT, MIDNIGHT + 2 * DAY, tick_ms):
            spent = self.spent[(now_ms - MIDNIGHT) // DAY]
            effects = fit_to_cap(Allowance(cap, spent.total(), spent), planners, markers, now_ms)
            for kind, (_, room, slowdown) in effects.items():
                self.was_slowed |= slowdown != NO_SLOWDOWN
                decided = planners[kind].decide(
                    markers[kind], now_ms, since_last_tick_ms=tick_ms, slowdown=slowdown
                )
                for index in decided.limited_to(room).sending_order:
                    markers[kind][index] = now_ms
                    self.sent[items[kind][index]].append(now_ms // MINUTE)
                    spent[kind] += 1
        assert all(day.total() <= cap for day in self.spent)

    def gaps(self, surface=None):
        return [
            later - earlier
            for item, minutes in self.sent.items()
            if surface is None or (surface, "news") in item.context_set.pairs
            for earlier, later in pairwise(minutes)
        ]


@pytest.mark.parametrize("paced", [False, True])
@pytest.mark.parametrize("tick", [1, 5])
def test_a_cap_below_demand_slows_down_and_does_not_run_dry(paced, tick):
    days = Days(cap := 60 * 72 * 7 // 10, paced=paced, tick=tick)
    assert all(day.total() >= 0.95 * cap for day in days.spent)
    assert max(days.gaps()) <= 40


@pytest.mark.parametrize("paced", [False, True])
@pytest.mark.parametrize("minutes", [20, 720, 1_440])
def test_a_cap_a_quarter_above_demand_changes_nothing(paced, minutes):
    options = {"rules": [Rule("all", minutes * MINUTE)], "paced": paced}
    days = Days(round(60 * 1_440 / minutes * 1.25), **options)
    assert not days.was_slowed
    assert list(days.sent.values()) == list(Days(10**9, **options).sent.values())


@pytest.mark.parametrize("paced", [False, True])
def test_a_rule_at_the_fixed_interval_is_slowed_last(paced):
    days = Days(20 * 72 + 40 * 24, rules=[US, SLOW], paced=paced)
    assert max(days.gaps("US")) <= (25 if paced else 20)
    assert min(days.gaps("DE")) >= 45
    assert sum(days.gaps("FR")) / len(days.gaps("FR")) == pytest.approx(60, rel=0.1)


def test_a_slower_rule_keeps_its_interval_while_the_default_is_shorter():
    days = Days(20 * (72 + 32 + 48), rules=[US, SLOW])
    assert (set(days.gaps("US")), set(days.gaps("DE"))) == ({20}, {45})


def test_past_six_times_the_default_all_pages_are_slowed_alike():
    days = Days((20 * 72 + 40 * 12) // 2, rules=[US, SLOW])
    means = {s: sum(days.gaps(s)) / len(days.gaps(s)) for s in ("US", "DE", "FR")}
    assert means == pytest.approx({"US": 40, "DE": 240, "FR": 240}, rel=0.1)


@pytest.mark.parametrize(
    ("pages", "articles", "page_jobs"),
    [(60, 900, 3_000), (15, 900, 15 * 72), (600, 10, 6_000 - 10 * 96)],
)
def test_each_queue_has_half_and_what_the_other_leaves(pages, articles, page_jobs):
    for day in Days(6_000, pages, articles, paced=True).spent:
        assert day["pages"] == pytest.approx(page_jobs, rel=0.03)
        assert day["live_articles"] == pytest.approx(6_000 - page_jobs, rel=0.03)


@pytest.mark.parametrize("marker", [None, MIDNIGHT - 5 * MINUTE])
def test_a_cap_below_the_size_of_the_list_goes_round_it(marker):
    days = Days(30, marker=marker)
    assert {len(minutes) for minutes in days.sent.values()} == {1}


@pytest.mark.parametrize("cap", [50, 110, 350])
def test_a_cap_is_used_even_if_it_is_not_a_whole_number_of_rounds(cap):
    days = Days(cap, marker=MIDNIGHT - 5 * MINUTE)
    assert all(day.total() >= 0.95 * cap for day in days.spent)
