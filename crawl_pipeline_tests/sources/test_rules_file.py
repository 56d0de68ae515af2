from datetime import datetime

import pytest

from crawl_pipeline import run_tick
from crawl_pipeline.features import Settings
from crawl_pipeline.planning.cadence import Cadences
from crawl_pipeline.planning.rules import rules_by_url
from crawl_pipeline.settings import load
from crawl_pipeline.sources.rules_file import RulesError, block_rule, load_rules, parse_rules
from crawl_pipeline.support.clock import fixed_clock
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline_tests.support.samples import MINUTE, listed_items, page

ELECTION = """
[[rule]]
name = "election night"
refresh_minutes = 5
from = 2027-05-06T18:00:00+01:00
until = 2027-05-07T02:00:00+01:00
"""


def at(when):
    return fixed_clock(datetime.fromisoformat(when))()


def winner(text, when="2027-05-06T20:00Z", url="https://a.example/news"):
    pages = listed_items({"pages": [page(url)]})["pages"]
    return Cadences(pages, 20 * MINUTE, parse_rules(text, 20)).at(at(when))[0].rule


@pytest.mark.parametrize(
    ("when", "is_active"),
    [("06T16:59:59", False), ("06T17:00", True), ("07T00:59:59", True), ("07T01:00", False)],
)
def test_a_rule_starts_at_from_and_ends_at_until(when, is_active):
    assert bool(winner(ELECTION, f"2027-05-{when}Z")) == is_active


def test_hours_apply_only_between_the_dates():
    text = ELECTION + 'between = ["20:00", "21:00"]\ntimezone = "UTC"'
    times = ["05T20:30", "06T19:30", "06T20:30", "07T20:30"]
    assert [bool(winner(text, f"2027-05-{t}Z")) for t in times] == [False, False, True, False]


@pytest.mark.parametrize("other", ["", 'hosts = ["a.example"]'])
def test_a_rule_for_urls_keeps_its_place_in_the_file(other):
    by_url = '[[rule]]\nname = "url"\nurls = ["http://www.a.example/news/"]\npause = true\n'
    broad = f'[[rule]]\nname = "broad"\n{other}\nrefresh_minutes = 60\n'
    assert (winner(by_url + broad), winner(broad + by_url)) == ("url", "broad")


def test_a_rule_with_hosts_and_urls_matches_either():
    text = ELECTION + 'hosts = ["a.example"]\nurls = ["https://b.example/x"]'
    urls = ["https://a.example/y", "https://b.example/x", "https://b.example/x/y"]
    assert [bool(winner(text, url=url)) for url in urls] == [True, True, False]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("until =", "# until =", "faster than PAGE_REFRESH_MINUTES .20.* Add an until"),
        ("07T02", "06T18", "until must be later than from"),
        ("18:00:00+01:00", "18:00:00", "write from = 2027-05-06T18:00:00Z for UTC"),
        ("2027-05-06T18:00:00+01:00", '"tonight"', "from must be a date and a time"),
        ("from =", "form =", 'unknown key "form" .did you mean "from"'),
        ("from =", "from_ =", 'unknown key "from_"'),
        ("from =", "urls = []\nfrom =", "urls must be an array of one or more"),
        ("from =", 'urls = ["/news"]\nfrom =', "has no host"),
        ("from =", 'timezone = "Europe/Berlin"\nfrom =', "until takes an offset"),
    ],
)
def test_a_bad_dated_rule_is_named(old, new, message):
    with pytest.raises(RulesError, match=f'rule "election night": .*{message}'):
        parse_rules(ELECTION.replace(old, new), 20)


@pytest.mark.parametrize(
    ("name", "fits", "too_long"), [("TICK_MINUTES", 5, 6), ("DUE_TOLERANCE_SECONDS", 299, 300)]
)
def test_a_rule_too_fast_for_the_settings_is_refused_until_it_ends(
    env, rules, name, fits, too_long
):
    rules(ELECTION)
    env(**{name: fits})
    assert len(load_rules(load(Settings).plan, at("2027-05-01T00:00Z"))) == 1
    env(**{name: too_long})
    with pytest.raises(SettingsError, match=f'"election night": refresh_minutes = 5 .*{name}'):
        load_rules(load(Settings).plan, at("2027-05-01T00:00Z"))
    assert run_tick({"pages": [page()]}, now=datetime.fromisoformat("2027-05-07T01:00Z")).pages == 1


BLOCK = '[[block]]\nname = "takedown"\nhosts = ["a.example"]\n'


