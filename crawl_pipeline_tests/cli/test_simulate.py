import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from crawl_pipeline_tests.support.samples import article, page, write_list


@pytest.fixture(autouse=True)
def publishers():
    entries = [page(f"https://h{n % 8}.example/{n}", f"US/t{n % 2}") for n in range(40)]
    write_list(entries, [article()])


def test_a_day_is_forecast_without_touching_a_service(cli, env):
    env(REDIS_URL="redis://127.0.0.1:1")
    result = json.loads(cli("simulate", "--json", "--price-per-1000", "2").stdout)
    assert result["jobs_per_day"] == 40 * 72 + 96
    assert (result["peak_per_minute"], result["peak_per_host"]) == (41, 5)
    assert (result["longest_wait_minutes"], result["cost_per_month"]) == (20, 178.56)
    assert result["jobs_per_day_by_rule"] == {"(no rule)": 2_880, "(live articles)": 96}
    assert not Path(".crawl-pipeline").exists()


def test_a_trial_stands_beside_the_current_settings(cli):
    Path("try.toml").write_text('[[rule]]\nname = "[b]"\ntopics = ["t0"]\nrefresh_minutes = 120')
    trial = ["simulate", "--rules", "try.toml", "--page-refresh-minutes", "40"]
    result = json.loads(cli(*trial, "--json").stdout)
    assert result["proposed"]["jobs_per_day"] == 20 * 12 + 20 * 36 + 96
    assert result["difference"]["jobs_per_day"] == -1_920
    assert result["difference"]["jobs_per_day_by_rule"]["[b]"] == 240
    assert "-1,920" in cli(*trial).stdout


def test_the_load_is_drawn_in_the_terminal_and_as_an_svg(cli):
    result = cli("simulate", "--hours", "1", "--pacing", "even", "--svg", "load.svg")
    assert "41 |█" + " " * 19 + "▇" in result.stdout
    texts = list(ElementTree.parse("load.svg").getroot().itertext())
    assert {"Current: jobs per minute, peak 41", "Proposed: jobs per minute, peak 3"} <= set(texts)


@pytest.mark.parametrize(
    "options",
    [
        ["--hours", "0"],
        ["--hours", "nan"],
        ["--page-refresh-minutes", "0"],
        ["--svg", "no/x.svg"],
        ["--start", "2027-05-06T18:00"],
        ["--start", "soon"],
        ["--max-jobs-per-day", "-1"],
    ],
)
def test_a_bad_call_exits_2(cli, options):
    assert cli("simulate", *options).exit_code == 2


def test_a_rule_too_slow_for_the_span_gets_a_warning(cli, rules):
    assert cli("simulate").stderr == ""
    rules('[[rule]]\nname = "weekly"\nrefresh_minutes = 10080')
    assert "An interval of 7 days is long for this span" in cli("simulate").stderr


def test_a_dated_rule_is_priced_from_the_start_given(cli, rules):
    dates = "from = 2097-05-06T18:00:00+01:00\nuntil = 2097-05-07T02:00:00+01:00"
    rules(f'[[rule]]\nname = "fast"\ntopics = ["t0"]\nrefresh_minutes = 5\n{dates}')
    assert json.loads(cli("simulate", "--json").stdout)["jobs_per_day_by_rule"]["fast"] == 0
    options = ["--start", "2097-05-06T17:59:30+01:00", "--hours", "8", "--rules", "", "--json"]
    result = json.loads(cli("simulate", *options).stdout)
    assert result["start"] == "2097-05-06T17:00:00.000Z"
    assert result["difference"]["jobs"] == -20 * 8 * (12 - 3)


NIGHT = "from = 2097-05-06T18:00:00Z\nuntil = 2097-05-07T02:00:00Z"
FAST = '[[rule]]\nname = "fast"\ntopics = ["t0"]\nrefresh_minutes = 5\n'


def simulate_from(cli, start, hours, *options):
    span = ["--start", f"2097-05-06T{start}Z", "--hours", str(hours), "--price-per-1000", "2"]
    result = cli("simulate", *span, *options)
    return json.loads(result.stdout) if "--json" in options else result.stdout


