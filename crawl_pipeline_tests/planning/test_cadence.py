from datetime import datetime

import pytest

from crawl_pipeline.planning.cadence import Cadences
from crawl_pipeline.sources.rules_file import RulesError, parse_rules
from crawl_pipeline_tests.support.samples import MINUTE, listed_items, page

RULES = """
[[rule]]
name = "stop"
hosts = ["Stop.example", "bücher.example"]
pause = true

[[rule]]
name = "no US gossip"
surfaces = ["US"]
topics = ["gossip"]
pause = true

[[rule]]
name = "evergreen"
topics = ["food", "travel"]
refresh_minutes = 120

[[rule]]
name = "nights"
surfaces = ["DE"]
between = ["23:00", "06:00"]
timezone = "Europe/Berlin"
refresh_minutes = 60
"""
NIGHT = "2026-01-31T01:00Z"


def cadence(entry, when=NIGHT, rules=RULES):
    cadences = Cadences(
        listed_items({"pages": [entry]})["pages"], 20 * MINUTE, parse_rules(rules, 20)
    )
    ((interval_ms, _, rule),) = cadences.at(round(datetime.fromisoformat(when).timestamp() * 1000))
    return interval_ms and interval_ms / MINUTE, rule


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        (page("https://stop.example"), (None, "stop")),
        (page(" https://me@News.STOP.example.:8443/x"), (None, "stop")),
        (page("https://xn--bcher-kva.example/"), (None, "stop")),
        (page("https://st%6Fp.example/"), (None, "stop")),
        (page("https://nonstop.example/stop.example"), (20, None)),
        (page("u", "US/gossip"), (None, "no US gossip")),
        (page("u", "US/news", "GB/gossip"), (20, None)),
        (page("u", "US/gossip", "US/food"), (120, "evergreen")),
        (page("u", "DE/food"), (120, "evergreen")),
        (page("u", "DE/food", "DE/news"), (60, "nights")),
        (page("u", "US/food", "US/news"), (20, None)),
    ],
)
def test_each_context_takes_its_first_rule_and_the_page_the_shortest(entry, expected):
    assert cadence(entry) == expected


@pytest.mark.parametrize(
    ("when", "minutes"),
    [
        ("2026-01-31T21:59Z", 20),
        ("2026-01-31T22:00Z", 60),
        ("2026-02-01T04:59Z", 60),
        ("2026-02-01T05:00Z", 20),
        # The short night and the long night of daylight saving time.
        ("2026-03-29T03:59Z", 60),
        ("2026-03-29T04:00Z", 20),
        ("2026-10-24T21:00Z", 60),
        ("2026-10-25T04:59Z", 60),
        ("2026-10-25T05:00Z", 20),
    ],
)
def test_a_window_follows_the_local_clock_over_midnight(when, minutes):
    assert cadence(page("u", "DE/news"), when)[0] == minutes


def test_a_file_of_comments_has_no_rules():
    assert parse_rules("# None for now", 20) == ()


def test_a_window_within_a_day_takes_toml_times_too():
    rules = RULES.replace('["23:00", "06:00"]', '[09:00:00, "17:30"]')
    times = ["2026-01-31T07:59Z", "2026-01-31T08:00Z", "2026-01-31T16:30Z"]
    assert [cadence(page("u", "DE/news"), when, rules)[0] for when in times] == [20, 60, 20]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("= 120", "= 19", '"evergreen": refresh_minutes = 19 is faster than PAGE_REFRESH_MINUTES'),
        *[
            ("= 120", f"= {v}", '"evergreen": refresh_minutes')
            for v in ("nan", '"9"', "true", 10**9)
        ],
        ("refresh_minutes = 120", "", '"evergreen": it needs either'),
        ("= 120", "= 120\npause = true", '"evergreen": it needs either'),
        ("pause = true", 'pause = "yes"', '"stop": pause must be'),
        ('topics = ["food"', 'topic = ["food"', '"evergreen": unknown key "topic" .did you mean'),
        ('["food", "travel"]', '"food"', '"evergreen": topics must be an array'),
        ('["food", "travel"]', "[]", '"evergreen": topics must be an array'),
        ("Stop.example", "https://stop.example", '"stop": hosts'),
        ('"23:00"', '"24:00"', '"nights": between: "24:00" is not a time'),
        ('"23:00"', '"06:00"', '"nights": between starts and ends at the same time'),
        ('"23:00", ', "", '"nights": between must be'),
        (
            "Europe/Berlin",
            "Europe/Berln",
            '"nights": unknown timezone.*did you mean "Europe/Berlin"',
        ),
        ("Europe/Berlin", "../Europe", '"nights": unknown timezone'),
        ('timezone = "Europe/Berlin"', "", '"nights": between needs a timezone'),
        ('name = "evergreen"', "", "rule number 3: it needs a name"),
        ('"evergreen"', '"stop"', "same name"),
        ("[[rule]]", "[[rules]]", 'unknown key "rules"'),
        ("= 120", "= ", "not valid TOML.*line 16"),
        ("= 120", "=\u00a0120", r"refresh_minutes =\\xa0120"),
        (RULES, "\n", "the file is empty"),
    ],
)
def test_a_bad_rule_is_named(old, new, message):
    with pytest.raises(RulesError, match=message):
        parse_rules(RULES.replace(old, new), 20)
