"""Comparing URLs, by the normal form of the WHATWG URL standard.

Nothing here changes a URL that is sent or hashed. The host and the path are normalised separately,
so that a URL with a fault elsewhere, such as a bad port, still matches a block.
"""

import difflib
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate
from unicodedata import normalize
from urllib.parse import unquote

from crawl_pipeline.contracts.keys import JS_WHITESPACE
from crawl_pipeline.support.wording import masked

_MAX_NEAR_MATCHES = 5
_MAX_COMPARED = 20_000
# DNS allows no longer host. Longer ones are not parsed, because Punycode takes quadratic time.
_MAX_HOST_CHARACTERS = 254

# Nearly every URL is in normal form as it stands, and this is twenty times faster than the parser.
_NORMAL_HOST = re.compile(r"https?://([a-z0-9.-]*\.[a-z]+)(?![^/?#])")
_PLAIN_SITE = re.compile(r"https?://(?:www\.)?+((?:[a-z0-9-]++\.)++[a-z]++)/")
_NORMAL_URL = re.compile(r"https?://([a-z0-9.-]*\.[a-z]+)((?:/[\w-][\w.-]*+)*+)/*", re.ASCII)
# Splits a URL into its parts. It matches any text, however malformed.
_PARTS = re.compile(
    r"(?P<scheme>(?:[^/\\?#@.:]*:[/\\]{2,}|https?:[/\\]*|//)*+)(?P<user>[^/\\?#]*@)?"
    r"(?P<host>\[[^\]/]*\]|[^/\\?#:]*)(?P<port>[^/\\?#]*)(?P<path>[^?#]*)\??(?P<query>[^#]*)",
    re.IGNORECASE,
)
_BARE_HOST = re.compile(r"[\w-]+(\.[\w-]+)*")
# These stay escaped, because unescaping them would change the meaning of the URL.
_DELIMITERS = str.maketrans({character: f"%{ord(character):X}" for character in "%/?&="})


def host_of(url: str) -> str:
    if normal := _NORMAL_HOST.match(url):
        return normal[1]
    return _normal_host(parts_of(url)["host"])


def site_of(url: str) -> str:
    """Return the host without www."""
    return host_of(url).removeprefix("www.")


def count_by_site(urls: Sequence[str]) -> Counter[str]:
    """Count URLs by site. They are masked first, so that no part of a password counts as a host."""
    return Counter(
        [plain[1] if (plain := _PLAIN_SITE.match(url)) else site_of(masked(url)) for url in urls]
    )


def bare_host(name: str) -> str | None:
    """Return the normal form of a name that is a host and nothing more."""
    if re.search(r"[/\\?#@:]", name):
        return None
    return host if _BARE_HOST.fullmatch(host := _normal_host(name.strip())) else None


def is_valid_host(host: str) -> bool:
    return (parsed := _parsed_host(host)).startswith("[") or bool(_BARE_HOST.fullmatch(parsed))


def domains_of(host: str) -> list[str]:
    """Return the host, and each domain that it is under."""
    labels = host.rsplit(".", _MAX_HOST_CHARACTERS // 2)
    return [".".join(labels[start:]) for start in range(len(labels))]


def address_of(url: str) -> str:
    """Return the normal form without scheme, login, www., trailing slash or fragment."""
    if normal := _NORMAL_URL.fullmatch(url):
        return normal[1].removeprefix("www.") + normal[2]
    from ada_url import URL

    parts = parts_of(url)
    # The scheme is ignored, so the default ports of http and https are too.
    port = re.sub(r"^:0*(80|443)?$|(?<=^:)0+", "", parts["port"])
    path = URL(f"https://host{parts['path'].encode(errors='replace').decode()}?").pathname
    path = "/".join(map(_unescaped, path.split("/"))).rstrip("/")
    pairs = (pair.partition("=") for pair in parts["query"].replace("+", " ").split("&") if pair)
    query = "&".join(sorted(f"{_unescaped(name)}={_unescaped(value)}" for name, _, value in pairs))
    address = site_of(url) + port + path
    return f"{address}?{query}" if query else address


def addresses_covering(url: str) -> list[str]:
    """Return the URL's address, and each address with a final /* that covers it."""
    address = address_of(url)
    segments = address.partition("?")[0].split("/")
    return [address, *(f"{path}/*" for path in accumulate(segments, "{}/{}".format))]


def is_normal(url: str) -> bool:
    """Test quickly for a plain, well-formed URL. False means that it needs a closer look."""
    normal = _NORMAL_URL.fullmatch(url)
    return bool(
        normal and len(normal[1]) < _MAX_HOST_CHARACTERS and _BARE_HOST.fullmatch(normal[1])
    )


def parts_of(url: str) -> re.Match[str]:
    # Browsers and fetchers drop tabs and line ends anywhere in a URL.
    match = _PARTS.match(re.sub(r"[\t\n\r]", "", url.strip(JS_WHITESPACE)))
    assert match is not None, "every group may be empty"
    return match


def near_matches(url: str, listed: Sequence[str]) -> list[str]:
    """Return the closest listed URLs: the same address, then the same path, then similar ones."""
    site, address = site_of(url), address_of(url)
    on_site = [other for other in listed if site_of(other) == site]
    path = address.partition("?")[0]
    same = [other for other in on_site if address_of(other).partition("?")[0] == path]
    same.sort(key=lambda other: address_of(other) != address)
    by_address: dict[str, list[str]] = {}
    for other in (on_site or listed)[:_MAX_COMPARED]:
        by_address.setdefault(address_of(other)[:200], []).append(other)
    cutoff = 0 if on_site else 0.8
    close = difflib.get_close_matches(address[:200], by_address, _MAX_NEAR_MATCHES, cutoff)
    matches = same + [match for near in close for match in by_address[near]]
    return list(dict.fromkeys(matches))[:_MAX_NEAR_MATCHES]


def _normal_host(host: str) -> str:
    return _parsed_host(host) or _visible(unquote(host)).lower().rstrip(".")


@lru_cache(maxsize=1_024)
def _parsed_host(host: str) -> str:
    """Return an empty string for a host that the URL standard rejects."""
    from ada_url import URL

    if len(unquote(host)) <= _MAX_HOST_CHARACTERS:
        with suppress(ValueError):
            return URL(f"https://{host}/").hostname.rstrip(".")
    return ""


def _unescaped(text: str) -> str:
    decoded = unquote(text, errors="backslashreplace")
    return normalize("NFC", _visible(decoded)).translate(_DELIMITERS)


def _visible(text: str) -> str:
    return text if text.isprintable() else "".join(filter(str.isprintable, text))
