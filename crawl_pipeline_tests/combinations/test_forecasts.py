"""The steady-state formula and `simulate` against real ticks, on days that nothing disturbs."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from crawl_pipeline.features import Settings
from crawl_pipeline.settings import load
from crawl_pipeline.tick.load import load_inputs
from crawl_pipeline_tests.combinations.generator import draw
from crawl_pipeline_tests.combinations.runner import Runner, epoch_ms
from crawl_pipeline_tests.combinations.seeds import seeds
from crawl_pipeline_tests.combinations.spending import jobs_in

pytestmark = pytest.mark.slow

# The drawn intervals all divide five days, so that many days are a whole number of rounds.
WARM_UP_DAYS, MEASURED_DAYS = 2, 5
KNOWN_FAILURES = {
    15: "A forecast gives every learnt page the mean interval. Where a rule's hours cut the day "
    "short, real intervals round differently, and send up to one job a page a day less."
}


def undisturbed(scenario):
    return replace(scenario, lateness_seconds=0, watch="off", workers={}, events=())


@seeds(9, known_failures=KNOWN_FAILURES)
def test_simulate_agrees_with_the_ticks(redis, pubsub, seed):
    drawn = undisturbed(draw(seed, tick_lengths=(5, 10, 15, 30, 60)))
    # Whole UTC days, since learning moves jobs between the hours of such a day.
    days = (drawn.time_of(drawn.ticks).date() - drawn.start.date()).days + 1
    scenario = replace(
        drawn, start=drawn.start.replace(hour=0), ticks=days * 24 * 60 // drawn.tick_minutes
    )
    runner = Runner(scenario, redis, pubsub)
    start = scenario.start.isoformat()
    forecast = runner.command("simulate", "--start", start, "--hours", 24 * days, "--json")
    sent = jobs_in(runner.play()) / days
    assert forecast["jobs_per_day"] == pytest.approx(sent, rel=0.03), str(scenario)


@seeds(9, known_failures=KNOWN_FAILURES)
def test_the_steady_state_formula_agrees_with_the_ticks(redis, pubsub, seed):
    drawn = undisturbed(draw(seed, tick_lengths=(30, 60)))
    ticks_a_day = 24 * 60 // drawn.tick_minutes
    # The formula is for days that repeat, and gives the demand before any cap.
    scenario = replace(
        drawn,
        start=datetime(2026, 3, 2, tzinfo=UTC),
        ticks=(WARM_UP_DAYS + MEASURED_DAYS) * ticks_a_day,
        rules=tuple(rule for rule in drawn.rules if not rule.dates),
        blocks=tuple(block for block in drawn.blocks if not block.until),
        throttles=tuple(throttle for throttle in drawn.throttles if not throttle.until),
        cap_per_day=None,
        cap_per_month=None,
    )
    runner = Runner(scenario, redis, pubsub)
    forecast = load_inputs(load(Settings, runner.settings)).jobs_per_day(epoch_ms(scenario.start))
    sent = jobs_in(runner.play()[WARM_UP_DAYS * ticks_a_day :]) / MEASURED_DAYS
    assert forecast == pytest.approx(sent, rel=0.03), str(scenario)
