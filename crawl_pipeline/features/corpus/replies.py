"""Parsing a reply of the Corpus API: its sections, its error message, and its Retry-After."""

import json
import math
import re
import time
from collections.abc import Iterable
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from crawl_pipeline.support.errors import ServiceError
from crawl_pipeline.support.wording import MASK, printable

# Matches a JWT, even a truncated one, and any other bearer token.
_TOKEN = re.compile(r"eyJ[\w.-]{8,}|(?<=Bearer )[\w.~+/=-]{16,}")
_MARKUP = re.compile(r"<[^<>]*>")


def sections_in(body: bytes, secrets: Iterable[str]) -> list[Any]:
    try:
        reply = json.loads(body)
        if reply.get("errors"):
            raise ServiceError(f"its reply has errors: {cause_in(body, secrets)}")
        sections = reply["data"]["getSectionsWithSectionItems"]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        sections = None
    if not isinstance(sections, list):
        raise ServiceError("its reply is not JSON with a list of sections")
    return sections


def cause_in(body: bytes, secrets: Iterable[str]) -> str:
    """Return GraphQL's messages, or else the body's text, as one short line."""
    try:
        text = "; ".join(dict.fromkeys(error["message"] for error in json.loads(body)["errors"]))
    except (ValueError, LookupError, TypeError, RecursionError):
        text = body.decode(errors="replace")
    # Mask secrets before truncating, which could leave half a secret that no longer matches.
    for secret in secrets:
        text = text.replace(secret, MASK)
    text = _TOKEN.sub(MASK, text)
    if text.lstrip().startswith("<"):
        text = _MARKUP.sub(" ", text)
    return printable(" ".join(text.split()), limit=300).rstrip(".")


def seconds_to_wait(retry_after: str) -> int:
    """Read a Retry-After header, in seconds or as a date. Return 0 if it is invalid."""
    try:
        date = parsedate_tz(retry_after)
        return max(0, math.ceil(mktime_tz(date) - time.time() if date else float(retry_after)))
    except (ValueError, OverflowError):
        return 0
