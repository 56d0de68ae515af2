"""Work that libraries repeat on every call, done once in a test process.

Dagster still runs its own SQL on its own files. A program that a test starts does it all.
"""

import json
import sqlite3
from functools import cache
from pathlib import Path

import sqlalchemy
from alembic.script import ScriptDirectory
from joserfc.jwk import RSAKey

_SQLITE_STORAGES = (
    "dagster._core.storage.event_log.in_memory",
    "dagster._core.storage.runs.in_memory",
    "dagster._core.storage.event_log.sqlite.sqlite_event_log",
    "dagster._core.storage.runs.sqlite.sqlite_run_storage",
    "dagster._core.storage.schedules.sqlite.sqlite_schedule_storage",
)


class _Engine(sqlalchemy.Engine):
    def dispose(self, close=True):
        """Dagster calls this after each statement, which would close the pool's connections."""


class HistoryEngines:
    """Dagster builds an engine for each statement, and so connects and compiles it each time."""

    def __init__(self, monkeypatch):
        self.keeps_connections = False
        self._engines = {}
        self._compiled = sqlalchemy.util.LRUCache(1_000)
        with sqlalchemy.create_engine(
            "sqlite://", poolclass=sqlalchemy.NullPool
        ).connect() as first:
            self._dialect = first.dialect
        for module in _SQLITE_STORAGES:
            monkeypatch.setattr(f"{module}.create_engine", self._engine_for)

    def close(self):
        while self._engines:
            self._engines.popitem()[1].pool.dispose()

    def _engine_for(self, url, **_):
        url = sqlalchemy.make_url(url)
        if url.query.get("mode") == "memory":
            return self._new_engine(url, sqlalchemy.QueuePool)
        path = Path(url.database)
        if not (self.keeps_connections and path.exists()):
            return self._new_engine(url, sqlalchemy.NullPool)
        # A file that was replaced needs new connections.
        key = (path, path.stat().st_ino)
        if key not in self._engines:
            self._engines[key] = self._new_engine(url, sqlalchemy.QueuePool)
        return self._engines[key]

    def _new_engine(self, url, pool_class):
        (name,), options = self._dialect.create_connect_args(url)

        def connect():
            connection = sqlite3.connect(
                name, **options | {"timeout": 30, "check_same_thread": False}
            )
            # Dagster syncs its history after each event, which is much of a short run.
            connection.execute("PRAGMA synchronous = OFF")
            return connection

        pool = pool_class(connect, dialect=self._dialect)
        return _Engine(
            pool, self._dialect, url, execution_options={"compiled_cache": self._compiled}
        )


def read_migrations_once(monkeypatch):
    """Dagster imports all its migrations twice for each database, and each run has a database."""
    read, directories = ScriptDirectory.from_config, {}

    def from_config(config):
        location = config.get_main_option("script_location")
        if location not in directories:
            directories[location] = read(config)
        return directories[location]

    monkeypatch.setattr(ScriptDirectory, "from_config", from_config)


def check_each_rsa_key_once(monkeypatch):
    """OpenSSL tests a private key's primes each time that it is loaded."""
    load = RSAKey.binding.import_private_key
    load_once = cache(lambda text: load(json.loads(text)))
    monkeypatch.setattr(
        RSAKey.binding, "import_private_key", staticmethod(lambda jwk: load_once(json.dumps(jwk)))
    )
