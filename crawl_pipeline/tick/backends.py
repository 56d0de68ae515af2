"""What a run or a command talks to: the store, the queue, the clock and Dagster's copy."""

from contextlib import closing, suppress
from dataclasses import dataclass

from crawl_pipeline.features import Settings
from crawl_pipeline.queues import ConfiguredQueue, Destination
from crawl_pipeline.state import open_store
from crawl_pipeline.state.copy import Copy
from crawl_pipeline.state.lease import Lease
from crawl_pipeline.state.owner import Claim, RunClaim, read_owner
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import Clock, system_clock
from crawl_pipeline.support.errors import ServiceError
from crawl_pipeline.tick.spending import Meter, caps_of


@dataclass
class Backends:
    """Nothing connects until it is used. Closing it releases the lease."""

    settings: Settings
    store: StateStore
    queue: Destination
    claim: Claim
    clock: Clock = system_clock
    run_id: str | None = None
    copy: Copy | None = None

    def __post_init__(self) -> None:
        self.lease = Lease(self.store, self.run_id)
        self.meter = Meter(self.store, caps_of(self.settings.spend), self.clock)

    def close(self) -> None:
        with closing(self.store):
            self.lease.close()


def backends_for_run(
    settings: Settings,
    clock: Clock = system_clock,
    own_queue: Destination | None = None,
    run_id: str | None = None,
) -> Backends:
    settings.check_services(needs_pubsub=not own_queue, has_own_queues=bool(own_queue))
    queue = own_queue or ConfiguredQueue(settings.queue)
    claim = RunClaim.of(settings.queue, queue)
    return Backends(settings, open_store(settings.store), queue, claim, clock, run_id)


def backends_for_command(settings: Settings) -> Backends:
    """A command sends nothing, so it needs no queue. It checks the owner's fields that are set."""
    settings.check_services(needs_pubsub=False, has_own_queues=_is_local_with_own_queues(settings))
    queue, claim = ConfiguredQueue(settings.queue), Claim.of_command(settings.queue)
    return Backends(settings, open_store(settings.store), queue, claim)


def _is_local_with_own_queues(settings: Settings) -> bool:
    """A set with its own queues may use SQLite although PROJECT_ID is set.

    A command can tell that only from the owner that is recorded in the store.
    """
    if settings.store.redis_address or settings.queue.uses_outbox:
        return False
    with suppress(ServiceError), closing(open_store(settings.store)) as store:
        owner = read_owner(store)
        return bool(owner and owner.has_own_queues)
    return False
