"""A second copy of the ledger's totals, the stops, the owner and the record of the last tick.

Redis may lose any write. Lost markers only cost a few jobs, but these records cannot be rebuilt.
"""

from collections.abc import Iterable, Sequence
from typing import Protocol

from crawl_pipeline.state.last_tick import LastTick
from crawl_pipeline.state.ledger import Totals
from crawl_pipeline.state.owner import Owner
from crawl_pipeline.state.records import Record
from crawl_pipeline.state.stops import Blocks, Pause
from crawl_pipeline.state.store import StateStore

STOPS: tuple[type[Record], ...] = (Pause, Blocks)
COPIED: tuple[type[Record], ...] = (Owner, Totals, *STOPS, LastTick)


class Copy(Protocol):
    """Holds one scheduler's records, wherever its Redis is."""

    def read(self) -> list[Record]:
        """Return at most one record of each kind."""

    def save(self, records: Sequence[Record]) -> None:
        """Merge these into the copy. If any cannot be saved, raise a ServiceError at the end."""

    def discard(self) -> None: ...


def merged(records: Iterable[Record]) -> list[Record]:
    """Merge the records of each kind into one."""
    by_key: dict[str, Record] = {}
    for record in records:
        by_key[record.key] = record.merged_with(by_key.get(record.key, record))
    return [by_key[model.key] for model in COPIED if model.key in by_key]


def restore(store: StateStore, copied: Iterable[Record]) -> list[Record]:
    """Merge the copied records into the store, and return those of which it had lost something."""
    return [record for record in copied if _put_back(store, record)]


def _put_back(store: StateStore, copied: Record) -> bool:
    def with_copied(stored: str | bytes | None) -> Record:
        current = copied.parse(stored)
        return current.merged_with(copied) if current else copied

    if (stored := store.get(copied.key)) is None:
        copied.update(store, with_copied)
        return True
    current = copied.parse(stored)
    # A record that cannot be parsed may be a newer release's, so it is left as it is.
    if current is None:
        return False
    # Merging a record with itself puts it in the form that a merge gives, so that the two compare.
    if current.merged_with(copied) == current.merged_with(current):
        return False
    return current.has_lost(copied.update(store, with_copied))
