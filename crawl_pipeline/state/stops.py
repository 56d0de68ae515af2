"""What the operator ordered to stop: all sending, with the pause, or some of it, with blocks.

A stop is made of orders. Two copies of a stop merge by one rule: every order that is newer than the
latest lift is kept. So only `resume` or `unblock` ever shortens a stop.
"""

from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel

from crawl_pipeline.state.records import EpochMs, Record, after
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import YEAR_9999_MS, parse_duration, parse_time, timestamp
from crawl_pipeline.support.errors import ServiceError, SettingsError
from crawl_pipeline.support.wording import MAX_SHOWN_CHARACTERS, masked, printable, quoted

MAX_REASON_CHARACTERS = 1_000
# A stop that was ordered several times shows each reason, up to this length.
_MAX_JOINED_CHARACTERS = 5 * MAX_REASON_CHARACTERS
# Drop an order once this many later ones last at least as long. A script that repeats `pause` then
# cannot make the record grow for ever.
_MAX_REPEATS = 10
# A lift is written as a stop that ended at the epoch, so that no clock can find it in force.
_LIFTED = timestamp(0)
# Times in ISO 8601 compare correctly as text, and this sorts after all of them.
_NEVER = "never"

_Time = Annotated[str, AfterValidator(lambda text: timestamp(parse_time(text)))]


class Order(BaseModel, frozen=True, defer_build=True):
    """One call to stop, or to lift a stop: who, when and why. Times are ISO 8601, in UTC."""

    # These two are None only for a pause whose record is damaged.
    by: str | None
    at: _Time | None
    reason: str | None
    until: _Time | None
    # Set if the store held an earlier order. It is later than that one, even if clocks disagree.
    changed_ms: EpochMs = 0

    @property
    def time_ms(self) -> int:
        """The time that says which of two orders is the newer."""
        return max(self.changed_ms, parse_time(self.at or _LIFTED))

    @property
    def is_lift(self) -> bool:
        return self.until == _LIFTED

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


class Stop(Order, frozen=True):
    """The orders since the last lift.

    The inherited fields summarise those orders. If there are none, they describe the lift.
    """

    lifted_ms: EpochMs = 0
    # Empty unless there are several, since the inherited fields already describe a single one.
    orders: tuple[Order, ...] = ()

    def history(self) -> list[Order]:
        """Return the orders, and the last lift."""
        orders = list(self.orders or [Order(**self.as_json(), changed_ms=self.changed_ms)])
        if self.lifted_ms:
            lift = Order(by=None, at=None, reason=None, until=_LIFTED, changed_ms=self.lifted_ms)
            orders.append(lift)
        return orders


class Pause(Stop, Record, frozen=True):
    key = "crawl-pipeline:pause"
    title = "the pause"

    def merged_with(self, other: Self) -> Self:
        return self.model_copy(update=dict(_stop_of(self.history() + other.history())))

    def has_lost(self, merged: Self) -> bool:
        return self.as_json() != merged.as_json()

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
        entries = self.entries | other.entries
        for target, block in self.entries.items():
            if block != entries[target]:
                entries[target] = _stop_of(block.history() + entries[target].history())
        return self.model_copy(update={"entries": entries})

    def has_lost(self, merged: Self) -> bool:
        return _summaries(self) != _summaries(merged)


def _summaries(blocks: Blocks) -> dict[str, dict[str, str | None]]:
    return {target: block.as_json() for target, block in blocks.entries.items()}


def _stop_of(history: Iterable[Order]) -> Stop:
    """Keep every order that is newer than the latest lift. The order of `history` is irrelevant."""
    oldest_first = sorted(set(history), key=_sorting_key)
    lifts = [order for order in oldest_first if order.is_lift]
    lifted_ms = lifts[-1].time_ms if lifts else 0
    orders = [order for order in oldest_first if not order.is_lift and order.time_ms >= lifted_ms]
    orders = [order for n, order in enumerate(orders) if not _is_obsolete(order, orders[n + 1 :])]
    if not orders:
        return Stop(**dict(lifts[-1]))
    if len(orders) == 1:
        return Stop(**dict(orders[0]), lifted_ms=lifted_ms)
    return Stop(
        by=_joined(order.by for order in orders),
        at=next(filter(None, (order.at for order in orders)), None),
        reason=_joined(order.reason for order in orders),
        until=max(orders, key=_end).until,
        changed_ms=orders[-1].time_ms,
        lifted_ms=lifted_ms,
        orders=tuple(orders),
    )


