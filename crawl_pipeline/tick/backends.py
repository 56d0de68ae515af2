"""The one place that turns settings into the store, lease, meter and queue of a run."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from crawl_pipeline.contracts.items import Items, Kind
from crawl_pipeline.queues import CountedQueue, JobQueue, OwnQueue, describe_queue, open_queue
from crawl_pipeline.queues.resends import Resends
from crawl_pipeline.settings.groups import CoreSettings
from crawl_pipeline.state import open_store
from crawl_pipeline.state.lease import Lease
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import Clock, system_clock
from crawl_pipeline.tick.spending import Meter

Markers = dict[Kind, Sequence[float | None]]


@dataclass
class Backends:
    """Nothing connects until it is used. Closing it releases the lease."""

    settings: CoreSettings
    run_id: str | None = None
    clock: Clock = system_clock
    # A caller's own queue, in place of the one that the settings name.
    own_queue: JobQueue | None = None

    def __post_init__(self) -> None:
        self.store: StateStore = open_store(self.settings)
        self.lease = Lease(self.store, self.run_id)
        self.meter = Meter(self.store, self.settings, self.clock)

    def read_markers(self, items: Items) -> Markers:
        return {kind: self.store.read([item.key for item in of]) for kind, of in items.items()}

    def open_queue(self, resends: Resends) -> CountedQueue:
        if self.own_queue is not None:
            return OwnQueue(self.own_queue)
        return open_queue(self.settings, self.run_id, resends)

    def describe_queue(self) -> str:
        return describe_queue(self.settings) if self.own_queue is None else "the resource `queues`"

    def close(self) -> None:
        with closing(self.store):
            self.lease.close()
