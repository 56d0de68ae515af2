"""Comparing URLs. Nothing here changes a URL that is sent or hashed."""

import re
from contextlib import suppress

from crawl_pipeline.contracts.keys import JS_WHITESPACE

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


def _parts(url: str) -> re.Match[str]:
    match = _URL.match(url.strip(JS_WHITESPACE))
    assert match is not None, "every group may be empty"
    return match
