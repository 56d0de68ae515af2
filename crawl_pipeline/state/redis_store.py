"""Markers in Redis."""

import logging
import re
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import hiredis
import redis
from redis import exceptions
from redis.backoff import ConstantBackoff
from redis.retry import Retry

from crawl_pipeline.state import redis_url
from crawl_pipeline.state.store import LEASE_KEY, MARKER_LIFETIME_MS, Change, StateStore
from crawl_pipeline.support.errors import AccessDeniedError, ServiceError

logger = logging.getLogger(__name__)

# With one retry, a failed call and the release of the lease after it fit in 20 s.
TIMEOUT_SECONDS = 3.0
READ_CHUNK = 5_000
# A tick refuses to start with less. This is several times what two batches of markers need.
MIN_FREE_BYTES = 1_000_000
# Optional data must leave this share of maxmemory free, and at least this many bytes.
RESERVED_SHARE, RESERVED_BYTES = 0.2, 3 * MIN_FREE_BYTES

_SET_ALL = """
local call, keys, value, lifetime = redis.call, KEYS, ARGV[1], ARGV[2]
for n = 1, #keys do call('SET', keys[n], value, 'PX', lifetime) end
"""

# Compare and set, where an empty string is an absent key. The client repeats a call whose reply
# was lost, and that repeat must not look like a conflict, or the change would be applied twice.
_REPLACE = """
local stored = redis.call('MGET', KEYS[1])[1] or ''
if stored ~= ARGV[1] then return stored == ARGV[2] end
return redis.call('SET', KEYS[1], unpack(ARGV, 2))
"""
_UPDATE_TRIES = 100

# MGET, unlike GET, treats a key of the wrong type as absent, so such a key is replaced.
# If another holder's lease has no expiry, or too long a one, shorten it but do not take it, since
# the holder may be alive. PEXPIRE LT needs Redis 7. On Redis 6, fall back to PTTL.
_TAKE_LEASE = """
if redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2]) then return 'taken' end
local holder = redis.call('MGET', KEYS[1])[1]
if not holder or holder == ARGV[1] then
    redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
    return 'taken'
end
local cut = redis.pcall('PEXPIRE', KEYS[1], ARGV[2], 'LT')
if type(cut) == 'table' then
    local left = redis.pcall('PTTL', KEYS[1])
    if type(left) == 'number' and (left == -1 or left > tonumber(ARGV[2])) then
        cut = redis.call('PEXPIRE', KEYS[1], ARGV[2])
    end
end
return cut == 1 and 'cut' or 'held'
"""
_RENEW_LEASE = """
return redis.call('MGET', KEYS[1])[1] == ARGV[1] and redis.call('PEXPIRE', KEYS[1], ARGV[2])
"""

# Matched against the error's class and text, as a script or a cluster may wrap the cause.
_DENIED = r"NoPermissionError|no permissions|ACL failure|user executing the script"
_ADVICE = {
    r"OutOfMemoryError|\bOOM ": "It is full: give it more memory.",
    r"ReadOnlyError|READONLY ": "It is read-only: point REDIS_URL at the primary.",
    r"CERTIFICATE_VERIFY_FAILED": (
        "Name its authority's certificate in REDIS_URL, with ?ssl_ca_certs=/path/ca.pem, and use "
        "a host that its own certificate names."
    ),
    r"AuthenticationError": "Check the password in REDIS_URL.",
    _DENIED: (
        "Its ACL denies this user a command or a key. "
        "Grant the rights that `crawl-pipeline doctor` lists as missing."
    ),
    r"AskError|MovedError|ClusterCrossSlotError": "It is a cluster: set REDIS_CLUSTER=true.",
    r"Cluster mode is not enabled": "If it is one server, unset REDIS_CLUSTER.",
    r"ClusterDownError|SlotNotCoveredError|not covered": (
        "Some of its slots have no primary: bring the node back, or promote its replica."
    ),
}


class _Packer:
    """Packs commands with hiredis.

    The client's own packer first encodes each key in Python, which takes a fifth of a large tick.
    """

    def pack(self, command: str, *arguments: str | bytes | float) -> list[bytes]:
        parts: Any = (*command.split(), *arguments)
        return [hiredis.pack_command(parts)]


