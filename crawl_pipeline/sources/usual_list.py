"""A quick way to check a list that is plain UTF-8 and has only the usual keys.

Most of such a file is a few hundred sets of contexts, repeated. msgspec leaves them as text, and
the ordinary parser and validator then see each set only once.
"""

import msgspec

from crawl_pipeline.contracts.publisher_list import (
    SMALL_CONTEXTS_CHARACTERS,
    CheckedList,
    are_valid_urls,
    check_list,
    has_repeats,
)
from crawl_pipeline.sources import strict_json


class _Page(msgspec.Struct, gc=False, omit_defaults=True):
    url: str
    contexts: msgspec.Raw
    interval_minutes: int | None = None


class _List(msgspec.Struct, omit_defaults=True):
    pages: list[_Page]
    live_articles: msgspec.Raw = msgspec.Raw(b"null")


def check_usual_list(data: bytes) -> CheckedList | None:
    """Return None if the list is unusual or invalid, and so needs the ordinary way."""
    try:
        whole = msgspec.json.decode(data, type=_List)
        urls, contexts = [p.url for p in whole.pages], [bytes(p.contexts) for p in whole.pages]
        examples = dict(zip(contexts, whole.pages, strict=True))
        short_list = msgspec.json.encode(_List(list(examples.values()), whole.live_articles))
        checked = check_list(strict_json.parse(short_list.decode()))
    except (ValueError, RecursionError):
        return None
    if not are_valid_urls(urls) or has_repeats(urls) or _has_dropped_a_key(whole, data):
        return None
    if any(len(example) > SMALL_CONTEXTS_CHARACTERS for example in examples):
        return None
    context_sets = dict(zip(examples, checked.context_sets, strict=True))
    return CheckedList(urls, [context_sets[each] for each in contexts], checked.live_articles)


def _has_dropped_a_key(whole: _List, data: bytes) -> bool:
    """msgspec drops an unknown or repeated key with its colon. An escaped colon could hide it."""
    # Most lists have no backslash, and one character is much quicker to look for.
    if b"\\" in data and b"\\u003" in data:
        return True
    return msgspec.json.encode(whole).count(b":") != data.count(b":")
