"""What tells one set of definitions from another in the same Dagster."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from crawl_pipeline.features import Settings
from crawl_pipeline.settings import load, read_variables
from crawl_pipeline.settings.groups import OWN_QUEUES, StoreSettings
from crawl_pipeline.support.errors import SettingsError

# Each of our runs has one of these tags, because another project may use the same job names.
WRITER_TAG = "crawl_pipeline/writes_markers"
PROJECT_TAG = "crawl_pipeline/project"


@dataclass(frozen=True)
class Scope:
    """Ops get it as the resource `scope`, and not as config, which the UI would show in clear."""

    prefix: str | None = None
    # None stands for the environment and `.env`, as they are when a run starts.
    variables: Mapping[str, object] | None = field(default=None, repr=False)
    has_own_queues: bool = False

    def __post_init__(self) -> None:
        # "true" is the tag of the set that has no prefix.
        if self.prefix is not None and not re.fullmatch(r"(?a)(?!true$)\w{1,40}", self.prefix):
            raise SettingsError(f"prefix={self.prefix!r}: use 1 to 40 of a-z A-Z 0-9 _, not 'true'")

    def settings(self) -> Settings:
        return load(Settings, self._current_variables())

    def store_settings(self) -> StoreSettings:
        return load(StoreSettings, self._current_variables())

    def _current_variables(self) -> dict[str, object]:
        variables = dict(read_variables() if self.variables is None else self.variables)
        if self.has_own_queues:
            # JOB_SINK then only chooses the markers, and needs none of Pub/Sub's settings.
            is_outbox = str(variables.get("JOB_SINK")).strip() == "outbox"
            variables |= {OWN_QUEUES: True, "JOB_SINK": "outbox" if is_outbox else None}
        return variables

    def name(self, bare_name: str) -> str:
        return f"{self.prefix}_{bare_name}" if self.prefix else bare_name

    def tag(self, key: str) -> dict[str, str]:
        return {key: self.prefix or "true"}
