"""Reading a value in a component's YAML as the same text would be read in `.env`."""

import json
import os
from dataclasses import dataclass
from typing import Any

import dagster as dg
import jinja2

from crawl_pipeline.features import Settings
from crawl_pipeline.orchestration.dagster_internals import template_scope
from crawl_pipeline.settings.fields import Fault
from crawl_pipeline.support.wording import quoted

_MAKE_IT_OPTIONAL = "To make it optional, write {{ env('NAME', '') }}"


@dataclass(frozen=True)
class _Unrendered:
    """Stands for a template that failed, so that the run fails and the location still loads."""

    cause: str


class _NoTextError(Exception):
    """A value has no text. The message says why, in words that follow the setting's name."""


class _Unset(jinja2.Undefined):
    """A variable that is unset or empty. A template may test it, but cannot use its text."""

    def __str__(self) -> str:
        variable = quoted(self._undefined_name or "")
        raise _NoTextError(f"takes {variable}, which is not set. {_MAKE_IT_OPTIONAL}")


class _Environment:
    """Takes the place of Dagster's `env`, which gives None for a variable that is unset."""

    def __call__(self, key: str, default: object = None) -> object:
        if value := os.environ.get(key, "").strip():
            return value
        return _Unset(name=key) if default is None else default

    def __getattr__(self, key: str) -> object:
        # Jinja looks for these on whatever it calls.
        if key.startswith(("jinja", "__")):
            raise AttributeError(key)
        return self(key)


def render_templates(context: dg.ResolutionContext, value: Any) -> Any:
    """Render an attribute of the component. What a template gives stays text."""
    rendered = _rendered(value, {**template_scope(context), "env": _Environment()})
    # One template may give the whole mapping of settings, which is then rendered as JSON.
    if isinstance(rendered, str) and rendered.startswith("{"):
        return context.resolve_value(value)
    return rendered


def _rendered(value: object, scope: dict[str, Any]) -> object:
    if isinstance(value, dict):
        return {name: _rendered(each, scope) for name, each in value.items()}
    if isinstance(value, list):
        return [_rendered(each, scope) for each in value]
    if not isinstance(value, str):
        return value
    try:
        template = jinja2.Template(value, undefined=jinja2.StrictUndefined, finalize=_text)
        return template.render(scope)
    except _NoTextError as error:
        return _Unrendered(str(error))
    except Exception as error:
        # The error's text may quote the value, which may be a secret.
        return _Unrendered(f"is not a valid template ({type(error).__name__})")


def as_in_env_file(name: str, value: object) -> str | Fault:
    """Return the text that the value stands for, or else what is wrong with it."""
    if isinstance(value, float) and name in Settings.names_of_type(int):
        # YAML has read 171.000 as 171.0, so what was typed is no longer known.
        cause = f"must be a whole number, and YAML read it as {value}. Put it in quotes"
    elif isinstance(value, bool) and name in Settings.names_of_type(str) - {"OTEL_SDK_DISABLED"}:
        cause = f"must be text, and YAML read it as {str(value).lower()}. Put it in quotes"
    elif value == []:
        cause = "is an empty list. Give it a value, or leave it out"
    else:
        try:
            return _text(value)
        except _NoTextError as error:
            cause = str(error)
    return Fault(f"The component's {name} {cause}.", (name,))


def _text(value: object) -> str:
    if isinstance(value, _Unrendered):
        raise _NoTextError(value.cause)
    if value is None:
        raise _NoTextError(f"has no value. {_MAKE_IT_OPTIONAL}")
    if isinstance(value, list):
        return ",".join(map(_text, value))
    if isinstance(value, dict):
        return json.dumps(value, default=_text)
    # YAML reads a bare `off` as false, and the settings that are true or false take "off" too.
    return "off" if value is False else str(value)
