import pytest

from crawl_pipeline import SettingsError
from crawl_pipeline.state.pause import PAUSE_KEY, Pause, pause_sending, read_pause, resume_sending
from crawl_pipeline.support.clock import DAY_MS
from crawl_pipeline_tests.support.samples import MINUTE, START_MS


def test_a_pause_lasts_until_it_is_resumed(open_store, monkeypatch):
    pause_sending(open_store(), START_MS, "on-call", "a bad deploy")
    later_ms = START_MS + 9_000 * DAY_MS
    monkeypatch.setattr("crawl_pipeline.state.sqlite_store.system_clock", lambda: later_ms)
    pause = Pause("on-call", "2026-01-31T08:15:00.123Z", "a bad deploy", None)
    assert read_pause(open_store(), later_ms) == resume_sending(open_store(), later_ms) == pause
    assert read_pause(open_store(), later_ms) is resume_sending(open_store(), later_ms) is None


@pytest.mark.parametrize(
    "until", ["2026-01-31T09:20:00+01:00", "2026-01-31 08:20 UTC", " 2026-01-31t08:20z\n"]
)
def test_a_pause_with_an_end_stops_then(store, until):
    pause_sending(store, START_MS, "on-call", until=until)
    assert read_pause(store, START_MS + 4 * MINUTE).until == "2026-01-31T08:20:00.000Z"
    assert read_pause(store, START_MS + 5 * MINUTE) is None


@pytest.mark.parametrize(
    "until",
    ["", "soon", "2027-01-01", "2027-01-01T08:00", "2026-01-01T00:00Z", "9999-12-31T23:00Z"],
)
def test_an_end_that_is_unclear_or_past_pauses_nothing(store, until):
    with pytest.raises(SettingsError, match="Nothing was paused"):
        pause_sending(store, START_MS, "on-call", until=until)
    assert read_pause(store, START_MS) is None


@pytest.mark.parametrize("stored", ["", "null", "[]", '{"reason": null, "until": 5}'])
def test_a_damaged_record_is_a_pause_that_resume_ends(store, stored):
    store.put(PAUSE_KEY, stored)
    assert "damaged" in str(read_pause(store, START_MS))
    resume_sending(store, START_MS)
    assert read_pause(store, START_MS) is None


def test_a_pasted_log_as_the_reason_is_cut_and_still_pauses(store):
    pause_sending(store, START_MS, "on-call", "Traceback " * 500)
    assert read_pause(store, START_MS).reason == "Traceback " * 100
