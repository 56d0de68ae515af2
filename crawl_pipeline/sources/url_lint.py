"""Warnings about a single URL."""

import re
from collections.abc import Iterator
from unicodedata import category
from urllib.parse import parse_qsl, unquote

from crawl_pipeline.contracts.keys import JS_WHITESPACE
from crawl_pipeline.planning.addresses import is_normal, is_valid_host, parts_of
from crawl_pipeline.support.wording import has_password, printable, quoted

_TRACKING_PARAMETERS = {"dclid", "fbclid", "gclid", "igshid", "mc_cid", "mc_eid", "msclkid"}
# These filler characters and variation selectors are invisible, though Python calls them printable.
_BLANK_LETTERS = re.compile("[\u034f\u115f\u1160\u2800\u3164\ufe00-\ufe0f\uffa0]")


def url_faults(url: str) -> Iterator[tuple[str, str]]:
    """Yield the kind of each fault, and its message."""
    if is_normal(url):
        return
    bare = url.strip(JS_WHITESPACE)
    if bare != url:
        yield "spaces", "has spaces round it, which are sent as they are"
    if has_password(bare):
        yield "password", "holds a password, which every reader of the list or the queue can see"
    if fault := _malformation(bare):
        yield fault
    if entity := re.search(r"&(amp|#0*38|#x0*26)(;|%3B)", bare, re.IGNORECASE):
        yield "html_escape", f'has {quoted(entity[0])}, as copied from HTML, where "&" is meant'
    names = (name.lower() for name, _ in parse_qsl(parts_of(bare)["query"], keep_blank_values=True))
    if tracking := [n for n in names if n.startswith("utm_") or n in _TRACKING_PARAMETERS]:
        yield "tracking", f"has tracking parameters: {printable(', '.join(tracking))}"


def _malformation(url: str) -> tuple[str, str] | None:
    """Report only the likeliest cause, since one mistake also breaks the parts after it."""
    parts = parts_of(url)
    if invisible := next(filter(_is_invisible, unquote(url)), None):
        return "invisible", f"has the invisible character U+{ord(invisible):04X}"
    if re.match(r"(https?:?/+){2}", url, re.IGNORECASE):
        return "doubled_scheme", "has its scheme twice"
    # A second URL after "=" is the value of a parameter, which is normal.
    if re.search(r"[^=]https?://|[\s,;|]www\.", url, re.IGNORECASE):
        return "two_urls", "looks like two URLs in one"
    if re.search(r"\s", url):
        return "spaces", "has a space inside"
    if parts["scheme"].lower() not in ("http://", "https://") or not parts["host"]:
        return "not_http", "is not an http or https URL"
    if not is_valid_host(parts["host"]):
        return "bad_host", "is not an http or https URL: its host is not a valid name"
    if (port := parts["port"]) and not (
        re.fullmatch(r":[0-9]{1,5}", port) and 0 < int(port[1:]) < 2**16
    ):
        # Do not show the port. If a password contains a slash, its start is parsed as the port.
        return "bad_port", "has a port that is not a number from 1 to 65535"
    return None


def _is_invisible(character: str) -> bool:
    is_control = category(character) in ("Cc", "Cf") and character not in "\t\n\r"
    return is_control or bool(_BLANK_LETTERS.match(character))