class RedisStore(StateStore):
    _name = "Redis"

    def __init__(self, *urls: str, prefix: str = "") -> None:
        """Several URLs are the seeds of a cluster, and differ only in host and port."""
        # Some values are binary, so the URL may not ask the client to decode them.
        self._url = re.sub(r"(?<=[?&])decode_responses=[^&]*", "", urls[0])
        self._seeds = [urlsplit(url) for url in urls]
        self.prefix = prefix
        hosts = ",".join(seed.netloc.rpartition("@")[2] for seed in self._seeds)
        self._place = f"{self._name} at {hosts}{self._seeds[0].path}"
        self.description = self._place + (f", keys prefixed {prefix}" if prefix else "")
        self._client: Any = None
        self._connecting = threading.Lock()
        self._last_written: dict[str, bytes] = {}
        self._timeout_message, self._silent_until = "", 0.0
        redis_url.check_options(self._url)
        nodes = sorted(f"{seed.hostname}:{seed.port or 6379}" for seed in self._seeds)
        database = redis.connection.parse_url(self._url).get("db", 0)
        self.namespace = prefix
        self.address = f"{','.join(nodes)}/{database}/{prefix}"

    def mark(self, keys: Sequence[str], at_ms: int) -> None:
        with self.connected() as client:
            client.eval(_SET_ALL, len(keys), *self._prefixed(keys), at_ms, MARKER_LIFETIME_MS)

    def get(self, key: str) -> str | None:
        with self.connected() as client:
            value = _get(client, self.prefix + key)
        return None if value is None else value.decode(errors="replace")

    def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        values = []
        with self.connected() as client:
            for start in range(0, len(keys), READ_CHUNK):
                values += self._values(client, self._prefixed(keys[start : start + READ_CHUNK]))
        return values

    def put_many(self, values: Mapping[str, str | bytes], lifetime_ms: int) -> None:
        with self.connected() as client:
            self._write(client, {self.prefix + key: v for key, v in values.items()}, lifetime_ms)

    def update(self, key: str, change: Change, lifetime_ms: int | None = None) -> None:
        key = self.prefix + key
        expiry = ("PX", lifetime_ms) if lifetime_ms else ()
        with self.connected() as client:
            for _ in range(_UPDATE_TRIES):
                # The key usually holds what we last wrote. If not, the script refuses the write.
                stored = self._last_written.pop(key, None) or _get(client, key)
                changed = change(stored)
                if client.eval(_REPLACE, 1, key, stored or b"", changed, *expiry):
                    self._last_written[key] = changed
                    return
        raise ServiceError(f"{self._place} failed: another writer keeps changing {key}.")

    def take_lease(self, token: str, lifetime_ms: int, key: str = LEASE_KEY) -> bool:
        with self.connected() as client:
            # If Redis had room for the lease but not for markers, every tick would send its first
            # jobs and then fail to mark them.
            if any(map(is_nearly_full, self._memory_of_each_server(client))):
                raise exceptions.OutOfMemoryError("less than 1 MB of maxmemory is left")
            outcome: bytes = client.eval(_TAKE_LEASE, 1, self.prefix + key, token, lifetime_ms)
        if outcome == b"cut":
            logger.warning(
                "%s had no expiry, or too long a one. It ends in %g s, unless it is renewed.",
                self.prefix + key,
                lifetime_ms / 1000,
            )
        return outcome == b"taken"

    def renew_lease(self, token: str, lifetime_ms: int, key: str = LEASE_KEY) -> bool:
        with self.connected() as client:
            return bool(client.eval(_RENEW_LEASE, 1, self.prefix + key, token, lifetime_ms))

    def has_spare_room(self, size_bytes: int) -> bool:
        # The eviction policy does not matter: a full server that evicts would drop markers.
        with self.connected() as client:
            return all(
                _free_bytes(memory) - size_bytes >= max(limit * RESERVED_SHARE, RESERVED_BYTES)
                for memory in self._memory_of_each_server(client)
                if (limit := memory.get("maxmemory"))
            )

    def server_time_ms(self) -> int | None:
        # An ACL or a proxy may refuse INFO, and old servers leave the time out.
        with self.connected() as client, suppress(redis.ResponseError, KeyError):
            return int(self.servers(client)[0].info("server")["server_time_usec"]) // 1_000
        return None

    def close(self) -> None:
        if self._client is not None:
            self._client.close()

    @contextmanager
    def connected(self) -> Iterator[Any]:
        """Provide the client, and turn its errors into a ServiceError."""
        # After a timeout, fail at once for a few seconds. A failing run has several records to
        # write, and must not wait for a timeout on each.
        if time.monotonic() < self._silent_until:
            raise ServiceError(self._timeout_message)
        try:
            with self._connecting:
                self._client = self._client or self._new_client()
            yield self._client
        except redis.TimeoutError as error:
            self._timeout_message = str(self._explain(error))
            self._silent_until = time.monotonic() + TIMEOUT_SECONDS
            raise ServiceError(self._timeout_message) from None
        except (redis.RedisError, exceptions.RedisClusterException, OSError) as error:
            raise self._explain(error) from None

    def servers(self, client: Any) -> list[Any]:
        """Return a plain client of each primary."""
        return [client]

    def redacted(self, error: Exception) -> str:
        return redis_url.redacted(error, self._url)

    def _new_client(self) -> Any:
        try:
            return self._connect(
                socket_timeout=TIMEOUT_SECONDS,
                socket_connect_timeout=TIMEOUT_SECONDS,
                retry=Retry(ConstantBackoff(0.2), retries=1),
                protocol=2,
            )
        except redis_url.OPTION_ERRORS as error:
            # A few options are used only once there is a socket.
            raise redis_url.bad_option(error, self._url) from None

    def _connect(self, **options: Any) -> Any:
        pool = redis.ConnectionPool.from_url(self._url, command_packer=_Packer(), **options)
        pool.release(pool.get_connection())
        return redis.Redis.from_pool(pool)

    def _values(self, client: Any, keys: Sequence[str]) -> list[bytes | None]:
        values: list[bytes | None] = client.mget(keys)
        # MGET does not tell a key of the wrong type from a missing one.
        missing = [key for key, value in zip(keys, values, strict=True) if value is None]
        return get_each(client, keys) if missing and client.exists(*missing) else values

    def _write(self, client: Any, values: Mapping[str, str | bytes], lifetime_ms: int) -> None:
        set_each(client, values, lifetime_ms)

    def _memory_of_each_server(self, client: Any) -> Iterator[dict[str, Any]]:
        for server in self.servers(client):
            # An ACL or a proxy may refuse INFO.
            with suppress(redis.ResponseError):
                yield server.info("memory")

    def _prefixed(self, keys: Sequence[str]) -> Sequence[str]:
        return [self.prefix + key for key in keys] if self.prefix else keys

    def _explain(self, error: Exception) -> ServiceError:
        # The cluster client reports any refusal as "Cluster mode is not enabled". Find the cause.
        refusal = error.__cause__ and error.__cause__.__context__
        if isinstance(refusal, exceptions.NoPermissionError):
            error = refusal
        said = " ".join(f"{type(e).__name__} {e}" for e in (error, error.__cause__))
        usual = "Check that it is up, and REDIS_URL or REDIS_HOST."
        advice = next((advice for sign, advice in _ADVICE.items() if re.search(sign, said)), usual)
        kind = AccessDeniedError if re.search(_DENIED, said) else ServiceError
        return kind(f"{self._place} failed: {self.redacted(error).rstrip('.')}. {advice}")