@pytest.mark.parametrize(
    "until",
    [
        '"2037-03-01 18.45+01:00"',
        "2037-03-01T17:45Z",
        "2037-03-01 18:45+01:00",
        '"2037-03-01 17:45 UTC"',
    ],
)
def test_until_is_read_as_people_type_it(until):
    (block,) = parse_rules(f"{BLOCK}until = {until}", 20)
    assert block.until_ms == at("2037-03-01T17:45Z")


def test_a_block_with_a_timezone_is_told_to_use_an_offset():
    with pytest.raises(RulesError, match="until takes an offset"):
        parse_rules(f'{BLOCK}until = 2037-03-01T08:00\ntimezone = "Europe/Berlin"', 20)


@pytest.mark.parametrize(
    ("zone", "advice"),
    [
        *(
            (zone, 'such as "Europe/Berlin"')
            for zone in ("CEST", "BST", "WEST", "GMT+2", "UTC+01:00", "Europe/CEST", "Etc/GMT+20")
        ),
        ("Europe/Londn", 'did you mean "Europe/London"'),
        ("New York", 'did you mean "America/New_York"'),
    ],
)
def test_a_zone_is_offered_only_for_a_city(zone, advice):
    with pytest.raises(RulesError, match=advice):
        parse_rules(f'{ELECTION}between = [20:00, 21:00]\ntimezone = "{zone}"', 20)


@pytest.mark.parametrize(
    ("url", "is_covered"),
    [
        ("https://example.com/sport", True),
        ("http://www.example.com/sport/", True),
        ("https://example.com/sport?page=2", True),
        ("https://example.com/%73port/a/b?c=d#e", True),
        ("https://example.com/sports", False),
        ("https://example.com/sport/../news", False),
        ("https://example.com/?from=/sport/a", False),
        ("https://m.example.com/sport/a", False),
    ],
)
def test_a_final_star_covers_the_path_and_all_below_it(url, is_covered):
    pattern = "https://example.com/sport/*"
    assert bool(rules_by_url((block_rule("x", [], [pattern]),))(url)) == is_covered
    assert bool(winner(f'{ELECTION}urls = ["{pattern}"]', url=url)) == is_covered


@pytest.mark.parametrize(
    "url",
    ["*.a.example/x", "a.example/x*", "a.example/*/x", "a.example/x?id=*", "a.example/*?id=1"],
)
def test_any_other_star_is_refused(url):
    with pytest.raises(RulesError, match="would match nothing"):
        block_rule("x", [], [url])


def test_an_escaped_star_matches_a_real_one():
    rules_for = rules_by_url((block_rule("x", [], ["a.example/%2A/x"]),))
    assert [len(rules_for(f"https://a.example/{part}/x")) for part in "*y"] == [1, 0]


THROTTLE = '[[throttle]]\nname = "slow"\nhosts = ["www.a.example"]\ngap_minutes = 2\n'


@pytest.mark.parametrize(
    "url",
    [
        "https://a.example/",
        "http://x.WWW.a.example",
        "https://b.example/news/1",
        "https://b.example/",
    ],
)
def test_a_throttle_matches_like_a_block(url):
    names = 'urls = ["https://b.example/news/*"]\nuntil = 2037-03-01T08:00Z\n'
    as_block = THROTTLE.replace("throttle", "block").replace("gap_minutes = 2\n", "")
    block, throttle = both = parse_rules(THROTTLE + names + as_block + names, 20)
    assert (throttle.gap_ms, throttle.until_ms) == (2 * MINUTE, block.until_ms)
    assert set(rules_by_url(both)(url)) == (set() if url == "https://b.example/" else set(both))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        *(
            ("= 2", f"= {gap}", 'throttle "slow": gap_minutes must be a whole number from 1 to')
            for gap in ("0", "-1", "1.5", '"2"', "true", "43201", "nan")
        ),
        ("gap_minutes = 2", "", "such as gap_minutes = 2"),
        ("gap_minutes", "gap_minute", 'did you mean "gap_minutes"'),
        ('hosts = ["www.a.example"]', "", "it needs hosts or urls"),
        ("www.a.example", "https://a.example/", "must be a bare host"),
        ("[[throttle]]", "[throttle]", "in double brackets"),
        ("[[throttle]]", f"{THROTTLE}[[throttle]]", "an earlier throttle has the same name"),
    ],
)
def test_a_bad_throttle_is_refused_with_its_cause(old, new, words):
    with pytest.raises(RulesError, match=words):
        parse_rules(THROTTLE.replace(old, new), 20)
