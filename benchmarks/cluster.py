"""A tick on a three-node Redis Cluster, beside one server."""

import json
from dataclasses import replace
from pathlib import Path
from statistics import median

from redis import RedisCluster

from benchmarks.rig import Rig
from crawl_pipeline_tests.support.redis_server import redis_cluster
from crawl_pipeline_tests.support.samples import realistic_pages

PAGES = 100_000
TARGET = 2.5


class _ClusterRig(Rig):
    def _environment(self, path: Path) -> dict[str, str]:
        return super()._environment(path) | {"REDIS_CLUSTER": "true"}


class _AllNodes(RedisCluster):
    def dbsize(self, **_: object) -> int:
        return sum(self.get_redis_connection(node).dbsize() for node in self.get_primaries())


def cluster_targets(rig: Rig, rounds: int) -> list[tuple[str, float, str, float]]:
    """Print the times, and return each ratio with its target."""
    path = rig.folder / "cluster-pages.json"
    with path.open("w") as file:
        json.dump({"pages": realistic_pages(PAGES)}, file, indent=2)
    targets = []
    with redis_cluster() as nodes, _AllNodes.from_url(nodes[0].url, protocol=2) as client:
        rigs = rig, _ClusterRig(replace(nodes[0], client=client), rig.pubsub, rig.folder)
        for label, all_due in (("all due", True), ("none due", False)):
            # Alternate between the two, so that a busy moment on the machine slows both.
            runs = [
                [each.compare(["ours"], path, 1, all_due=all_due)["ours"].seconds for each in rigs]
                for _ in range(rounds)
            ]
            one, three = map(median, zip(*runs, strict=True))
            print(f"{PAGES:,} pages, {label}: one server {one:.2f} s; cluster {three:.2f} s")
            targets.append((f"Cluster over one server, {label}", three / one, "at most", TARGET))
    return targets
