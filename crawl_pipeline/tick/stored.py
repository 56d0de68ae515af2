"""The second step: take the store for this run, and read what it holds."""

from dataclasses import dataclass

from crawl_pipeline.state.last_tick import Incident, LastTick
from crawl_pipeline.state.owner import RunClaim, take_ownership
from crawl_pipeline.state.stops import Pause, Stop, read_blocks, read_pause
from crawl_pipeline.support.clock import HOUR_MS, duration, system_clock, timestamp
from crawl_pipeline.support.errors import ServiceError
from crawl_pipeline.tick.backends import Backends
from crawl_pipeline.tick.options import RunOptions
from crawl_pipeline.tick.recovery import check_owner, restore_from_copy

MAX_CLOCK_ERROR_MS = HOUR_MS


@dataclass(frozen=True)
class StoredRecords:
    last_tick: LastTick
    pause: Pause | None
    blocks: dict[str, Stop]
    # Set if this run put something back from Dagster's copy.
    restored: Incident | None


def open_stored(backends: Backends, options: RunOptions) -> StoredRecords:
    """A real run holds the lease from here until `backends` is closed. A dry run only reads."""
    store, restored = backends.store, None
    if not options.adopt:
        check_owner(backends)
    if not options.dry_run:
        backends.lease.acquire()
        # Another scheduler may have taken an empty store while this one waited.
        if not options.adopt:
            check_owner(backends)
        if backends.copy and options.discard_copy:
            backends.copy.discard()
        restored = restore_from_copy(backends)
        claim = RunClaim.of(backends.settings.queue, backends.queue)
        take_ownership(store, claim, backends.clock(), adopt=options.adopt)
    now_ms = backends.clock()
    pause = read_pause(store, now_ms)
    if not options.dry_run:
        if not pause:
            _check_clock(backends)
        backends.meter.open_day(stop_if_capped=not pause)
    return StoredRecords(LastTick.read(store), pause, read_blocks(store, now_ms), restored)


def _check_clock(backends: Backends) -> None:
    """A wrong date would get a fresh cap."""
    if not backends.settings.spend.has_cap or backends.clock is not system_clock:
        return
    theirs_ms, ours_ms = backends.store.server_time_ms(), backends.clock()
    if theirs_ms is not None and abs(theirs_ms - ours_ms) > MAX_CLOCK_ERROR_MS:
        raise ServiceError(
            f"This machine's clock says {timestamp(ours_ms)}, which is "
            f"{duration(abs(theirs_ms - ours_ms))} from that of {backends.store.description}. "
            "A cap needs the right date, so nothing was sent. Correct the clock that is wrong."
        )
