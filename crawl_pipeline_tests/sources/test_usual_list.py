"""The quick way must give what the ordinary way gives, or else leave the list to it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawl_pipeline.contracts.problems import MessageValidationError
from crawl_pipeline.contracts.publisher_list import check_list
from crawl_pipeline.sources import strict_json
from crawl_pipeline.sources.usual_list import check_usual_list
from crawl_pipeline_tests.support.samples import article, page, realistic_pages

PAGES = [page("https://a.example/für", "US/food"), *realistic_pages(60)]
CONTEXTS = '"contexts": [{"surface_id": "US", "topic": "food"}]'
LAST = f'{{"url": "https://last.example/", {CONTEXTS}}}'


def ordinary(text):
    return check_list(strict_json.parse(text)).as_dicts()


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"pages": PAGES}),
        json.dumps({"pages": PAGES, "live_articles": None}, ensure_ascii=False),
        json.dumps({"pages": PAGES, "live_articles": [article()]}, indent=2, sort_keys=True),
        json.dumps({"pages": [entry | {"interval_minutes": 20} for entry in PAGES]}),
    ],
    ids=["pages alone", "not escaped", "sorted keys", "old intervals"],
)
def test_a_usual_list_is_read_the_quick_way(text):
    assert check_usual_list(text.encode()).as_dicts() == ordinary(text)


@pytest.mark.parametrize(
    "entry",
    [
        f'{{"url": "a", "url": "b", {CONTEXTS}}}',
        f'{{"url": "a", "url": "b\\u003a", {CONTEXTS}}}',
        f'{{"url": "a", "\\u0075rl": "b", {CONTEXTS}}}',
        f'{{"url": "a", {CONTEXTS}, {CONTEXTS}}}',
        f'{{"url": "a", {CONTEXTS}, "x": {"[" * 70}{"]" * 70}}}',
        f'{{"url": "\\ufeff", {CONTEXTS}}}',
        f'{{"url": "{"u" * 8_193}", {CONTEXTS}}}',
        f'{{"url": " https://last.example/", {CONTEXTS}}}',
    ],
    ids=lambda entry: entry[:40],
)
def test_a_fault_in_a_page_that_shares_its_contexts_is_not_missed(entry):
    assert check_usual_list(f'{{"pages": [{entry}, {LAST}]}}'.encode()) is None


@given(st.data())
def test_whatever_the_quick_way_takes_the_ordinary_way_takes_too(data):
    text = json.dumps({"pages": [page(f"u{n}") for n in range(3)], "live_articles": [article()]})
    splinters = ['"url": "x", ', '"topic": "x", ', "\\u003a", "\\ud800", '"', ":", " ", "1", ""]
    for _ in range(data.draw(st.integers(1, 2))):
        start = data.draw(st.sampled_from([n + 1 for n, c in enumerate(text) if c in '{"u']))
        end = start + data.draw(st.integers(0, 2))
        text = text[:start] + data.draw(st.sampled_from(splinters)) + text[end:]
    if checked := check_usual_list(text.encode()):
        assert checked.as_dicts() == ordinary(text)


def shared_with(checked):
    """For each page, the index of the first page that has the very same ContextSet."""
    return [checked.context_sets.index(each) for each in checked.context_sets]


def test_both_ways_give_pages_with_the_same_contexts_one_set():
    respelt = '{"url": "c", "contexts": [{"topic":"food","surface_id":"US"}]}'
    text = f'{{"pages": [{LAST}, {json.dumps(page("b", "GB/food"))}, {respelt}]}}'
    assert shared_with(check_usual_list(text.encode())) == [0, 1, 0]
    assert shared_with(check_list(strict_json.parse(text))) == [0, 1, 0]


NAMES = st.sampled_from(["US", "GB", "a:b", "é😀", ' "quoted" \\'])
VALID_PAGES = st.fixed_dictionaries(
    {
        "url": st.text("ab:/é😀\x1f", min_size=1, max_size=6),
        "contexts": st.lists(
            st.fixed_dictionaries({"surface_id": NAMES, "topic": st.just("food")}),
            min_size=1,
            max_size=2,
        ),
    },
    optional={"interval_minutes": st.integers(1, 60)},
)
ODD_VALUES = st.sampled_from(
    [None, True, 1.5, "", " a", "\ufeff", "\ud800", "u" * 8_193, [], [{}], [[]], {}]
)


@given(
    entries=st.lists(VALID_PAGES, min_size=1, max_size=6),
    style=st.fixed_dictionaries({"sort_keys": st.booleans(), "indent": st.sampled_from([None, 2])}),
    data=st.data(),
)
def test_the_two_ways_accept_the_same_lists_and_give_the_same_pages(entries, style, data):
    if data.draw(st.booleans(), label="is damaged"):
        entry = data.draw(st.sampled_from(entries))
        fields = data.draw(st.sampled_from([entry, *entry["contexts"]]))
        key = data.draw(st.sampled_from(sorted(fields.keys() - {"interval_minutes"})))
        fields[key] = data.draw(ODD_VALUES)
    text = json.dumps({"pages": entries, "live_articles": [article()]}, **style)
    quick = check_usual_list(text.encode())
    try:
        plain = check_list(strict_json.parse(text))
    except MessageValidationError:
        assert quick is None
    else:
        assert (quick.as_dicts(), shared_with(quick)) == (plain.as_dicts(), shared_with(plain))


def test_a_byte_that_is_not_utf_8_is_missed_nowhere():
    data = json.dumps({"pages": [page("a"), page("b")], "live_articles": [article()]}).encode()
    for place in range(len(data) + 1):
        assert check_usual_list(data[:place] + b"\xfc" + data[place:]) is None
