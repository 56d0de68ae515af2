import csv
import io
import json
from datetime import UTC, datetime

import pytest

from crawl_pipeline import run_tick
from crawl_pipeline_tests.support.samples import page, pages, write_list


def day(number, hour=0):
    return datetime(2026, 4, number, hour, tzinfo=UTC)


@pytest.fixture
def spend(cli, monkeypatch):
    """At noon on 5 April, after 100 jobs on the 2nd, none on the 3rd, and 50 that morning."""
    run_tick({"pages": pages(100)}, now=day(2))
    run_tick({"pages": pages(100)}, now=day(3), settings={"PAGE_REFRESH_MINUTES": 2_880})
    run_tick({"pages": pages(50)}, now=day(5, 11))
    noon_ms = round(day(5, 12).timestamp() * 1_000)
    monkeypatch.setattr("crawl_pipeline.cli.spend.system_clock", lambda: noon_ms)
    return lambda *arguments: cli("spend", *arguments)


def test_a_day_with_no_record_is_unknown_and_a_day_with_no_jobs_is_zero(spend):
    report = json.loads(spend("--json", "--price-per-1000", "2").stdout)
    assert [row["jobs"] for row in report["rows"]] == [None, 100, 0, None, 50]
    assert [row["cost"] for row in report["rows"]] == [None, 0.2, 0, None, 0.1]
    assert (report["jobs"], report["cost"], report["unknown_days"]) == (150, 0.3, 2)


@pytest.mark.parametrize("arguments", [[], ["--month", "2026-04"]])
def test_the_month_includes_jobs_counted_by_a_clock_that_was_ahead(spend, arguments):
    run_tick({"pages": pages(7)}, now=day(9))
    report = json.loads(spend("--json", *arguments).stdout)
    assert (report["jobs"], report["to"]) == (157, "2026-04-09")


def test_by_default_it_shows_this_month_with_bars_the_cap_and_a_projection(spend, env):
    env(MAX_JOBS_PER_DAY=500)
    lines = [" ".join(line.split()) for line in spend().stdout.splitlines()]
    assert {"2026-04-01 unknown", f"2026-04-02 100 {'█' * 40}", "2026-04-03 0"} <= set(lines)
    assert "Cap: 500 a day, 500 allowed today" in lines
    # 150 jobs in two and a half known days, and 25.5 days to go.
    assert "Projected this month: 1,680 jobs" in lines


@pytest.mark.parametrize(
    ("cap", "projected"), [({"MAX_JOBS_PER_DAY": 50}, 1_400), ({"MAX_JOBS_PER_MONTH": 900}, 870)]
)
def test_the_projection_keeps_to_the_caps(spend, env, cap, projected):
    env(**cap)
    assert json.loads(spend("--json").stdout)["projected_month"]["jobs"] == projected


@pytest.mark.parametrize(
    ("arguments", "days", "jobs"),
    [
        ("--from 2026-04-02 --to 2026-04-05", 4, 150),
        ("--from 2026-04-03", 3, 50),
        ("--to 2026-04-02", 2, 100),
        ("--month 2026-04", 5, 150),
        ("--month 2026-02", 28, 0),
    ],
)
def test_both_ends_of_a_range_are_included(spend, arguments, days, jobs):
    report = json.loads(spend("--json", *arguments.split()).stdout)
    assert (len(report["rows"]), report["jobs"]) == (days, jobs)


@pytest.mark.parametrize(
    "arguments",
    [
        "--from 2026-04-06 --to 2026-04-05",
        "--month 2026-04 --to 2026-04-05",
        "--month 2026-13",
        "--from 0001-01-01",
        "--json --csv",
        "--price-per-1000 nan",
        "--price-per-1000 -1",
    ],
)
def test_a_bad_call_is_refused(cli, arguments):
    assert cli("spend", *arguments.split()).exit_code == 2


def test_a_csv_cell_is_never_a_formula(cli):
    run_tick({"pages": [page("https://a.example", "=1+1/news", "US/news")]})
    rows = list(csv.reader(io.StringIO(cli("spend", "--by", "surface", "--csv").stdout)))
    assert rows == [["name", "jobs", "cost"], ["'=1+1", "0.5", ""], ["US", "0.5", ""]]


def test_the_price_setting_is_the_default_of_every_price_flag(cli, env):
    run_tick(write_list(pages(100)))
    env(PRICE_PER_1000=5)
    for command in (["spend"], ["simulate", "--hours", "1"], ["diff", *["publishers.json"] * 2]):
        by_default, same, other = (
            cli(*command, "--json", *flag).stdout
            for flag in ([], ["--price-per-1000", "5"], ["--price-per-1000", "7"])
        )
        assert by_default == same != other
    env(PRICE_PER_1000="cheap")
    result = cli("spend", "--json")
    assert (result.exit_code, "PRICE_PER_1000" in json.loads(result.stdout)["error"]) == (2, True)


def test_a_range_that_is_backwards_is_an_error_in_json_too(spend):
    assert (
        "after the last day" in json.loads(spend("--json", "--from", "2026-05-01").stdout)["error"]
    )


def test_the_day_on_which_the_ledger_began_is_not_passed_off_as_whole(spend):
    assert "2026-04-02T00:00:00.000Z, so that day may be incomplete" in spend().stdout
    assert "incomplete" not in spend("--from", "2026-04-03").stdout


@pytest.mark.parametrize("price", ["$1.50", "1,50"])
def test_a_price_with_a_currency_or_a_comma_is_refused_with_an_example(cli, price):
    result = cli("spend", "--price-per-1000", price)
    assert (result.exit_code, "such as 1.50" in result.stderr) == (2, True)


@pytest.mark.parametrize("order", [["day", "queue"], ["queue", "day"]])
def test_the_day_with_another_dimension_gives_a_row_for_each_pair(spend, order):
    arguments = [word for name in order for word in ("--by", name)]
    assert json.loads(spend("--json", *arguments).stdout)["rows"] == [
        {"day": "2026-04-02", "name": "pages", "jobs": 100, "cost": None},
        {"day": "2026-04-05", "name": "pages", "jobs": 50, "cost": None},
    ]
    header, first, _ = csv.reader(io.StringIO(spend("--csv", *arguments).stdout))
    assert (header, first) == (["day", "name", "jobs", "cost"], ["2026-04-02", "pages", "100", ""])
    assert "2026-04-05  pages" in spend(*arguments).stdout
    assert spend("--by", "host", "--by", "surface").exit_code == 2


@pytest.mark.parametrize(
    ("arguments", "period", "projected"),
    [
        # 150 jobs so far, 60 a day, and 11.5 days to go.
        ([], ("2026-03-17", "2026-04-05"), 840),
        (["--month", "2026-03"], ("2026-03-17", "2026-04-05"), 840),
        (["--month", "2026-02"], ("2026-02-17", "2026-03-16"), None),
    ],
)
def test_the_month_follows_the_billing_day(spend, env, arguments, period, projected):
    env(BILLING_DAY=17)
    report = json.loads(spend("--json", *arguments).stdout)
    assert (report["from"], report["to"]) == period
    assert (report["projected_month"] or {}).get("jobs") == projected


def test_there_is_no_projection_until_a_whole_day_is_counted(cli):
    run_tick({"pages": pages(100)})
    report = json.loads(cli("spend", "--json", "--price-per-1000", "1").stdout)
    assert report["projected_month"] == {"jobs": None, "cost": None}
    assert "not until a whole day" in cli("spend").stdout
