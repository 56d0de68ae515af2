"""What a tick needs of a store. Redis and SQLite each supply the abstract methods."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

from crawl_pipeline.contracts.keys import MARKER_LIFETIME_DAYS
from crawl_pipeline.support.clock import DAY_MS

MARKER_LIFETIME_MS = MARKER_LIFETIME_DAYS * DAY_MS
LEASE_KEY = "crawl-pipeline:lease"

# From a key's value, or None if it is absent, to its next value.
Change = Callable[[bytes | None], bytes]


class StateStore(ABC):
    """Threads may share one. Every call has a deadline, and fails with a ServiceError."""

    description: str
    # The same for every spelling of one store's address. It holds no password.
    address: str
    # What stays the same when the store is recreated: Redis's key prefix, or SQLite's path.
    namespace: str

    def read(self, keys: Sequence[str]) -> list[float | None]:
        """Return each key's time: None if it is absent, and NaN if it is not a number."""
        return list(map(_parse_marker, self.get_many(keys)))

    def mark(self, keys: Sequence[str], at_ms: int) -> None:
        self.put_many(dict.fromkeys(keys, str(at_ms)), MARKER_LIFETIME_MS)

    def get(self, key: str) -> str | None:
        (value,) = self.get_many([key])
        return None if value is None else value.decode(errors="replace")

    def put(self, key: str, value: str) -> None:
        self.put_many({key: value}, MARKER_LIFETIME_MS)

    @abstractmethod
    def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        """A key of the wrong type reads as an empty value, so it counts as damaged, not absent."""

    @abstractmethod
    def put_many(self, values: Mapping[str, str | bytes], lifetime_ms: int) -> None:
        """After a failure, some of the values may have been stored."""

    @abstractmethod
    def update(self, key: str, change: Change, lifetime_ms: int | None = None) -> None:
        """Change a value atomically. With no lifetime, it never expires.

        `change` is called again if another writer came first. Finding the new value already there
        counts as success, so a counter must also hold something that is unique to each write.
        """

    @abstractmethod
    def take_lease(self, token: str, lifetime_ms: int, key: str = LEASE_KEY) -> bool:
        """Store the token unless another is there. A lease that nobody renews always expires."""

    @abstractmethod
    def renew_lease(self, token: str, lifetime_ms: int, key: str = LEASE_KEY) -> bool:
        """If the token still holds the lease, make it last this long. Zero releases it."""

    @abstractmethod
    def close(self) -> None: ...

    def has_spare_room(self, size_bytes: int) -> bool:
        """Whether ticks would still have ample memory after storing this much. True if unknown."""
        return True

    def server_time_ms(self) -> int | None:
        """Return the time by the store's own clock, if it has one and tells it."""
        return None


def _parse_marker(value: bytes | None) -> float | None:
    try:
        return None if value is None else float(value)
    except ValueError:
        return math.nan
