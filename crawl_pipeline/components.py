"""The scheduler as a Dagster component, for a project that is built from YAML."""

from pathlib import Path
from typing import Annotated, Any

import dagster as dg
from pydantic import Field

from crawl_pipeline.definitions import definitions_of
from crawl_pipeline.orchestration.scope import Scope
from crawl_pipeline.orchestration.yaml_settings import as_in_env_file, render_templates
from crawl_pipeline.settings import Source
from crawl_pipeline.settings.fields import Fault
from crawl_pipeline.support.errors import SettingsError

# Dagster's own rendering would turn the text 171.000 into a number before we could see it.
_AS_TEXT = dg.Resolver(render_templates, inject_before_resolve=False)


class CrawlScheduler(dg.Component, dg.Model, dg.Resolvable):
    """Schedules a news crawl: publishes a job to Pub/Sub for each page that is due."""

    prefix: Annotated[Any, _AS_TEXT] = Field(
        None, description="Keeps this set's names apart from another's."
    )
    env_file: Annotated[Any, _AS_TEXT] = Field(
        None,
        description="A file in the format of .env, relative to the project's root. It takes the "
        "place of the environment, and `crawl-pipeline --env-file` reads it too.",
    )
    # Any value is let through, because pydantic's error would quote it, and it may be a secret.
    settings: Annotated[Any, _AS_TEXT] = Field(
        None,
        repr=False,
        description="Settings by variable name, in place of the environment and .env. They win "
        "over env_file.",
    )

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        settings, env_file, root = None, None, context.project_root.absolute()
        if self.settings is not None:
            if not isinstance(self.settings, dict):
                raise SettingsError("Under the component's settings, write each as NAME: value.")
            settings = {name: as_in_env_file(name, value) for name, value in self.settings.items()}
        if path := _attribute("env_file", self.env_file):
            env_file = root / Path(path).expanduser()
        prefix = _attribute("prefix", self.prefix)
        return definitions_of(Scope(prefix, Source(settings, env_file, root)))


def _attribute(name: str, value: object) -> str | None:
    """An empty prefix or env_file would select another scheduler's state, so refuse to load."""
    if value is None:
        return None
    text = as_in_env_file(name, value)
    if isinstance(text, Fault):
        raise SettingsError(text.message)
    if not text.strip():
        raise SettingsError(f"The component's {name} is empty. Give it a value, or leave it out.")
    return text
