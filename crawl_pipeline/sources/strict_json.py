"""JSON parsing that explains syntax errors, and refuses deep nesting and repeated keys."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from crawl_pipeline.contracts.checker import join
from crawl_pipeline.contracts.problems import MessageValidationError, Problem, validation_error
from crawl_pipeline.contracts.publisher_list import MAX_PROBLEMS
from crawl_pipeline.support.text_file import position
from crawl_pipeline.support.wording import printable, quoted

MAX_NESTING = 64

_ALL_BUT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_BRACES_AS_BRACKETS = bytes.maketrans(b"{}", b"[]")

_HINTS = (
    (("<<<<<<<", "=======", ">>>>>>>", "|||||||"), "this is a merge marker: finish the merge"),
    (("\0",), "the text is not UTF-8: save the file as UTF-8"),
    (("```", "~~~"), "this is a code fence: remove it"),
    (("//", "/*", "#"), "JSON allows no comments: remove this one"),
    (("'", "\u2018", "\u2019", "\u201c", "\u201d", "\u201e"), 'JSON needs straight quotes: "'),
)


def parse(text: str, parse_int: Callable[[str], float] = float) -> object:
    """Parse, or raise MessageValidationError. Do not mutate the result: objects are shared."""
    if not text or text.isspace():
        raise MessageValidationError("the file is empty")
    if _nests_too_deep(text):
        raise MessageValidationError(f"the nesting is deeper than the limit of {MAX_NESTING}")
    repeats: list[_RepeatsKeys] = []
    shared: dict[object, dict[str, Any]] = {}

    def build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        # A list repeats the same few contexts, and each is an object with two strings. Using one
        # dict for all the equal ones halves the memory.
        if len(pairs) == 2 and type(pairs[1][1]) is str and type(pairs[0][1]) is str:
            key = pairs[0], pairs[1]
            fields = shared.get(key) or shared.setdefault(key, dict(pairs))
        else:
            fields = dict(pairs)
        if len(fields) == len(pairs):
            return fields
        repeats.append(_RepeatsKeys(pairs))
        return repeats[-1]

    try:
        # Integers are parsed as floats by default. A tick uses none of the list's numbers, and
        # int() raises an error on one with over 4,300 digits.
        document = json.loads(text, object_pairs_hook=build_object, parse_int=parse_int)
    except json.JSONDecodeError as error:
        raise MessageValidationError(_explain(error)) from None
    if repeats:
        raise validation_error(list(islice(_repeated_keys(document, "", None), MAX_PROBLEMS)))
    return document


def _nests_too_deep(text: str) -> bool:
    """Check the depth before parsing, since the parser is recursive and could overflow the stack.

    This removes everything but the brackets that are outside strings. It uses only built-in string
    operations, because a loop over the characters would be too slow for a large list.
    """
    if "\\" in text:
        text = text.replace("\\\\", "").replace('\\"', "")
    structure = text.encode().translate(_BRACES_AS_BRACKETS, _ALL_BUT_STRUCTURE)
    brackets = re.sub(rb'"[^"]*"', b"", structure.replace(b'""', b""))
    for _ in range(MAX_NESTING):
        if b"[" * (MAX_NESTING + 1) in brackets:
            return True
        # Each pass removes the innermost level.
        brackets = brackets.replace(b"[]", b"")
    return b"[]" in brackets or b"[" * (MAX_NESTING + 1) in brackets


def _explain(error: json.JSONDecodeError) -> str:
    text, offset = error.doc, error.pos
    ahead = text[offset : offset + 80]
    behind = text[max(0, offset - 1_000) : offset].rstrip()
    hint = next((hint for starts, hint in _HINTS if ahead.startswith(starts)), "")
    # From 3.13 on, Python points at a trailing comma itself, and names it.
    if "trailing comma" in error.msg or (ahead.startswith(("]", "}")) and behind.endswith(",")):
        hint = "remove the trailing comma"
    elif not ahead or error.msg.startswith("Unterminated"):
        hint = "the file ends too soon: was it cut off?"
    elif not hint and not ahead[0].isprintable():
        hint = f"remove the invisible character {quoted(ahead[0])}"
    cause = error.msg.removesuffix(" at").removesuffix(" starting")
    return f"{position(text, offset)}: not valid JSON ({cause}){'; ' + hint if hint else ''}"


class _RepeatsKeys(dict[str, Any]):
    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.repeated = [key for key, n in Counter(key for key, _ in pairs).items() if n > 1]


def _repeated_keys(value: object, path: str, url: str | None) -> Iterator[Problem]:
    if isinstance(value, list):
        for index, element in enumerate(value):
            yield from _repeated_keys(element, f"{path}[{index}]", url)
    elif isinstance(value, dict):
        url = value["url"] if isinstance(value.get("url"), str) else url
        if isinstance(value, _RepeatsKeys):
            for key in value.repeated:
                message = f"the key {quoted(key)} is repeated, so one of its values would be lost"
                yield Problem(printable(path), message, url)
        for key, child in value.items():
            if isinstance(child, list | dict):
                yield from _repeated_keys(child, join(path, printable(key)), url)
