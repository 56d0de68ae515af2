import pytest

from crawl_pipeline.planning.selection import (
    EVERYTHING,
    Selection,
    masked_filter,
    select,
    unmatched,
)
from crawl_pipeline_tests.support.samples import article, listed_items, page

NEWS, FOOD, GOLF, STORY = (f"https://a.example/{n}" for n in ("news", "food", "golf", "story"))
PAGES = [page(NEWS, "US/news"), page(FOOD, "GB/food", "US/travel"), page(GOLF, "DE/sports")]
ITEMS = listed_items({"pages": PAGES, "live_articles": [article(STORY)]})


@pytest.mark.parametrize(
    ("selection", "urls"),
    [
        (Selection.of(surface=["GB", "DE"]), [FOOD, GOLF]),
        (Selection.of(surface=("US", "DE"), topic=["food", "sports"]), [GOLF]),
        (Selection.of(url=[STORY, NEWS, NEWS]), [NEWS, STORY]),
        (Selection.of(url=NEWS, topic=[]), [NEWS]),
    ],
)
def test_the_values_of_one_filter_are_alternatives(selection, urls):
    assert [item.url for kind in select(ITEMS, selection).values() for item in kind] == urls
    assert unmatched(ITEMS, selection) is None


def test_a_url_is_selected_as_it_is_shown_with_its_password_masked():
    items = listed_items({"pages": [page("https://me:secret@a.example"), *PAGES]})
    selection = Selection.of(url="https://me:***@a.example")
    assert select(items, selection)["pages"] == items["pages"][:1]
    assert unmatched(items, selection) is None


def test_urls_that_differ_only_in_a_secret_are_never_selected_together():
    urls = [f"{NEWS}?api_key={secret}" for secret in ("first", "second")]
    items = listed_items({"pages": list(map(page, urls))})
    assert "stands for 2 listed" in str(unmatched(items, Selection.of(url=f"{NEWS}?api_key=***")))

    selection = Selection.of(url=masked_filter(urls[1]))
    assert "second" not in repr(selection)
    assert [item.url for item in select(items, selection)["pages"]] == urls[1:]
    assert unmatched(items, selection) is None
    assert unmatched(items, Selection.of(url=masked_filter(f"{NEWS}?api_key=third")))


def test_filters_with_no_values_select_everything():
    assert Selection.of((), [], None) == EVERYTHING


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        (Selection.of(topic=["food", "travle"]), 'topic "travle" (did you mean "travel"?).'),
        (Selection.of(surface=["US", "FR"]), 'surface "FR" (its surfaces: DE, GB, US).'),
        (
            Selection.of(surface=["US", "DE"], topic="food"),
            'surface "US" or "DE" and topic "food".',
        ),
        (Selection.of(url=[NEWS, f"{GOLF}f"]), f'URL "{GOLF}f". Near matches:\n  {GOLF}\n'),
        (
            Selection.of(url=[NEWS, GOLF], surface="US"),
            f'"{GOLF}". The URL is listed, but the other',
        ),
        (Selection.of(url=[f"{NEWS}/{n}" for n in range(9)]), "4 more of the URLs."),
        (Selection.of(url=""), 'URL "".'),
        (Selection.of(url="https://me:secret@b.example"), "https://me:***@b.example"),
    ],
)
def test_a_value_that_matches_nothing_is_an_error_with_help_in_place(selection, message):
    assert message in str(unmatched(ITEMS, selection))
