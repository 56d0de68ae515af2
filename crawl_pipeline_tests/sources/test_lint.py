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
        (page("https://a,b.example/"), "host is not a valid name"),
        (page("https://a..example/"), "host is not a valid name"),
        (page("https://https://a.example"), "scheme twice"),
        (page("http://https//a.example"), "scheme twice"),
        (page(f"{URL} today"), "space inside"),
        (page("https://a\u00a0b.example"), "space inside"),
        *[(page(f"{URL}{glue}{URL}"), "two URLs in one") for glue in ("", "/", ", ", "\n")],
        *[(page(f"https://a.example:{p}/"), "not a number from") for p in ("x", "", 0, 65_536)],
        (page("https://a\u200b.example"), "invisible character U+200B"),
        (page(f"\u200e{URL}"), "invisible character U+200E"),
        (page(f"{URL}%C2%AD"), "invisible character U+00AD"),
        (page(f"{URL}\ufe0f"), "invisible character U+FE0F"),
        (page(f"{URL}?a=1&amp;b=2"), '"&amp;", as copied from HTML'),
        (page("https://me:secret@a.example/"), "can see (in https://me:***@a.example/)"),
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
    "twin",
    [
        f"{URL}#top",
        f"{URL}/",
        "http://a.example/news",
        "https://www.a.example/news",
        "https://a.example:443/./n%65ws",
    ],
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
        "https://bücher.example/caf%C3%A9%20au%20lait/@desk?next=https://b.example/",
        "http://[::1]:8080/",
        "https://a.example:81/news",
    ]
    assert warnings(page(URL), *map(page, others), live_articles=[article(URL)]) == []
