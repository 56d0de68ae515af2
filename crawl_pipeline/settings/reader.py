"""The one reader of the environment and of `.env`."""

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from dotenv.parser import parse_stream
from pydantic import (
    ValidationError,
)
from pydantic_settings import BaseSettings, DotEnvSettingsSource, EnvSettingsSource

from crawl_pipeline.settings.fields import Variables
from crawl_pipeline.settings.groups import Settings
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.text_file import UnreadableFileError, decode_with_encoding, read_bytes
from crawl_pipeline.support.wording import quoted

_MAX_ENV_FILE_BYTES = 1_000_000

Model = TypeVar("Model", bound=Variables)

# A value is not echoed if it is, or may by mistake be, a secret.
_NEVER_ECHOED = {"REDIS_URL", "REDIS_HOST", "CORPUS_API_ENDPOINT"}


def read_variables(*, env_file: bool = True) -> dict[str, str]:
    """Return the environment over `.env`. An empty value means unset."""
    sources = [EnvSettingsSource(BaseSettings, case_sensitive=True)]
    path = Path(".env").absolute()
    if env_file and path.exists() and not path.is_dir():
        encoding = _check_env_file(path)
        sources.insert(0, DotEnvSettingsSource(BaseSettings, path, encoding, case_sensitive=True))
    return {k: v for source in sources for k, v in _without_blanks(source.env_vars).items()}


def _check_env_file(path: Path) -> str:
    """Return its encoding."""
    try:
        text, encoding = decode_with_encoding(read_bytes(path, _MAX_ENV_FILE_BYTES))
    except UnreadableFileError as error:
        raise SettingsError(f"{path}: {error}") from None
    # dotenv skips what it cannot parse, and a dropped limit would send the whole list.
    for binding in parse_stream(io.StringIO(text, newline=None)):
        if binding.error or "\0" in binding.original.string:
            statement, line = binding.original
            blank, name = re.findall(r"^(\s*)(?:export )?([A-Z_]*)", statement)[0]
            known = f" ({name})" if name.lower() in Settings.model_fields else ""
            line += blank.count("\n")
            raise SettingsError(
                f"{path}: line {line}{known} must be NAME=value, with quotes closed, in UTF-8"
            )
    return encoding


def load(model: type[Model], variables: Mapping[str, object] | None = None) -> Model:
    """Check `variables`, or else the environment, and name each bad one in a SettingsError."""
    values = read_variables() if variables is None else _without_blanks(variables)
    try:
        return model.model_validate(values)
    except ValidationError as error:
        faults = error.errors(include_input=False)
    # Raised out here, with no link to pydantic's error, which holds every value.
    lines = []
    for fault in faults:
        text = fault["msg"].removeprefix("Value error, ").replace("Input should", "must")
        if fault["loc"]:
            name = str(fault["loc"][0])
            shown = "" if name in _NEVER_ECHOED else f"={quoted(values.get(name, ''))}"
            text = f"{name}{shown}: {text.partition(', unable to')[0]}"
        lines.append(text)
    raise SettingsError("\n".join(lines))


def as_environment(settings: Settings) -> dict[str, str]:
    """Return the environment in which a child process, in any folder, gets these settings."""
    paths = {name.upper(): str(value) for name, value in settings if isinstance(value, Path)}
    shell = {name: value for name, value in os.environ.items() if value.strip()}
    return {**os.environ, **read_variables(), **shell, **paths}


def _without_blanks(variables: Mapping[str, object]) -> dict[str, str]:
    stripped = {name: str(value).strip() for name, value in variables.items() if value is not None}
    return {name: value for name, value in stripped.items() if value}
