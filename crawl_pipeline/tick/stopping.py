"""Pausing and resuming, for the commands and the Dagster jobs. They need only the store."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from crawl_pipeline.settings import load_usable
from crawl_pipeline.settings.groups import QueueSettings
from crawl_pipeline.settings.names import meant_name
from crawl_pipeline.settings.store import StoreSettings
from crawl_pipeline.state import open_store
from crawl_pipeline.state.last_tick import LastTick
from crawl_pipeline.state.ledger import LEDGER_KEY
from crawl_pipeline.state.owner import Claim, read_owner, require_owner
from crawl_pipeline.state.stops import Order, change_pause, lifting, read_pause
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import HOUR_MS, duration
from crawl_pipeline.support.errors import ServiceError, SettingsError
from crawl_pipeline.support.wording import printable, quoted

# These choose only among SQLite files, and so do not matter once Redis is named.
_LOCAL_ONLY = {"CRAWL_PIPELINE_HOME", "PUBSUB_EMULATOR_HOST"}


def open_store_to_stop(
    variables: Mapping[str, object], unreadable_lines: Sequence[str]
) -> tuple[StateStore, list[str]]:
    """Open the store in spite of bad settings, unless they could make us open the wrong one.

    Return the store, and a warning for each mistake.
    """
    settings, faults = load_usable(StoreSettings, variables)
    has_redis = bool(settings.redis_address)
    if errors := [f.message for f in faults if not has_redis or set(f.variables) - _LOCAL_ONLY]:
        raise SettingsError("\n".join(errors))
    store = open_store(settings)
    names = StoreSettings.names()
    mistyped = [
        f"{quoted(name)} is not a setting, and may be meant as {meant}"
        for name in sorted(variables.keys() - names)
        if (meant := meant_name(name, names)) in names
    ]
    if (doubts := [*unreadable_lines, *mistyped]) and not has_redis and not store.get(LEDGER_KEY):
        store.close()
        raise SettingsError(
            f"{doubts[0]}. So this may be the wrong store: no Redis is named, and no tick "
            f"has used {store.description}. Nothing was changed. Fix it, or set REDIS_URL."
        )
    warnings = [f"{line}. It is ignored here, but fails every tick." for line in unreadable_lines]
    warnings += [] if has_redis else [f"{doubt}." for doubt in mistyped]
    _, of_owner = load_usable(QueueSettings, variables)
    return store, warnings + list(dict.fromkeys(fault.message for fault in faults + of_owner))


def pause_sending(store: StateStore, order: Order) -> str:
    """Pause, and return what to tell the operator.

    A pause may be urgent, so it works even on another scheduler's store.
    """
    earlier = read_pause(store, order.time_ms)
    pause = change_pause(store, order)
    # A pause resets the failed attempts. Do it now, since no tick may run before `resume`.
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
            f"{store.description} belongs to {owner}, but these settings name {claim}. The "
            "command still acts on the scheduler that owns the store."
        )
    if problem := _disuse(store, now_ms):
        warnings.append(
            f"{problem} A scheduler on another store is neither stopped nor counted here. Run this "
            "with the scheduler's --env-file, or with its REDIS_URL, JOB_SINK, "
            "PUBSUB_EMULATOR_HOST and CRAWL_PIPELINE_HOME."
        )
    return warnings


def _disuse(store: StateStore, now_ms: int) -> str | None:
    # Every tick writes the ledger. A release that is too old to write one does not obey a pause
    # either, so the warning fits that case too.
    if store.get(LEDGER_KEY) is None:
        return f"No tick has used {store.description}, or only one of an older release."
    if (at_ms := LastTick.read(store).at_ms) is None:
        return f"There is no record of a successful tick in {store.description}."
    if now_ms - at_ms > HOUR_MS:
        return (
            f"The last successful tick in {store.description} was {duration(now_ms - at_ms)} ago."
        )
    return None
