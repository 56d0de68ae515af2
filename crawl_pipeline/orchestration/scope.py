"""What tells one set of definitions from another in the same Dagster."""

import re
from dataclasses import dataclass

from crawl_pipeline.features import Settings
from crawl_pipeline.queues import ConfiguredQueue, JobQueue, OwnQueue
from crawl_pipeline.settings import ENVIRONMENT, Source, load, load_usable
from crawl_pipeline.settings.groups import QueueSettings
from crawl_pipeline.state.owner import RunClaim
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.tick.backends import Backends, backends_for_run
from crawl_pipeline.tick.stopping import open_store_to_stop

# Each of our runs has one of these tags, because another project may use the same job names.
WRITER_TAG = "crawl_pipeline/writes_markers"
PROJECT_TAG = "crawl_pipeline/project"
SPEND_TAG = "crawl_pipeline/spend"


@dataclass(frozen=True)
class Scope:
    """A set's prefix, and where its settings come from.

    Ops get it as the resource `scope`. It is not config, because the UI shows config in clear.
    """

    prefix: str | None = None
    # It is read again for each run.
    source: Source = ENVIRONMENT
    has_own_queues: bool = False

    def __post_init__(self) -> None:
        # "true" is the tag of the set that has no prefix.
        if self.prefix is not None and not re.fullmatch(r"(?a)(?!true$)\w{1,40}", self.prefix):
            raise SettingsError(f"prefix={self.prefix!r}: use 1 to 40 of a-z A-Z 0-9 _, not 'true'")

    def settings(self) -> Settings:
        return load(Settings, self.source.read())

    def backends(self, queues: JobQueue | None = None, run_id: str | None = None) -> Backends:
        """`queues` is the caller's own resource, which only a job that sends has."""
        own_queue = OwnQueue(queues, self.prefix) if self.has_own_queues else None
        return backends_for_run(self.settings(), own_queue=own_queue, run_id=run_id)

    def store_to_stop(self) -> tuple[StateStore, list[str]]:
        """Open the store in spite of bad settings, and return warnings about those."""
        return open_store_to_stop(*self.source.read_leniently())

    def claim(self) -> RunClaim:
        """A bad setting is left out, since it must not keep anyone from stopping the crawl."""
        settings, _ = load_usable(QueueSettings, self.source.read_what_it_can())
        queue = OwnQueue(None, self.prefix) if self.has_own_queues else ConfiguredQueue(settings)
        return RunClaim.of(settings, queue)

    def name(self, bare_name: str) -> str:
        return f"{self.prefix}_{bare_name}" if self.prefix else bare_name

    def tag(self, key: str) -> dict[str, str]:
        return {key: self.prefix or "true"}
