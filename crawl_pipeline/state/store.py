"""What a tick needs of a marker store."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from crawl_pipeline.contracts.keys import MARKER_LIFETIME_DAYS
from crawl_pipeline.support.clock import DAY_MS

MARKER_LIFETIME_MS = MARKER_LIFETIME_DAYS * DAY_MS
LEASE_KEY = "crawl-pipeline:lease"
GARBAGE = math.nan

# From a key's value to its next one. None is an absent key.
Change = Callable[[bytes | None], bytes | None]


class StateStore(Protocol):
    """Threads may share one. Every call has a deadline, and fails with a ServiceError."""

    description: str
    # The same for every spelling of one store's address. It holds no password.
    identity: str

    def read(self, keys: Sequence[str]) -> list[float | None]:
        """Return each key's time: None if it is absent, and GARBAGE if it is not a number."""

    def mark(self, keys: Sequence[str], at_ms: int) -> None: ...

    def get(self, key: str) -> str | None:
        """Return None if the key is absent, and an empty string if its type holds no text."""
        (value,) = self.get_many([key])
        return None if value is None else value.decode(errors="replace")

    def put(self, key: str, value: str) -> None:
        """Store a value for as long as a marker lasts."""

    def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        """Return each key's bytes: None if it is absent, or of a type that holds none."""

    def put_many(self, values: Mapping[str, bytes], lifetime_ms: int) -> None:
        """After a failure, some of the values may have been stored."""

    def update(self, key: str, change: Change, lifetime_ms: int | None = None) -> None:
        """Change a value atomically. With no lifetime, it never expires.

        `change` is called again if another writer came first. Finding the new value already there
        counts as success, so a counter must also hold something that is unique to each write.
        """

    def take_lease(self, token: str, lifetime_ms: int, key: str = LEASE_KEY) -> bool:
        """Store the token, unless another is there. No lease can block for ever unrenewed."""

    def renew_lease(self, token: str, lifetime_ms: int, key: str = LEASE_KEY) -> bool:
        """Extend the lease, if the token still holds it."""

    def release_lease(self, token: str, key: str = LEASE_KEY) -> None:
        """End the lease, if the token still holds it."""

    def has_spare_room(self, size_bytes: int) -> bool:
        """Whether this much optional data leaves ample memory for ticks. True if it is unknown."""

    def server_time_ms(self) -> int | None:
        """Return the time by the store's own clock, if it has one and tells it."""
        return None

    def close(self) -> None: ...


def parse_marker(value: bytes | str | None) -> float | None:
    try:
        return None if value is None else float(value)
    except ValueError:
        return GARBAGE
