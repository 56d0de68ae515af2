"""What earlier ticks have left in the store."""

from collections.abc import Callable, Iterator

from crawl_pipeline.contracts.items import KINDS, Items
from crawl_pipeline.features import Settings
from crawl_pipeline.state.heartbeat import read_heartbeat
from crawl_pipeline.state.lease import lease_holder
from crawl_pipeline.state.ledger import LEDGER_KEY, DamagedLedgerError, Ledger
from crawl_pipeline.state.pause import read_pause
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.checks import Check, failed_with, ok, sample, unchecked, warning
from crawl_pipeline.support.clock import duration, system_clock
from crawl_pipeline.support.errors import AccessDeniedError, ServiceError
from crawl_pipeline.support.wording import counted
from crawl_pipeline.tick.spending import read_today


def check_stored_state(
    store: StateStore, settings: Settings, items: Items | None
) -> Iterator[Check]:
    yield _looked_up("pause", _pause, store)
    yield _looked_up("last_tick", _last_tick, store, settings)
    yield _looked_up("ledger", _ledger, store, settings)
    if items is not None:
        yield _looked_up("markers", _markers, store, settings, items)


def _looked_up(name: str, look: Callable[..., Check], *arguments: object) -> Check:
    try:
        return look(name, *arguments)
    except AccessDeniedError:
        return unchecked(name, "the ACL denies it. See redis.rights.")
    except ServiceError as error:
        return failed_with(name, error)


def _pause(name: str, store: StateStore) -> Check:
    pause = read_pause(store, system_clock())
    return warning(name, str(pause)) if pause else ok(name, "Sending is not paused.")


def _ledger(name: str, store: StateStore, settings: Settings) -> Check:
    if store.get(LEDGER_KEY) is None:
        return ok(name, "There is none yet. The first tick starts it.")
    try:
        return ok(name, f"It has counted {read_today(Ledger(store), settings, system_clock())}.")
    except DamagedLedgerError as error:
        # Only a cap makes a tick depend on the ledger.
        return failed_with(name, error) if settings.has_cap else warning(name, str(error))


def _last_tick(name: str, store: StateStore, settings: Settings) -> Check:
    heartbeat, holder = read_heartbeat(store), lease_holder(store)
    lease = f" The lease is held by {holder}." if holder else ""
    if heartbeat is None:
        return ok(name, f"No tick has succeeded here yet.{lease}")
    found = f"It succeeded {duration(abs(system_clock() - heartbeat.at_ms))} ago.{lease}"
    if heartbeat.is_recent(system_clock(), settings.max_tick_age_minutes):
        return ok(name, found)
    return warning(name, f"{found} Check that the daemon and crawl_tick_schedule are running.")


def _markers(name: str, store: StateStore, settings: Settings, items: Items) -> Check:
    keys = [item.key for kind in KINDS for item in sample(items[kind])]
    marked = len(keys) - store.read(keys).count(None)
    found = f"Found for {marked:,} of {counted(len(keys), 'sampled item')}."
    if not marked and settings.pacing == "off":
        found += " The next tick sends the whole list at once. PACING=even would spread it."
    return ok(name, found)