@pytest.mark.parametrize("cap", [{"MAX_JOBS_PER_DAY": 2_500}, {"MAX_JOBS_PER_MONTH": 31 * 2_500}])
def test_a_cap_plans_from_midnight_and_no_daily_figure_is_over_it(cli, env, rules, cap):
    env(TICK_MINUTES=5, **cap)
    rules(FAST + NIGHT)
    night, day, both = (
        simulate_from(cli, *span, "--json") for span in (("18:00", 9), ("00:00", 18), ("00:00", 27))
    )
    assert night["jobs"] == both["jobs"] - day["jobs"]
    assert night["mean_per_minute"] == round(night["jobs"] / (9 * 60), 2) > 2_500 / 1_440
    assert night["jobs_per_day"] == night["cap_per_day"] == 2_500
    assert sum(night["jobs_per_day_by_rule"].values()) == pytest.approx(2_500, abs=1)
    assert sum(row["jobs_per_day"] for row in night["by_surface"].values()) == pytest.approx(2_500)
    assert "scaled down to the cap" in night["notes"][1]
    # The cap saves room for the night, so the morning is not a usual one either.
    assert day["cost_per_month"] is None


def test_a_span_that_starts_in_a_running_day_has_the_true_waits(cli, env):
    env(TICK_MINUTES=5, MAX_JOBS_PER_DAY=10_000)
    result = simulate_from(cli, "18:05", 2, "--json")
    assert result["by_surface"]["US"]["mean_wait_minutes"] == 20


@pytest.mark.parametrize(
    ("text", "has_cost"),
    [
        (FAST + NIGHT, False),
        (FAST + "until = 2097-05-20T00:00:00Z", False),
        ('[[block]]\nname = "fast"\nhosts = ["h0.example"]\nuntil = 2097-05-08T00:00Z', False),
        (FAST + "until = 2098-01-01T00:00:00Z", True),
        (FAST + "until = 2097-05-06T18:00:00Z", True),
        (FAST + NIGHT.replace("05-0", "05-1"), True),
        (FAST.replace("t0", "unlisted") + NIGHT, True),
    ],
)
def test_there_is_no_monthly_cost_for_a_span_that_a_dated_rule_affects(cli, rules, text, has_cost):
    rules(text)
    result = simulate_from(cli, "18:00", 2, "--json")
    costs = [result["cost_per_month"], result["by_surface"]["US"]["cost_per_month"]]
    assert [cost is not None for cost in costs] == [has_cost] * 2
    assert ('within those days: "fast"' in simulate_from(cli, "18:00", 2)) == (not has_cost)


def test_a_trial_without_the_dated_rule_keeps_its_monthly_cost(cli, rules):
    rules(FAST + NIGHT)
    result = simulate_from(cli, "18:00", 2, "--rules", "", "--json")
    assert result["proposed"]["cost_per_month"] == 178.56
    assert result["difference"]["cost_per_month"] is None
    assert "US 2,880 172.80" in " ".join(simulate_from(cli, "18:00", 2, "--rules", "").split())


def test_surfaces_share_a_page_and_live_articles_have_their_own_row(cli, rules):
    shared = page("https://a.example", "US/a", "US/b", "DE/a", "FR/a")
    write_list([shared, page("https://b.example", "US/slow")], [article()])
    rules('[[rule]]\nname = "slow"\ntopics = ["slow"]\nrefresh_minutes = 60')
    rows = json.loads(cli("simulate", "--json", "--price-per-1000", "100").stdout)["by_surface"]
    assert {name: tuple(row.values()) for name, row in rows.items()} == {
        "live_articles": (96, 288, 15),
        "US": (24 + 24, 144, round((71 / 3 * 20 + 23 * 60) / (71 / 3 + 23), 2)),
        "DE": (24, 72, 20),
        "FR": (24, 72, 20),
    }
    assert "DE 24 20.0" in " ".join(cli("simulate").stdout.split())


@pytest.mark.parametrize("variables", [{}, {"PACING": "even"}, {"PAGE_INTERVALS": "learnt"}])
def test_a_trial_cap_lengthens_intervals_to_fit(cli, env, variables):
    env(TICK_MINUTES=5, **variables)
    capped = json.loads(cli("simulate", "--max-jobs-per-day", "2000", "--json").stdout)["proposed"]
    assert 1_900 <= capped["jobs_per_day"] <= capped["cap_per_day"] == 2_000
    assert capped["jobs_per_day_without_cap"] == 40 * 72 + 96
    assert 20 < capped["longest_wait_minutes"] <= 60


def test_a_monthly_cap_is_spread_over_the_days_of_each_month(cli, env):
    env(TICK_MINUTES=10, MAX_JOBS_PER_MONTH=28 * 31 * 60)
    result = cli("simulate", "--start", "2097-02-28T00:00Z", "--hours", "48", "--json")
    assert 0.95 * (31 + 28) * 60 <= json.loads(result.stdout)["jobs"] <= (31 + 28) * 60


def test_pacing_follows_the_ticks_period(cli, env):
    env(TICK_MINUTES=5, PACING="even")
    result = json.loads(cli("simulate", "--json").stdout)
    assert (result["peak_per_minute"], result["jobs_per_day"]) == (11, 40 * 72 + 96)
