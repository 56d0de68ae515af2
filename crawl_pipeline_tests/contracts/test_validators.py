import copy
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawl_pipeline import (
    MessageValidationError,
    validate_crawl_article_discovery_message,
    validate_crawl_article_message,
    validate_live_article,
    validate_publisher_list,
)
from crawl_pipeline_tests.support.samples import article, page, pages

JOB = {"url": "u", "source_url": "s", "crawl_id": "c", "enqueued_at": "2026-01-31T08:15:00.123Z"}
VALID = [
    (validate_crawl_article_discovery_message, page(" https://a.example/ ", "US/a", "GB/b")),
    (validate_live_article, article(authors=[], publisher=" ", status="NEW", language="xx")),
    (validate_crawl_article_message, JOB),
    (validate_crawl_article_message, JOB | article() | {"article_refresh_minutes": 0.5}),
    (validate_crawl_article_message, JOB | {"refresh_interval_minutes": 15}),
    (validate_publisher_list, {"pages": pages(3), "live_articles": [article()]}),
]
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=5,
)


def places(value, path=""):
    """Yield (container, key, path) for everything in a JSON value."""
    for key, child in list(value.items() if isinstance(value, dict) else enumerate(value)):
        here = f"{path}[{key}]" if isinstance(key, int) else f"{path}.{key}".lstrip(".")
        yield value, key, here
        if isinstance(child, dict | list):
            yield from places(child, here)


@pytest.mark.parametrize(("validate", "value"), VALID)
def test_a_valid_value_comes_back_unchanged_and_without_unknown_fields(validate, value):
    extended = copy.deepcopy(value)
    for container, _, _ in places(extended):
        if isinstance(container, dict):
            container["interval_minutes"] = {"anything": None}
    assert validate(value) == validate(extended) == value


@pytest.mark.parametrize(("validate", "value"), VALID)
def test_a_wrong_type_anywhere_is_named_by_its_whole_path(validate, value):
    value = copy.deepcopy(value)
    for container, key, path in places(value):
        original = container[key]
        container[key] = "yes" if isinstance(original, bool) else True
        with pytest.raises(MessageValidationError, match=rf"^{re.escape(path)}: must be"):
            validate(value)
        container[key] = original


@pytest.mark.slow
@pytest.mark.parametrize(("validate", "value"), VALID)
@given(data=st.data())
def test_any_damage_is_refused_or_gives_a_valid_result(validate, value, data):
    value = copy.deepcopy(value)
    container, key, _ = data.draw(st.sampled_from(list(places(value))))
    container[key] = data.draw(any_json)
    try:
        result = validate(value)
    except MessageValidationError:
        return
    assert validate(json.loads(json.dumps(result, allow_nan=False))) == result


@given(
    url=any_json | st.text(" \ufeff\x1f/aé\ud800"), contexts=any_json | st.just(page()["contexts"])
)
def test_a_list_judges_a_page_as_the_page_validator_does(url, contexts):
    entry = {"url": url, "contexts": contexts}
    try:
        expected = validate_crawl_article_discovery_message(entry)
    except MessageValidationError:
        with pytest.raises(MessageValidationError, match=r"pages\[1\]"):
            validate_publisher_list({"pages": [page(), entry]})
    else:
        assert validate_publisher_list({"pages": [page(), entry]})["pages"][1] == expected


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (None, "message: must be an object, not null"),
        ({"contexts": page()["contexts"]}, "url: is missing"),
        (page("\ufeff\u00a0"), "url: must not be blank"),
        (page("a\ud800"), "url: cannot be sent as UTF-8"),
        ({"url": "u", "contexts": []}, "contexts: must have at least one"),
    ],
)
def test_a_bad_page_is_explained(value, message):
    with pytest.raises(MessageValidationError, match=message):
        validate_crawl_article_discovery_message(value)


def test_what_only_python_calls_whitespace_is_not_blank():
    assert validate_crawl_article_discovery_message(page("\x1f"))["url"] == "\x1f"


@pytest.mark.parametrize("name", ["article_refresh_minutes", "refresh_interval_minutes"])
@pytest.mark.parametrize("minutes", [0, -1, True, "15", float("nan"), float("inf"), 10**400])
def test_refresh_minutes_is_a_finite_number_above_zero(name, minutes):
    with pytest.raises(MessageValidationError, match=name):
        validate_crawl_article_message(JOB | {name: minutes})


def test_a_null_option_counts_as_absent():
    nulls = dict.fromkeys(["article_refresh_minutes", "refresh_interval_minutes", "corpus_item"])
    assert validate_crawl_article_message(JOB | nulls) == JOB


def test_entries_that_share_a_marker_key_are_both_named():
    with pytest.raises(MessageValidationError, match=r"pages\[2\].url: repeats pages\[0\]"):
        validate_publisher_list({"pages": [page("a"), page("b"), page(" a\n")]})
    with pytest.raises(
        MessageValidationError, match=r"articles\[1\].url: repeats live_articles\[0"
    ):
        validate_publisher_list({"pages": [], "live_articles": [article(), article()]})


def test_problems_deep_in_a_long_list_keep_their_index():
    entries = [*pages(2_500), {"url": "b"}, pages(2)[1]]
    with pytest.raises(MessageValidationError) as raised:
        validate_publisher_list({"pages": entries})
    assert [p.path for p in raised.value.problems] == ["pages[2500].contexts", "pages[2501].url"]


def test_a_url_may_be_both_a_page_and_a_live_article():
    both = {"pages": [page("a")], "live_articles": [article("a")]}
    assert validate_publisher_list(both) == both


def test_pages_of_a_result_share_nothing():
    first, second = validate_publisher_list({"pages": pages(2)})["pages"]
    first["contexts"][0]["topic"] = "changed"
    assert second["contexts"][0]["topic"] == "news"
