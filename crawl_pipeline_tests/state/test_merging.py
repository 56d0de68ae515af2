"""The merge of each copied record, as properties."""

from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawl_pipeline.state.copy import STOPS, merged, restore
from crawl_pipeline.state.last_tick import LastTick
from crawl_pipeline.state.ledger import Totals
from crawl_pipeline.state.owner import Owner
from crawl_pipeline.state.stops import (
    Blocks,
    Pause,
    change_blocks,
    change_pause,
    lifting,
    new_stop,
    read_blocks,
    read_pause,
)
from crawl_pipeline_tests.support.samples import START_MS

HOST = "a.example"


class Store:
    """Only what the records need, in a dict that a test can roll back thousands of times."""

    description = "a dict"

    def __init__(self):
        self.values = {}

    def get(self, key):
        return self.values.get(key)

    def update(self, key, change):
        self.values[key] = change(self.values.get(key))


def order_at(step, lasting, reason=None):
    """`lasting` is "lift", None for no end, or a number of steps."""
    now_ms = START_MS + 1_000 * step
    if lasting == "lift":
        return lifting("ops", now_ms)
    return new_stop("ops", now_ms, reason, lasting and now_ms + 1_000 * lasting)


def stopped_by(orders):
    store = Store()
    for order in orders:
        change_pause(store, order)
        change_blocks(store, [HOST, f"{order.reason}.example"], order)
    return Pause.parse(store.get(Pause.key)), Blocks.parse(store.get(Blocks.key))


# Few values, in any order, so that there are ties and clocks that disagree.
few = st.integers(0, 5)
lastings = st.sampled_from(["lift", None, 1, 3, 30])
orders = st.builds(order_at, few, lastings, st.sampled_from([None, "x", "y"]))
stops = st.lists(orders, min_size=1, max_size=14).map(stopped_by)
RECORDS = {
    "pause": stops.map(lambda both: both[0]),
    "blocks": stops.map(lambda both: both[1]),
    "totals": st.builds(
        Totals,
        write_id=st.sampled_from("ab"),
        start_ms=few,
        days=st.dictionaries(few.map(lambda n: date(2027, 1, 1 + n)), few),
    ),
    "last tick": st.builds(LastTick, planned_at_ms=few, revision=few, pages=few),
    "owner": st.builds(
        Owner,
        environment=st.sampled_from("ab"),
        queue=st.just("projects/p/topics/t"),
        since_ms=few,
        is_adopted=st.booleans(),
        is_emulator=st.none() | st.booleans(),
    ),
}


@pytest.mark.parametrize("name", RECORDS)
@given(data=st.data())
def test_neither_the_order_of_merges_nor_a_repeat_changes_the_result(name, data):
    first, second, third = (data.draw(RECORDS[name]) for _ in range(3))
    both = first.merged_with(second)
    assert both == second.merged_with(first)
    assert both == both.merged_with(second) == both.merged_with(both)
    assert both.merged_with(third) == first.merged_with(second.merged_with(third))
    assert both.parse(both.model_dump_json()) == both


@given(st.lists(lastings | st.sampled_from(["run", "run", "empty", "roll back"]), max_size=30), few)
def test_a_copied_stop_ends_only_at_its_end_or_at_a_lift(events, depth):
    store, copy = Store(), []
    # The orders that the store and the copy have been told of, and each earlier state of the store.
    in_store, in_copy, earlier = set(), set(), [({}, set())]
    for step, event in enumerate([*events, "run"]):
        if event in ("empty", "roll back"):
            values, known = earlier[0 if event == "empty" else max(0, len(earlier) - 1 - depth)]
            store.values, in_store = dict(values), set(known)
        elif event == "run":
            restore(store, copy)
            copy = merged([*copy, *filter(None, (m.parse(store.get(m.key)) for m in STOPS))])
            in_copy |= in_store
            in_store = set(in_copy)
            lifted = max((at for at, lasting in in_copy if lasting == "lift"), default=-1)
            for now in range(step, step + 40):
                is_stopped = any(at > lifted and (not n or now < at + n) for at, n in in_copy)
                assert bool(read_pause(store, START_MS + 1_000 * now)) == is_stopped
                assert bool(read_blocks(store, START_MS + 1_000 * now)) == is_stopped
        else:
            change_pause(store, order_at(step, event))
            change_blocks(store, [HOST], order_at(step, event))
            in_store.add((step, event))
        earlier.append((dict(store.values), set(in_store)))


def test_a_repeated_order_does_not_grow_the_record_or_drop_a_longer_one():
    repeats = [order_at(step, 1_000, f"try {step}") for step in range(1, 200)]
    pause, _ = stopped_by([order_at(0, None, "for good"), *repeats])
    assert (len(pause.orders), pause.until, pause.reason[:8]) == (11, None, "for good")


RELEASED = (
    '{"version":1,"by":"ops","at":"2026-01-31T08:15:0%d.123Z","reason":null,"until":%s,'
    '"changed_ms":%d}'
)
RELEASED_PAUSE = RELEASED % (1, "null", 0)
RELEASED_LIFT = RELEASED % (2, '"1970-01-01T00:00:00.000Z"', START_MS + 2_000)


@pytest.mark.parametrize(
    ("stored", "copied", "is_paused", "restored"),
    [
        (RELEASED_PAUSE, RELEASED_PAUSE, True, []),
        (RELEASED_LIFT, RELEASED_LIFT, False, []),
        (RELEASED_LIFT, RELEASED_PAUSE, False, []),
        (RELEASED_PAUSE, RELEASED_LIFT, False, ["the pause"]),
        # A second pause, as 0.2.0 joins it to the first.
        (RELEASED % (1, "null", START_MS + 5_000), RELEASED_PAUSE, True, []),
    ],
)
def test_released_stops_merge_and_only_a_loss_is_reported(stored, copied, is_paused, restored):
    store = Store()
    store.values[Pause.key] = stored
    assert [record.title for record in restore(store, [Pause.parse(copied)])] == restored
    assert bool(read_pause(store, START_MS + 9_000)) == is_paused


def test_a_short_pause_does_not_shorten_the_pause_that_a_damaged_record_is():
    store = Store()
    store.values[Pause.key] = "damaged"
    change_pause(store, order_at(5, 1))
    restore(store, [Pause.parse(RELEASED_LIFT)])
    assert read_pause(store, START_MS + 9_000).until is None
