"""The back ends of a run.

They have no config, which the UI would show in clear, and they open on an op's request, so that a
bad setting fails an op in the same words as on the command line.
"""

import dagster as dg
from pydantic import PrivateAttr

from crawl_pipeline.settings import Settings
from crawl_pipeline.tick.backends import Backends


class MarkersResource(dg.ConfigurableResource[None]):
    """The markers (Redis, or SQLite in local mode) and their lease, released when the run ends."""

    _opened: Backends | None = PrivateAttr(None)

    def open(self, settings: Settings, run_id: str) -> Backends:
        self._opened = self._opened or Backends(settings, run_id)
        return self._opened

    def teardown_after_execution(self, context: dg.InitResourceContext) -> None:
        if self._opened:
            self._opened.close()
        self._opened = None


class QueuesResource(dg.ConfigurableResource[None]):
    """The two job queues: Pub/Sub, or the outbox in local mode."""
