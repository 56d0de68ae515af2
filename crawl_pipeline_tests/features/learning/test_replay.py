import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from crawl_pipeline.features import Settings
from crawl_pipeline.features.learning.replay import Fixed, Learnt, Replay
from crawl_pipeline.features.learning.replay_trace import Trace, read_trace, shifted
from crawl_pipeline.settings import load
from crawl_pipeline_tests.support.news import DAY, HOUR, articles, ms, when

HEADER = "source,published_at\n"


def write_trace(times_by_source):
    rows = (
        f"s{source},{when(minute).isoformat()}\n"
        for source, times in enumerate(times_by_source)
        for minute in times
    )
    Path("trace.csv").write_text(HEADER + "".join(rows))


@pytest.mark.slow
def test_learning_finds_the_same_news_as_fast_with_fewer_fetches(cli, env, tmp_path):
    env(TICK_MINUTES=5, PAGE_JOBS_PER_DAY=260)
    write_trace(articles(rate, 11, hours=range(6, 19)) for rate in (0.5, 1, 2, 5, 30, 200))
    result = cli("simulate", "--replay", "trace.csv", "--json", "--svg", "day.svg")
    report = json.loads(result.stdout)
    fixed, nutch, learnt = (report[name] for name in ("fixed", "nutch", "learnt"))
    assert (report["warm_up_days"], report["sources"]) == (7, 6)
    assert fixed["fetches_per_day"] == pytest.approx(6 * 72, rel=0.01)
    assert (fixed["mean_delay_minutes"], fixed["p95_delay_minutes"]) == pytest.approx(
        (10, 19), abs=0.6
    )
    assert learnt["busiest_day"] == pytest.approx(260, rel=0.03)
    assert learnt["fetches_relative_to_fixed"] < min(0.5, nutch["fetches_relative_to_fixed"])
    assert fixed["longest_delay_minutes"] <= 20 < learnt["longest_delay_minutes"] <= 120
    assert learnt["fetches_by_hour"][12] > 1.5 * learnt["fetches_by_hour"][2]
    titles = [panel.findtext("{*}text") for panel in ElementTree.parse("day.svg").iterfind("{*}g")]
    assert [title.split()[-1] for title in titles] == ["interval", "intervals", "hour"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["day.svg", "trace.csv"]


def test_the_first_days_of_a_list_with_quiet_mornings_keep_to_the_budget():
    sources = [articles(80, 4, hours=range(14, 24), seed=seed) for seed in range(8)]
    trace = Trace([list(map(ms, times)) for times in sources], ms(0), ms(4 * DAY))
    replay = Replay(trace, load(Settings, {"TICK_MINUTES": 5, "PAGE_JOBS_PER_DAY": 346}).learning)
    days = [(t - ms(0)) // 60_000 // DAY for of in replay.play(Learnt, lambda: None) for t in of]
    assert [days.count(day) for day in range(4)] == pytest.approx([346] * 4, rel=0.03)


def test_a_short_file_is_replayed_with_a_warning(cli, env):
    env(TICK_MINUTES=10)
    write_trace([articles(20, 2.5)])
    result = cli("simulate", "--replay", "trace.csv", "--price-per-1000", "1")
    assert "too short for 7 days of warm-up" in result.stderr
    assert "95th-percentile delay" in result.stdout
    assert "cost per 30 days" in result.stdout


@pytest.mark.parametrize("per_day", [2, 100])
@pytest.mark.parametrize("stray_days", [[-90], [-10], [200], [-20_000, -400, 5_000], [-60, -61]])
def test_dates_far_from_the_rest_are_left_out(per_day, stray_days):
    sources = [articles(per_day, 30, seed=seed) for seed in range(2)]
    write_trace(sources)
    clean = read_trace(Path("trace.csv"))
    write_trace([*sources, [day * DAY for day in stray_days]])
    trace = read_trace(Path("trace.csv"))
    assert trace._replace(warnings=()) == clean
    assert trace.warnings[0].startswith(f"Left out {len(stray_days)} article")


@pytest.mark.parametrize("day", [-60, 90])
def test_a_large_batch_of_stray_dates_is_left_out(day):
    write_trace([articles(100, 10), range(day * DAY, day * DAY + 400)])
    assert read_trace(Path("trace.csv")).warnings[0].startswith("Left out 400 articles")


def test_a_thin_tail_of_old_dates_is_left_out():
    write_trace([articles(200, 10), range(-50 * DAY, -DAY, DAY)])
    assert read_trace(Path("trace.csv")).start_ms == ms(0)


@pytest.mark.parametrize(
    "times",
    [
        range(0, 100 * DAY, 7 * DAY),
        [minute for minute in range(0, 40 * DAY, HOUR) if minute // DAY % 7 not in (1, 2)],
        [minute for minute in range(0, 40 * DAY, HOUR) if not 15 * DAY < minute < 25 * DAY],
        range(DAY - 10, 10 * DAY + 10, 10),
    ],
    ids=["weekly", "no weekends", "outage", "partial days"],
)
def test_ordinary_gaps_lose_no_article(times):
    write_trace([times])
    trace = read_trace(Path("trace.csv"))
    assert (len(trace.times_ms[0]), trace.warnings) == (len(times), ())


def test_a_replay_says_what_it_left_out(cli, env):
    env(TICK_MINUTES=10)
    write_trace([[-90 * DAY, *articles(20, 2.5)]])
    result = cli("simulate", "--replay", "trace.csv")
    assert "Left out 1 article dated far from the rest, which run from 2025-03-03" in result.stderr


def test_a_strategy_sees_only_what_was_published_before_its_fetch():
    shown = {}

    class Spy(Fixed):
        def fetched(self, page, now_ms, links):
            shown[now_ms] = set(links)

    trace = Trace([[ms(25), ms(39), ms(41), ms(2 * DAY)]], ms(0), ms(2 * DAY) + 1)
    Replay(trace, load(Settings, {"TICK_MINUTES": 20}).learning).play(Spy, lambda: None)
    assert [len(shown[ms(minute)] - shown[ms(0)]) for minute in (20, 40, 60)] == [0, 2, 3]


def test_sources_that_publish_on_the_hour_give_no_interval_an_edge():
    offsets = [times[0] - ms(0) for times in shifted([[ms(0)]] * 200).times_ms]
    assert sum(offsets) / len(offsets) == pytest.approx(HOUR * 60_000 / 2, rel=0.1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("feed,time\n", "no header with the columns source, published_at"),
        (HEADER, "it has no articles"),
        (HEADER + "a,2025-03-03T00:00:00Z\na,01/02/2025\n", "line 3: published_at must be a time"),
        (HEADER + ",2025-03-03T00:00:00Z\n", "line 2: source must not be blank"),
        (HEADER + "a,2025-03-03 00:00:00\n", "has no time zone"),
        pytest.param(HEADER + "a" * 2_001 + ",1772357400\n", "source is longer", id="long"),
        (HEADER + "a,2025-03-03T00:00:00Z\n", "a replay takes from 2 to 400 days"),
        (HEADER + "a,2025-03-03T00:00:00Z\na,1970-01-01T00:00:00Z\n", "run from 1970-01-01"),
    ],
)
def test_a_file_that_cannot_be_replayed_names_the_cause(cli, text, cause):
    Path("trace.csv").write_text(text)
    result = cli("simulate", "--replay", "trace.csv")
    assert result.exit_code == 2
    assert cause in result.stderr


def test_a_source_is_the_same_however_its_spaces_and_accents_are_stored():
    names = ["Le Café", "Le\xa0Café", "Le  Cafe\u0301"]
    rows = (f"{name},{when(day * DAY).isoformat()}\n" for day, name in enumerate(names))
    Path("trace.csv").write_text(HEADER + "".join(rows), encoding="utf-8")
    assert list(map(len, read_trace(Path("trace.csv")).times_ms)) == [3]
