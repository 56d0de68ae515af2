import pytest

from crawl_pipeline import ServiceError, SettingsError
from crawl_pipeline.state.stops import (
    Blocks,
    Pause,
    change_blocks,
    change_pause,
    end_of_stop,
    lifting,
    new_stop,
    read_blocks,
    read_pause,
)
from crawl_pipeline.support.clock import DAY_MS, HOUR_MS
from crawl_pipeline_tests.support.samples import MINUTE, START_MS

AT = "2026-01-31T08:15:00.123Z"


def test_a_pause_lasts_until_it_is_resumed(open_store, monkeypatch):
    change_pause(open_store(), new_stop("on-call", START_MS, "a bad deploy"))
    later_ms = START_MS + 9_000 * DAY_MS
    monkeypatch.setattr("crawl_pipeline.state.sqlite_store.system_clock", lambda: later_ms)
    shown = {"by": "on-call", "at": AT, "reason": "a bad deploy", "until": None}
    assert read_pause(open_store(), later_ms).as_json() == shown
    change_pause(open_store(), lifting("on-call", later_ms))
    assert read_pause(open_store(), later_ms) is read_pause(open_store(), START_MS) is None


def test_a_released_pause_opens(store):
    stored = f'{{"version": 1, "by": "ops", "at": "{AT}", "reason": "why", "until": null}}'
    store.put(Pause.key, stored)
    shown = {"by": "ops", "at": AT, "reason": "why", "until": None}
    assert read_pause(store, START_MS).as_json() == shown


@pytest.mark.parametrize(
    ("until", "lasting"),
    [
        ("2026-01-31T09:20:00+01:00", None),
        ("2026-01-31 08:20 UTC", None),
        (" 2026-01-31t08:20z\n", None),
        (None, "5m"),
    ],
)
def test_a_pause_with_an_end_stops_then(store, until, lasting):
    now_ms = START_MS - 123
    change_pause(store, new_stop("on-call", now_ms, end_ms=end_of_stop(until, lasting, now_ms)))
    assert read_pause(store, now_ms + 5 * MINUTE - 1).until == "2026-01-31T08:20:00.000Z"
    assert read_pause(store, now_ms + 5 * MINUTE) is None


@pytest.mark.parametrize(
    ("until", "lasting"),
    [
        *[(text, None) for text in ("", "soon", "2027-01-01", "2027-01-01T08:00")],
        *[(text, None) for text in ("2026-01-01T00:00Z", "9999-12-31T23:00Z")],
        *[(None, text) for text in ("", "90", "0m", "-1h")],
        ("2027-01-01T08:00Z", "2h"),
    ],
)
def test_an_end_that_is_unclear_or_past_is_refused(until, lasting):
    with pytest.raises(SettingsError, match="Nothing was stopped"):
        end_of_stop(until, lasting, START_MS)


@pytest.mark.parametrize(
    ("first", "second", "hours"), [(None, 1, None), (1, None, None), (2, 1, 2), (1, 2, 2)]
)
def test_a_second_pause_never_shortens_the_first_or_loses_its_reason(store, first, second, hours):
    for by, span in (("one", first), ("two", second)):
        end_ms = span and START_MS + span * HOUR_MS
        change_pause(store, new_stop(by, START_MS, f"reason {by}", end_ms))
    pause = read_pause(store, START_MS + (hours or 999) * HOUR_MS - 1)
    assert (pause.by, pause.reason) == ("one; two", "reason one; reason two")
    assert (pause.until is None) == (hours is None)


def test_a_pause_after_one_that_ended_starts_afresh(store):
    change_pause(store, new_stop("one", START_MS, "old", START_MS + 1))
    change_pause(store, new_stop("two", START_MS + 2, "new"))
    assert read_pause(store, START_MS + 2).reason == "new"


@pytest.mark.parametrize("stored", ["", "null", "[]", '{"reason": null, "until": 5}'])
def test_a_damaged_record_is_a_pause_that_resume_ends(store, stored):
    store.put(Pause.key, stored)
    assert "damaged" in str(read_pause(store, START_MS))
    change_pause(store, lifting("on-call", START_MS))
    assert read_pause(store, START_MS) is None


@pytest.mark.parametrize("open_store", ["redis"], indirect=True)
def test_a_key_of_the_wrong_type_is_a_pause_or_unreadable_blocks(store, redis):
    for key in (Pause.key, Blocks.key):
        redis.client.hset(f"outbox:{key}", "wrong", "type")
    assert "damaged" in str(read_pause(store, START_MS))
    change_pause(store, lifting("on-call", START_MS))
    assert read_pause(store, START_MS) is None
    with pytest.raises(ServiceError, match="the blocks are unknown"):
        read_blocks(store, START_MS)


def test_each_block_ends_by_itself(store):
    change_blocks(store, ["a.example", "b.example"], new_stop("ops", START_MS))
    change_blocks(store, ["c.example"], new_stop("ops", START_MS, end_ms=START_MS + MINUTE))
    change_blocks(store, ["b.example"], lifting("ops", START_MS))
    assert set(read_blocks(store, START_MS)) == {"a.example", "c.example"}
    assert set(read_blocks(store, START_MS + MINUTE)) == {"a.example"}


def test_a_pasted_log_as_the_reason_is_cut_and_still_pauses(store):
    change_pause(store, new_stop("on-call", START_MS, "Traceback " * 500))
    assert read_pause(store, START_MS).reason == "Traceback " * 100
