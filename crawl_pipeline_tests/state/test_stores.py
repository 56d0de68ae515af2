"""What every marker store does."""

import math
import time

from crawl_pipeline.state import redis_store
from crawl_pipeline.state import store as any_store
from crawl_pipeline.state.last_tick import LastTick
from crawl_pipeline.state.lease import lease_holder
from crawl_pipeline_tests.support.processes import wait_for


def test_markers_come_back_in_order_over_many_chunks_and_connections(store, open_store):
    keys = [f"key{n}" for n in range(12_000)]
    store.mark(keys[::2], 1_769_847_300_123)
    assert open_store().read(keys) == [1_769_847_300_123, None] * 6_000
    assert store.read([]) == []


def test_a_marker_is_a_decimal_string_and_is_overwritten(store):
    store.mark(["key"], 1)
    store.mark(["key"], 1_769_847_300_123)
    assert store.get("key") == "1769847300123"


def test_garbage_is_told_from_absence(store):
    store.put("garbage", "gestern früh")
    garbage, absent = store.read(["garbage", "absent"])
    assert math.isnan(garbage)
    assert absent is None


def test_markers_and_records_expire(store, monkeypatch):
    for module in (redis_store, any_store):
        monkeypatch.setattr(module, "MARKER_LIFETIME_MS", 20)
    store.mark(["marker"], 1)
    store.put("record", "2")
    time.sleep(0.05)
    assert store.read(["marker", "record"]) == [None, None]


def test_only_the_holder_renews_or_releases_the_lease(store):
    assert store.take_lease("first", 60_000)
    assert not store.take_lease("second", 60_000)
    assert not store.renew_lease("second", 60_000)
    store.renew_lease("second", 0)
    assert store.renew_lease("first", 60_000)
    store.renew_lease("first", 0)
    assert lease_holder(store) is None


def test_a_former_holder_can_neither_renew_nor_release(store):
    store.take_lease("first", 20)
    wait_for(lambda: lease_holder(store) is None)
    assert not store.renew_lease("first", 60_000)
    assert store.take_lease("second", 60_000)
    store.renew_lease("first", 0)
    assert lease_holder(store) == "second"


def test_a_damaged_heartbeat_counts_as_none(store):
    for damage in ("{", "[]", '{"at_ms": 1e999}'):
        store.put(LastTick.key, damage)
        assert LastTick.read(store) == LastTick()


def test_binary_values_come_back_whole_and_in_order(store, open_store):
    values = {f"key{n}": bytes(range(n % 257)) for n in range(6_000)} | {"digits": b"007"}
    store.put_many(values, 60_000)
    assert open_store().get_many(["absent", *values]) == [None, *values.values()]
    store.put_many({}, 60_000)
    assert store.get_many([]) == []


def test_binary_values_last_as_long_as_they_are_told(store):
    store.put_many({"brief": b"\xff"}, 20)
    store.put_many({"lasting": b"\xff"}, 60_000)
    time.sleep(0.05)
    assert store.get_many(["brief", "lasting"]) == [None, b"\xff"]
    assert store.get("lasting") == "\N{REPLACEMENT CHARACTER}"
