"""Keeping Dagster's copy up to date, and restoring from it what the store has lost."""

from contextlib import suppress

from crawl_pipeline.state.copy import COPIED, STOPS, Copy, restore
from crawl_pipeline.state.last_tick import Incident, LastTick
from crawl_pipeline.state.owner import Claim, Owner, check_claim, read_owner
from crawl_pipeline.state.records import Record
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import timestamp
from crawl_pipeline.support.errors import ServiceError
from crawl_pipeline.tick.backends import Backends


def check_owner(backends: Backends) -> None:
    """Raise if the store is another scheduler's."""
    owner = read_owner(backends.store)
    if owner and not backends.claim.fits(owner) and backends.copy:
        # After `--adopt`, a stale replica may still name the previous owner. Accept that owner.
        for record in backends.copy.read():
            if isinstance(record, Owner) and record.replaced_ms == owner.since_ms:
                return
    check_claim(backends.claim, owner, backends.store)


def restore_from_copy(backends: Backends) -> str | None:
    """Put back what the store has lost, and return a warning if it had lost anything."""
    if not backends.copy or not (lost := restore(backends.store, backends.copy.read())):
        return None
    now_ms = backends.clock()
    incident = Incident(
        at_ms=now_ms,
        message=f"{backends.store.description} had lost data, probably in a restart or a failover, "
        f"or by eviction. At {timestamp(now_ms)} these were restored from Dagster's copy: "
        f"{', '.join(record.title for record in lost)}. Repeat any pause, resume, block or "
        "unblock that was ordered since the run before. This clears after an hour.",
    )
    changes: dict[str, object] = {"restored": incident}
    if any(isinstance(record, LastTick) for record in lost):
        changes["is_restored"] = True
    LastTick.change(backends.store, lambda last: last.model_copy(update=changes))
    return incident.message


def save_copy(backends: Backends) -> str | None:
    """Bring the copy up to date at the end of a run. Return a warning if that failed."""
    store, copy = backends.store, backends.copy
    if not copy:
        return None
    # Without the lease the run has restored nothing, so the store's other records may be wrong.
    if not backends.lease.was_acquired:
        return save_stops(store, backends.claim, copy)
    # What this run counted is kept even if the store has failed, or has just lost it.
    counted = backends.meter.ledger.last_written
    return _save(store, backends.claim, copy, COPIED, [counted] if counted else [])


def save_stops(store: StateStore, claim: Claim, copy: Copy) -> str | None:
    """Copy only the pause and the blocks, which needs no lease. Return a warning if that failed."""
    return _save(store, claim, copy, STOPS, [])


def _save(
    store: StateStore,
    claim: Claim,
    copy: Copy,
    models: tuple[type[Record], ...],
    known: list[Record],
) -> str | None:
    warning, is_ours = None, False
    try:
        owner = read_owner(store)
        if not owner or claim.fits(owner):
            known = [*known, *filter(None, (m.parse(store.get(m.key)) for m in models))]
            is_ours = bool(owner)
    except ServiceError:
        # A run that never had the lease has changed nothing, and reports the store's error itself.
        if models == COPIED:
            warning = f"Dagster's copy is out of date: {store.description} could not be read."
    try:
        if known:
            copy.save(known)
    except ServiceError as error:
        warning = str(error)
    # Only a save of every record shows that an earlier failure is over.
    if is_ours and (warning or models == COPIED):
        _record_copy_error(store, warning)
    return warning


def _record_copy_error(store: StateStore, error: str | None) -> None:
    with suppress(ServiceError):
        if LastTick.read(store).copy_error != error:
            LastTick.change(store, lambda last: last.model_copy(update={"copy_error": error}))
