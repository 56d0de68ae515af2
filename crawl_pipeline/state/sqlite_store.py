"""Markers in a SQLite file, with the same keys, values and expiry as in Redis."""

import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from crawl_pipeline.state.store import LEASE_KEY, Change, StateStore
from crawl_pipeline.support.clock import YEAR_9999_MS, system_clock
from crawl_pipeline.support.errors import ServiceError

FORMAT_VERSION = 1
TIMEOUT_SECONDS = 8.0
READ_CHUNK = 900

_CREATE = f"""
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS entries (
    key TEXT PRIMARY KEY, value TEXT NOT NULL, expires_at_ms INTEGER NOT NULL
) WITHOUT ROWID;
PRAGMA user_version = {FORMAT_VERSION};
"""
_PUT = "INSERT OR REPLACE INTO entries VALUES (?, ?, ?)"


class SqliteStore(StateStore):
    def __init__(self, path: Path) -> None:
        self.description = self.address = self.namespace = f"SQLite at {path}"
        self._path = path
        self._connection: sqlite3.Connection | None = None
        self._in_use = threading.Lock()

    def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        # A dry run must not create the file.
        if not self._path.exists():
            return [None] * len(keys)
        values: list[bytes | None] = []
        for start in range(0, len(keys), READ_CHUNK):
            with self._transaction() as db:
                values += _select(db, keys[start : start + READ_CHUNK])
        return values

    def put_many(self, values: Mapping[str, str | bytes], lifetime_ms: int) -> None:
        expires_at_ms = system_clock() + lifetime_ms
        with self._transaction() as db:
            # A TEXT column keeps bytes as they are.
            db.executemany(_PUT, [(key, value, expires_at_ms) for key, value in values.items()])

    def update(self, key: str, change: Change, lifetime_ms: int | None = None) -> None:
        with self._transaction() as db:
            db.execute("BEGIN IMMEDIATE")
            value = change(*_select(db, [key]))
            expires_at_ms = system_clock() + lifetime_ms if lifetime_ms else YEAR_9999_MS
            db.execute(_PUT, (key, value, expires_at_ms))

    def take_lease(self, token: str, lifetime_ms: int, key: str = LEASE_KEY) -> bool:
        with self._transaction() as db:
            # Taking the write lock first keeps the clock reading below from going stale.
            db.execute("BEGIN IMMEDIATE")
            now_ms = system_clock()
            # A lease that ends too far ahead was taken before the clock was set back.
            db.execute(
                "DELETE FROM entries WHERE key = ? AND expires_at_ms NOT BETWEEN ? AND ?",
                (key, now_ms + 1, now_ms + 2 * lifetime_ms),
            )
            taken = db.execute(
                "INSERT OR IGNORE INTO entries VALUES (?, ?, ?)",
                (key, token, now_ms + lifetime_ms),
            ).rowcount
            if taken:
                db.execute("DELETE FROM entries WHERE expires_at_ms <= ?", (now_ms,))
            return bool(taken)

    def renew_lease(self, token: str, lifetime_ms: int, key: str = LEASE_KEY) -> bool:
        with self._transaction() as db:
            now_ms = system_clock()
            renewed = db.execute(
                "UPDATE entries SET expires_at_ms = ? "
                "WHERE key = ? AND value = ? AND expires_at_ms > ?",
                (now_ms + lifetime_ms, key, token, now_ms),
            )
            return bool(renewed.rowcount)

    def close(self) -> None:
        with self._in_use:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._in_use:
                self._connection = self._connection or self._connect()
                with self._connection:
                    yield self._connection
        except (sqlite3.Error, OSError) as error:
            raise ServiceError(
                f"{self.description} failed: {error}. Check the disk, and CRAWL_PIPELINE_HOME."
            ) from None

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        # SQLite does not wait for a rival that is switching a new file to WAL.
        with FileLock(f"{self._path}.lock", timeout=TIMEOUT_SECONDS):
            db = sqlite3.connect(self._path, timeout=TIMEOUT_SECONDS, check_same_thread=False)
            try:
                (version,) = db.execute("PRAGMA user_version").fetchone()
                if version > FORMAT_VERSION:
                    raise sqlite3.DatabaseError("a newer crawl-pipeline wrote it, so upgrade")
                if version == 0:
                    db.executescript(_CREATE)
                db.execute("PRAGMA synchronous = NORMAL")
            except sqlite3.Error:
                db.close()
                raise
        return db


def _select(db: sqlite3.Connection, keys: Sequence[str]) -> list[bytes | None]:
    rows = db.execute(
        "SELECT key, CAST(value AS BLOB) FROM entries "
        f"WHERE key IN ({','.join('?' * len(keys))}) AND expires_at_ms > ?",
        (*keys, system_clock()),
    )
    return list(map(dict(rows).get, keys))
