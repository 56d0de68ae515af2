from datetime import datetime

import pytest

from crawl_pipeline.planning.allowance import Allowance, cap_for_today


def ms(time):
    return int(datetime.fromisoformat(f"2026-{time}Z").timestamp() * 1_000)


@pytest.mark.parametrize(
    ("per_day", "per_month", "ledger_start", "earlier", "now", "cap"),
    [
        (None, None, "01-01T00:00", 0, "04-11T09:00", None),
        (1_000, None, "01-01T00:00", 0, "04-11T09:00", 1_000),
        # What is left of the month is spread over the days that are left, today included.
        (None, 30_000, "01-01T00:00", 20_000, "04-11T09:00", 500),
        (None, 30_000, "01-01T00:00", 20_000, "04-30T23:59", 10_000),
        (None, 30_000, "01-01T00:00", 31_000, "04-11T09:00", 0),
        (None, 28_000, "01-01T00:00", 0, "02-01T00:00", 1_000),
        (400, 30_000, "01-01T00:00", 20_000, "04-11T09:00", 400),
        (600, 30_000, "01-01T00:00", 20_000, "04-11T09:00", 500),
        # A new ledger gets the rest of the day and month, and later ticks get the same.
        (1_000, None, "04-11T18:00", 0, "04-11T18:00", 250),
        (1_000, None, "04-11T18:00", 0, "04-11T23:00", 250),
        (1_000, None, "04-11T18:00", 250, "04-12T00:00", 1_000),
        (None, 30_000, "04-11T18:00", 0, "04-11T23:00", 250),
        (None, 30_000, "04-11T18:00", 250, "04-12T12:00", 1_000),
        (None, 30_000, "04-11T18:00", 250, "04-30T12:00", 19_000),
        (None, 31_000, "04-11T18:00", 0, "05-01T12:00", 1_000),
        # The clock was set back.
        (1_000, 90_000, "06-01T00:00", 0, "04-11T12:00", 500),
    ],
)
def test_the_cap_for_a_day(per_day, per_month, ledger_start, earlier, now, cap):
    assert cap_for_today(per_day, per_month, ms(ledger_start), earlier, ms(now)) == cap


def test_nothing_is_left_of_a_cap_that_was_lowered_below_the_count():
    assert Allowance(cap=10, spent=15, spent_by_queue={}).left == 0
