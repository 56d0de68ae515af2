"""Markers in Redis, on one server or on a cluster."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import redis
from redis.backoff import ConstantBackoff
from redis.exceptions import LockNotOwnedError, RedisClusterException, RedisError
from redis.lock import Lock
from redis.retry import Retry

from crawl_pipeline.state.store import GARBAGE, LEASE_KEY, MARKER_LIFETIME_MS, parse_marker
from crawl_pipeline.support.errors import ServiceError, SettingsError
from crawl_pipeline.support.wording import printable

# With one retry, a failed call and the release of the lease after it fit in 20 s.
TIMEOUT_SECONDS = 3.0
READ_CHUNK = 5_000
# Several times what the two batches in flight need to be marked.
MIN_FREE_BYTES = 1_000_000

_FILE_OPTIONS = {"ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile"}
_SET_ALL = "for _, key in ipairs(KEYS) do redis.call('SET', key, ARGV[1], 'PX', ARGV[2]) end"

_ADVICE: tuple[tuple[type[Exception], str], ...] = (
    (redis.exceptions.OutOfMemoryError, "It is full: give it more memory."),
    (redis.exceptions.ReadOnlyError, "It is read-only: point REDIS_URL at the primary."),
    (redis.exceptions.AuthenticationError, "Check the password in REDIS_URL."),
    (redis.exceptions.AskError, "It is a cluster: set REDIS_CLUSTER=true."),
    (redis.exceptions.ClusterCrossSlotError, "It is a cluster: set REDIS_CLUSTER=true."),
)


class RedisStore:
    _name = "Redis"

    def __init__(self, url: str, prefix: str = "") -> None:
        parts = urlsplit(url)
        self._url = url
        self._prefix = prefix
        self._passwords = [
            unquote(parts.password or ""),
            *parse_qs(parts.query).get("password", []),
        ]
        self._place = f"{self._name} at {parts.netloc.rpartition('@')[2]}{parts.path}"
        self.description = self._place + (f", keys prefixed {prefix}" if prefix else "")
        self._client: Any = None
        self._connecting = threading.Lock()
        self._check_options()

    def read(self, keys: Sequence[str]) -> list[float | None]:
        markers: list[float | None] = []
        with self._connected() as client:
            for start in range(0, len(keys), READ_CHUNK):
                markers += self._read(client, self._prefixed(keys[start : start + READ_CHUNK]))
        return markers

    def mark(self, keys: Sequence[str], at_ms: int) -> None:
        with self._connected() as client:
            client.eval(_SET_ALL, len(keys), *self._prefixed(keys), at_ms, MARKER_LIFETIME_MS)

    def get(self, key: str) -> str | None:
        with self._connected() as client:
            # Unlike GET, MGET takes a key of the wrong type as absent.
            value: bytes | str | None = client.mget([self._prefix + key])[0]
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def put(self, key: str, value: str) -> None:
        with self._connected() as client:
            client.set(self._prefix + key, value, px=MARKER_LIFETIME_MS)

    def take_lease(self, token: str, lifetime_ms: int) -> bool:
        with self._connected() as client:
            # With room for the lease but not for markers, each tick would repeat its first jobs.
            if any(map(_is_nearly_full, self._memory_of_each_server(client))):
                raise redis.exceptions.OutOfMemoryError("less than 1 MB of maxmemory is left")
            return bool(self._lock(client, token, lifetime_ms).acquire(blocking=False, token=token))

    def renew_lease(self, token: str, lifetime_ms: int) -> bool:
        with self._connected() as client, suppress(LockNotOwnedError):
            return bool(self._lock(client, token, lifetime_ms).reacquire())
        return False

    def release_lease(self, token: str) -> None:
        with self._connected() as client, suppress(LockNotOwnedError):
            self._lock(client, token, 0).release()

    def close(self) -> None:
        if self._client is not None:
            self._client.close()

    def _connect(self, **options: Any) -> Any:
        return redis.Redis.from_url(self._url, **options)

    def _read(self, client: Any, keys: Sequence[str]) -> list[float | None]:
        values = client.mget(keys)
        # MGET does not tell a key of the wrong type from a missing one.
        missing = [key for key, value in zip(keys, values, strict=True) if value is None]
        if missing and client.exists(*missing):
            return _read_one_by_one(client, keys)
        return list(map(parse_marker, values))

    def _memory_of_each_server(self, client: Any) -> Iterator[dict[str, Any]]:
        for server in self._servers(client):
            # An ACL or a proxy may refuse INFO.
            with suppress(redis.ResponseError):
                yield server.info("memory")

    def _servers(self, client: Any) -> list[Any]:
        return [client]

    def _prefixed(self, keys: Sequence[str]) -> Sequence[str]:
        return [self._prefix + key for key in keys] if self._prefix else keys

    def _lock(self, client: Any, token: str, lifetime_ms: int) -> Lock:
        lock = Lock(client, self._prefix + LEASE_KEY, lifetime_ms / 1000, thread_local=False)
        lock.local.token = token.encode()
        return lock

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        try:
            with self._connecting:
                self._client = self._client or self._new_client()
            yield self._client
        except (RedisError, RedisClusterException, OSError) as error:
            raise ServiceError(self._explain(error)) from None

    def _new_client(self) -> Any:
        return self._connect(
            socket_timeout=TIMEOUT_SECONDS,
            socket_connect_timeout=TIMEOUT_SECONDS,
            retry=Retry(ConstantBackoff(0.2), retries=1),
            protocol=2,
        )

    def _check_options(self) -> None:
        try:
            # redis-py looks at the URL's options only when it makes a connection. This one is idle.
            pool = redis.ConnectionPool.from_url(self._url)
            pool.make_connection()
            pool.get_encoder().encode("")
            for option in _FILE_OPTIONS & pool.connection_kwargs.keys():
                Path(pool.connection_kwargs[option]).stat()
        except (TypeError, ValueError, LookupError, AttributeError, OSError, RedisError) as error:
            raise SettingsError(f"REDIS_URL has a bad option: {self._redacted(error)}") from None

    def _explain(self, error: Exception) -> str:
        usual = "Check that it is up, and REDIS_URL or REDIS_HOST."
        advice = next((advice for kind, advice in _ADVICE if isinstance(error, kind)), usual)
        return f"{self._place} failed: {self._redacted(error).rstrip('.')}. {advice}"

    def _redacted(self, error: Exception) -> str:
        text = str(error)
        # A server that does not know a command echoes its arguments.
        for password in filter(None, self._passwords):
            text = text.replace(password, "***")
        return printable(text, limit=400)


class RedisClusterStore(RedisStore):
    """A command cannot span slots, and the keys are fixed, so each key gets its own command."""

    _name = "Redis Cluster"

    def mark(self, keys: Sequence[str], at_ms: int) -> None:
        with self._connected() as client:
            pipeline = client.pipeline(transaction=False)
            for key in self._prefixed(keys):
                pipeline.set(key, at_ms, px=MARKER_LIFETIME_MS)
            pipeline.execute()

    def _connect(self, **options: Any) -> Any:
        return redis.RedisCluster.from_url(self._url, **options)

    def _read(self, client: Any, keys: Sequence[str]) -> list[float | None]:
        return _read_one_by_one(client, keys)

    def _servers(self, client: Any) -> list[Any]:
        return [client.get_redis_connection(node) for node in client.get_primaries()]


def _is_nearly_full(memory: dict[str, Any]) -> bool:
    if not memory.get("maxmemory") or memory.get("maxmemory_policy") != "noeviction":
        return False
    used = memory["used_memory"] - memory.get("mem_not_counted_for_evict", 0)
    return bool(memory["maxmemory"] - used < MIN_FREE_BYTES)


def _read_one_by_one(client: Any, keys: Sequence[str]) -> list[float | None]:
    pipeline = client.pipeline(transaction=False)
    for key in keys:
        pipeline.get(key)
    markers = []
    for reply in pipeline.execute(raise_on_error=False):
        if not isinstance(reply, Exception):
            markers.append(parse_marker(reply))
        elif "WRONGTYPE" in str(reply):
            markers.append(GARBAGE)
        else:
            raise reply
    return markers
