import csv
import gzip
import io
import json
from pathlib import Path

import pytest

from crawl_pipeline.support.clock import system_clock
from crawl_pipeline_tests.support.news import DAY, HOUR, Site, ms, stored, watch
from crawl_pipeline_tests.support.samples import page, write_list

SITE = Site("a", range(30, 30 * DAY, HOUR))
EVENTS = SITE.events(0, 60, 120, 180, 240)
JSON_LINES = "".join(json.dumps(event) + "\n" for event in EVENTS)
ROWS = [(event["url"], event["source_url"], event["crawled_at"]) for event in EVENTS]
CSV = "url,source_url,crawled_at\n" + "".join(",".join(row) + "\n" for row in ROWS)


def yields(cli):
    return json.loads(cli("yields", "--json").stdout)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("events.jsonl", JSON_LINES.encode()),
        ("events.json.gz", gzip.compress(JSON_LINES.encode())),
        ("events.txt", JSON_LINES.replace("\n", "\r\n\r\n").encode("utf-16")),
        ("events.csv", CSV.encode("utf-8-sig")),
        ("joined.csv", (CSV + CSV).encode()),
        (
            "excel.csv",
            ("Export\n;;\n" + CSV.replace("source_url", " Source URL").replace(",", ";")).encode(),
        ),
        ("warehouse.csv", CSV.replace("03T", "03 ").replace("Z\n", " UTC\n").encode()),
    ],
)
def test_learn_takes_events_as_they_are_exported(cli, name, content):
    write_list([page(SITE.url)])
    Path(name).write_bytes(content)
    result = cli("learn", name)
    assert (result.exit_code, result.stderr) == (0, "")
    assert yields(cli)["pages"][0]["new_articles_per_day"] == 24


def test_learn_takes_files_in_any_order_and_again(cli):
    lines = JSON_LINES.splitlines(keepends=True)
    Path("early").write_text("".join(lines[:20]))
    Path("late").write_text("".join(reversed(lines[20:])))
    assert json.loads(cli("learn", "late", "early", "--json").stdout)["recorded"] == 60
    before = stored(SITE)
    assert "Left out 20 events" in cli("learn", "early").stderr
    assert stored(SITE) == before


def test_learn_counts_bad_lines_and_names_the_first(cli):
    Path("events").write_text('{"url": "x"}\n{not json\n' + JSON_LINES)
    result = cli("learn", "events")
    assert "Skipped 2 bad events. The first: events:1: source_url: is missing" in result.stderr
    assert result.stdout.startswith("Recorded 60 events")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no event to learn from"),
        (b"link,page\n", "no header with the columns url, source_url, crawled_at"),
        (json.dumps(EVENTS).encode(), "one JSON array"),
        (CSV.replace("Z\n", "\n").encode(), "events:2: crawled_at: must be a time with its zone"),
        (CSV.encode() + b"\xe9", "save the file as UTF-8"),
        (CSV.encode() + b'"open', "row 62 has a quote"),
        (b"{" * 2_000_000, "line 1 is longer than the limit"),
    ],
    ids=range(7),
)
def test_learn_refuses_a_file_that_it_cannot_use_and_stores_nothing(cli, content, cause):
    Path("events").write_bytes(content)
    result = cli("learn", "events")
    assert result.exit_code == 2
    assert cause in result.stderr
    assert stored(SITE) is None


def test_yields_ranks_pages_and_hosts_and_names_those_that_stopped(cli, rules):
    fallen, stale = Site("fallen", range(30, 6 * DAY, HOUR)), Site("stale", range(30, DAY, HOUR))
    column, gone = Site("a", range(30, 9 * DAY, DAY)), Site("gone", SITE.times)
    column.url += "column/"
    others = [Site(name) for name in ("broken", "paused")]
    write_list([page(site.url) for site in (SITE, column, fallen, stale, gone, *others)])
    rules('[[rule]]\nname = "off"\nhosts = ["paused.example"]\npause = true')
    watch([gone], days=3, every=3 * HOUR)
    watch([SITE, column, fallen, stale], days=9, every=3 * HOUR)

    report = yields(cli)
    assert [(p["url"][8:], p["problem"]) for p in report["pages"]] == [
        ("gone.example/", "no_links"),
        ("broken.example/", "no_links"),
        ("stale.example/", "nothing_new"),
        ("a.example/column/", None),
        ("fallen.example/", "fell"),
        ("a.example/", None),
        ("paused.example/", None),
    ]
    assert report["pages"][3]["fetches_per_article"] == pytest.approx(8, abs=0.2)
    assert [report["hosts"][3][key] for key in ("host", "fetches_per_day")] == ["a.example", 16]
    assert report["problems"]["no_links"]["fetches_per_day"] == 144
    text = cli("yields").stdout
    assert "No links (probably broken or blocked): 2 pages, at 144 fetches a day" in text
    assert "Nothing new for a week: 1 page, at 8 fetches a day" in text


