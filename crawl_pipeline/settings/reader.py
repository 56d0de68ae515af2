"""Checking variables against a group of settings, with errors that name the variable."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from crawl_pipeline.settings.fields import ConflictError, Fault, Variables
from crawl_pipeline.settings.names import LIMITS, meant_limit, mistyped_limit
from crawl_pipeline.settings.source import ENVIRONMENT, text_values
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.wording import quoted

Model = TypeVar("Model", bound=Variables)

# A value is not echoed if it is, or may by mistake be, a secret.
_NEVER_ECHOED = ("_URL", "REDIS_HOST", "_ENDPOINT")


def read_variables() -> dict[str, str | Fault]:
    """Return the variables of a command. The environment overrides `.env`."""
    return ENVIRONMENT.read()


def load(model: type[Model], variables: Mapping[str, object] | None = None) -> Model:
    """Check `variables`, or else the environment, and name each bad one in a SettingsError."""
    settings, faults = load_usable(model, read_variables() if variables is None else variables)
    if faults:
        raise SettingsError("\n".join(fault.message for fault in faults))
    return settings


def load_usable(model: type[Model], variables: Mapping[str, object]) -> tuple[Model, list[Fault]]:
    """Return the settings with a default in place of each bad value, and what is wrong."""
    mistakes = _mistakes(variables, model.names())
    values = text_values(variables)
    try:
        return model.model_validate(values), mistakes
    except ValidationError as error:
        # Pydantic's own error is never passed on, since it holds every value, secrets included.
        faults = _faults(error, values)
    bad = {name for fault in faults for name in fault.variables}
    usable, _ = load_usable(model, {name: values[name] for name in values.keys() - bad})
    return usable, mistakes + faults


def _mistakes(variables: Mapping[str, object], names: frozenset[str]) -> list[Fault]:
    """Return one fault for each setting that was meant to be set.

    If a setting has several, prefer the fault that gives a line number.
    """
    faults = {name: value for name in names if isinstance(value := variables.get(name), Fault)}
    given = text_values(variables).keys()
    if unset_limits := (LIMITS & names) - given:
        for name in sorted(given):
            if (limit := meant_limit(name)) in unset_limits:
                faults.setdefault(limit, Fault(f"Found {mistyped_limit(name, limit)}", (limit,)))
    return sorted(faults.values())


def _faults(error: ValidationError, values: dict[str, str]) -> list[Fault]:
    faults = []
    for each in error.errors(include_input=False):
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
    return {**os.environ, **text_values(read_variables()), **shell, **_absolute_paths(settings)}


def _absolute_paths(settings: Variables) -> dict[str, str]:
    paths: dict[str, str] = {}
    for name, value in settings:
        if isinstance(value, Variables):
            paths |= _absolute_paths(value)
        elif isinstance(value, Path):
            paths[name.upper()] = str(value)
    return paths
