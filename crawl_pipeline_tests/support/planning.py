"""Asking the planner about one queue."""

from crawl_pipeline.planning.decide import Advice, ItemRequest, Snapshot, decide


def decide_one(
    planner, markers, now_ms, *, since_last_tick_ms=None, intervals_ms=None, held=frozenset()
):
    served = {} if since_last_tick_ms is None else {"pages": now_ms - since_last_tick_ms}
    advice = Advice(propose=lambda _: intervals_ms, hold=lambda _: held)
    state = Snapshot(now_ms, {"pages": markers}, served)
    return decide({"pages": planner}, state, ItemRequest(), advice).decisions["pages"]
