import json
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from crawl_pipeline_tests.support.samples import article, page, pages, realistic_pages, write_list

A, B, C, D = (f"https://{host}.example/news" for host in "abcd")


@pytest.fixture
def diff(cli):
    def run(old, new, *options, articles=((), ())):
        write_list(old, articles[0])
        Path("publishers.json").rename("old.json")
        write_list(new, articles[1])
        return cli("diff", "old.json", "publishers.json", *options)

    return run


@pytest.fixture
def report(diff):
    return lambda *arguments, **more: json.loads(diff(*arguments, "--json", **more).stdout)


OLD = [page(A, "US/news", "DE/news"), page(B, "FR/food"), page(C, "US/news")]
NEW = [page(A, "US/tech", "IT/news"), page("http://www.C.example:80/./news/", "US/news"), page(D)]


def test_pages_are_added_removed_changed_or_respelled(report):
    found = report(OLD, NEW)
    assert (found["added"], found["removed"], found["changed"]) == ([D], [B], [A])
    assert found["respelled"] == [{"before": C, "after": NEW[1]["url"]}]
    assert (found["surfaces_added"], found["surfaces_removed"]) == (["IT"], ["DE", "FR"])
    assert (found["topics_added"], found["topics_removed"]) == (["tech"], ["food"])


@pytest.mark.parametrize(
    ("variables", "after"), [({"MAX_JOBS_PER_DAY": 100}, 100), ({"MAX_JOBS_PER_MONTH": 9_000}, 216)]
)
def test_jobs_keep_to_the_cap(report, env, variables, after):
    env(**variables)
    found = report(pages(1), pages(3))
    assert found["jobs_per_day"] == {"before": 72, "after": after}
    assert found["jobs_per_day_without_cap"] == {"before": 72, "after": 216}


def test_changes_are_counted_by_surface_and_by_host(report):
    found = report(OLD, NEW)
    assert list(found["by_host"]["b.example"]) == ["before", "after", "added", "removed", "changed"]
    rows = found["by_surface"] | found["by_host"]
    assert {name: tuple(tally.values()) for name, tally in rows.items()} == {
        "DE": (1, 0, 0, 1, 0),
        "FR": (1, 0, 0, 1, 0),
        "IT": (0, 1, 1, 0, 0),
        "US": (2, 3, 1, 0, 1),
        "a.example": (1, 1, 0, 0, 1),
        "b.example": (1, 0, 0, 1, 0),
        "d.example": (0, 1, 1, 0, 0),
    }


def test_the_text_says_what_happened_to_each_page(diff):
    text = diff(OLD, NEW, "--price-per-1000", "50").stdout
    assert f"{A} gains IT/news, US/tech; loses DE/news, US/news" in text
    assert f"{B} from FR/food" in text
    assert "1 page added, 1 removed (33.3%), 1 changed, 1 respelled." in text
    assert "cost per day 10.80 10.80 0.00" in " ".join(text.split())


def test_order_is_no_change(diff):
    result = diff([page(A, "US/a", "DE/a"), page(B)], [page(B), page(A, "DE/a", "US/a")])
    assert result.stdout.startswith("No page changes.")


def test_twins_pair_one_to_one_and_by_their_contexts_first(report):
    old = [page(f"{A}#1", "US/a"), page(f"{A}#2", "US/b"), page(B, "US/a")]
    found = report(old, [page(f"{A}#3", "US/b"), page(f"{B}/", "US/b")])
    assert [tuple(pair.values()) for pair in found["respelled"]] == [
        (f"{A}#2", f"{A}#3"),
        (B, f"{B}/"),
    ]
    assert (found["added"], found["removed"], found["changed"]) == ([], [f"{A}#1"], [f"{B}/"])


def test_only_rules_that_matched_before_are_named(report, rules):
    rules(
        '[[rule]]\nname = "food"\ntopics = ["food"]\npause = true\n'
        '[[rule]]\nname = "never did"\ntopics = ["golf"]\npause = true\n'
        '[[rule]]\nname = "still does"\nsurfaces = ["US"]\npause = true\n'
    )
    assert report(OLD, NEW)["rules_no_longer_matching"] == ["food"]


def test_a_blocked_page_costs_nothing_and_a_block_may_match_a_live_article(report, rules):
    rules(
        '[[block]]\nname = "a"\nhosts = ["a.example"]\n'
        f'[[block]]\nname = "b"\nurls = ["{B}"]\n'
        '[[block]]\nname = "ended"\nhosts = ["c.example"]\nuntil = 2020-01-01T00:00:00Z\n'
    )
    found = report([page(A), page(B), page(C)], [page(D)], articles=([], [article(A)]))
    assert (found["rules_no_longer_matching"], found["jobs_per_day"]["before"]) == (["b"], 72)


