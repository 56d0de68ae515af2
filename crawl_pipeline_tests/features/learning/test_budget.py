import json
import random

import numpy as np
import pytest

from crawl_pipeline import SettingsError
from crawl_pipeline.features import Settings
from crawl_pipeline.features.learning.budget import Budget
from crawl_pipeline.features.learning.intervals import PageEstimates
from crawl_pipeline.features.learning.summary import EventSpan, Flag, Summaries, encode_summary
from crawl_pipeline.settings import load
from crawl_pipeline_tests.support.news import DAY, HOUR, Site, ms
from crawl_pipeline_tests.support.planning import decide_one

SITES = [Site(f"site{number}") for number in range(60)]
RULES = """
[[rule]]
name = "nights"
hosts = ["site0.example", "site1.example", "site2.example"]
between = ["22:00", "06:00"]
timezone = "UTC"
pause = true

[[rule]]
name = "slow"
hosts = ["site3.example"]
refresh_minutes = 180

[[block]]
name = "gone"
hosts = ["site4.example"]
"""
FRIDAY = 4 * DAY


def summaries():
    """From one article in ten days to hundreds a day, mostly by day, and fewer at weekends."""
    rng, stored = random.Random(1), []
    for _ in SITES:
        day = 1.05 + np.cos((np.arange(24) - rng.uniform(10, 18)) / 24 * 2 * np.pi)
        rates = np.r_[day, day * rng.uniform(0.1, 1)] * 10 ** rng.uniform(-2.5, 1)
        stored.append(encode_summary(Flag.OBSERVED_FOR_A_DAY, ms(0) // 60_000, (0, 0, 0), rates))
    return Summaries(stored)


def play(scheduler, *, is_learnt=True, most_seconds_late=0):
    """Return the minutes at which each page is sent, from a Friday to the Saturday's end."""
    planner, _, settings = scheduler(*SITES).parts
    flow = EventSpan(since=ms(0) // 60_000, last=ms(0) // 60_000) if is_learnt else None
    estimates = PageEstimates(Budget(planner, settings, ms(FRIDAY)), summaries(), flow, ms(0))
    markers, sent, rng = [None] * len(SITES), [[] for _ in SITES], random.Random(0)
    for minute in range(FRIDAY - 4 * HOUR, FRIDAY + 2 * DAY, settings.plan.tick_minutes):
        now_ms = ms(minute) + rng.randint(0, most_seconds_late * 1_000)
        decisions = decide_one(
            planner,
            markers,
            now_ms,
            since_last_tick_ms=planner.policy.tick_ms,
            intervals_ms=estimates.intervals_ms(now_ms),
        )
        for index in decisions.sending_order:
            markers[index] = now_ms
            sent[index] += [minute] if minute >= FRIDAY else []
    return sent


def day_totals(sent):
    """Of any 24 hours, and not only from midnight."""
    by_hour = np.bincount((np.concatenate(sent).astype(int) - FRIDAY) // HOUR)
    return np.convolve(by_hour, np.ones(24), "valid")


def gaps(sent):
    return np.concatenate([np.diff(minutes) for minutes in sent])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tick", "tolerance", "pacing", "budget"),
    [
        (1, 0, "off", 2_592),
        (1, 90, "even", 2_592),
        (5, 0, "off", 2_592),
        (5, 0, "even", 2_592),
        (5, 30, "even", 1_000),
        (5, 300, "off", 7_000),
        (10, 0, "off", 4_000),
    ],
)
def test_any_day_spends_the_budget_within_the_bounds(
    scheduler, env, tick, tolerance, pacing, budget
):
    env(TICK_MINUTES=tick, DUE_TOLERANCE_SECONDS=tolerance, PACING=pacing, PAGE_JOBS_PER_DAY=budget)
    sent = play(scheduler)
    assert 0.96 * budget <= day_totals(sent).min() <= day_totals(sent).max() <= 1.03 * budget
    assert 10 <= gaps(sent).min() <= gaps(sent).max() <= 120


def test_the_even_interval_spends_the_budget_though_it_is_not_whole_ticks(scheduler, env):
    env(TICK_MINUTES=5, PAGE_JOBS_PER_DAY=2_592)
    sent = play(scheduler, is_learnt=False)
    assert day_totals(sent) == pytest.approx(2_592, rel=0.015)
    assert set(gaps(sent)) == {30, 35}


def test_an_interval_of_two_and_a_half_hourly_ticks_spends_the_budget(scheduler, env):
    env(TICK_MINUTES=60, PAGE_REFRESH_MINUTES=120, PAGE_JOBS_PER_DAY=576)
    assert day_totals(play(scheduler, is_learnt=False)).mean() == pytest.approx(576, rel=0.015)


def test_ticks_that_start_late_still_spend_the_budget(scheduler, env):
    # At the floor an interval may not end early, so there a late tick does cost.
    env(TICK_MINUTES=5, PAGE_JOBS_PER_DAY=1_800, MIN_PAGE_REFRESH_MINUTES=5)
    assert day_totals(play(scheduler, most_seconds_late=9)) == pytest.approx(1_800, rel=0.03)


def test_rules_pauses_and_blocks_win_and_come_out_of_the_budget(scheduler, env, rules):
    env(TICK_MINUTES=5, PAGE_JOBS_PER_DAY=2_000)
    rules(RULES)
    sent = play(scheduler)
    assert all(6 <= minute // HOUR % 24 < 22 for minutes in sent[:3] for minute in minutes)
    assert (set(np.diff(sent[3])), sent[4]) == ({180}, [])
    assert day_totals(sent) == pytest.approx(2_000, rel=0.02)


def test_pacing_levels_each_hour_and_not_the_day(scheduler, env):
    env(TICK_MINUTES=5, PACING="even")
    by_tick = np.bincount((np.concatenate(play(scheduler)) - FRIDAY) // 5).reshape(-1, 12)
    assert by_tick[14].mean() > 1.5 * by_tick[2].mean()
    assert (by_tick.max(axis=1) <= 1.3 * by_tick.mean(axis=1) + 1).all()


def test_the_default_budget_is_what_the_fixed_interval_and_the_rules_send(scheduler, rules):
    rules(RULES)
    planner, _, settings = scheduler(*SITES).parts
    assert Budget(planner, settings, ms(0)).jobs_per_day == pytest.approx(
        55 * 72 + 3 * 48 + 8, abs=2
    )
    assert set(Budget(planner, settings, ms(0)).even_intervals(ms(0))) == {20 * 60_000}
    assert Budget(planner, settings, ms(0)).warning is None


@pytest.mark.parametrize(("budget", "minutes"), [(100, 120), (100_000, 10)])
def test_a_budget_beyond_the_bounds_warns_and_runs_at_the_nearest(
    scheduler, cli, env, budget, minutes
):
    env(TICK_MINUTES=10, PAGE_JOBS_PER_DAY=budget)
    scheduler(*SITES)
    report = json.loads(cli("tick", "--dry-run", "--json").stdout)
    assert "from 720 to 8,640 page jobs a day" in report["checks"]["within_budget"]
    assert report["checks"]["within_budget"] in report["warnings"]
    assert set(gaps(play(scheduler))) == {minutes}


@pytest.mark.parametrize(
    "variables",
    [
        {"MIN_PAGE_REFRESH_MINUTES": 121},
        {"MAX_PAGE_REFRESH_MINUTES": 9},
        {"PAGE_JOBS_PER_DAY": 0},
        {"PAGE_INTERVALS": "learned"},
        {"DISCOVERIES_SUBSCRIPTION": "projects/p/topics/article-discoveries"},
    ],
)
def test_a_bad_setting_is_named(variables):
    with pytest.raises(SettingsError, match=next(iter(variables))):
        load(Settings, variables)


@pytest.mark.parametrize("budget", [None, 2_000])
def test_the_budget_is_spent_and_kept_under_a_throttle(scheduler, env, rules, budget):
    env(TICK_MINUTES=5, PAGE_JOBS_PER_DAY=budget)
    hosts = json.dumps([f"site{number}.example" for number in range(30)])
    rules(f'[[throttle]]\nname = "asked"\nhosts = {hosts}\ngap_minutes = 10')
    jobs = sum(minute >= FRIDAY for minutes in play(scheduler) for minute in minutes) / 2
    assert jobs == pytest.approx(budget or 30 * 72 + 144, rel=0.03)
