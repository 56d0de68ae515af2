"""Pausing and resuming, for the commands and the Dagster jobs. They need only the store."""

from contextlib import suppress

from crawl_pipeline.state.last_tick import LastTick
from crawl_pipeline.state.ledger import LEDGER_KEY
from crawl_pipeline.state.owner import Claim, read_owner, require_owner
from crawl_pipeline.state.stops import Order, change_pause, lifting, read_pause
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import HOUR_MS, duration
from crawl_pipeline.support.errors import ServiceError
from crawl_pipeline.support.wording import printable


def pause_sending(store: StateStore, order: Order) -> str:
    """It may be urgent, so it works on any owner's store. Return what to tell the operator."""
    earlier = read_pause(store, order.time_ms)
    pause = change_pause(store, order)
    # Even with no tick before `resume`, the time for which a queue has failed starts again.
    with suppress(ServiceError):
        if LastTick.read(store).failed_attempts:
            LastTick.change(store, lambda last: last.model_copy(update={"failed_attempts": {}}))
    return (
        f"{pause} This adds to an earlier pause, and does not shorten it."
        if earlier
        else str(pause)
    )


def resume_sending(store: StateStore, claim: Claim, by: str, now_ms: int) -> str:
    require_owner(store, claim)
    ended = read_pause(store, now_ms)
    # Record it even if nothing is paused here: Dagster's copy may hold a pause that Redis lost.
    change_pause(store, lifting(by, now_ms))
    if not ended:
        return "Sending was not paused."
    return f"Resumed, as asked by {printable(by)}. It was paused{ended.details}."


def store_warnings(store: StateStore, claim: Claim, now_ms: int) -> list[str]:
    """Warn if this does not seem to be the store of the scheduler that the operator means."""
    warnings = []
    if (owner := read_owner(store)) and not claim.fits(owner):
        warnings.append(
            f"{store.description} belongs to {owner}, but these settings name {claim}. This "
            "applies to the owner."
        )
    if problem := _disuse(store, now_ms):
        warnings.append(
            f"{problem} A scheduler on another store is neither stopped nor counted here. Run this "
            "with the scheduler's REDIS_URL, JOB_SINK, PUBSUB_EMULATOR_HOST and "
            "CRAWL_PIPELINE_HOME."
        )
    return warnings


def _disuse(store: StateStore, now_ms: int) -> str | None:
    # Every tick writes the ledger. A release that has no ledger does not obey a pause either.
    if store.get(LEDGER_KEY) is None:
        return f"No tick has used {store.description}, or only one of an older release."
    if (at_ms := LastTick.read(store).at_ms) is None:
        return f"There is no record of a successful tick in {store.description}."
    if now_ms - at_ms > HOUR_MS:
        return (
            f"The last successful tick in {store.description} was {duration(now_ms - at_ms)} ago."
        )
    return None
