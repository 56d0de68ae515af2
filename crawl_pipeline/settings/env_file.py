"""Reading `.env`, and finding the lines that would silently drop a limit."""

import io
import os
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from dotenv.parser import parse_stream
from dotenv.variables import Variable, parse_variables

from crawl_pipeline.settings.fields import Fault
from crawl_pipeline.settings.names import LIMITS, limit_named_in, meant_name, mistyped_limit
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.text_file import UnreadableFileError, decode, read_bytes
from crawl_pipeline.support.wording import quoted

_MAX_BYTES = 1_000_000
# Only what looks like a variable's name is shown, since a line may be part of a secret.
_SHOWN_NAME = re.compile(r"(?:export )?([A-Z]{3,}(?:_[A-Z0-9]+)*)[ :=][^=\n]")
_SYNTAX = "must be NAME=value, with quotes closed, in UTF-8"


class _Line(NamedTuple):
    number: int
    text: str
    # None if dotenv cannot parse the line.
    name: str | None
    # As typed, with any ${VARIABLE}. None if the line has no equals sign.
    value: str | None


class _Slip(NamedTuple):
    limit: str
    # What is wrong, in words that follow "line 3".
    text: str


def read_env_file(path: Path) -> dict[str, str | Fault]:
    """Return the variables. A limit with a slip has a Fault in place of its value.

    That fault is not raised here, because it must not stop a command such as `pause`.
    """
    try:
        text = decode(read_bytes(path, _MAX_BYTES))
    except UnreadableFileError as error:
        raise SettingsError(f"{path}: {error}") from None
    values: dict[str, str] = {}
    known = ChainMap(values, os.environ)
    earlier: dict[str, _Line] = {}
    faults: dict[str, Fault] = {}
    for line in _lines(text, path):
        if slip := _slip_in_name(line) or _slip_in_value(line, earlier, known):
            faults[slip.limit] = Fault(f"{path}: line {line.number} {slip.text}", (slip.limit,))
        elif line.name and ":" in line.name:
            # NAME:value counts as a mistyped name. The rest is dropped, as it may be a secret.
            values[line.name.partition(":")[0] + ":"] = "ignored"
        elif line.name:
            parts = parse_variables(line.value or "")
            values[line.name] = "".join(part.resolve(known) for part in parts)
            if line.value:
                earlier[line.name] = line
    return values | faults


def _lines(text: str, path: Path) -> Iterator[_Line]:
    """Yield each line but the comments. dotenv skips what it cannot parse, and we refuse it."""
    for binding in parse_stream(io.StringIO(text, newline=None)):
        original = binding.original.string
        statement = original.lstrip()
        number = binding.original.line + original.removesuffix(statement).count("\n")
        line = _Line(number, statement.rstrip(), binding.key, binding.value)
        # An unclosed quote may run on over other settings, and then no command can trust the file.
        is_only_a_limit = binding.error and "\n" not in line.text and _slip_in_name(line)
        if "\0" in original or (binding.error and not is_only_a_limit):
            shown = _SHOWN_NAME.match(statement)
            name = f" ({shown[1]})" if shown else ""
            raise SettingsError(f"{path}: line {number}{name} {_SYNTAX}")
        if binding.key or binding.error:
            yield line


def _slip_in_name(line: _Line) -> _Slip | None:
    if line.name is None or line.value is None or ":" in line.name:
        limit = limit_named_in(line.text.partition("=")[0].removeprefix("export "))
        return _Slip(limit, f"({limit}) {_SYNTAX}") if limit else None
    limit = meant_name(line.name, LIMITS)
    if limit and line.name != limit and line.value.strip():
        return _Slip(limit, f"has {mistyped_limit(line.name, limit)}")
    return None


def _slip_in_value(
    line: _Line, earlier: Mapping[str, _Line], known: Mapping[str, str]
) -> _Slip | None:
    name, value = line.name, line.value or ""
    for limit in sorted(LIMITS):
        if f"{limit}=" in value:
            return _Slip(limit, f"has {limit} inside a value. Put it on a line of its own.")
    if name not in LIMITS:
        return None
    if name in earlier and earlier[name].value != value:
        first = earlier[name].number
        return _Slip(name, f"gives {name} another value than line {first}. Keep only one of them.")
    for part in parse_variables(value):
        # ${VARIABLE:-} says that the limit is optional.
        if isinstance(part, Variable) and part.default != "" and not part.resolve(known).strip():
            source = quoted(part.name)
            return _Slip(name, f"takes {name} from {source}, which is not set. Set it first.")
    return None
