from contextlib import closing

import pytest

from crawl_pipeline import state
from crawl_pipeline.features import Settings
from crawl_pipeline.settings import load


@pytest.fixture(params=["sqlite", "redis", "cluster"])
def open_store(request, env, stack):
    """Open another connection to the same store, of each kind."""
    if request.param != "sqlite":
        request.getfixturevalue(request.param)
        env(JOB_SINK="outbox")
    return lambda: stack.enter_context(closing(state.open_store(load(Settings).store)))


@pytest.fixture
def store(open_store):
    return open_store()
