"""Real Redis servers on loopback."""

import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from crawl_pipeline_tests.support.processes import (
    free_port,
    is_listening,
    require,
    running,
    wait_for,
)


@dataclass
class RedisServer:
    port: int
    process: subprocess.Popen
    client: redis.Redis

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}"

    def marker_keys(self):
        return set(self.client.keys("*:enqueued:*"))


@contextmanager
def redis_server(*options, tls=False, port=None):
    program = require(
        "redis-server",
        "valkey-server",
        how="`apt-get install redis-server` or `brew install redis`",
    )
    port = port or free_port()
    listen = ["--port", 0, "--tls-port", port] if tls else ["--port", port]
    with (
        tempfile.TemporaryDirectory() as folder,
        running(
            [program, "--bind", "127.0.0.1", "--save", "", "--dir", folder, *listen, *options],
            stdout=subprocess.DEVNULL,
        ) as process,
        redis.Redis("127.0.0.1", port, decode_responses=True, protocol=2) as client,
    ):
        wait_for(lambda: is_listening(port), every=0.01)
        yield RedisServer(port, process, client)


class SharedRedis:
    """One server for many tests. It is replaced after a test has stopped or reconfigured it."""

    def __init__(self):
        self._stack = ExitStack()
        self._start()

    def emptied(self):
        if self._setup() != self._first_setup:
            self.close()
            self._start()
        client = self._server.client
        client.client_kill_filter(_type="normal", skipme=True)
        client.flushall()
        client.script_flush()
        client.acl_log_reset()
        client.config_resetstat()
        return self._server

    def close(self):
        self._stack.close()

    def _start(self):
        self._server = self._stack.enter_context(redis_server())
        self._first_setup = self._setup()
        assert self._first_setup

    def _setup(self):
        options = {"protocol": 2, "socket_timeout": 5, "retry": Retry(NoBackoff(), 0)}
        try:
            with redis.Redis("127.0.0.1", self._server.port, **options) as probe:
                return probe.config_get(), probe.acl_list()
        except redis.RedisError:
            return None


@contextmanager
def redis_cluster():
    """Three primaries that share the slots."""
    with ExitStack() as stack:
        nodes = [stack.enter_context(redis_server("--cluster-enabled", "yes")) for _ in range(3)]
        for number, node in enumerate(nodes):
            slots = range(16_384 * number // 3, 16_384 * (number + 1) // 3)
            node.client.execute_command("CLUSTER ADDSLOTS", *slots)
            node.client.execute_command("CLUSTER MEET", "127.0.0.1", nodes[0].port)
        wait_for(lambda: all(n.client.cluster("INFO")["cluster_state"] == "ok" for n in nodes))
        yield nodes
