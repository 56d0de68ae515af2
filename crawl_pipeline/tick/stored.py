"""The second step: take the store for this run, and read what it holds."""

from contextlib import suppress
from dataclasses import dataclass

from crawl_pipeline.state.copy import COPIED, newest, restore, save
from crawl_pipeline.state.last_tick import Incident, LastTick
from crawl_pipeline.state.owner import Owner, RunClaim, check_claim, read_owner, take_ownership
from crawl_pipeline.state.records import Record
from crawl_pipeline.state.stops import Pause, Stop, read_blocks, read_pause
from crawl_pipeline.support.clock import HOUR_MS, duration, system_clock, timestamp
from crawl_pipeline.support.errors import ServiceError
from crawl_pipeline.tick.backends import Backends
from crawl_pipeline.tick.options import RunOptions

MAX_CLOCK_ERROR_MS = HOUR_MS


@dataclass(frozen=True)
class Stored:
    last_tick: LastTick
    pause: Pause | None
    blocks: dict[str, Stop]
    # Set if this run put something back from Dagster's copy.
    restored: Incident | None


def open_stored(backends: Backends, options: RunOptions) -> Stored:
    """A real run holds the lease from here until `backends` is closed. A dry run only reads."""
    store, restored = backends.store, None
    if not options.adopt:
        _check_owner(backends)
    if not options.dry_run:
        backends.lease.acquire()
        if backends.copy and options.discard_copy:
            backends.copy.write({model.key: "" for model in COPIED})
        restored = _restore(backends)
        claim = RunClaim.of(backends.settings.queue, backends.queue)
        take_ownership(store, claim, backends.clock(), adopt=options.adopt)
    now_ms = backends.clock()
    pause = read_pause(store, now_ms)
    if not options.dry_run:
        if not pause:
            _check_clock(backends)
        backends.meter.open_day(stop_if_capped=not pause)
    return Stored(LastTick.read(store), pause, read_blocks(store, now_ms), restored)


def save_copy(backends: Backends) -> None:
    """Bring Dagster's copy up to date. Only a run that has had the lease knows the true totals."""
    if not backends.copy or not backends.lease.was_acquired:
        return
    # What this run counted is kept even if the store has failed, or has just lost it.
    records: list[Record | None] = [backends.meter.ledger.last_written]
    with suppress(ServiceError):
        records += [model.parse(backends.store.get(model.key)) for model in COPIED]
    save(records, backends.copy)


def _check_owner(backends: Backends) -> None:
    """The copy counts too, since a stale replica may not know of an adoption."""
    copied = Owner.parse(backends.copy.read().get(Owner.key)) if backends.copy else None
    check_claim(backends.claim, newest(read_owner(backends.store), copied), backends.store)


def _restore(backends: Backends) -> Incident | None:
    if not backends.copy or not (titles := restore(backends.store, backends.copy)):
        return None
    now_ms = backends.clock()
    incident = Incident(
        at_ms=now_ms,
        message=f"{backends.store.description} had lost data, probably in a restart or a failover, "
        f"or by eviction. At {timestamp(now_ms)} these were restored from Dagster's copy: "
        f"{', '.join(titles)}. Repeat any pause, resume, block or unblock that was ordered since "
        "the run before. This clears after an hour.",
    )
    LastTick.change(backends.store, lambda last: last.model_copy(update={"restored": incident}))
    return incident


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
