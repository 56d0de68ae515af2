"""Starts Redis and a Pub/Sub test server, times contenders, and checks that every job arrived."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from crawl_pipeline.features import Settings
from crawl_pipeline.state.ledger import KEPT_DAYS, Totals
from crawl_pipeline.state.store import LEASE_KEY
from crawl_pipeline_tests.support.pubsub_server import PubSubServer
from crawl_pipeline_tests.support.redis_server import RedisServer, redis_server
from crawl_pipeline_tests.support.samples import PROJECT_ROOT


class Figures(NamedTuple):
    seconds: float
    process_seconds: float
    peak_mb: float


@dataclass
class Rig:
    redis: RedisServer
    pubsub: PubSubServer
    folder: Path

    def compare(
        self, names: Sequence[str], path: Path, rounds: int, *, all_due: bool = True
    ) -> dict[str, Figures]:
        """Run the contenders in turn, and return the median of each figure."""
        urls = sorted(page["url"] for page in json.loads(path.read_bytes())["pages"])
        if not all_due:
            self._measure("ours", path, urls, flush=True)
        if "watching" in names:
            self._fetch_everything()
        runs = [
            [self._measure(name, path, urls if all_due else [], flush=all_due) for name in names]
            for _ in range(rounds)
        ]
        return {
            name: Figures(*map(median, zip(*own_runs, strict=True)))
            for name, own_runs in zip(names, zip(*runs, strict=True), strict=True)
        }

    def _fetch_everything(self) -> None:
        """Write the workers' keys, as if they had fetched every page when its job was sent."""
        client = self.redis.client
        markers = client.keys("page:enqueued:*")
        for chunk in (markers[n : n + 10_000] for n in range(0, len(markers), 10_000)):
            keys = (key.replace("enqueued", "fetch") for key in chunk)
            client.mset(dict(zip(keys, client.mget(chunk), strict=True)))

    def _measure(self, name: str, path: Path, urls: list[str], *, flush: bool) -> Figures:
        if flush:
            self.redis.client.flushall()
            self.redis.client.set(Totals.key, _full_ledger())
        self.pubsub.requests.clear()
        started = time.perf_counter()
        # A tick that loses its lease stops and fails, so success shows that it held it throughout.
        process = subprocess.run(
            [sys.executable, "-m", "benchmarks.contenders", name],
            cwd=self.folder,
            env=self._environment(path),
            capture_output=True,
            text=True,
        )
        process_seconds = time.perf_counter() - started
        if process.returncode:
            sys.exit(f"{name} failed:\n{process.stderr}")
        if name.split()[0] not in ("bare_job", "simulation", "with_rules"):
            arrived = sorted(json.loads(m.data)["url"] for m in self.pubsub.messages())
            if arrived != urls or self.redis.client.dbsize() < len(urls):
                sys.exit(f"{name}: {len(arrived):,} jobs arrived, and {len(urls):,} were due")
        if self.redis.client.exists(LEASE_KEY):
            sys.exit(f"{name} left its lease behind")
        return Figures(
            process_seconds=process_seconds, **json.loads(process.stdout.splitlines()[-1])
        )

    def _environment(self, path: Path) -> dict[str, str]:
        ours = Settings.names()
        return {name: value for name, value in os.environ.items() if name not in ours} | {
            "PYTHONPATH": str(PROJECT_ROOT),
            "PUBLISHERS_PATH": str(path),
            "REDIS_URL": self.redis.url,
            "PUBSUB_EMULATOR_HOST": self.pubsub.address,
            "CRAWL_PIPELINE_HOME": str(self.folder / "home"),
            "no_proxy": "127.0.0.1",
        }


def _full_ledger() -> str:
    """Return a ledger with all its days. That is the slowest case, since each batch rewrites it."""
    today = datetime.now(UTC).date()
    days = {today - timedelta(days=n): 250_000 for n in range(1, KEPT_DAYS + 1)}
    return Totals(version=1, start_ms=0, days=days).model_dump_json()


@contextmanager
def open_rig() -> Iterator[Rig]:
    with redis_server() as redis, PubSubServer() as pubsub, TemporaryDirectory() as folder:
        yield Rig(redis, pubsub, Path(folder))
