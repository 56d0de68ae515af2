"""Reading the store's records at the start of a run, and adding today to the ledger."""

from dataclasses import dataclass

from crawl_pipeline.state.last_tick import LastTick
from crawl_pipeline.state.stops import Pause, Stop, read_blocks, read_pause
from crawl_pipeline.support.clock import HOUR_MS, duration, system_clock, timestamp
from crawl_pipeline.support.errors import ServiceError
from crawl_pipeline.tick.backends import Backends

MAX_CLOCK_ERROR_MS = HOUR_MS


@dataclass(frozen=True)
class StoredRecords:
    last_tick: LastTick
    pause: Pause | None
    blocks: dict[str, Stop]


def read_records(backends: Backends) -> StoredRecords:
    store, now_ms = backends.store, backends.clock()
    return StoredRecords(
        LastTick.read(store), read_pause(store, now_ms), read_blocks(store, now_ms)
    )


def add_today_to_ledger(backends: Backends, *, is_paused: bool) -> None:
    """With a cap, raise if the ledger or the clock cannot be used, unless sending is paused."""
    if not is_paused:
        _check_clock(backends)
    backends.meter.open_day(stop_if_capped=not is_paused)


def _check_clock(backends: Backends) -> None:
    """Refuse a clock that is far from Redis's, since a wrong date would get a fresh cap."""
    if not backends.settings.spend.has_cap or backends.clock is not system_clock:
        return
    theirs_ms, ours_ms = backends.store.server_time_ms(), backends.clock()
    if theirs_ms is not None and abs(theirs_ms - ours_ms) > MAX_CLOCK_ERROR_MS:
        raise ServiceError(
            f"This machine's clock says {timestamp(ours_ms)}, which is "
            f"{duration(abs(theirs_ms - ours_ms))} from that of {backends.store.description}. "
            "A cap needs the right date, so nothing was sent. Correct the clock that is wrong."
        )
