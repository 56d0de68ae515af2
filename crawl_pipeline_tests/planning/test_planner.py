import math
from datetime import time
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawl_pipeline.planning.decisions import Verdict
from crawl_pipeline.planning.planner import DueQuery, Planner
from crawl_pipeline.planning.policy import Policy
from crawl_pipeline.planning.rules import Hours, Rule
from crawl_pipeline.planning.selection import Selection, limit_pages, select
from crawl_pipeline_tests.support.planning import decide_one
from crawl_pipeline_tests.support.samples import (
    MINUTE,
    START_MS,
    article,
    listed_items,
    page,
    pages,
)

INTERVAL = 20 * MINUTE


def plan_one(marker, now=START_MS, tolerance=0, interval=INTERVAL, resend_before=None):
    items = listed_items({"pages": [page()]})["pages"]
    return Planner(items, Policy(interval, MINUTE, tolerance)).find_due(
        [marker], DueQuery(now, resend_before_ms=resend_before)
    )


@pytest.mark.parametrize(
    ("marker", "tolerance", "due", "bad"),
    [
        (None, 0, 1, 0),
        (START_MS - INTERVAL, 0, 1, 0),
        (START_MS - INTERVAL + 1, 0, 0, 0),
        (START_MS - INTERVAL + 30_000, 30_000, 1, 0),
        (START_MS - INTERVAL + 30_001, 30_000, 0, 0),
        (START_MS + INTERVAL, 0, 0, 0),
        (START_MS + INTERVAL + 1, 0, 1, 1),
        *[(marker, 0, 1, 1) for marker in (math.nan, math.inf, -math.inf, -1e300)],
    ],
)
def test_dueness_at_its_edges(marker, tolerance, due, bad):
    plan = plan_one(marker, tolerance=tolerance)
    assert (len(plan.items_to_send), len(plan.bad_markers)) == (due, bad)


@given(st.floats() | st.integers(START_MS - 10**8, START_MS + 10**8), st.integers(1, 10**7))
def test_no_marker_keeps_an_item_waiting_longer_than_two_intervals(marker, interval):
    times = (START_MS, START_MS + 2 * interval)
    assert any(plan_one(marker, now, interval=interval).items_to_send for now in times)


@given(st.integers(0, 2 * INTERVAL), st.integers(0, INTERVAL - 1))
def test_an_item_is_never_early_and_never_missed(age, tolerance):
    plan = plan_one(START_MS - age, tolerance=tolerance)
    assert bool(plan.items_to_send) == (age + tolerance >= INTERVAL)
    assert plan.late_ms == max(0, age - INTERVAL)


@pytest.mark.parametrize(("marker", "due"), [(None, 1), (START_MS - 1, 1), (START_MS, 0)])
def test_a_backfill_sends_what_was_not_enqueued_since_its_cutoff(marker, due):
    assert plan_one(marker, now=START_MS + 2 * INTERVAL, resend_before=START_MS).due == due


@pytest.mark.parametrize(
    ("selection", "urls"),
    [
        (Selection(), ["a", "b", "live"]),
        (Selection.of(surface="US"), ["a"]),
        (Selection.of(topic="food"), ["a", "b"]),
        (Selection.of(surface="GB", topic="food"), ["b"]),
        (Selection.of(url=" live "), ["live"]),
        (Selection.of(url="live", topic="food"), []),
        (Selection(only_live_articles=True), ["live"]),
    ],
)
def test_selections(selection, urls):
    entries = [page("a", "US/food", "GB/news"), page("b", "GB/food")]
    selected = select(
        listed_items({"pages": entries, "live_articles": [article("live")]}), selection
    )
    assert [item.url for items in selected.values() for item in items] == urls


def test_the_page_limit_keeps_the_lowest_hashes_in_any_order():
    items = listed_items({"pages": pages(50)})
    lowest = sorted(item.key for item in items["pages"])[:5]
    for entries in (pages(50), pages(50)[::-1]):
        assert [i.key for i in limit_pages(listed_items({"pages": entries}), 5)["pages"]] == lowest
    assert limit_pages(items, 0) == items


@pytest.mark.parametrize(("minutes_after", "overdue"), [(0, 0), (20, 0), (25, 1)])
@pytest.mark.parametrize("night_interval", [None, 180 * MINUTE])
def test_an_item_is_not_late_because_a_rule_has_just_ended(night_interval, minutes_after, overdue):
    night = Rule("night", night_interval, hours=Hours(time(1), time(8, 15), ZoneInfo("UTC")))
    items = listed_items({"pages": [page()]})["pages"]
    planner = Planner(items, Policy(INTERVAL, MINUTE, rules=(night,)))
    decided = decide_one(planner, [START_MS - 100 * MINUTE], START_MS + minutes_after * MINUTE)
    assert (decided.due, decided.overdue) == (1, overdue)


def test_an_interval_of_its_own_applies_where_no_rule_does_and_follows_a_change():
    items = listed_items({"pages": [page("a", "US/slow"), page("b")]})["pages"]
    slow = Rule("slow", 60 * MINUTE, topics=frozenset(["slow"]))
    planner = Planner(items, Policy(INTERVAL, MINUTE, rules=(slow,)))
    for own_minutes, sent in ((10, items[1:]), (16, [])):
        own = [own_minutes * MINUTE] * 2
        decided = decide_one(planner, [START_MS - 15 * MINUTE] * 2, START_MS, intervals_ms=own)
        assert decided.items_to_send == sent
        assert [decided.of(item).cadence.set_by for item in items] == ["rule", "proposal"]


@pytest.mark.parametrize(("proposed", "minutes"), [(38, 20), (12, 12)])
def test_a_shared_page_takes_the_shorter_of_its_rule_and_its_proposal(proposed, minutes):
    items = listed_items({"pages": [page("a", "US/news", "CA/news")]})["pages"]
    rule = Rule("US", 20 * MINUTE, surfaces=frozenset(["US"]))
    planner = Planner(items, Policy(INTERVAL, MINUTE, rules=(rule,)))
    (cadence,) = planner.cadences_at(DueQuery(START_MS, [proposed * MINUTE]))
    assert cadence.interval_ms == minutes * MINUTE


@pytest.mark.parametrize(("age", "verdict"), [(30, Verdict.HELD), (5, Verdict.WAITING)])
def test_only_an_item_that_is_due_is_held(age, verdict):
    items = listed_items({"pages": [page()]})["pages"]
    planner, markers = Planner(items, Policy(INTERVAL, MINUTE)), [START_MS - age * MINUTE]
    assert planner.find_due(markers, DueQuery(START_MS)).holding({*items}).verdicts[0] == verdict


@pytest.mark.parametrize(("late", "overdue"), [(2 * MINUTE, 0), (2 * MINUTE + 1, 1)])
def test_overdue_is_due_for_more_than_two_ticks(late, overdue):
    assert plan_one(START_MS - INTERVAL - late).overdue == overdue
