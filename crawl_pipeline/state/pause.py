"""The operator's pause. While it is in force, no run sends anything."""

import json
from dataclasses import asdict, dataclass

from crawl_pipeline.state.heartbeat import read_heartbeat
from crawl_pipeline.state.ledger import LEDGER_KEY
from crawl_pipeline.state.store import DAMAGE_ERRORS, StateStore
from crawl_pipeline.support.clock import HOUR_MS, duration, parse_time, timestamp
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.wording import masked, printable

PAUSE_KEY = "crawl-pipeline:pause"
MAX_REASON_CHARACTERS = 1_000


@dataclass(frozen=True)
class Pause:
    """Times are ISO 8601, in UTC. `by` and `at` are None only if the record is damaged."""

    by: str | None
    at: str | None
    reason: str | None
    until: str | None

    @property
    def details(self) -> str:
        """Who, when and why, to follow the word "paused"."""
        who = f" by {printable(self.by)} at {self.at}" if self.by else ""
        why = f" ({printable(self.reason, MAX_REASON_CHARACTERS)})" if self.reason else ""
        return who + why

    def __str__(self) -> str:
        return f"Sending was paused{self.details}, until {self.until or '`crawl-pipeline resume`'}."


def pause_sending(
    store: StateStore, now_ms: int, by: str, reason: str | None = None, until: str | None = None
) -> Pause:
    """Replace any earlier pause. The key has no expiry, so that Redis never evicts it first."""
    if until is not None:
        until = timestamp(_end_ms(until, now_ms))
    # A long reason is cut and not refused, since a pause may be urgent.
    reason = masked(reason or "").strip()[:MAX_REASON_CHARACTERS] or None
    pause = Pause(by, timestamp(now_ms), reason, until)
    store.update(PAUSE_KEY, lambda _: json.dumps({"version": 1, **asdict(pause)}).encode())
    return pause


def resume_sending(store: StateStore, now_ms: int) -> Pause | None:
    """Return the pause that this ended, if there was one."""
    pause = read_pause(store, now_ms)
    if store.get(PAUSE_KEY) is not None:
        store.update(PAUSE_KEY, lambda _: None)
    return pause


def read_pause(store: StateStore, now_ms: int) -> Pause | None:
    """Return the pause in force. A damaged record is a pause, since someone may have meant one."""
    if (text := store.get(PAUSE_KEY)) is None:
        return None
    try:
        stored = json.loads(text)
        reason, until = stored["reason"], stored["until"]
        if until is not None and parse_time(until) <= now_ms:
            return None
        at = timestamp(parse_time(stored["at"]))
        return Pause(str(stored["by"]), at, reason and str(reason), until)
    except DAMAGE_ERRORS:
        return Pause(None, None, f"the key {PAUSE_KEY} is damaged, which counts as a pause", None)


def unused_store_warning(store: StateStore, now_ms: int) -> str | None:
    """Warn when the scheduler seems to use another store, where a pause here would stop nothing."""
    # Every tick writes the ledger. A release that has no ledger does not obey a pause either.
    if store.get(LEDGER_KEY) is None:
        problem = f"No tick has used {store.description}, or only one of an older release."
    elif (last_tick := read_heartbeat(store)) is None:
        # The heartbeat expires, and the ledger does not.
        problem = f"There is no record of a successful tick in {store.description}."
    elif now_ms - last_tick.at_ms > HOUR_MS:
        age = duration(now_ms - last_tick.at_ms)
        problem = f"The last successful tick in {store.description} was {age} ago."
    else:
        return None
    return (
        f"{problem} A scheduler on another store is neither paused nor counted here. Run this with "
        "the scheduler's REDIS_URL, JOB_SINK, PUBSUB_EMULATOR_HOST and CRAWL_PIPELINE_HOME."
    )


def _end_ms(until: str, now_ms: int) -> int:
    try:
        end_ms = parse_time(until)
    except ValueError:
        raise SettingsError(
            f'until="{printable(until)}" must be a date and a time with its offset, such as '
            "2027-03-01T08:00:00Z. Nothing was paused."
        ) from None
    if end_ms <= now_ms:
        raise SettingsError(
            f"until={timestamp(end_ms)} has passed: it is now {timestamp(now_ms)}. "
            "Nothing was paused."
        )
    return end_ms
