"""How many jobs the caps allow today. Days and months are in UTC."""

from calendar import monthrange
from collections.abc import Mapping
from dataclasses import dataclass

from crawl_pipeline.contracts.items import Kind
from crawl_pipeline.support.clock import DAY_MS, to_datetime


@dataclass(frozen=True)
class Allowance:
    # Today's cap, after the monthly spread and pro rata.
    cap: int
    # Today's whole count. After a crash it can be more than the sum of `spent_by_queue`.
    spent: int
    spent_by_queue: Mapping[Kind, int]
    # The cap is reduced because the ledger began after the start of the day or the month.
    is_pro_rata: bool = False

    @property
    def left(self) -> int:
        return max(0, self.cap - self.spent)


def typical_daily_cap(per_day: int | None, per_month: int | None, now_ms: int) -> int | None:
    """Return the cap for a whole day, if the month's earlier days each used their share."""
    midnight_ms = now_ms - now_ms % DAY_MS
    return cap_for_today(per_day, per_month, midnight_ms, 0, midnight_ms)


def cap_for_today(
    per_day: int | None,
    per_month: int | None,
    ledger_start_ms: int,
    spent_on_other_days: int,
    now_ms: int,
) -> int | None:
    """Return the lower of the daily cap and today's share of the monthly one, if either is set.

    What was sent before the ledger began is unknown, so a cap shrinks to the part of its period
    that the ledger covers. The result is the same all day.
    """
    today = to_datetime(now_ms)
    day_start_ms = now_ms - now_ms % DAY_MS
    month_start_ms = day_start_ms - (today.day - 1) * DAY_MS
    month_ms = monthrange(today.year, today.month)[1] * DAY_MS
    month_end_ms = month_start_ms + month_ms

    ledger_start_ms = min(ledger_start_ms, now_ms)
    today_from_ms = max(day_start_ms, ledger_start_ms)
    today_ms = day_start_ms + DAY_MS - today_from_ms

    caps = []
    if per_day is not None:
        caps.append(per_day * today_ms // DAY_MS)
    if per_month is not None:
        covered_ms = month_end_ms - max(month_start_ms, ledger_start_ms)
        left = max(0, per_month * covered_ms // month_ms - spent_on_other_days)
        caps.append(left * today_ms // (month_end_ms - today_from_ms))
    return min(caps, default=None)
