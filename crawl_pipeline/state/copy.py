"""A second copy of the records that cannot be paid for again, since Redis may lose any write."""

from collections.abc import Iterable
from typing import Protocol, TypeVar

from crawl_pipeline.state.last_tick import LastTick
from crawl_pipeline.state.ledger import Totals
from crawl_pipeline.state.owner import Owner
from crawl_pipeline.state.records import Record
from crawl_pipeline.state.stops import Blocks, Pause
from crawl_pipeline.state.store import StateStore

COPIED: tuple[type[Record], ...] = (Owner, Totals, Pause, Blocks, LastTick)

AnyRecord = TypeVar("AnyRecord", bound=Record)


class Copy(Protocol):
    """Holds one store's records, as JSON under their keys."""

    def read(self) -> dict[str, str]: ...

    def write(self, records: dict[str, str]) -> None:
        """Replace these records, and leave the others."""


def newest(first: AnyRecord | None, second: AnyRecord | None) -> AnyRecord | None:
    return first.merged_with(second) if first and second else first or second


def restore(store: StateStore, copy: Copy) -> list[str]:
    """Put back whatever the store has lost, and return the titles of those records."""
    copied, restored = copy.read(), []
    for model in COPIED:
        if (kept := model.parse(copied.get(model.key))) and _put_back(store, kept):
            restored.append(model.title)
    return restored


def save(records: Iterable[Record | None], copy: Copy) -> None:
    """Merge with the copy, so that a store that has just lost its data cannot erase it."""
    copied = copy.read()
    changed: dict[str, str] = {}
    for record in filter(None, records):
        earlier = record.parse(changed.get(record.key) or copied.get(record.key))
        changed[record.key] = record.merged_with(earlier or record).model_dump_json()
    copy.write({key: text for key, text in changed.items() if text != copied.get(key)})


def _put_back(store: StateStore, kept: Record) -> bool:
    """Merge the copied record into the store, and return whether the store had lost any of it."""

    def merged(stored: str | bytes | None) -> Record:
        current = kept.parse(stored)
        return current.merged_with(kept) if current else kept

    if (stored := store.get(kept.key)) is None:
        kept.update(store, merged)
        return True
    current = kept.parse(stored)
    # A record that cannot be parsed may be a newer release's, so it is left as it is.
    if current is None or current.merged_with(kept) == current.merged_with(current):
        return False
    return current.has_lost(kept.update(store, merged))
