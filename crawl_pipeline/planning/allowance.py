"""How many jobs the caps allow today. Days and months are in UTC."""

from calendar import monthrange
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple

from crawl_pipeline.support.clock import DAY_MS, midnight_ms, to_date

# How far ahead to look for a day with room for a job. This covers the next whole billing month, so
# no later day can have room if none of these has.
_DAYS_AHEAD = 63


@dataclass(frozen=True)
class Allowance:
    # The lower of the daily cap and today's share of the monthly cap.
    cap: int
    spent: int
    # The next midnight after which the caps allow a job.
    renews_ms: int
    # The cap is reduced because the ledger began after the start of the day or the month.
    is_pro_rata: bool = False

    @property
    def left(self) -> int:
        return max(0, self.cap - self.spent)


class BillingMonth(NamedTuple):
    first: date
    last: date

    @property
    def start_ms(self) -> int:
        return midnight_ms(self.first)

    @property
    def end_ms(self) -> int:
        return midnight_ms(self.last) + DAY_MS

    def jobs(self, days: Mapping[date, int]) -> int:
        """Return the month's total, including days after today in case the clock was set back."""
        return sum(jobs for day, jobs in days.items() if self.first <= day <= self.last)


@dataclass(frozen=True)
class Caps:
    per_day: int | None = None
    per_month: int | None = None
    billing_day: int = 1

    def month_starting_in(self, day: date) -> BillingMonth:
        """Return the billing month that starts in this day's calendar month."""
        next_month = day.replace(day=28) + timedelta(days=4)
        return BillingMonth(self._start_in(day), self._start_in(next_month) - timedelta(days=1))

    def month_of(self, day: date) -> BillingMonth:
        if day < self._start_in(day):
            day = day.replace(day=1) - timedelta(days=1)
        return self.month_starting_in(day)

    def allowance(
        self, days: Mapping[date, int], ledger_start_ms: int, now_ms: int
    ) -> Allowance | None:
        """Return today's allowance, or None if no cap is set. `days` has the ledger's totals."""
        today, start_ms = to_date(now_ms), ledger_start_ms
        if to_date(start_ms) > today:
            # The ledger seems to start in the future, so the clock was wrong then or is wrong now.
            # Count from its earliest day, or from today if that is earlier.
            start_ms = midnight_ms(min([today, *days]))
        if (cap := self._cap_on(today, days, start_ms)) is None:
            return None
        later = (today + timedelta(days=n) for n in range(1, _DAYS_AHEAD))
        renews = next((day for day in later if self._cap_on(day, days, start_ms)), None)
        return Allowance(
            cap,
            days.get(today, 0),
            midnight_ms(renews or today + timedelta(days=_DAYS_AHEAD)),
            is_pro_rata=cap != self._cap_on(today, days, 0),
        )

    def typical_day(self, now_ms: int) -> int | None:
        """Return the cap for a whole day, if the month's earlier days each used their share."""
        today = to_date(now_ms)
        return self._cap_on(today, {}, midnight_ms(today))

    def month_limit(self, month: BillingMonth, ledger_start_ms: int) -> int | None:
        """Return the month's cap, or None if there is none.

        Jobs sent before the ledger began are unknown, so the cap is reduced to the part of the
        month that the ledger covers.
        """
        if self.per_month is None:
            return None
        covered_ms = month.end_ms - max(month.start_ms, ledger_start_ms)
        return self.per_month * covered_ms // (month.end_ms - month.start_ms)

    def _cap_on(self, day: date, days: Mapping[date, int], ledger_start_ms: int) -> int | None:
        """Return the lower of the daily cap and the day's share of what is left of the month."""
        from_ms = max(midnight_ms(day), ledger_start_ms)
        covered_ms, month = midnight_ms(day) + DAY_MS - from_ms, self.month_of(day)
        caps = []
        if self.per_day is not None:
            caps.append(self.per_day * covered_ms // DAY_MS)
        if (limit := self.month_limit(month, ledger_start_ms)) is not None:
            left = max(0, limit - month.jobs(days) + days.get(day, 0))
            caps.append(left * covered_ms // (month.end_ms - from_ms))
        return min(caps, default=None)

    def _start_in(self, day: date) -> date:
        _, days_in_month = monthrange(day.year, day.month)
        return day.replace(day=min(self.billing_day, days_in_month))
