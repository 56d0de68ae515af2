"""A quick way to check a list that is plain UTF-8 and has only the usual keys.

Most of such a file is a few hundred sets of contexts, repeated. msgspec leaves them as text, and
the plain validators then see each set only once. Any other list, and any list with a fault, is
left to those validators, so every error message comes from them.
"""

import msgspec

from crawl_pipeline.contracts.keys import JS_WHITESPACE
from crawl_pipeline.contracts.publisher_list import (
    MAX_JOB_BYTES,
    MAX_URL_CHARACTERS,
    CheckedList,
    check_list,
)
from crawl_pipeline.sources import strict_json

# Contexts below this size fit in a job with any valid URL, so no job needs to be measured.
_SMALL_CONTEXTS_BYTES = MAX_JOB_BYTES // 10


class _Page(msgspec.Struct, gc=False, omit_defaults=True):
    url: str
    contexts: msgspec.Raw
    # Older lists have this key. It is ignored, but should not make them slower to read.
    interval_minutes: int | None = None


class _List(msgspec.Struct, omit_defaults=True):
    pages: list[_Page]
    live_articles: msgspec.Raw = msgspec.Raw(b"null")


def check_usual_list(data: bytes) -> CheckedList | None:
    """Return None if the list is unusual or invalid, and so needs the plain validators."""
    try:
        whole = msgspec.json.decode(data, type=_List)
        urls, contexts = [p.url for p in whole.pages], [bytes(p.contexts) for p in whole.pages]
        # Validate a short list that has one example page for each distinct text of contexts.
        examples = dict(zip(contexts, whole.pages, strict=True))
        short_list = msgspec.json.encode(_List(list(examples.values()), whole.live_articles))
        checked = check_list(strict_json.parse(short_list.decode()))
    except (ValueError, RecursionError):
        return None
    if not _are_valid_and_distinct(urls) or _may_have_dropped_a_key(whole, data):
        return None
    if any(len(example) > _SMALL_CONTEXTS_BYTES for example in examples):
        return None
    context_sets = dict(zip(examples, checked.context_sets, strict=True))
    return CheckedList(urls, [context_sets[each] for each in contexts], checked.live_articles)


def _are_valid_and_distinct(urls: list[str]) -> bool:
    trimmed = {url.strip(JS_WHITESPACE) for url in urls}
    is_short = max(map(len, urls), default=0) <= MAX_URL_CHARACTERS
    return is_short and "" not in trimmed and len(trimmed) == len(urls)


def _may_have_dropped_a_key(whole: _List, data: bytes) -> bool:
    """msgspec silently drops a key that is unknown or repeated.

    Each key is followed by a colon, so encoding the list again then gives fewer colons.
    """
    # A colon that the file writes as an escape is encoded as a real one, and would spoil the count.
    # Look for a backslash first, since most lists have none and that search is much quicker.
    if b"\\" in data and b"\\u003" in data:
        return True
    return msgspec.json.encode(whole).count(b":") != data.count(b":")
