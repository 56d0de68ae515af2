import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawl_pipeline.support.wording import masked, printable, quoted

PASSWORDS = [
    "secret",
    "1234",
    "p@ss",
    "a:b",
    "a/b#c?d",
    "/ab+c=",
    "two words",
    'a"b',
    "a\\",
    "é%40",
]


@pytest.mark.parametrize("password", PASSWORDS)
@pytest.mark.parametrize("user", ["me", "", "me@mail.example"])
def test_a_password_is_masked_in_a_url_a_message_and_json(user, password):
    url, safe = (f"https://{user}:{word}@a.example/@news" for word in (password, "***"))
    assert quoted(url) == f'"{safe}"'
    assert masked(f"{url} is a twin of {url}.") == f"{safe} is a twin of {safe}."
    assert json.loads(masked(json.dumps({url: [url]}))) == {safe: [safe]}


@pytest.mark.parametrize("start", ["", "//", " HTTP:\\\\", "https://https://"])
def test_a_password_is_masked_whatever_the_scheme(start):
    assert printable(f"{start}me:secret@a.example") == f"{start}me:***@a.example"


def test_a_password_is_masked_before_the_text_is_cut():
    assert printable(f"https://me:{'s' * 9_000}@a.example") == "https://me:***@a.example"


@pytest.mark.parametrize(
    "text",
    [
        "https://a.example/@news",
        "https://a.example:8443/@news",
        "https://a.example?to=a:b@c.example",
        "https://[::1]/@news",
        "https://me@a.example:8443",
        "mailto:desk@a.example",
        "redis://localhost:6379: denied to crawler@a.example",
        "https://a.example: denied to crawler@a.example",
        '{"url":"https://a.example:x","by":"desk@a.example"}',
    ],
)
def test_text_with_no_password_is_left_alone(text):
    assert masked(text) == text


PIECES = st.lists(st.sampled_from(["https://", "a", *':@"\\/ ,\n'])).map("".join)


@given(st.lists(st.dictionaries(PIECES, PIECES, max_size=1)), st.sampled_from([None, 2]))
def test_masking_keeps_the_shape_of_json(value, indent):
    assert list(map(len, json.loads(masked(json.dumps(value, indent=indent))))) == [
        *map(len, value)
    ]
