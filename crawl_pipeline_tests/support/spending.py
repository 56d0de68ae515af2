"""Reading the ledger and pausing, on the store that the environment names."""

from contextlib import closing
from datetime import date

from crawl_pipeline.diagnostics.spend import SpendQuery, spend_report
from crawl_pipeline.settings import load
from crawl_pipeline.settings.groups import SpendSettings
from crawl_pipeline.settings.store import StoreSettings
from crawl_pipeline.state import open_store
from crawl_pipeline.state.ledger import Ledger
from crawl_pipeline.support.clock import DAY_MS, system_clock
from crawl_pipeline.tick.spending import caps_of
from crawl_pipeline_tests.support.processes import wait_for


def opened_store():
    return closing(open_store(load(StoreSettings)))


def spent(by="queue"):
    """The report on everything in the ledger, with its known rows as a dict."""
    with opened_store() as store:
        days = Ledger(store).totals(system_clock()).days or [date.min]
        query = SpendQuery(min(days), max(days), by == "day", None if by == "day" else by)
        report = spend_report(store, caps_of(load(SpendSettings)), query, system_clock())
    return report | {
        "rows": {r["name"]: r["jobs"] for r in report["rows"] if r["jobs"] is not None}
    }


def start_ledger(before_ms):
    """Give the ledger a record in an earlier month, so that no cap is pro rata."""
    with opened_store() as store:
        Ledger(store).add(0, before_ms - 32 * DAY_MS)


def delete_key(store, key):
    store.put_many({key: ""}, 1)
    wait_for(lambda: store.get(key) is None)
