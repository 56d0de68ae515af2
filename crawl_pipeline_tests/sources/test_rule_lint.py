import pytest

from crawl_pipeline.planning.policy import Policy
from crawl_pipeline.sources.rule_conflicts import tick_warnings
from crawl_pipeline.sources.rule_lint import lint_rules
from crawl_pipeline.sources.rules_file import parse_rules
from crawl_pipeline_tests.support.samples import MINUTE, START_MS, article, listed_items, page

PAGES = [page("https://paper.example/food", "US/food"), page("https://b.example/go", "GB/travel")]
PAGES += [page("https://b.example/both", "CA/sport", "IE/sport")]
ITEMS = listed_items({"pages": PAGES, "live_articles": [article("https://live.example")]})
SLOW, PAUSE = "refresh_minutes = 60", "pause = true"
SLOWER, PAPER, B = "refresh_minutes = 90", 'hosts = ["paper.example"]', 'hosts = ["b.example"]'
NIGHT = 'between = ["23:00", "06:00"]\ntimezone = "UTC"'


def table(noun, name, *lines):
    return "\n".join([f"[[{noun}]]", f'name = "{name}"', *lines, ""])


def hours(start, end, zone="UTC"):
    return f'between = ["{start}", "{end}"]\ntimezone = "{zone}"'


def dates(start, end):
    return f"from = 2026-05-06T{start}:00Z\nuntil = 2026-05-06T{end}:00Z"


def policy(*tables, **fields):
    return Policy(20 * MINUTE, 15 * MINUTE, rules=parse_rules("".join(tables), 20), **fields)


def warnings(*tables, **fields):
    problems = lint_rules(*ITEMS.values(), policy(*tables, **fields), START_MS)
    return [f"{problem.kind}: {problem}" for problem in problems]


@pytest.mark.parametrize(
    ("text", "kind", "words"),
    [
        (
            table("rule", "x", 'topics = ["food", "travle"]', SLOW),
            "unmatched_name",
            'the rule "x": nothing listed has the topic "travle" (did you mean "travel"?)',
        ),
        (table("rule", "x", 'surfaces = ["US", "gb"]', SLOW), "unmatched_name", 'mean "GB"'),
        (table("rule", "x", 'hosts = ["www.paper.example"]', SLOW), "idle_rule", '"paper.example"'),
        (table("rule", "x", 'hosts = ["live.example"]', PAUSE), "idle_rule", "matches no page"),
        (
            table("rule", "x", 'surfaces = ["GB"]', 'topics = ["food"]', SLOW),
            "idle_rule",
            "no page",
        ),
        (table("block", "x", 'hosts = ["papre.example"]'), "idle_block", 'mean "paper.example"'),
        (
            table("block", "x", 'hosts = ["b.example"]', 'urls = ["paper.example/fod"]'),
            "unmatched_name",
            '"paper.example/fod" (did you mean "https://paper.example/food"?)',
        ),
        (table("block", "x", f"hosts = {list('abcdefg')}"), "idle_block", "and 2 more"),
        (
            table("block", "x", 'hosts = ["gone.example"]', "until = 2026-01-31T09:00:00+01:00"),
            "ended_block",
            'the block "x" ended at 2026-01-31T08:00:00',
        ),
        (
            table("rule", "slow", 'topics = ["food"]', SLOW) + table("rule", "stop", PAUSE),
            "shadowed_pause",
            'the pause rule "stop" is shadowed on 1 page by the earlier rule "slow"',
        ),
        (
            table("rule", "slow", NIGHT, SLOW) + table("rule", "stop", NIGHT, PAUSE),
            "shadowed_pause",
            "on 3 pages",
        ),
        (
            table("rule", "x", SLOW, "until = 2026-01-01T00:00:00Z") + table("rule", "y", SLOW),
            "ended_rule",
            'the rule "x" ended at 2026-01-01T00:00:00',
        ),
        (
            table("rule", "x", 'urls = ["b.example/og"]', SLOW),
            "idle_rule",
            'mean "https://b.example/go"',
        ),
        (
            table("rule", "US", 'surfaces = ["US"]', SLOWER) + table("rule", "x", PAPER, SLOW),
            "shadowed_rule",
            'the rule "x" never wins, because the first matching rule applies; move "x" above "US"',
        ),
        (
            table("rule", "night", NIGHT, PAUSE)
            + table("rule", "x", dates("01:00", "05:00"), SLOW),
            "shadowed_rule",
            'move "x" above "night"',
        ),
        (
            table("rule", "US and GB", 'surfaces = ["US", "GB"]', "refresh_minutes = 20")
            + table("rule", "election", dates("01:00", "05:00"), "refresh_minutes = 5"),
            "shadowed_rule",
            'the rule "election" loses 2 pages to the broader rule "US and GB" above it',
        ),
        (table("block", "x", 'urls = ["b.example/g/*"]'), "idle_block", '"b.example/g/*"'),
        *(
            (table("rule", "x", hours("01:00", "05:00", zone), SLOW), "fixed_timezone", zone)
            for zone in ("EST", "MST", "GMT", "Etc/GMT+2")
        ),
        (
            table("rule", "GB", 'surfaces = ["GB"]', SLOWER) + table("rule", "x", B, SLOW),
            "shadowed_rule",
            'the rule "x" loses 1 page to the broader rule "GB" above it; move "x" above "GB"',
        ),
        (
            table("rule", "site", B, SLOWER) + table("rule", "x", 'urls = ["b.example/go"]', SLOW),
            "shadowed_rule",
            'move "x" above "site"',
        ),
        (
            table("rule", "site", B, NIGHT, SLOWER)
            + table("rule", "x", 'urls = ["b.example/go"]', SLOW),
            "shadowed_rule",
            'loses 1 page to the broader rule "site"',
        ),
        (table("rule", "x", 'surfaces = ["CA"]', SLOW), "shadowed_rule", "other surfaces"),
        (
            # It wins the page's other context, but the page takes the shorter interval.
            table("rule", "CA", 'surfaces = ["CA"]', SLOW)
            + table("rule", "x", 'urls = ["b.example/both"]', SLOWER),
            "shadowed_rule",
            'the rule "x" never wins, because the first matching rule applies; move "x" above "CA"',
        ),
        (
            table("rule", "x", 'surfaces = ["IE"]', SLOWER)
            + table("rule", "CA", 'surfaces = ["CA"]', SLOW),
            "shadowed_rule",
            'with a shorter interval (from "CA")',
        ),
        (table("rule", "x", hours("10:01", "10:15"), PAUSE), "no_tick", "inside its hours"),
        (table("rule", "x", dates("10:01", "10:15"), SLOW), "no_tick", "inside its dates"),
        (table("rule", "x", dates("10:00", "20:00"), NIGHT, SLOW), "no_tick", "before it ends"),
        *(
            (
                table("rule", "once", dates("01:00", "02:00"), SLOW)
                + table("rule", "stop", scope, PAUSE),
                "shadowed_pause",
                '"once"',
            )
            for scope in (B, dates("00:00", "03:00"))
        ),
        (
            # These overlap only once their zones are taken into account.
            table("rule", "slow", hours("05:00", "06:00"), SLOW)
            + table("rule", "stop", hours("06:00", "08:00", "Europe/Berlin"), PAUSE),
            "shadowed_pause",
            '"slow"',
        ),
    ],
)
def test_a_doubtful_rule_gets_one_warning(text, kind, words):
    (warning,) = warnings(text)
    assert warning.startswith(kind)
    assert words in warning


