"""Markers in a Redis Cluster.

A command cannot span slots, and a pipeline with a command for each key takes several times the
CPU. So each node gets one script for all its keys, passed as plain arguments, since declared keys
must share a slot. A node refuses a key that it does not hold, and then the pipeline is used.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import redis
from redis.cluster import ClusterNode
from redis.crc import key_slot

from crawl_pipeline.state.redis_store import RedisStore, as_value, get_each, set_each
from crawl_pipeline.state.store import StateStore

_GET_EACH = """
local replies = {}
for n, key in ipairs(ARGV) do replies[n] = redis.pcall('GET', key) end
return replies
"""
_SET_EACH = "for n = 2, #ARGV, 2 do redis.call('SET', ARGV[n], ARGV[n + 1], 'PX', ARGV[1]) end"


class RedisClusterStore(RedisStore):
    _name = "Redis Cluster"

    def mark(self, keys: Sequence[str], at_ms: int) -> None:
        StateStore.mark(self, keys, at_ms)

    def servers(self, client: Any) -> list[Any]:
        return [client.get_redis_connection(node) for node in client.get_primaries()]

    def _connect(self, **options: Any) -> Any:
        others = [ClusterNode(seed.hostname, seed.port or 6379) for seed in self._seeds[1:]]
        return redis.RedisCluster.from_url(self._url, startup_nodes=others, **options)

    def _values(self, client: Any, keys: Sequence[str]) -> list[bytes | None]:
        values: dict[str, bytes | None] = {}
        for server, share in _by_server(client, keys):
            try:
                replies = list(map(as_value, server.eval(_GET_EACH, 0, *share)))
            except redis.RedisError:
                replies = get_each(client, share)
            values.update(zip(share, replies, strict=True))
        return [values[key] for key in keys]

    def _write(self, client: Any, values: Mapping[str, str | bytes], lifetime_ms: int) -> None:
        for server, keys in _by_server(client, values):
            share = {key: values[key] for key in keys}
            try:
                server.eval(_SET_EACH, 0, lifetime_ms, *chain.from_iterable(share.items()))
            except redis.RedisError:
                set_each(client, share, lifetime_ms)


def _by_server(client: Any, keys: Iterable[str]) -> list[tuple[Any, list[str]]]:
    node_of = client.nodes_manager.get_node_from_slot
    shares = defaultdict(list)
    for key in keys:
        shares[node_of(key_slot(key.encode()))].append(key)
    return [(client.get_redis_connection(node), share) for node, share in shares.items()]
