from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest

from crawl_pipeline import ServiceError
from crawl_pipeline.state.ledger import LEDGER_KEY, MAX_ROWS, OTHERS, Ledger, breakdown_key
from crawl_pipeline.state.redis_store import RedisStore
from crawl_pipeline.support.clock import DAY_MS
from crawl_pipeline_tests.support.samples import START_MS
from crawl_pipeline_tests.support.spending import delete_key

TODAY = date(2026, 1, 31)


def test_writers_that_race_lose_no_job_and_pass_no_limit(open_store):
    def at_most_150(totals):
        if totals.days.get(TODAY, 0) >= 150:
            raise OverflowError

    def add_until_refused(ledger):
        for added in range(151):
            try:
                ledger.add(1, START_MS, at_most_150)
            except OverflowError:
                return added

    ledgers = [Ledger(open_store()) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(add_until_refused, ledgers)) == 150
    assert ledgers[0].totals(START_MS).days == {TODAY: 150}


def test_a_writer_sees_what_changed_since_its_last_write(open_store):
    first, second = Ledger(open_store()), Ledger(other_store := open_store())
    for ledger, jobs in ((first, 1), (first, 2), (second, 4), (first, 8)):
        ledger.add(jobs, START_MS)
    assert second.totals(START_MS).days == {TODAY: 15}
    delete_key(other_store, LEDGER_KEY)
    # A run that finds the totals gone goes on from those that it last wrote.
    first.add(16, START_MS)
    assert second.totals(START_MS).days == {TODAY: 31}


def test_a_write_that_the_client_repeats_is_applied_once(redis, stack, monkeypatch):
    store = RedisStore(redis.url)
    stack.callback(store.close)
    with store.connected() as client:
        send = client.eval
        monkeypatch.setattr(client, "eval", lambda *call: [send(*call), send(*call)][1])
    for jobs in (500, -50):
        Ledger(store).add(jobs, START_MS)
    assert Ledger(store).totals(START_MS).days == {TODAY: 450}


def test_the_totals_never_expire_and_a_breakdown_lasts_400_days(redis, stack):
    store = RedisStore(redis.url)
    stack.callback(store.close)
    Ledger(store).add(1, START_MS)
    Ledger(store).add_breakdown(TODAY, {"queue": {"pages": 1}}, 0)
    assert redis.client.pttl(LEDGER_KEY) == -1
    assert 400 * DAY_MS < redis.client.pttl(breakdown_key(TODAY)) <= 401 * DAY_MS


def test_400_days_are_kept_besides_today_whatever_a_clock_says(store):
    ledger = Ledger(store)
    for day in [*range(402), 40_000]:
        ledger.add(day, START_MS + day * DAY_MS)
    totals = ledger.totals(START_MS + 402 * DAY_MS)
    assert sorted(totals.days.values()) == [*range(2, 402), 40_000]
    assert totals.start_ms == START_MS


def test_hosts_past_the_limit_share_a_row_and_the_largest_keep_theirs(store):
    ledger, hosts = Ledger(store), {f"host{n}": 1 for n in range(MAX_ROWS + 9)} | {"large": 5}
    ledger.add_breakdown(TODAY, {"host": hosts}, 2)
    ledger.add_breakdown(TODAY, {"host": {"large": 1, "late": 3}}, 1)
    breakdown = ledger.breakdown(TODAY)
    rows = breakdown.rows["host"]
    assert (len(rows), rows["large"], rows[OTHERS]) == (MAX_ROWS + 1, 6, 13)
    assert breakdown.unacknowledged == 3


@pytest.mark.parametrize(
    "stored",
    [
        b"\xff",
        b"{}",
        b'{"version": 2, "start_ms": 0, "days": {}}',
        b'{"version": 1, "start_ms": 0, "days": {"2026-01-31": -5}}',
    ],
)
def test_a_damaged_or_newer_ledger_is_named_and_left_as_it_is(store, stored):
    store.put_many({LEDGER_KEY: stored}, DAY_MS)
    with pytest.raises(ServiceError, match=f"{LEDGER_KEY} in .* is damaged, or a newer"):
        Ledger(store).add(1, START_MS)
    assert store.get_many([LEDGER_KEY]) == [stored]


def test_records_of_version_1_can_be_read(store):
    totals = b'{"version":1,"write_id":"a","start_ms":1769847300123,"days":{"2026-01-31":7}}'
    breakdown = b'{"version":1,"write_id":"b","rows":{"queue":{"pages":5.0}},"unacknowledged":2}'
    store.put_many({LEDGER_KEY: totals, f"{LEDGER_KEY}:2026-01-31": breakdown}, DAY_MS)
    ledger = Ledger(store)
    assert ledger.totals(START_MS + DAY_MS).days == {TODAY: 7}
    assert (ledger.breakdown(TODAY).jobs, ledger.breakdown(TODAY).unacknowledged) == (5, 2)
