import pytest

from crawl_pipeline.contracts.publisher_list import check_list
from crawl_pipeline.sources.rule_lint import lint_rules
from crawl_pipeline.sources.rules_file import parse_rules
from crawl_pipeline_tests.support.samples import START_MS, article, page

PAGES = [page("https://paper.example/food", "US/food"), page("https://b.example/go", "GB/travel")]
ITEMS = check_list({"pages": PAGES, "live_articles": [article("https://live.example")]}).as_items()
SLOW, PAUSE = "refresh_minutes = 60", "pause = true"
NIGHT = 'between = ["23:00", "06:00"]\ntimezone = "UTC"'


def table(noun, name, *lines):
    return "\n".join([f"[[{noun}]]", f'name = "{name}"', *lines, ""])


def warnings(*tables):
    findings = lint_rules(*ITEMS.values(), parse_rules("".join(tables), 20), START_MS)
    return [f"{kind}: {problem}" for kind, problem in findings]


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
            'the pause "stop" is shadowed on 1 page by the earlier rule "slow"',
        ),
        (
            table("rule", "slow", NIGHT, SLOW) + table("rule", "stop", NIGHT, PAUSE),
            "shadowed_pause",
            "on 2 pages",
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
        [table("rule", "a", PAUSE), table("rule", "slow", SLOW), table("rule", "b", PAUSE)],
        [
            table("rule", "slow", SLOW),
            table("block", "a", 'hosts = ["live.example", "www.b.example"]'),
            table("block", "b", 'urls = ["http://b.example/go/"]', "until = 2027-01-01T00:00:00Z"),
        ],
    ],
)
def test_rules_that_do_what_they_say_get_no_warning(tables):
    assert warnings(*tables) == []
