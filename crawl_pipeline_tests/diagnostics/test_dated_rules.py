import json

import pytest

from crawl_pipeline_tests.support.samples import page, write_list

FROM = "from = 2097-05-06T00:00:00Z\n"
FAST = f"refresh_minutes = 5\n{FROM}until = 2097-05-06T08:00:00Z\n"
SLOW = f"refresh_minutes = 60\n{FROM}"
WEEK = f"{SLOW}until = 2097-05-13T12:00:00Z\n"
NIGHT = 'pause = true\nbetween = ["00:00", "06:00"]\ntimezone = "UTC"\n'
TWO_DAYS_OFF = "pause = true\nfrom = 2097-05-09T00:00:00Z\nuntil = 2097-05-11T00:00:00Z\n"


@pytest.fixture
def validate(cli, rules):
    write_list([page(f"https://h{n % 2}.example/{n}") for n in range(200)])

    def run(rule, *options, above=""):
        above = above and f'[[rule]]\nname = "above"\n{above}'
        rules(f'{above}[[rule]]\nname = "x"\nhosts = ["h0.example"]\n{rule}')
        return cli("validate", *options)

    return run


@pytest.mark.parametrize(
    ("above", "rule", "jobs_per_page"),
    [
        ("", FAST, 8 * (12 - 3)),
        ("", WEEK, 7.5 * 24 * (1 - 3)),
        (NIGHT, WEEK, (7 * 18 + 6) * (1 - 3)),
        (TWO_DAYS_OFF, WEEK, 5.5 * 24 * (1 - 3)),
    ],
)
def test_a_rule_is_priced_over_its_whole_life(validate, above, rule, jobs_per_page):
    row = json.loads(validate(rule, "--json", above=above).stdout)["dated_rules"][-1]
    assert row["extra_jobs"] == pytest.approx(100 * jobs_per_page, rel=0.02)


def test_a_rule_with_no_end_is_priced_by_the_day(validate):
    assert '"x", from 2097-05-06T00:00:00.000Z, saves 4,800 jobs a day.' in validate(SLOW).stdout


def test_a_fast_rule_gets_a_note_on_workers_and_no_warning(validate):
    result = validate(FAST, "--strict")
    assert result.exit_code == 0
    assert "extra jobs" in result.stdout
    assert "window of their own may drop" in result.stdout
    assert "window" not in validate(WEEK).stdout


def test_an_ended_rule_is_a_warning_with_no_price(validate):
    result = json.loads(validate(FAST.replace("2097", "2020"), "--json").stdout)
    assert (result["ok"], result["warning_counts"]) == (True, {"ended_rule": 1})
    assert "dated_rules" not in result


@pytest.mark.parametrize("start", ["0001-01-02T00:00:00Z", "9999-12-30T00:00:00Z"])
def test_dates_at_the_ends_of_the_calendar_are_accepted(validate, start):
    rule = f"{NIGHT}from = {start}\nuntil = 9999-12-31T23:59:59Z"
    assert validate(rule).exit_code == 0


def test_a_fast_rule_adds_nothing_under_a_busy_throttle(validate):
    throttle = '[[throttle]]\nname = "t"\nhosts = ["h0.example", "h1.example"]\ngap_minutes = 2'
    (row,) = json.loads(validate(FAST + throttle, "--json").stdout)["dated_rules"]
    assert row["extra_jobs"] == 0