def test_a_page_too_busy_for_its_interval_has_not_fallen(cli):
    wire = Site("wire", [*range(1, 2 * DAY, 20), *range(2 * DAY, 9 * DAY, 5)])
    write_list([page(wire.url)])
    watch([wire], days=8)
    (row,) = yields(cli)["pages"]
    assert (row["problem"], row["new_articles_per_day"]) == ("changing_links", None)
    assert "too busy for the interval): 1 page, at 12 fetches a day" in cli("yields").stdout

    watch([wire], days=8 + 1 / 48, start=8 * DAY, every=30)
    (row,) = yields(cli)["pages"]
    assert row["problem"] is None
    assert row["new_articles_per_day"] >= 60


@pytest.mark.parametrize("hours", [3, 8])
def test_a_nightly_pause_is_not_counted_in_what_a_page_costs(cli, rules, hours):
    write_list([page(SITE.url)])
    window = f'between = ["00:00", "0{hours}:00"]\ntimezone = "UTC"'
    rules(f'[[rule]]\nname = "night"\n{window}\npause = true')
    for day in range(5):
        watch([SITE], days=day + 47 / 48, start=day * DAY + hours * HOUR, every=30)
    assert yields(cli)["pages"][0]["fetches_per_day"] == pytest.approx(2 * (24 - hours), rel=0.05)


def test_yields_with_no_events_blames_no_page(cli):
    write_list([page(SITE.url)])
    assert "crawl-pipeline learn" in cli("yields").stdout
    assert yields(cli)["pages"][0]["problem"] is None


def test_the_csv_holds_no_formula_and_no_password(cli):
    urls = ['=HYPERLINK("https://a.example")', "https://u:secret@a.example/ü;=1+1"]
    write_list([page(urls[0], "US/@SUM(A1)"), page(urls[1], "US/ -2+3")])
    text = cli("yields", "--csv").stdout_bytes.decode("utf-8-sig")
    assert [(row["url"], row["topics"]) for row in csv.DictReader(io.StringIO(text))] == [
        (f"'{urls[0]}", "'@SUM(A1)"),
        ("https://u:***@a.example/ü;=1+1", "' -2+3"),
    ]


@pytest.mark.parametrize("mode", ["fixed", "learnt"])
def test_explain_gives_the_rate_the_interval_and_the_shape_of_the_day(cli, env, mode):
    env(PAGE_INTERVALS=mode)
    now = (system_clock() - ms(0)) // 60_000
    start = now - 5 * DAY
    busy = Site("busy", [m for m in range(start, now, 20) if 8 <= m // HOUR % 24 < 16])
    write_list([page(busy.url), page(SITE.url)])
    watch([busy, SITE], days=now / DAY, start=start)

    entry = json.loads(cli("explain", busy.url, "--json").stdout)
    learning = entry["learning"]
    assert learning["new_articles_per_day"] == pytest.approx(24, abs=0.3)
    weekday = learning["articles_by_hour"]["weekday"]
    assert weekday[12] > 5 * weekday[2]
    learnt = learning["learnt_interval_minutes"]
    assert entry["interval_minutes"] == (20 if mode == "fixed" else learnt)
    text = cli("explain", busy.url).stdout
    assert f"{learnt} minutes now. It publishes about" in text
    assert "▁▁▁" in text
    assert "█" in text


def test_explain_says_nothing_of_learning_while_it_is_unused(cli):
    write_list([page(SITE.url)])
    assert "New articles" not in cli("explain", SITE.url).stdout
