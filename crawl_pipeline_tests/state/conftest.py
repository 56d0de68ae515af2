from contextlib import closing

import pytest

from crawl_pipeline import state
from crawl_pipeline.settings import Settings, load
from crawl_pipeline_tests.support.redis_server import redis_cluster


@pytest.fixture(scope="session")
def cluster_nodes():
    with redis_cluster() as nodes:
        yield nodes


@pytest.fixture
def cluster(cluster_nodes, env):
    for node in cluster_nodes:
        node.client.flushall()
    env(REDIS_URL=cluster_nodes[0].url, REDIS_CLUSTER="true")
    return cluster_nodes


@pytest.fixture(params=["sqlite", "redis", "cluster"])
def open_store(request, env, stack):
    """Open another connection to the same store, of each kind."""
    if request.param != "sqlite":
        request.getfixturevalue(request.param)
        env(JOB_SINK="outbox")
    return lambda: stack.enter_context(closing(state.open_store(load(Settings))))


@pytest.fixture
def store(open_store):
    return open_store()
