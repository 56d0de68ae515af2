"""Comparing URLs. Nothing here changes a URL that is sent or hashed."""

import difflib
import re
from collections.abc import Sequence
from contextlib import suppress

from crawl_pipeline.contracts.keys import JS_WHITESPACE

_MAX_NEAR_MATCHES = 5
_MAX_COMPARED = 20_000

# Several times faster than urlsplit(), and it takes any text.
_URL = re.compile(
    r"(?:[A-Za-z][A-Za-z0-9+.-]*://)?(?:[^/?#]*@)?(?P<host>\[[^\]/]*\]|[^/?#:]*)"
    r"(?P<path>[^?#]*)(?P<query>[^#]*)"
)


def host_of(url: str) -> str:
    return normal_host(_parts(url)["host"])


def normal_host(host: str) -> str:
    host = host.lower().rstrip(".")
    if not host.isascii():
        with suppress(UnicodeError):
            return host.encode("idna").decode()
    return host


def address_of(url: str) -> str:
    """Return what is left without the scheme, www., a trailing slash and the fragment."""
    parts = _parts(url)
    host = normal_host(parts["host"]).removeprefix("www.")
    return host + parts["path"].rstrip("/") + parts["query"]


def near_matches(url: str, listed: Sequence[str]) -> list[str]:
    host = host_of(url).removeprefix("www.")
    on_host = [other for other in listed if host_of(other).removeprefix("www.") == host]
    by_address: dict[str, list[str]] = {}
    for other in (on_host or listed)[:_MAX_COMPARED]:
        by_address.setdefault(address_of(other)[:200], []).append(other)
    cutoff = 0 if on_host else 0.8
    close = difflib.get_close_matches(address_of(url)[:200], by_address, _MAX_NEAR_MATCHES, cutoff)
    return [match for address in close for match in by_address[address]][:_MAX_NEAR_MATCHES]


def _parts(url: str) -> re.Match[str]:
    match = _URL.match(url.strip(JS_WHITESPACE))
    assert match is not None, "every group may be empty"
    return match
