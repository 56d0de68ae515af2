"""Markers in a Redis Cluster."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import redis
from redis.cluster import ClusterNode
from redis.crc import key_slot

from crawl_pipeline.state.redis_store import Command, RedisStore, run_pipeline
from crawl_pipeline.state.store import MARKER_LIFETIME_MS


class RedisClusterStore(RedisStore):
    """A command cannot span slots, and the keys are fixed, so each key gets its own command."""

    _name = "Redis Cluster"

    def mark(self, keys: Sequence[str], at_ms: int) -> None:
        self.put_many(dict.fromkeys(keys, b"%d" % at_ms), MARKER_LIFETIME_MS)

    def servers(self, client: Any) -> list[Any]:
        return [client.get_redis_connection(node) for node in client.get_primaries()]

    def _connect(self, **options: Any) -> Any:
        others = [ClusterNode(seed.hostname, seed.port or 6379) for seed in self._seeds[1:]]
        return redis.RedisCluster.from_url(self._url, startup_nodes=others, **options)

    def _values(self, client: Any, keys: Sequence[str]) -> list[bytes | None]:
        replies = self._run(client, [("GET", key) for key in keys])
        return [None if isinstance(reply, Exception) else reply for reply in replies]

    def _read(self, client: Any, keys: Sequence[str]) -> list[float | None]:
        return self._read_one_by_one(client, keys)

    def _run(self, client: Any, commands: Sequence[Command]) -> list[Any]:
        """Give each node a plain pipeline, which takes far less CPU than the cluster's own."""
        node_of = client.nodes_manager.get_node_from_slot
        shares = defaultdict(list)
        for index, command in enumerate(commands):
            shares[node_of(key_slot(command[1].encode()))].append(index)
        replies: list[Any] = [None] * len(commands)
        for node, indexes in shares.items():
            share = [commands[index] for index in indexes]
            try:
                answers = run_pipeline(client.get_redis_connection(node), share)
            except redis.RedisError:
                # A slot may have moved, or a replica taken over. The cluster's pipeline follows.
                answers = run_pipeline(client, share)
            for index, answer in zip(indexes, answers, strict=True):
                replies[index] = answer
        return replies
