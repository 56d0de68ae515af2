import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from crawl_pipeline import ServiceError
from crawl_pipeline.state import sqlite_store
from crawl_pipeline.state.sqlite_store import SqliteStore

PATH = Path("markers.sqlite3")


def test_a_lease_taken_before_the_clock_was_set_back_does_not_block(monkeypatch):
    with closing(SqliteStore(PATH)) as store:
        store.take_lease("crashed", 25_000)
        an_hour_ago = sqlite_store.system_clock() - 3_600_000
        monkeypatch.setattr(sqlite_store, "system_clock", lambda: an_hour_ago)
        assert store.take_lease("next", 25_000)


def test_a_file_from_a_newer_release_is_refused():
    with closing(sqlite3.connect(PATH)) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(ServiceError, match="newer crawl-pipeline"):
        SqliteStore(PATH).mark(["key"], 1)


def test_a_damaged_file_is_named_and_left_as_it_is():
    PATH.write_text("not a database" * 100)
    with pytest.raises(ServiceError, match=r"markers\.sqlite3 failed: file is not a database"):
        SqliteStore(PATH).mark(["key"], 1)
    assert PATH.read_text() == "not a database" * 100