def is_nearly_full(memory: dict[str, Any]) -> bool:
    if not memory.get("maxmemory") or memory.get("maxmemory_policy") != "noeviction":
        return False
    return _free_bytes(memory) < MIN_FREE_BYTES


def _free_bytes(memory: dict[str, Any]) -> int:
    used = memory["used_memory"] - memory.get("mem_not_counted_for_evict", 0)
    return int(memory["maxmemory"] - used)


def _get(client: Any, key: str) -> bytes | None:
    try:
        reply = client.get(key)
    except redis.ResponseError as error:
        reply = error
    return as_value(reply)


def set_each(client: Any, values: Mapping[str, str | bytes], lifetime_ms: int) -> None:
    pipeline = client.pipeline(transaction=False)
    for key, value in values.items():
        pipeline.set(key, value, px=lifetime_ms)
    # The client's own error would quote the value.
    for reply in pipeline.execute(raise_on_error=False):
        if isinstance(reply, Exception):
            raise reply


def get_each(client: Any, keys: Sequence[str]) -> list[bytes | None]:
    pipeline = client.pipeline(transaction=False)
    for key in keys:
        pipeline.get(key)
    return list(map(as_value, pipeline.execute(raise_on_error=False)))


def as_value(reply: bytes | Exception | None) -> bytes | None:
    """Raise an error that a GET returned, unless its key is only of the wrong type."""
    if not isinstance(reply, Exception):
        return reply
    if "WRONGTYPE" in str(reply):
        return b""
    raise reply
