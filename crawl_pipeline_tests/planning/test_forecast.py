from datetime import time
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from crawl_pipeline.planning.forecast import Forecast
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.planning.policy import Policy
from crawl_pipeline.planning.rules import Hours, Rule
from crawl_pipeline_tests.support.planning import decide_one
from crawl_pipeline_tests.support.samples import MINUTE, START_MS, listed_items, pages

DAY = 1_440 * MINUTE
MIDNIGHT = START_MS // DAY * DAY
TICK = 5 * MINUTE


def during(start, end, minutes=None):
    hours = Hours(time(start), time(end), ZoneInfo("UTC"))
    return Rule(f"from {start}", minutes and minutes * MINUTE, hours=hours)


def always(minutes):
    return Rule("always", minutes * MINUTE)


def planner_of(count, rules, paced):
    items = listed_items({"pages": pages(count)})["pages"]
    return Planner(items, Policy(20 * MINUTE, TICK, paced=paced, rules=tuple(rules)))


def play(planner, days):
    """Return the times at which each page is sent."""
    markers, sent = [None] * len(planner.items), [[] for _ in planner.items]
    for now_ms in range(MIDNIGHT, MIDNIGHT + days * DAY, TICK):
        for index in decide_one(planner, markers, now_ms, since_last_tick_ms=TICK).sending_order:
            markers[index] = now_ms
            sent[index].append(now_ms)
    return sent


def test_a_slow_rule_sends_twice_between_two_nightly_pauses():
    planner = planner_of(1_000, [during(20, 8), always(600)], paced=False)
    assert Forecast(planner, START_MS).jobs_per_day() == 2_000


@pytest.mark.parametrize("paced", [False, True])
@pytest.mark.parametrize(
    "rules",
    [
        [always(22)],
        [during(20, 8)],
        [during(20, 8), always(600)],
        [during(20, 8), always(1_440)],
        [during(2, 3), always(170)],
        [during(22, 6, minutes=180)],
        [during(0, 8), during(12, 20), always(600)],
    ],
)
def test_the_formula_agrees_with_the_planner(rules, paced):
    planner = planner_of(200, rules, paced)
    jobs = sum(ms >= MIDNIGHT + 2 * DAY for times in play(planner, 8) for ms in times)
    assert Forecast(planner, MIDNIGHT).jobs_per_day() == pytest.approx(jobs / 6, rel=0.03)


def test_pacing_does_not_double_a_daily_interval_that_has_a_nightly_pause():
    sent = play(planner_of(500, [during(20, 8), always(1_440)], paced=True), 4)
    assert {later - earlier for times in sent for earlier, later in pairwise(times)} == {DAY}
    assert {len(times) for times in sent} == {4}
