"""Virtual days of real ticks, with the optional features and faults combined at random."""

import random
from datetime import UTC, datetime, time

import pytest

from crawl_pipeline_tests.combinations import spending, throttling, timing
from crawl_pipeline_tests.combinations.generator import HOSTS, draw, draw_articles, draw_pages
from crawl_pipeline_tests.combinations.runner import Runner
from crawl_pipeline_tests.combinations.scenario import Event, Rule, Scenario, Throttle
from crawl_pipeline_tests.combinations.seeds import seeds

pytestmark = pytest.mark.slow

PAGES = draw_pages(random.Random(1), 50)
# These stay covered whatever the generator draws.
KNOWN_CASES = {
    "holding, with a purged queue and pages that workers always drop": Scenario(
        PAGES,
        ticks=60,
        watch="hold",
        workers={"always_dropped": frozenset(entry["url"] for entry in PAGES[-5:])},
        events=((Event.WORKERS_ARE_DOWN, range(6, 18)), (Event.QUEUES_ARE_PURGED, range(18, 19))),
    ),
    "pacing, while the other topic fails": Scenario(
        PAGES,
        live_articles=draw_articles(random.Random(1), 4),
        ticks=24,
        paced=True,
        events=((Event.ARTICLE_TOPIC_FAILS, range(2, 24)), (Event.NO_TICK, range(8, 14))),
    ),
    "learning, with a rule for one of a page's surfaces": Scenario(
        PAGES, ticks=24, budget=2_200, rules=(Rule(20, surfaces=("US",)),)
    ),
    "pacing, with a daily rule and a night pause": Scenario(
        PAGES[:48],
        ticks=72,
        tick_minutes=60,
        paced=True,
        rules=(Rule(between=(time(20), time(8))), Rule(1_440)),
    ),
    "holding and pacing, while markers vanish and a host is blocked": Scenario(
        PAGES,
        live_articles=draw_articles(random.Random(1), 12),
        ticks=36,
        paced=True,
        watch="hold",
        events=((Event.MARKERS_ARE_LOST, range(6, 30)), (Event.HOST_IS_BLOCKED, range(12, 20))),
    ),
    "overlapping throttles, with pacing, holding, a forced run and each topic failing": Scenario(
        PAGES,
        live_articles=draw_articles(random.Random(1), 12),
        ticks=96,
        paced=True,
        watch="hold",
        throttles=(Throttle(10, hosts=HOSTS[:2]), Throttle(15, hosts=HOSTS[1:4])),
        events=(
            (Event.ARTICLE_TOPIC_FAILS, range(8, 36)),
            (Event.FORCED, range(44, 46)),
            (Event.HOST_IS_BLOCKED, range(50, 56)),
            (Event.PAGE_TOPIC_FAILS, range(60, 66)),
        ),
    ),
    "a cap, with every kind of extra job, across the end of a month": Scenario(
        PAGES,
        live_articles=draw_articles(random.Random(1), 4),
        ticks=60,
        start=datetime(2026, 3, 31, 21, tzinfo=UTC),
        paced=True,
        cap_per_day=2_700,
        cap_per_month=80_000,
        events=(
            (Event.KILLED, range(3, 4)),
            (Event.ONE_REPLY_IS_LOST, range(9, 10)),
            (Event.FORCED, range(20, 26)),
            (Event.ALL_REPLIES_ARE_LOST, range(34, 38)),
            (Event.PAUSED, range(40, 46)),
            (Event.FORCED, range(45, 47)),
        ),
    ),
}


@pytest.fixture
def check(redis, pubsub):
    def play_and_check(scenario):
        runner = Runner(scenario, redis, pubsub)
        runs = runner.play()
        found = [*timing.violations(scenario, runs), *throttling.violations(scenario, runs)]
        if found := [*found, *spending.violations(runner, runs)]:
            lines = [f"{len(found)} violations", *found[:3], str(scenario)]
            pytest.fail("\n".join(lines), pytrace=False)
        return runs

    return play_and_check


@pytest.mark.parametrize("name", KNOWN_CASES)
def test_the_guarantees_hold_in_a_chosen_combination(check, name):
    check(KNOWN_CASES[name])


def test_a_bad_day_under_a_cap_starves_no_queue_and_takes_no_burst(check):
    runs = check(
        Scenario(
            PAGES,
            live_articles=draw_articles(random.Random(1), 4),
            ticks=96,
            tick_minutes=15,
            page_minutes=60,
            article_minutes=60,
            cap_per_day=1_000,
            events=(
                (Event.WRONG_LIST, range(8, 9)),
                (Event.QUEUES_REFUSE, range(16, 19)),
                (Event.HOST_IS_BLOCKED, range(24, 32)),
                (Event.MARKERS_ARE_LOST, range(28, 44)),
                (Event.FLOOD, range(56, 96)),
            ),
        )
    )
    assert spending.jobs_in(runs[8:9]) < 30
    assert spending.jobs_in(runs) >= 950
    for hour in range(24):
        assert any(run.received["pages"] for run in runs[4 * hour : 4 * hour + 4]), hour
    pages_in_flood = [url for run in runs[56:] for url in run.received["pages"]]
    assert len(pages_in_flood) >= 0.45 * spending.jobs_in(runs[56:])
    assert len(set(pages_in_flood)) == len(PAGES)


def test_waiting_for_a_throttle_raises_no_warning(check, caplog):
    check(
        Scenario(
            PAGES,
            live_articles=draw_articles(random.Random(1), 12),
            ticks=144,
            tick_minutes=15,
            page_minutes=60,
            article_minutes=60,
            budget=600,
            watch="hold",
            throttles=(Throttle(60, hosts=HOSTS[:3]),),
        )
    )
    # No worker can have been seen before the first job.
    assert [message for message in caplog.messages if ": unseen." not in message] == []


@seeds(53, also=(2029, 2054, 2116))
def test_the_guarantees_hold_in_a_random_combination(check, seed):
    check(draw(seed))