def test_jobs_and_cost_count_pages_and_live_articles(report):
    found = report(pages(10), pages(5), "--price-per-1000", "2.5", articles=([], [article()]))
    assert found["jobs_per_day"] == {"before": 10 * 72, "after": 5 * 72 + 96}
    assert found["cost_per_day"] == {"before": 1.8, "after": 1.14}
    assert found["live_articles_added"] == [article()["url"]]


def test_learnt_intervals_spend_their_budget_as_far_as_their_bounds_allow(report, env):
    env(PAGE_INTERVALS="learnt", PAGE_JOBS_PER_DAY=500)
    assert report(pages(10), pages(20))["jobs_per_day"] == {"before": 500, "after": 500}
    assert report([], pages(2))["jobs_per_day"] == {"before": 0, "after": 2 * 144}


@pytest.mark.parametrize(
    "settings",
    [
        {"TICK_MINUTES": 15},
        {"TICK_MINUTES": 5, "PAGE_REFRESH_MINUTES": 21, "DUE_TOLERANCE_SECONDS": 60},
        {"TICK_MINUTES": 5, "PACING": "even", "PUBLISHER_PAGE_LIMIT": 40},
    ],
)
def test_jobs_a_day_agree_with_a_simulation(cli, report, rules, env, settings):
    env(**settings)
    rules(
        '[[rule]]\nname = "slow"\ntopics = ["food", "money"]\nrefresh_minutes = 60\n'
        '[[rule]]\nname = "night"\nbetween = ["22:00", "06:00"]\ntimezone = "UTC"\npause = true\n'
    )
    expected = report([], realistic_pages(60))["jobs_per_day"]["after"]
    simulated = json.loads(cli("simulate", "--json").stdout)["jobs_per_day"]
    assert expected == pytest.approx(simulated, rel=0.03)


@pytest.mark.parametrize(("limit", "status"), [("18.4", 0), ("18.39", 2), ("0", 2)])
@pytest.mark.parametrize("form", [[], ["--json"], ["--markdown"]])
def test_past_max_removed_it_still_prints_and_exits_2(diff, form, limit, status):
    result = diff(pages(375), pages(375)[69:], "--max-removed", limit, *form)
    assert (result.exit_code, "69 of 375 pages" in result.stderr) == (status, bool(status))
    assert pages(1)[0]["url"] in result.stdout


@pytest.mark.parametrize(
    "text",
    ["<img src=x>", "a|b", "a\\|b", "`x` @team ``", "[a](b) **c** #1", "a\n# b", "&amp; :+1:"],
)
def test_the_lists_text_stays_text_in_markdown(diff, text):
    new = [page(), {"url": f"{B}/{text}", "contexts": [{"surface_id": text, "topic": text}]}]
    blocks = MarkdownIt("js-default").parse(diff([page()], new, "--markdown").stdout)
    spans = [span for block in blocks for span in block.children or ()]
    assert {span.type for span in spans} == {"text", "code_inline"}
    shown = text.replace("\n", "\\n")
    codes = [span.content for span in spans if span.type == "code_inline"]
    assert codes == [shown, "b.example", shown, shown, f"{B}/{shown}", f"{shown}/{shown}"]


def test_markdown_fits_in_a_comment_and_json_is_whole(diff, report):
    new = [page(f"{A}/{'x' * 300}{n}", f"s{n}/t{n}") for n in range(1_000)]
    comment = diff(pages(1_000), new, "--markdown").stdout
    assert len(comment) < 65_536
    assert "more, which `--json` lists" in comment
    assert report(pages(1_000), new)["added"] == [each["url"] for each in new]


@pytest.mark.parametrize("form", [[], ["--json"], ["--markdown"]])
def test_passwords_are_masked(diff, form):
    old, new = ([page(f"https://me:hunter2@{host}.example/")] for host in "ab")
    result = diff(old, new, *form)
    assert "hunter2" not in result.output
    assert "@b.example/" in result.stdout


@pytest.mark.parametrize(
    ("new", "options", "words"),
    [
        ([], [], "publishers.json: the list has no pages"),
        ([{"url": A}], [], "publishers.json: pages[0].contexts"),
        (NEW, ["--json", "--markdown"], "not both"),
        (NEW, ["--max-removed", "nan"], "must be a finite number"),
    ],
)
def test_a_bad_list_or_call_exits_2(diff, new, options, words):
    result = diff(OLD, new, *options)
    assert (result.exit_code, words in result.stderr) == (2, True)
