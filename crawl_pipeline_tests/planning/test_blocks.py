import pytest

from crawl_pipeline.planning.cadence import Cadence, Cadences
from crawl_pipeline.sources.rules_file import RulesError, parse_rules
from crawl_pipeline_tests.support.samples import MINUTE, START_MS, article, listed_items, page

UNTIL_MS = 1_803_859_200_000
RULES = """
[[rule]]
name = "slow"
refresh_minutes = 120

[[block]]
name = "takedown"
hosts = ["example.com", "fußball.example", "www.paper.example"]
urls = ["https://example.org/café?a=1&b=2"]
until = 2027-03-01T00:00:00Z
"""
BLOCKED = Cadence(None, "block", "takedown")


def cadences(url, now_ms=START_MS, rules=RULES):
    """Return the cadence of a page and of a live article at the URL."""
    items = listed_items({"pages": [page(url)], "live_articles": [article(url)]})
    parsed = parse_rules(rules, 20)
    return [Cadences(kind, MINUTE, parsed).at(now_ms)[0] for kind in items.values()]


@pytest.mark.parametrize(
    "url",
    [
        "https://example.com",
        "https://news.ex%61mple.com:no-port/a",
        "https://xn--fuball-cta.example/",
        "https://paper.example/",
        "http://www.example.org:80/a/../caf%C3%A9/?b=2&a=1#top",
        f"https://{'a.' * 2_000}example.com/",
    ],
    ids=lambda url: url[:40],
)
def test_a_block_wins_over_an_earlier_rule_for_pages_and_live_articles(url):
    assert cadences(url) == [BLOCKED, BLOCKED]


@pytest.mark.parametrize(
    "url",
    [
        "https://notexample.com/example.com",
        "https://fussball.example/",
        "https://news.paper.example/",
        "https://example.org/café",
        "https://example.org/café/more?a=1&b=2",
        "https://news.example.org/café?a=1&b=2",
    ],
)
def test_a_block_leaves_other_addresses_alone(url):
    assert cadences(url) == [Cadence(120 * MINUTE, "rule", "slow"), Cadence(MINUTE)]


@pytest.mark.parametrize("keys", ['hosts = ["a.org"]\nurls = []', 'hosts = []\nurls = ["a.org"]'])
def test_one_of_a_blocks_arrays_may_be_empty(keys):
    rules = f'[[block]]\nname = "takedown"\n{keys}'
    assert cadences("https://a.org/", rules=rules) == [BLOCKED, BLOCKED]
    assert BLOCKED not in cadences("https://b.org/", rules=rules)


@pytest.mark.parametrize(
    "until",
    [
        "2027-03-01T00:00:00Z",
        "2027-03-01 01:00:00+01:00",
        '"2027-03-01T00:00:00Z"',
        '" 2027-02-28t19:00-05:00 "',
    ],
)
def test_a_block_ends_at_its_until(until):
    rules = RULES.replace("2027-03-01T00:00:00Z", until)
    moments = (UNTIL_MS - 1, UNTIL_MS)
    assert [cadences("example.com", ms, rules)[1] for ms in moments] == [BLOCKED, Cadence(MINUTE)]


@pytest.mark.parametrize(
    ("until", "before", "after"),
    [
        ("", "other", "other"),
        ("until = 2028-01-01T00:00:00Z", "other", "other"),
        ("until = 2027-01-01T00:00:00Z", "takedown", None),
    ],
)
def test_of_overlapping_blocks_the_one_that_ends_last_is_named(until, before, after):
    rules = f'{RULES}[[block]]\nname = "other"\nurls = ["example.com"]\n{until}'
    names = [cadences("example.com", ms, rules)[1].rule for ms in (START_MS, UNTIL_MS)]
    assert names == [before, after]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        *[
            ("2027-03-01T00:00:00Z", until, '"takedown": .* write until = 2027-03-01T00:00:00Z for')
            for until in ("2027-03-01", '"2027-03-01"', "2027-03-01T00:00:00")
        ],
        *[
            ("2027-03-01T00:00:00Z", until, '"takedown": until must be a date and a time')
            for until in ('"01/03/2027"', "true", "12:00:00", "9999-12-31T23:00:00-10:00")
        ],
        ('"example.com"', '"https://example.com"', 'block "takedown": hosts: .* a bare host'),
        ('"example.com"', '"*.example.com"', "covers its subdomains"),
        ("https://example.org", "", '"takedown": urls: .* has no host'),
        ("urls =", "url =", 'unknown key "url" .did you mean "urls"'),
        ("urls =", "topics =", 'block "takedown": unknown key "topics"'),
        ('name = "takedown"', "", "block number 1: it needs a name"),
        ("[[block]]", '[[block]]\nname = "all"\n[[block]]', '"all": it needs hosts or urls'),
        ("[[block]]", '[[block]]\nname = "takedown"\nhosts = ["a"]\n[[block]]', "same name"),
        ("[[block]]", '[[block]]\nname = "all"\nurls = []\n[[block]]', "needs hosts or urls"),
        ("[[block]]", "[block]", "double brackets"),
        ("[[block]]", "[[blocks]]", 'did you mean "block"'),
    ],
)
def test_a_bad_block_is_named(old, new, message):
    with pytest.raises(RulesError, match=message):
        parse_rules(RULES.replace(old, new), 20)
