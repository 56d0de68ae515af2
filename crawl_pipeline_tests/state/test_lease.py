import subprocess
import sys
import threading
import time
from contextlib import closing

import pytest

from crawl_pipeline import ServiceError
from crawl_pipeline.state import lease as lease_module
from crawl_pipeline.state.lease import Lease, lease_holder
from crawl_pipeline_tests.support.processes import running

SPEED_UP = 15
HOLDER = f"""
from crawl_pipeline.features import Settings
from crawl_pipeline.settings import load
from crawl_pipeline.state import lease, open_store

lease.LIFETIME_SECONDS /= {SPEED_UP}
lease.Lease(open_store(load(Settings).store), "crashed").acquire()
print("acquired", flush=True)
input()
"""


@pytest.mark.slow
def test_the_next_tick_outwaits_the_lease_of_a_holder_that_was_killed(store, monkeypatch):
    monkeypatch.setattr(lease_module, "WAIT_SECONDS", lease_module.WAIT_SECONDS / SPEED_UP)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with running([sys.executable, "-c", HOLDER], **pipes) as holder:
        assert holder.stdout.readline() == "acquired\n"
        holder.kill()
    assert lease_holder(store).startswith("run crashed")
    with closing(Lease(store, "next")) as successor:
        successor.acquire()
        assert lease_holder(store).startswith("run next")


@pytest.mark.slow
def test_the_lease_outlives_its_lifetime_while_the_tick_works(store, monkeypatch):
    monkeypatch.setattr(lease_module, "LIFETIME_SECONDS", 1.5)
    with closing(Lease(store, "abc")) as lease:
        lease.acquire()
        time.sleep(2)
        assert lease_holder(store).startswith("run abc")
    assert lease_holder(store) is None


@pytest.mark.slow
def test_a_second_tick_waits_its_turn(store, open_store):
    first = Lease(store, "first")
    first.acquire()
    threading.Timer(0.3, first.close).start()
    with closing(Lease(open_store(), "second")) as second:
        second.acquire()
        assert "run second" in lease_holder(store)


def test_a_tick_that_waits_in_vain_names_the_holder_and_leaves_it_be(store, monkeypatch):
    monkeypatch.setattr(lease_module, "WAIT_SECONDS", 0.2)
    with closing(Lease(store, "first")) as first:
        first.acquire()
        with closing(Lease(store)) as second, pytest.raises(ServiceError, match="by run first"):
            second.acquire()
        assert "run first" in lease_holder(store)


def test_a_lease_under_another_key_is_held_apart(store, monkeypatch):
    monkeypatch.setattr(lease_module, "WAIT_SECONDS", 0)
    with closing(Lease(store, "tick")) as tick:
        tick.acquire()
        with closing(Lease(store, "side", key="other")) as side:
            side.acquire()
            side.confirm()
            with pytest.raises(ServiceError, match="by run side"):
                Lease(store, key="other").acquire()
        assert lease_holder(store, "other") is None
        tick.confirm()
