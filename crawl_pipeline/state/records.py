"""What the records that never expire have in common: one key each, holding a JSON object."""

from collections.abc import Callable
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BaseModel, Field, ValidationError

from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import YEAR_9999_MS

EpochMs = Annotated[int, Field(ge=0, lt=YEAR_9999_MS)]


class Record(BaseModel, frozen=True, defer_build=True):
    """A record never expires, because a full Redis first evicts the keys that have an expiry."""

    key: ClassVar[str]
    # Its name in messages.
    title: ClassVar[str]

    version: Literal[1] = 1

    @classmethod
    def parse(cls, stored: str | bytes | None) -> Self | None:
        """Return None if it is absent, damaged or of a newer version."""
        try:
            return cls.model_validate_json(stored or "")
        except ValidationError:
            return None

    @classmethod
    def update(cls, store: StateStore, change: Callable[[bytes | None], Self]) -> Self:
        """Replace the record atomically, and return the new one."""
        # The store calls `change` again if another writer came first. The last result is the one
        # that was stored.
        attempts = []

        def encoded_change(stored: bytes | None) -> bytes:
            attempts.append(change(stored))
            return attempts[-1].model_dump_json().encode()

        store.update(cls.key, encoded_change)
        return attempts[-1]

    def merged_with(self, other: Self) -> Self:
        """Return all that two copies know. Neither their order nor a repeat changes the result."""
        raise NotImplementedError

    def has_lost(self, merged: Self) -> bool:
        """Whether the store had lost data, given that the copy changed this record to `merged`.

        Some changes are harmless, and need no warning.
        """
        return True


def after(earlier_ms: int, now_ms: int) -> int:
    """Return the time for a change: now, or just after the earlier one if clocks disagree."""
    return max(earlier_ms + 1, now_ms)
