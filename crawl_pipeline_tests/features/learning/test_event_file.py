import base64
import bz2
import csv
import gzip
import io
import json
import tracemalloc
from datetime import UTC, datetime
from pathlib import Path

import pytest

from crawl_pipeline.contracts.messages import time_problem
from crawl_pipeline.features.learning.files import iso_time
from crawl_pipeline_tests.support.news import DAY, HOUR, Site, event, stored
from crawl_pipeline_tests.support.samples import page, write_list

SITE = Site("a", range(30, DAY, HOUR))
COLUMNS = ["url", "source_url", "crawled_at"]
EVENTS = [{name: each[name] for name in COLUMNS} for each in SITE.events(0, 60)]


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def table(records):
    writer = csv.DictWriter(text := io.StringIO(), records[0])
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue().encode()


@pytest.fixture
def learn(cli):
    def run(*contents):
        names = [f"shard-{number}" for number in range(len(contents))]
        for name, content in zip(names, contents, strict=True):
            Path(name).write_bytes(content)
        return cli("learn", *names)

    return run


def assert_all_recorded(result):
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.stdout.startswith(f"Recorded {len(EVENTS)} events")


@pytest.mark.parametrize(
    "empty", [b"", b"\r\n \n", b"\xef\xbb\xbf", b"[]\n", b"[\n]", b"url,source_url,crawled_at\n"]
)
def test_an_empty_shard_stops_nothing(learn, empty):
    assert_all_recorded(learn(empty, json_lines(EVENTS), gzip.compress(empty)))


FORMS = {
    "gzip with no suffix": gzip.compress(table(EVENTS)),
    "brace in a cell": table([each | {"summary": 'Code:\n{"a": 1}\n'} for each in EVENTS]),
    "long cell": table([EVENTS[0] | {"summary": "x" * 900_000}, *EVENTS[1:]]),
    "title in brackets": b"[Export]\n" + table(EVENTS),
    "joined, in another order": table(EVENTS[:9])
    + table([dict(reversed(each.items())) for each in EVENTS[9:]]),
    "names in capitals": json_lines({k.upper(): v for k, v in each.items()} for each in EVENTS),
    "a field named data": json_lines(each | {"data": "x"} for each in EVENTS),
    "a column named data": table([each | {"data": "x"} for each in EVENTS]),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_format_is_told_from_the_content(learn, form):
    assert_all_recorded(learn(FORMS[form]))


def test_a_file_that_was_unpacked_but_kept_its_suffix_is_read(cli):
    Path("events.gz").write_bytes(json_lines(EVENTS))
    assert_all_recorded(cli("learn", "events.gz"))


@pytest.mark.parametrize(
    "text",
    [
        *(f"2026-03-01 09:30:00.250{zone}" for zone in (" +0100", " +01:00", "+01")),
        *(f"2026-03-01 08:30:00.250000{zone}" for zone in (" UTC", " utc", " Z", " GMT", "z")),
        "2026-03-01 00:30:00.250000000 -0800",
        "1772353800.25",
        *("1.77235380025E9", "1.77235380025E12", "1.77235380025e+09", "1.77235380025e+15"),
        "1772353800250",
        "1772353800250000",
        "1772353800250000000",
    ],
)
def test_times_are_read_as_warehouses_write_them(text):
    assert datetime.fromisoformat(iso_time(text)) == datetime(2026, 3, 1, 8, 30, 0, 250_000, UTC)


@pytest.mark.parametrize("text", ["20260301", "20260301093000", "46082.4", "1.77235E+12", "0"])
def test_other_numbers_are_not_taken_for_epoch_times(text):
    assert time_problem(iso_time(text))


@pytest.mark.parametrize("per_second", [1, 1.0, 1_000, 1_000_000])
def test_epoch_times_may_be_json_numbers(learn, env, per_second):
    learn(json_lines(EVENTS))
    expected = stored(SITE)
    env(CRAWL_PIPELINE_HOME="other")
    times = [int(datetime.fromisoformat(each["crawled_at"]).timestamp()) for each in EVENTS]
    events = [e | {"crawled_at": t * per_second} for e, t in zip(EVENTS, times, strict=True)]
    assert_all_recorded(learn(json_lines(events)))
    assert stored(SITE) == expected


AS_TEXT = [{"message_id": "1", "data": json.dumps(each)} for each in EVENTS]
AS_BASE64 = [each | {"data": base64.b64encode(each["data"].encode()).decode()} for each in AS_TEXT]
DUMP = "a dump of Pub/Sub messages, with each event inside `data`"
REFUSED = {
    "text": (json_lines(AS_TEXT), DUMP),
    "base64": (json_lines(AS_BASE64), DUMP),
    "object": (json_lines({"data": each} for each in EVENTS), DUMP),
    "table of text": (table(AS_TEXT), DUMP),
    "table of base64": (table(AS_BASE64), DUMP),
    "gcloud": (json.dumps([{"message": each} for each in AS_BASE64], indent=2).encode(), DUMP),
    "in capitals": (json_lines({"DATA": each["data"]} for each in AS_BASE64), DUMP),
    "array with an event a line": (
        b"[\n" + json_lines(EVENTS).replace(b"\n{", b",\n{") + b"]",
        "it is one JSON array",
    ),
    "time in words": (table([EVENTS[0] | {"crawled_at": "1 Mar 09:30 GMT"}]), '"1 Mar 09:30 GMT"'),
    "no zone": (table([EVENTS[0] | {"crawled_at": "2025-03-01 09:30:00"}]), "has no time zone"),
    "parquet": (b"PAR1\x15\x04\xff", "it is a Parquet file"),
    "bzip2": (bz2.compress(table(EVENTS)), "compressed with bzip2"),
    "cut gzip": (gzip.compress(table(EVENTS))[:-20], "cannot be read"),
    "row over many lines": (
        gzip.compress(table(EVENTS) + b'"a\n",' * 300_000),
        "row 26 is longer than the limit of 1,000,000",
    ),
}


@pytest.mark.parametrize("form", REFUSED)
def test_a_file_that_cannot_be_used_is_refused_with_its_cause(learn, form):
    content, cause = REFUSED[form]
    result = learn(content)
    assert result.exit_code == 2
    assert "shard-0" in result.stderr
    assert cause in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("field", COLUMNS)
def test_long_values_are_not_kept_in_memory(learn, field):
    def long_value(number):
        return f"2025-03-03T00:00:00.{number:0>50000}Z"

    assert learn(json_lines(EVENTS)).exit_code == 0
    content = gzip.compress(json_lines(EVENTS[0] | {field: long_value(n)} for n in range(400)), 1)
    tracemalloc.start()
    result = learn(content)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.stdout.startswith("Recorded 400 events")
    assert peak_bytes < 400 * 50_000 / 2


def test_a_file_of_mostly_unlisted_pages_is_recorded_with_a_warning(learn):
    write_list([page(SITE.url)])
    others = [event(f"https://other.example/{n}", "https://a.example/story", 0) for n in range(2)]
    half, most = json_lines(EVENTS + others[:1]), json_lines(EVENTS + others)
    result = learn(half, most, half)
    assert "1 file are not on the list. The first: shard-1 (2 of 3)" in result.stderr
    assert result.stdout.startswith("Recorded 76 events")


def test_a_broken_list_does_not_stop_learn(learn):
    write_list([{"url": 3}])
    assert_all_recorded(learn(json_lines(EVENTS)))
