import codecs
import gc
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawl_pipeline import (
    MessageValidationError,
    load_publisher_list,
    run_tick,
    validate_publisher_list,
)
from crawl_pipeline.sources.list_file import MAX_FILE_BYTES
from crawl_pipeline_tests.support.samples import PROJECT_ROOT, article, page, pages, write_list

LIST = {
    "pages": [page("https://a.example/für"), page('https://b.example/["\\')],
    "live_articles": [],
}
TEXT = json.dumps(LIST, indent=2, ensure_ascii=False)
PAGE = json.dumps(page())


def load(content):
    Path("list.json").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_publisher_list("list.json")


def refusal(content):
    with pytest.raises(MessageValidationError) as raised:
        load(content)
    assert str(raised.value).startswith("list.json:")
    assert len(str(raised.value)) < 3_000
    return str(raised.value)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        codecs.BOM_UTF16_LE + TEXT.encode("utf-16-le"),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        json.dumps(LIST, sort_keys=True),
        json.dumps({"pages": LIST["pages"]}),
        json.dumps(LIST | {"live_articles": None}),
    ],
    ids=["bom", "utf-16-le", "utf-16-be", "crlf", "cr", "key order", "absent", "null"],
)
def test_a_file_reads_the_same_however_it_was_saved(content):
    assert load(content) == LIST


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "the file is empty"),
        ("\ufeff \n", "the file is empty"),
        (TEXT.encode("latin-1"), "line 4, column 34: byte 0xFC is not UTF-8"),
        (TEXT.encode("utf-16-le"), "not UTF-8"),
        (TEXT.encode("utf-32"), "not UTF-8"),
        (TEXT.encode("utf-16")[:-1], "is not UTF-16-LE; save the file as UTF-8"),
        (f'{{"pages": [{PAGE},\n]}}', "trailing comma"),
        (f'{{"pages": [{PAGE}],}}', "trailing comma"),
        ('{\r  // news\r"pages": []}', "line 2, column 3"),
        ('{\r\n\r\n/* news */"pages": []}', "line 3, column 1"),
        ('{"pages": [] # news\n}', "no comments"),
        (f"```json\n{TEXT}\n```", "code fence"),
        (f"{TEXT}\n```", "code fence"),
        (f'{{"pages": [\n<<<<<<< HEAD\n{PAGE}', "merge marker"),
        ("{“pages”: []}", "straight quotes"),
        ('{"pages":\u00a0[]}', 'invisible character "\\xa0"'),
        (TEXT[:40], "cut off"),
        (f"[{PAGE}]", 'an object with "pages", not an array'),
        ("{}", "pages: is missing"),
        ('{"Pages": []}', 'pages: is missing; it must be an array (is "Pages" meant to be it?)'),
        ('{"pages": []}', "no pages and no live articles"),
        (f'{{"pages": [{PAGE}], "pages": []}}', 'the key "pages" is repeated'),
        (f'{{"pages": [{PAGE[:-1]}, "url": "b"}}]}}', 'pages[0]: the key "url" is repeated'),
        (
            '{"pages": [{"contexts": [{"topic": "a", "topic": "a"}]}]}',
            'contexts[0]: the key "topic"',
        ),
        (json.dumps({"pages": [page("a\udc00")]}), "pages[0].url: cannot be sent as UTF-8"),
        ("[" * 1_000_000, "nesting is deeper than the limit of 64"),
        ("[[]," * 100_000, "nesting"),
        (json.dumps({"pages": [page(), page("u" * 8_193)]}), "pages[1].url: has 8,193 characters"),
        (json.dumps({"pages": [page("u", "s/" + "t" * 9_000_000)]}), "pages[0]: makes a job of"),
        (
            json.dumps({"pages": [], "live_articles": [article(excerpt="é" * 4_600_000)]}),
            "live_articles[0]: makes a job of 9,200,",
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_refused_with_its_cause(content, cause):
    assert cause in refusal(content)


def test_nesting_is_counted_exactly_and_not_inside_strings():
    def nested(depth):
        return f'{{"pages": [{PAGE}], "x": {"[" * (depth - 1)}"\\"{"[" * 99}"{"]" * (depth - 1)}}}'

    assert load(nested(64))["pages"] == [page()]
    assert "nesting" in refusal(nested(65))


def test_what_is_not_a_readable_file_is_named(tmp_path):
    with pytest.raises(MessageValidationError, match=r"gone\.json: no such file"):
        load_publisher_list("gone.json")
    with pytest.raises(MessageValidationError, match="cannot be read: Is a directory"):
        load_publisher_list(tmp_path)
    with pytest.raises(MessageValidationError, match="cannot be read: File name too long"):
        load_publisher_list("x" * 300)


def test_an_oversized_file_is_refused_unread(monkeypatch):
    with Path("huge.json").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    monkeypatch.setattr(Path, "open", None)
    with pytest.raises(MessageValidationError, match="larger than the limit"):
        load_publisher_list("huge.json")


def test_an_old_interval_is_ignored_whatever_it_holds_and_no_tick_mentions_it(caplog):
    entries = [json.dumps(p)[:-1] + f', "interval_minutes": {"9" * 5_000}}}' for p in pages(3)]
    assert load(f'{{"pages": [{",".join(entries)}]}}')["pages"] == pages(3)
    assert caplog.messages == []


def test_an_unknown_top_level_key_warns_with_a_guess(caplog):
    write_list([page()], liveArticles=[article()])
    load_publisher_list("publishers.json")
    assert 'liveArticles: unknown key, ignored (did you mean "live_articles"?)' in caplog.text


def test_no_public_function_touches_its_callers_garbage_collector(monkeypatch):
    monkeypatch.setattr(gc, "disable", None)
    assert validate_publisher_list(load(TEXT)) == LIST
    assert run_tick(LIST).pages == 2


def test_the_starter_list_loads():
    starter = load_publisher_list(PROJECT_ROOT / "publishers.json")
    assert len(starter["pages"]) == 40
    assert all(a["url"].startswith("https://example.com/") for a in starter["live_articles"])


@st.composite
def damaged_lists(draw):
    content = bytearray(json.dumps({"pages": pages(2), "live_articles": [article()]}).encode())
    splinters = st.sampled_from(
        [b'"', b"\\", b"\\ud800", b"[", b"}", b",", b"null", b"1e999", b"\0"]
    )
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(content)))
        content[start : start + draw(st.integers(0, 12))] = draw(splinters | st.binary(max_size=3))
    return bytes(content)


@given(st.sampled_from([b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE]), st.binary() | damaged_lists())
def test_no_bytes_raise_anything_but_a_validation_error(mark, content):
    try:
        outcome = load(mark + content)
    except MessageValidationError as error:
        outcome = str(error)
    assert json.dumps(outcome, ensure_ascii=False).encode()
