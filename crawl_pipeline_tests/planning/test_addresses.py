import subprocess
import sys
from itertools import product

import pytest
from ada_url import URL
from hypothesis import given
from hypothesis import strategies as st

from crawl_pipeline.planning.addresses import (
    address_of,
    count_by_site,
    host_of,
    near_matches,
    site_of,
)


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("https://fußball.example/", "xn--fuball-cta.example"),
        ("https://fu%C3%9Fball.example/", "xn--fuball-cta.example"),
        ("https://XN--FUBALL-CTA.example/", "xn--fuball-cta.example"),
        ("https://fussball.example/", "fussball.example"),
        ("https://0x7f.1/", "127.0.0.1"),
        ("https://[::0:1]:8080/", "[::1]"),
        ("https://example.com.evil.example/", "example.com.evil.example"),
        ("https://example.com@evil.example/", "evil.example"),
        *[
            (url, "example.com")
            for url in (
                "https://ex%61mple.com",
                "https://example%2Ecom./",
                "HTTPS://\uff25xample\u3002com/",
                "https://exa\u00admple.com/",
                "https://exa\u200dmple.com/",
                "\u200bhttps://exa\tmple.com\n",
                "https://me:p@ss@example.com:no-port/",
                "https://example.com\\@evil.example/",
                "https:example.com",
                "https:\\\\example.com\\news",
                "https://https://example.com",
                "//example.com?a=b@c",
                "example.com:8080/news",
            )
        ],
    ],
)
def test_a_host_has_one_normal_form(url, host):
    assert host_of(url) == host


def test_www_is_no_other_site():
    assert site_of("https://WWW.example.com/a") == site_of("http://example.com") == "example.com"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("https://a.example/news", "http://www.a.example/news/#top"),
        ("https://a.example/news", "a.example/news?"),
        ("https://a.example/news", "https://me:secret@a.example/n%65ws\u200b"),
        ("https://a.example/caf%C3%A9", "https://a.example/café"),
        ("https://a.example/caf%c3%a9", "https://a.example/cafe\u0301"),
        ("https://a.example/a/b", "https://a.example/a/./b"),
        ("https://a.example/a/b", "https://a.example/../a/c/%2E%2e/b"),
        ("https://a.example", "https://a.example:443/"),
        ("https://a.example", "http://a.example:080"),
        ("https://a.example/?a=1&b=é", "https://a.example?b=%C3%A9&a=1"),
        ("https://a.example/?q=a+b", "https://a.example/?q=a%20b"),
    ],
)
def test_spellings_of_one_address_are_equal(one, other):
    assert address_of(one) == address_of(other)


def test_addresses_that_really_differ_stay_apart():
    rests = (
        "/a /A /a/b /a%2Fb /a//b :81/a /a?b /a%3Fb /a?b=1&c /a?b=1%26c /a?b=%2B /a?b=+ /%FF /%FE"
    )
    urls = [f"https://a.example{rest}" for rest in rests.split()] + ["https://m.a.example/a"]
    assert len(set(map(address_of, urls))) == len(urls)


@pytest.mark.parametrize("host", ["a.example", "www.www.a.example", "a..example", "0x1.1.de"])
def test_the_shortcut_for_plain_urls_agrees_with_the_library(host):
    for path in product(["", "/", "/.", "/..", "/a.", "/_A-1.html"], repeat=3):
        url = f"https://{host}{''.join(path)}"
        assert host_of(url) == URL(url).hostname
        assert address_of(url) == address_of(f"{url}#not-plain")


@given(st.lists(st.sampled_from(["https://", *"a:/\\@[]%.?#&=0é\ud800 \0"])).map("".join))
def test_any_text_has_an_address_that_starts_with_its_site(url):
    assert address_of(url).startswith(site_of(url))


def test_a_host_too_long_for_dns_is_not_encoded():
    host = "".join(map(chr, range(0x4E00, 0x4E00 + 2_000)))
    assert host_of(f"https://{host}.Example.com/") == f"{host}.example.com"


def test_another_spelling_is_the_nearest_match_even_on_a_large_site():
    listed = [f"https://a.example/{n}" for n in range(20_100)]
    assert near_matches("http://www.a.example/20050/", listed)[0] == "https://a.example/20050"


@pytest.mark.parametrize(
    ("asked", "same_path"),
    [("", "?ref=menu"), ("?ref=menu", ""), ("/?a=1", "/?ref=a-long-name-of-a-menu")],
)
def test_the_same_path_is_a_nearer_match_than_a_similar_one(asked, same_path):
    listed = [f"https://example.com/{path}" for path in (f"cultures{asked}", f"culture{same_path}")]
    assert near_matches(f"https://example.com/culture{asked}", listed) == listed[::-1]


def test_a_tick_of_plain_urls_does_not_load_the_url_library(rules):
    rules('[[rule]]\nname = "slow"\ntopics = ["news"]\nrefresh_minutes = 60')
    code = """import sys, crawl_pipeline
page = {"url": "https://www.a.example/news", "contexts": [{"surface_id": "US", "topic": "news"}]}
print(crawl_pipeline.run_tick({"pages": [page]}).pages, "ada_url" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1 False\n"


def test_urls_are_counted_by_site_and_never_by_a_piece_of_a_password():
    urls = ["https://www.a.example/x", "http://A.example", "https://me:p@ss/word@a.example/x"]
    assert count_by_site([*urls, "https://b.example/@me"]) == {"a.example": 3, "b.example": 1}


@pytest.mark.parametrize(
    "host", ["www.a.example", "www.com", "www.www.a.example", "A.example", "a.example.", "1.2.3.4"]
)
def test_counting_finds_the_same_site_as_parsing(host):
    url = f"https://{host}/news"
    assert count_by_site([url]) == {site_of(url): 1}
