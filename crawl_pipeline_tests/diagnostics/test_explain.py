from contextlib import closing

import pytest

from crawl_pipeline import run_tick
from crawl_pipeline.diagnostics.explain import explain, in_words
from crawl_pipeline.features import Settings
from crawl_pipeline.settings import load
from crawl_pipeline.support.clock import parse_time, timestamp, to_datetime
from crawl_pipeline.tick.backends import backends_for_run
from crawl_pipeline.tick.load import load_inputs
from crawl_pipeline_tests.support.samples import MINUTE, page, write_list

NIGHT = 'pause = true\nbetween = ["20:00", "08:00"]\ntimezone = "UTC"'
ELECTION = "refresh_minutes = 5\nfrom = 2097-05-06T19:45:00Z\nuntil = 2097-05-07T00:00:00Z"


def at(time):
    return parse_time(f"2097-05-{time}Z")


@pytest.fixture
def explained(rules, env):
    env(HEALTH_MAX_AGE_MINUTES=60)

    def run(rule, sent, asked):
        rules(f'[[rule]]\nname = "x"\n{rule}' if rule else "# None")
        run_tick(write_list([page()]), now=to_datetime(at(sent)))
        inputs = load_inputs(load(Settings))
        with closing(backends_for_run(inputs.settings, clock=lambda: at(asked))) as backends:
            result = explain(page()["url"], inputs, backends)
        return result, in_words(result, inputs.settings)

    return run


@pytest.mark.parametrize(
    ("tick_minutes", "rule", "sent", "asked", "expected"),
    [
        (15, "", "06T10:00", "06T10:01", "06T10:30"),
        (1, NIGHT, "06T19:39", "06T19:50", "06T19:59"),
        # It falls due before the pause, but after the last tick.
        (15, NIGHT, "06T19:30", "06T19:31", "07T08:00"),
        (15, NIGHT, "06T19:30", "06T19:55", "07T08:00"),
        (1, ELECTION, "06T19:38", "06T19:39", "06T19:45"),
        (
            1,
            "refresh_minutes = 600\nuntil = 2097-05-06T11:00:00Z",
            "06T10:00",
            "06T10:01",
            "06T11:00",
        ),
        (
            5,
            "pause = true\nfrom = 2097-05-06T10:10:00Z\nuntil = 2097-05-29T00:01:00Z",
            "06T10:00",
            "06T10:01",
            "29T00:05",
        ),
    ],
)
def test_the_tick_that_is_named_is_the_first_to_send(
    explained, env, tick_minutes, rule, sent, asked, expected
):
    env(TICK_MINUTES=tick_minutes)
    result, text = explained(rule, sent, asked)
    assert (result["next_tick"], result["next_due_estimate"]) == (timestamp(at(expected)), None)
    assert f"the tick at {result['next_tick']} sends it" in text
    assert "The next tick sends it" not in text
    earlier_ms = at(expected) - tick_minutes * MINUTE
    assert earlier_ms < parse_time(result["next_due"]) <= at(expected)
    ticks = [run_tick("publishers.json", now=to_datetime(ms)) for ms in (earlier_ms, at(expected))]
    assert [tick.pages for tick in ticks] == [0, 1]


@pytest.mark.parametrize(
    ("variables", "rule", "why"),
    [
        ({"PACING": "even"}, "", "pacing"),
        ({"PAGE_INTERVALS": "learnt"}, "", "changes with the time of day"),
        ({"MAX_JOBS_PER_DAY": 30}, "", "the cap"),
        ({}, NIGHT, "slightly late tick"),
    ],
)
def test_a_time_that_ticks_may_not_keep_is_called_an_estimate(explained, env, variables, rule, why):
    env(**variables, DUE_TOLERANCE_SECONDS=0)
    result, text = explained(rule, "06T19:39:04", "06T19:50")
    assert why in result["next_due_estimate"]
    assert f"This is an estimate: {result['next_due_estimate']}" in text


@pytest.mark.parametrize("until", [None, "2097-05-06T15:00:00.000Z"])
def test_no_tick_is_promised_while_sending_is_paused(cli, explained, until):
    assert cli("pause", *(["--until", until] if until else [])).exit_code == 0
    result, text = explained("", "06T10:00", "06T10:01")
    assert result["next_tick"] == until
    assert (until or "not before sending is resumed") in text.partition("Next due")[2]


def test_a_page_under_a_rule_has_an_exact_time_while_others_are_learnt(explained, env):
    env(PAGE_INTERVALS="learnt")
    result, _ = explained("refresh_minutes = 60", "06T10:00", "06T10:01")
    assert (result["next_due"], result["next_due_estimate"]) == (timestamp(at("06T10:59:30")), None)
