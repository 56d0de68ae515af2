from datetime import date, datetime

import pytest

from crawl_pipeline.planning.allowance import Allowance, Caps
from crawl_pipeline.support.clock import to_date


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
        (1_000, 90_000, "06-01T00:00", 0, "04-11T12:00", 1000),
    ],
)
def test_the_cap_for_a_day(per_day, per_month, ledger_start, earlier, now, cap):
    days = {to_date(ms(now)).replace(day=2): earlier}
    allowance = Caps(per_day, per_month).allowance(days, ms(ledger_start), ms(now))
    assert (allowance and allowance.cap) == cap


def test_nothing_is_left_of_a_cap_that_was_lowered_below_the_count():
    assert Allowance(cap=10, spent=15, renews_ms=0).left == 0


@pytest.mark.parametrize(
    ("billing_day", "day", "first", "last"),
    [
        (1, "02-28", "02-01", "02-28"),
        (17, "04-17", "04-17", "05-16"),
        (17, "04-16", "03-17", "04-16"),
        (31, "02-27", "01-31", "02-27"),
        (31, "02-28", "02-28", "03-30"),
        (31, "04-30", "04-30", "05-30"),
    ],
)
def test_a_month_starts_on_the_billing_day_or_a_short_months_last(billing_day, day, first, last):
    month = Caps(billing_day=billing_day).month_of(to_date(ms(f"{day}T00:00")))
    assert month == (date.fromisoformat(f"2026-{first}"), date.fromisoformat(f"2026-{last}"))


@pytest.mark.parametrize(
    ("caps", "cap", "renews"),
    [
        (Caps(per_day=100), 100, "04-12"),
        (Caps(per_month=30_000), 0, "05-01"),
        (Caps(per_month=30_000, billing_day=17), 0, "04-17"),
        # The jobs of the 2nd belong to the month before.
        (Caps(per_month=30_000, billing_day=11), 1_000, "04-12"),
    ],
)
def test_a_cap_renews_on_the_next_day_that_has_room(caps, cap, renews):
    allowance = caps.allowance({date(2026, 4, 2): 31_000}, 0, ms("04-11T09:00"))
    assert (allowance.cap, allowance.renews_ms) == (cap, ms(f"{renews}T00:00"))


def test_a_ledger_that_starts_on_a_later_day_does_not_shrink_every_day_until_then():
    for now in ("04-11T00:00", "04-11T17:00"):
        assert Caps(4_000).allowance({date(2026, 5, 1): 9}, ms("05-01T12:00"), ms(now)).cap == 4_000
