"""The one reader of the environment and of `.env`."""

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, TypeVar

from dotenv.parser import parse_stream
from pydantic import ValidationError
from pydantic_settings import BaseSettings, DotEnvSettingsSource, EnvSettingsSource

from crawl_pipeline.settings.fields import ConflictError, Variables
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.text_file import UnreadableFileError, decode_with_encoding, read_bytes
from crawl_pipeline.support.wording import quoted

_MAX_ENV_FILE_BYTES = 1_000_000

Model = TypeVar("Model", bound=Variables)

_NAME = r"[A-Z]{3,}(?:_[A-Z0-9]+)*(?=[ :=][^=\n])"
# A value is not echoed if it is, or may by mistake be, a secret.
_NEVER_ECHOED = ("_URL", "REDIS_HOST", "_ENDPOINT")


class Fault(NamedTuple):
    """What is wrong with the settings, and which variables cause it."""

    message: str
    variables: tuple[str, ...]


def read_variables(*, env_file: bool = True) -> dict[str, str]:
    """Return the variables. The environment overrides `.env`, and an empty value is unset."""
    sources = [EnvSettingsSource(BaseSettings, case_sensitive=True)]
    path = Path(".env").absolute()
    if env_file and path.exists() and not path.is_dir():
        encoding = _check_env_file(path)
        sources.insert(0, DotEnvSettingsSource(BaseSettings, path, encoding, case_sensitive=True))
    return {k: v for source in sources for k, v in _without_blanks(source.env_vars).items()}


def _check_env_file(path: Path) -> str:
    """Raise a SettingsError if the file is malformed. Otherwise return its encoding."""
    try:
        text, encoding = decode_with_encoding(read_bytes(path, _MAX_ENV_FILE_BYTES))
    except UnreadableFileError as error:
        raise SettingsError(f"{path}: {error}") from None
    # dotenv skips what it cannot parse, and a dropped limit would send the whole list.
    for binding in parse_stream(io.StringIO(text, newline=None)):
        if binding.error or "\0" in binding.original.string:
            statement, line = binding.original
            # Only what looks like a variable's name is shown: the line may be part of a secret.
            blank, name = re.findall(rf"^(\s*)(?:export )?({_NAME})?", statement)[0]
            known = name and f" ({name})"
            line += blank.count("\n")
            raise SettingsError(
                f"{path}: line {line}{known} must be NAME=value, with quotes closed, in UTF-8"
            )
    return encoding


def load(model: type[Model], variables: Mapping[str, object] | None = None) -> Model:
    """Check `variables`, or else the environment, and name each bad one in a SettingsError."""
    outcome = _validate(
        model, read_variables() if variables is None else _without_blanks(variables)
    )
    if isinstance(outcome, list):
        raise SettingsError("\n".join(fault.message for fault in outcome))
    return outcome


def load_usable(model: type[Model], variables: Mapping[str, object]) -> tuple[Model, list[Fault]]:
    """Return the settings with a default in place of each bad value, and what is wrong."""
    given = _without_blanks(variables)
    if not isinstance(outcome := _validate(model, given), list):
        return outcome, []
    bad = {name for fault in outcome for name in fault.variables}
    usable, _ = load_usable(model, {name: given[name] for name in given.keys() - bad})
    return usable, outcome


def _validate(model: type[Model], values: dict[str, str]) -> Model | list[Fault]:
    """Pydantic's own error is never passed on, since it holds every value, secrets included."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        errors = error.errors(include_input=False)
    faults = []
    for each in errors:
        text = each["msg"].removeprefix("Value error, ").replace("Input should", "must")
        if isinstance(cause := each.get("ctx", {}).get("error"), ConflictError):
            faults.append(Fault(text, cause.variables))
        else:
            name = str(each["loc"][-1])
            shown = "" if name.endswith(_NEVER_ECHOED) else f"={quoted(values.get(name, ''))}"
            faults.append(Fault(f"{name}{shown}: {text.partition(', unable to')[0]}", (name,)))
    # Several groups may read one variable.
    return list(dict.fromkeys(faults))


def as_environment(settings: Variables) -> dict[str, str]:
    """Return the environment in which a child process, in any folder, gets these settings."""
    shell = {name: value for name, value in os.environ.items() if value.strip()}
    return {**os.environ, **read_variables(), **shell, **_absolute_paths(settings)}


def _absolute_paths(settings: Variables) -> dict[str, str]:
    paths: dict[str, str] = {}
    for name, value in settings:
        if isinstance(value, Variables):
            paths |= _absolute_paths(value)
        elif isinstance(value, Path):
            paths[name.upper()] = str(value)
    return paths


def _without_blanks(variables: Mapping[str, object]) -> dict[str, str]:
    stripped = {name: str(value).strip() for name, value in variables.items() if value is not None}
    return {name: value for name, value in stripped.items() if value}