@pytest.mark.parametrize(
    "tables",
    [
        [table("rule", "stop", 'topics = ["food"]', PAUSE), table("rule", "slow", SLOW)],
        [
            table("rule", "slow", 'topics = ["food"]', SLOW),
            table("rule", "stop", 'hosts = ["b.example"]', PAUSE),
        ],
        [
            table("rule", "slow", NIGHT, SLOW),
            table("rule", "stop", 'between = ["06:00", "23:00"]\ntimezone = "UTC"', PAUSE),
        ],
        [table("rule", "night", NIGHT, PAUSE), table("rule", "site", B, SLOW)],
        [
            table("rule", "election", dates("01:00", "02:00"), "refresh_minutes = 5"),
            table("rule", "night", NIGHT, PAUSE),
        ],
        [table("rule", "site", B, SLOW), table("rule", "all", SLOWER)],
        [table("rule", "night", B, NIGHT, SLOWER), table("rule", "day", B, SLOW)],
        [table("rule", "one", 'urls = ["b.example/go"]', SLOWER), table("rule", "site", B, SLOW)],
        [
            table("rule", "for now", "until = 2030-01-01T00:00:00Z", SLOW),
            table("rule", "x", SLOWER),
        ],
        [
            table("rule", "first", dates("01:00", "02:00"), SLOW),
            table("rule", "second", dates("02:00", "03:00"), PAUSE),
        ],
        # A market that is protected from a saving, and a site that is kept out of an event.
        [
            table("rule", "US", 'surfaces = ["US"]', "refresh_minutes = 20"),
            table("rule", "saving", dates("01:00", "05:00"), SLOW),
        ],
        [
            table("rule", "site", PAPER, SLOW),
            table("rule", "election", dates("01:00", "05:00"), "refresh_minutes = 5"),
        ],
        # The page gets the event's interval through its other surface.
        [
            table("rule", "CA", 'surfaces = ["CA"]', "refresh_minutes = 20"),
            table("rule", "election", dates("01:00", "05:00"), "refresh_minutes = 5"),
        ],
        [table("block", "x", 'urls = ["b.example/go/*", "paper.example/*"]')],
        [table("rule", "x", hours("01:00", "05:00", "CET"), SLOW)],
        [table("rule", "x", hours("10:00", "10:01"), PAUSE)],
        [table("rule", "x", hours("00:01", "00:00"), PAUSE)],
        [
            table("rule", "a", hours("00:00", "10:05"), PAUSE),
            table("rule", "b", hours("10:05", "20:00"), PAUSE),
        ],
        [
            table(
                "rule",
                "x",
                NIGHT,
                SLOW,
                "from = 0001-01-01T00:00:00Z",
                "until = 9999-12-31T23:59:59Z",
            )
        ],
        [
            table("rule", "slow", SLOW),
            table("block", "a", 'hosts = ["live.example", "www.b.example"]'),
            table("block", "b", 'urls = ["http://b.example/go/"]', "until = 2027-01-01T00:00:00Z"),
        ],
    ],
)
def test_rules_that_do_what_they_say_get_no_warning(tables):
    assert warnings(*tables) == []


def test_a_rule_on_a_shared_page_can_win_against_a_learnt_interval():
    assert warnings(table("rule", "x", 'surfaces = ["CA"]', SLOW), ceiling_ms=120 * MINUTE) == []


def test_a_tick_gives_only_the_first_warnings():
    rules = policy(*(table("rule", number, SLOW) for number in range(30)))
    *first, last = tick_warnings(ITEMS["pages"], rules, START_MS)
    assert ["never wins" in warning for warning in first] == [True] * 10
    assert "validate" in last
