"""The scheduler as a Dagster component, for a project that is built from YAML."""

import json
from typing import Any

import dagster as dg
from pydantic import Field

from crawl_pipeline.definitions import build_definitions
from crawl_pipeline.settings.fields import Fault
from crawl_pipeline.support.errors import SettingsError


class CrawlScheduler(dg.Component, dg.Model, dg.Resolvable):
    """Schedules a news crawl: publishes a job to Pub/Sub for each page that is due."""

    prefix: str | None = Field(None, description="Keeps this set's names apart from another's.")
    # Any value is let through, because pydantic's error would quote it, and it may be a secret.
    settings: Any = Field(
        None,
        repr=False,
        description="Settings by variable name, in place of the environment and .env.",
    )

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        if self.settings is None:
            return build_definitions(prefix=self.prefix)
        if not isinstance(self.settings, dict):
            raise SettingsError("Under the component's settings, write each as NAME: value.")
        settings = {name: _as_meant(name, value) for name, value in self.settings.items()}
        return build_definitions(prefix=self.prefix, settings=settings)


def _as_meant(name: str, value: object) -> object:
    """Dagster's templates give None for a variable that is unset, and parse one that holds JSON."""
    if value is None:
        cause = "is its variable unset? To make it optional, write {{ env('NAME', '') }}"
        return Fault(f"The component's {name} has no value: {cause}.", (name,))
    if value is False:
        # YAML reads a bare `off` as false, and the settings that are true or false take "off" too.
        return "off"
    return json.dumps(value) if isinstance(value, dict) else value
