"""Reading `.env`, and finding the mistakes that would silently drop a limit or change the store."""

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
from crawl_pipeline.settings.groups import QueueSettings
from crawl_pipeline.settings.names import LIMITS, limit_named_in, meant_limit, mistyped_limit
from crawl_pipeline.settings.store import StoreSettings
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.text_file import UnreadableFileError, decode, read_bytes
from crawl_pipeline.support.wording import quoted

_MAX_BYTES = 1_000_000
# Only what looks like a variable's name is shown, since a line may be part of a secret.
_SHOWN_NAME = re.compile(r"(?:export )?([A-Z]{3,}(?:_[A-Z0-9]+)*)[ :=][^=\n]")
_SYNTAX = "must be NAME=value, with quotes closed, in UTF-8"
_STORE_AND_OWNER = (StoreSettings.names() | QueueSettings.names()) - {
    "GOOGLE_APPLICATION_CREDENTIALS"
}


class Reading(NamedTuple):
    """Nothing here is raised yet, because a mistake must not stop a command such as `pause`."""

    # A setting with a mistake has a Fault in place of its value.
    variables: dict[str, str | Fault]
    # An error message for each line that is not NAME=value, such as a shell's `source FILE`.
    unreadable_lines: list[str]


class _Line(NamedTuple):
    number: int
    text: str
    # None if dotenv cannot parse the line.
    name: str | None
    # As typed, with any ${VARIABLE}. None if the line has no equals sign.
    value: str | None


class _Mistake(NamedTuple):
    setting: str
    # What is wrong, in words that follow "line 3".
    text: str


def read_env_file(path: Path, overrides: Mapping[str, str]) -> Reading:
    """`overrides` are the variables that will win over the file's."""
    try:
        text = decode(read_bytes(path, _MAX_BYTES))
    except UnreadableFileError as error:
        raise SettingsError(f"{path}: {error}") from None
    values: dict[str, str] = {}
    known = ChainMap(values, os.environ)
    earlier: dict[str, _Line] = {}
    mistakes: list[tuple[_Line, _Mistake | None]] = []
    unreadable_lines = []
    for line in _lines(text, path):
        if mistake := _malformed_limit(line) or _mistake_in_value(line, earlier, known):
            mistakes.append((line, mistake))
        elif line.name is None:
            unreadable_lines.append(_syntax_error(line, path))
        elif ":" in line.name:
            # NAME:value counts as a mistyped name. The rest is dropped, as it may be a secret.
            values[line.name.partition(":")[0] + ":"] = "ignored"
        else:
            value = "".join(part.resolve(known) for part in parse_variables(line.value or ""))
            # Dagster copies this file into the environment. So an equal value there does not count
            # as an override.
            if line.name in _STORE_AND_OWNER and overrides.get(line.name) in (None, value.strip()):
                mistakes.append((line, _unset_variable(line, known)))
            values[line.name] = value
            if line.value:
                earlier[line.name] = line
    given = {name for name, value in values.items() if value.strip()} | overrides.keys()
    mistakes += [(line, _near_miss(line, given)) for line in earlier.values()]
    faults = {
        mistake.setting: Fault(f"{path}: line {line.number} {mistake.text}", (mistake.setting,))
        for line, mistake in mistakes
        if mistake
    }
    return Reading({**values, **faults}, unreadable_lines)


def _lines(text: str, path: Path) -> Iterator[_Line]:
    """Yield each line but the comments. dotenv would skip what it cannot parse, and we do not."""
    for binding in parse_stream(io.StringIO(text, newline=None)):
        original = binding.original.string
        statement = original.lstrip()
        number = binding.original.line + original.removesuffix(statement).count("\n")
        line = _Line(number, statement.rstrip(), binding.key, binding.value)
        # An unclosed quote may run on over other settings, and then no command can trust the file.
        # Nor can one if the broken line is itself about the store.
        has_value = re.search("[=:]", line.text)
        is_about_the_store = has_value and _shown_name(line) in StoreSettings.names()
        if "\0" in original or (binding.error and ("\n" in line.text or is_about_the_store)):
            raise SettingsError(_syntax_error(line, path))
        if binding.key or binding.error:
            yield line


def _shown_name(line: _Line) -> str | None:
    shown = _SHOWN_NAME.match(line.text)
    return shown[1] if shown else None


def _syntax_error(line: _Line, path: Path) -> str:
    name = f" ({shown})" if (shown := _shown_name(line)) else ""
    return f"{path}: line {line.number}{name} {_SYNTAX}"


def _malformed_limit(line: _Line) -> _Mistake | None:
    if line.name is not None and line.value is not None and ":" not in line.name:
        return None
    limit = limit_named_in(line.text.partition("=")[0].removeprefix("export "))
    return _Mistake(limit, f"({limit}) {_SYNTAX}") if limit else None


def _near_miss(line: _Line, given: set[str]) -> _Mistake | None:
    """A name that resembles a limit is an error only if that limit is not set."""
    if line.name in given and (limit := meant_limit(line.name)) and limit not in given:
        return _Mistake(limit, f"has {mistyped_limit(line.name, limit)}")
    return None


def _mistake_in_value(
    line: _Line, earlier: Mapping[str, _Line], known: Mapping[str, str]
) -> _Mistake | None:
    name, value = line.name, line.value or ""
    # A shell takes `export A=1 B=2` for two variables, and dotenv for one.
    for other in sorted(LIMITS | _STORE_AND_OWNER):
        if (f"{other}=" if other in LIMITS else f" {other}=") in value:
            return _Mistake(other, f"has {other} inside a value. Put it on a line of its own.")
    if name not in LIMITS:
        return None
    if name in earlier and earlier[name].value != value:
        first = earlier[name].number
        return _Mistake(name, f"gives {name} another value than line {first}. Keep only one.")
    return _unset_variable(line, known)


def _unset_variable(line: _Line, known: Mapping[str, str]) -> _Mistake | None:
    for part in parse_variables(line.value or ""):
        # ${VARIABLE:-} says that it is optional.
        if isinstance(part, Variable) and part.default != "" and not part.resolve(known).strip():
            name, source = line.name or "", quoted(part.name)
            return _Mistake(name, f"takes {name} from {source}, which is not set. Set it first.")
    return None
