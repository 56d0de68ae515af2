import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawl_pipeline.support.wording import did_you_mean, masked, printable, quoted

PASSWORDS = [
    "secret",
    "1234",
    "p@ss",
    "p@ss/word",
    "p@s.s/w?o#rd/",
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
        "https://a.example/?monkey=1&sort_key=date&author=me&keyword=x&token=",
        "redis://localhost:6379: denied to crawler@a.example",
        "https://a.example: denied to crawler@a.example",
        '{"url":"https://a.example:x","by":"desk@a.example"}',
    ],
)
def test_text_with_no_password_is_left_alone(text):
    assert masked(text) == text


PIECES = st.lists(st.sampled_from(["https://", "a", "?key=", *':@"\\/ ,\né'])).map("".join)


@given(st.lists(st.dictionaries(PIECES, PIECES, max_size=1)), st.sampled_from([None, 2]))
def test_masking_keeps_the_shape_of_json(value, indent):
    assert list(map(len, json.loads(masked(json.dumps(value, indent=indent))))) == [
        *map(len, value)
    ]


@pytest.mark.parametrize("name", ["api_key", "apiKey", "key", "access_token", "X-Amz-Signature"])
@pytest.mark.parametrize("secret", ["s3cret", "a.b/c+d==", "é\\x"])
@pytest.mark.parametrize("form", ["https://a.example/?{}", "https://a.example/?a=1&{}&b=2#c"])
def test_a_secret_parameter_is_masked_in_a_message_and_json(name, secret, form):
    url, safe = (form.format(f"{name}={value}") for value in (secret, "***"))
    message = 'Sent {0}, and "{0}" (in {0}).\n{0}\nDone'
    assert masked(message.format(url)) == masked(message.format(safe)) == message.format(safe)
    assert json.loads(masked(json.dumps([message.format(url)]))) == [message.format(safe)]


@pytest.mark.parametrize(
    ("word", "guesses"),
    [
        ("NEW_TAB_EN_UK", '"NEW_TAB_EN_US" or "NEW_TAB_EN_GB"'),
        ("new_tab_en_gb", '"NEW_TAB_EN_GB"'),
        ("NEWTAB_EN_US", '"NEW_TAB_EN_US"'),
        ("fooo", '"foot" or "food"'),
    ],
)
def test_all_names_that_are_equally_close_are_offered(word, guesses):
    known = ["NEW_TAB_EN_US", "NEW_TAB_EN_GB", "NEW_TAB_DE_DE", "food", "foot"]
    assert did_you_mean(word, known) == f" (did you mean {guesses}?)"
