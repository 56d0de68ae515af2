"""Checks of JSON fields. They collect problems, so that one pass can report several."""

import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any

from crawl_pipeline.contracts.keys import JS_WHITESPACE
from crawl_pipeline.contracts.problems import Problem, validation_error
from crawl_pipeline.support.wording import closest, quoted

_MAX_KEYS_COMPARED = 50
_JSON_TYPES = (
    (type(None), "null"),
    (bool, "a boolean"),
    ((int, float), "a number"),
    (str, "a string"),
    (list, "an array"),
    (dict, "an object"),
)


def json_type(value: object) -> str:
    names = (name for kind, name in _JSON_TYPES if isinstance(value, kind))
    return next(names, f"a Python {type(value).__name__}")


def join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


class Checker:
    """Each method returns a field's value, or records a problem and returns a placeholder.

    It raises once it has `max_problems`, so by default the first problem raises.
    """

    def __init__(self, max_problems: int = 1) -> None:
        self.problems: list[Problem] = []
        # The URL of the entry being checked, which is shown with its problems.
        self.entry_url: str | None = None
        self._max_problems = max_problems

    def fail(self, path: str, message: str) -> None:
        self.problems.append(Problem(path, message, self.entry_url))
        if len(self.problems) >= self._max_problems:
            raise validation_error(self.problems)

    def mapping(self, value: object, path: str) -> dict[str, Any] | None:
        if isinstance(value, dict):
            return value
        self.fail(path or "message", f"must be an object, not {json_type(value)}")
        return None

    def child(self, fields: dict[str, Any], path: str, name: str) -> dict[str, Any] | None:
        value = fields.get(name)
        if isinstance(value, dict):
            return value
        self._bad_field(fields, path, name, "an object")
        return None

    def array(self, fields: dict[str, Any], path: str, name: str) -> list[Any]:
        value = fields.get(name)
        if isinstance(value, list):
            return value
        self._bad_field(fields, path, name, "an array")
        return []

    def mappings(
        self, fields: dict[str, Any], path: str, name: str
    ) -> Iterator[tuple[dict[str, Any], str]]:
        """Yield each object of an array, with its path."""
        for index, element in enumerate(self.array(fields, path, name)):
            element_path = f"{join(path, name)}[{index}]"
            if self.mapping(element, element_path) is not None:
                yield element, element_path

    def string(
        self, fields: dict[str, Any], path: str, name: str, *, may_be_blank: bool = False
    ) -> str:
        value = fields.get(name)
        if not isinstance(value, str):
            self._bad_field(fields, path, name, "a string")
        elif not may_be_blank and not value.strip(JS_WHITESPACE):
            self.fail(join(path, name), "must not be blank")
        elif not value.isascii() and not _encodes(value):
            self.fail(join(path, name), "cannot be sent as UTF-8: it has half a surrogate pair")
        else:
            return value
        return ""

    def boolean(self, fields: dict[str, Any], path: str, name: str) -> bool:
        value = fields.get(name)
        if isinstance(value, bool):
            return value
        self._bad_field(fields, path, name, "true or false")
        return False

    def positive_number(self, fields: dict[str, Any], path: str, name: str) -> float:
        value = fields.get(name)
        if isinstance(value, bool) or not isinstance(value, int | float):
            self._bad_field(fields, path, name, "a number")
        elif not 0 < value <= sys.float_info.max:
            self.fail(join(path, name), "must be a finite number above zero")
        else:
            return value
        return 0

    def _bad_field(self, fields: dict[str, Any], path: str, name: str, expected: str) -> None:
        if name in fields:
            message = f"must be {expected}, not {json_type(fields[name])}"
        else:
            typo = closest(name, map(str, islice(fields, _MAX_KEYS_COMPARED)), cutoff=0.8)
            hint = f" (is {quoted(typo)} meant to be it?)" if typo else ""
            message = f"is missing; it must be {expected}{hint}"
        self.fail(join(path, name), message)


def _encodes(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
