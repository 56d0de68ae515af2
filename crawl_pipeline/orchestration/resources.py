"""The back ends of a run.

They have no config, which the UI would show in clear, and they open on an op's request, so that a
bad setting fails an op in the same words as on the command line.
"""

from contextlib import ExitStack, closing

import dagster as dg
from pydantic import PrivateAttr

from crawl_pipeline.queues import JobQueue, open_queue
from crawl_pipeline.settings import Settings
from crawl_pipeline.state import open_store
from crawl_pipeline.state.lease import Lease
from crawl_pipeline.state.store import StateStore


class MarkersResource(dg.ConfigurableResource[None]):
    """The markers (Redis, or SQLite in local mode) and their lease, released when the run ends."""

    _teardown: ExitStack = PrivateAttr(default_factory=ExitStack)
    _opened: tuple[StateStore, Lease] | None = PrivateAttr(None)

    def open(self, settings: Settings, run_id: str) -> tuple[StateStore, Lease]:
        if self._opened is None:
            store = self._teardown.enter_context(closing(open_store(settings)))
            self._opened = store, self._teardown.enter_context(closing(Lease(store, run_id)))
        return self._opened

    def teardown_after_execution(self, context: dg.InitResourceContext) -> None:
        self._teardown.close()
        self._opened = None


class QueuesResource(dg.ConfigurableResource[None]):
    """The two job queues: Pub/Sub, or the outbox in local mode."""

    def open(self, settings: Settings, run_id: str | None) -> JobQueue:
        return open_queue(settings, run_id)
