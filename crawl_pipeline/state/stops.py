"""What the operator ordered to stop: all sending, with the pause, or some of it, with blocks."""

from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel

from crawl_pipeline.state.records import EpochMs, Record, after
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import YEAR_9999_MS, parse_duration, parse_time, timestamp
from crawl_pipeline.support.errors import ServiceError, SettingsError
from crawl_pipeline.support.wording import masked, printable, quoted

MAX_REASON_CHARACTERS = 1_000
# A stop that was ordered several times keeps each reason, up to this length.
_MAX_JOINED_CHARACTERS = 5 * MAX_REASON_CHARACTERS
# A lifted stop is one that ended at the epoch, so that no clock can find it still in force.
_LIFTED = timestamp(0)

_Time = Annotated[str, AfterValidator(lambda text: timestamp(parse_time(text)))]


class Stop(BaseModel, frozen=True, defer_build=True):
    """Who stopped what, when and why. Times are ISO 8601, in UTC."""

    # These two are None only for a pause whose record is damaged.
    by: str | None
    at: _Time | None
    reason: str | None
    until: _Time | None
    # When it last replaced, extended or lifted an earlier one.
    changed_ms: EpochMs = 0

    @property
    def last_change_ms(self) -> int:
        return max(self.changed_ms, parse_time(self.at or _LIFTED))

    @property
    def details(self) -> str:
        """Who, when and why, to follow the word "paused" or "blocked"."""
        who = f" by {printable(self.by)} at {self.at}" if self.by else ""
        why = f" ({printable(self.reason, _MAX_JOINED_CHARACTERS)})" if self.reason else ""
        return who + why

    def is_in_force(self, now_ms: int) -> bool:
        return self.until is None or now_ms < parse_time(self.until)

    def as_json(self) -> dict[str, str | None]:
        return {"by": self.by, "at": self.at, "reason": self.reason, "until": self.until}

    def on_top_of(self, earlier: "Stop | None") -> "Stop":
        """Apply this order. A second stop never shortens the first, or loses its reason."""
        if earlier is None:
            return self
        now_ms = self.last_change_ms
        changed_ms = after(earlier.last_change_ms, now_ms)
        if self.until == _LIFTED or not earlier.is_in_force(now_ms):
            return self.model_copy(update={"changed_ms": changed_ms})
        return Stop(
            by=_joined(earlier.by, self.by),
            at=earlier.at or self.at,
            reason=_joined(earlier.reason, self.reason),
            until=max(earlier.until, self.until) if earlier.until and self.until else None,
            changed_ms=changed_ms,
        )

    def or_later(self, other: "Stop") -> "Stop":
        """The later change wins. One made on a store that had lost the earlier is added to it."""
        earlier, later = sorted([other, self], key=lambda stop: stop.last_change_ms)
        knew_of_the_earlier = later.changed_ms > 0
        if knew_of_the_earlier or later.last_change_ms == earlier.last_change_ms:
            return later
        return later.on_top_of(earlier)


class Pause(Stop, Record, frozen=True):
    key = "crawl-pipeline:pause"
    title = "the pause"

    def merged_with(self, other: Self) -> Self:
        return self.model_copy(update=dict(self.or_later(other)))

    def __str__(self) -> str:
        resume = "`crawl-pipeline resume` or the Dagster job resume_sending"
        end = f"{self.until}. To end it sooner, run {resume}" if self.until else resume
        return f"Sending was paused{self.details}, until {end}."


class Blocks(Record, frozen=True):
    key = "crawl-pipeline:blocks"
    title = "the blocks"

    # By host or URL. A lifted block stays, so that an older copy cannot bring it back.
    entries: dict[str, Stop]

    def merged_with(self, other: Self) -> Self:
        entries = dict(self.entries)
        for target, block in other.entries.items():
            entries[target] = entries.get(target, block).or_later(block)
        return self.model_copy(update={"entries": entries})


def new_stop(by: str, now_ms: int, reason: str | None = None, end_ms: int | None = None) -> Stop:
    # A long reason is cut and not refused, since a stop may be urgent.
    reason = masked(reason or "").strip()[:MAX_REASON_CHARACTERS] or None
    until = None if end_ms is None else timestamp(end_ms)
    return Stop(by=by, at=timestamp(now_ms), reason=reason, until=until)


def lifting(by: str, now_ms: int) -> Stop:
    """Return the order that lifts a stop."""
    return new_stop(by, now_ms, end_ms=0)


def end_of_stop(until: str | None, lasting: str | None, now_ms: int) -> int | None:
    """Read the options `until` and `for`, or raise a SettingsError."""
    if until is not None and lasting is not None:
        raise SettingsError("Give until or for, not both. Nothing was stopped.")
    try:
        if until is not None:
            end_ms = parse_time(until)
        elif lasting is not None:
            end_ms = now_ms + parse_duration(lasting)
        else:
            return None
    except ValueError:
        if until is not None:
            expected = "a date and a time with its offset, such as 2027-03-01T08:00:00Z"
            problem = f"until={quoted(until)} must be {expected}"
        else:
            problem = f"for={quoted(lasting or '')} must be a duration, such as 90m or 2h"
        raise SettingsError(f"{problem}. Nothing was stopped.") from None
    if end_ms <= now_ms:
        raise SettingsError(
            f"until={timestamp(end_ms)} has passed: it is now {timestamp(now_ms)}. "
            "Nothing was stopped."
        )
    return min(end_ms, YEAR_9999_MS - 1)


def read_pause(store: StateStore, now_ms: int) -> Pause | None:
    """Return the pause in force."""
    pause = _stored_pause(store.get(Pause.key))
    return pause if pause and pause.is_in_force(now_ms) else None


def change_pause(store: StateStore, order: Stop) -> Pause:
    return Pause.update(store, lambda stored: Pause(**dict(order.on_top_of(_stored_pause(stored)))))


def read_blocks(store: StateStore, now_ms: int) -> dict[str, Stop]:
    """Return the blocks in force, by host or URL."""
    entries = _stored_blocks(store.get(Blocks.key), store).entries
    return {target: block for target, block in entries.items() if block.is_in_force(now_ms)}


def change_blocks(store: StateStore, targets: Iterable[str], order: Stop) -> Blocks:
    def change(stored: bytes | None) -> Blocks:
        entries = _stored_blocks(stored, store).entries
        changed = {target: order.on_top_of(entries.get(target)) for target in targets}
        return Blocks(entries=entries | changed)

    return Blocks.update(store, change)


def _stored_pause(stored: str | bytes | None) -> Pause | None:
    """A damaged record is a pause, since someone may have meant one."""
    if stored is None:
        return None
    damage = f"the key {Pause.key} is damaged, which counts as a pause"
    return Pause.parse(stored) or Pause(by=None, at=None, reason=damage, until=None)


def _stored_blocks(stored: str | bytes | None, store: StateStore) -> Blocks:
    if stored is None:
        return Blocks(entries={})
    if blocks := Blocks.parse(stored):
        return blocks
    raise ServiceError(
        f"The key {Blocks.key} in {store.description} is damaged, or a newer crawl-pipeline wrote "
        "it, so the blocks are unknown and nothing is sent. Upgrade, or delete the key: the next "
        "run in Dagster then puts its copy back."
    )


def _joined(first: str | None, second: str | None) -> str | None:
    if not first or not second or second in first.split("; "):
        return first or second
    return f"{first}; {second}"[:_MAX_JOINED_CHARACTERS]
