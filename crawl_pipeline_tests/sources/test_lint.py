import pytest

from crawl_pipeline.sources.lint import lint
from crawl_pipeline.sources.list_file import check_document
from crawl_pipeline_tests.support.samples import article, page

URL = "https://a.example/news"


def warnings(*pages, live_articles=()):
    document = {"pages": list(pages), "live_articles": list(live_articles)}
    return [str(warning) for warning in lint(document, check_document(document).items)]


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        (
            page() | {"context": 1},
            'pages[0].context: unknown key, ignored (did you mean "contexts"?)',
        ),
        (
            {"url": URL, "contexts": [page()["contexts"][0] | {"x": 1}]},
            "contexts[0].x: unknown key",
        ),
        (page("ftp://a.example/"), "not an http or https URL"),
        (page("a.example/news"), "not an http or https URL"),
        (page("https://[broken"), "not an http or https URL"),
        (page(f" {URL}"), "spaces round it"),
        (page(f"{URL}?id=1&UTM_source=x&fbclid="), "tracking parameters: utm_source, fbclid"),
        (page(URL, "US/a", "GB/a", "US/a"), "contexts[2]: repeats contexts[0]"),
        (page(URL, "US/food", "GB/food", "DE/Food "), '"Food " (1 use) differs from "food"'),
        (page(URL, "US/caf\u00e9", "GB/cafe\u0301"), "Unicode form"),
        (page(URL, "US/a", "us/b"), 'contexts[1].surface_id: "us"'),
    ],
)
def test_a_doubtful_page_gets_one_warning(entry, expected):
    (warning,) = warnings(entry)
    assert expected in warning


@pytest.mark.parametrize(
    "twin", [f"{URL}#top", f"{URL}/", "http://a.example/news", "https://www.a.example/news"]
)
def test_near_duplicates_are_named_together(twin):
    (warning,) = warnings(page(URL), page(twin))
    assert warning.startswith("pages[0].url")
    assert f'pages[1] "{twin}"' in warning


def test_live_articles_are_checked_too():
    (warning,) = warnings(live_articles=[article(titel="x")])
    assert 'corpus_item.titel: unknown key, ignored (did you mean "title"?)' in warning


def test_pages_that_really_differ_get_no_warning():
    others = [
        f"{URL}?page=2",
        f"{URL}?page=3",
        "https://a.example/News",
        "https://a.example:81/news",
    ]
    assert warnings(page(URL), *map(page, others), live_articles=[article(URL)]) == []