def _sorting_key(order: Order) -> tuple[int, bool, str]:
    # Ties are broken by the text, so that every merge of the same orders gives the same record.
    return order.time_ms, order.by is not None, order.model_dump_json()


def _end(order: Order) -> str:
    return order.until or _NEVER


def _is_obsolete(order: Order, later_orders: list[Order]) -> bool:
    """Whether it had ended before a later order, or many later ones cover it."""
    if any(later.at and _end(order) <= later.at for later in later_orders):
        return True
    return sum(_end(later) >= _end(order) for later in later_orders) >= _MAX_REPEATS


def _joined(texts: Iterable[str | None]) -> str | None:
    parts = dict.fromkeys(part for text in texts if text for part in text.split("; "))
    return "; ".join(parts)[:_MAX_JOINED_CHARACTERS] or None


def _with_order(stop: Stop | None, order: Order) -> Stop:
    if stop is None:
        return _stop_of([order])
    changed_ms = after(stop.time_ms, order.time_ms)
    return _stop_of([*stop.history(), order.model_copy(update={"changed_ms": changed_ms})])


def new_stop(by: str, now_ms: int, reason: str | None = None, end_ms: int | None = None) -> Order:
    # A long reason is cut and not refused, since a stop may be urgent.
    reason = _storable(reason or "")[:MAX_REASON_CHARACTERS] or None
    until = None if end_ms is None else timestamp(end_ms)
    by = _storable(by)[:MAX_SHOWN_CHARACTERS]
    return Order(by=by, at=timestamp(now_ms), reason=reason, until=until)


def _storable(text: str) -> str:
    """A terminal in another encoding passes bytes that are not UTF-8. They are kept as escapes."""
    return masked(text.encode(errors="backslashreplace").decode()).strip()


def lifting(by: str, now_ms: int) -> Order:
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
    except ValueError as error:
        if until is not None:
            expected = "a date and a time with its offset, such as 2027-03-01T08:00:00Z"
            problem = f"until={quoted(until)} must be {expected}"
        else:
            problem = f"for={quoted(lasting or '')} is not a duration: {error}"
        raise SettingsError(f"{problem}. Nothing was stopped.") from None
    if end_ms <= now_ms:
        raise SettingsError(
            f"until={timestamp(end_ms)} has passed: it is now {timestamp(now_ms)}. "
            "Nothing was stopped."
        )
    return min(end_ms, YEAR_9999_MS - 1)


def read_pause(store: StateStore, now_ms: int) -> Pause | None:
    """Return the pause in force."""
    pause = _stored_pause(store.get(Pause.key), now_ms)
    return pause if pause and pause.is_in_force(now_ms) else None


def change_pause(store: StateStore, order: Order) -> Pause:
    def change(stored: bytes | None) -> Pause:
        return Pause(**dict(_with_order(_stored_pause(stored, order.time_ms), order)))

    return Pause.update(store, change)


def read_blocks(store: StateStore, now_ms: int) -> dict[str, Stop]:
    """Return the blocks in force, by host or URL."""
    entries = _stored_blocks(store.get(Blocks.key), store).entries
    return {target: block for target, block in entries.items() if block.is_in_force(now_ms)}


def change_blocks(store: StateStore, targets: Iterable[str], order: Order) -> Blocks:
    def change(stored: bytes | None) -> Blocks:
        entries = _stored_blocks(stored, store).entries
        changed = {target: _with_order(entries.get(target), order) for target in targets}
        return Blocks(entries=entries | changed)

    return Blocks.update(store, change)


def _stored_pause(stored: str | bytes | None, now_ms: int) -> Pause | None:
    """A damaged record counts as a pause, since someone may have meant to order one."""
    if stored is None:
        return None
    damage = f"the key {Pause.key} is damaged, which counts as a pause"
    damaged = Pause(by=None, at=None, reason=damage, until=None, changed_ms=now_ms)
    return Pause.parse(stored) or damaged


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
