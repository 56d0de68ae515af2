"""What the ledger says was sent in a range of days, and what the month is heading for."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from crawl_pipeline.planning.allowance import Caps
from crawl_pipeline.state.ledger import UNATTRIBUTED, DamagedLedgerError, Dimension, Ledger, Totals
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import DAY_MS, midnight_ms, timestamp, to_date

# The month is projected from the average rate of today and this many days before it.
_RECENT_DAYS = 7


@dataclass(frozen=True)
class SpendQuery:
    """Asks for the days from `first` to `last`, both included.

    The report has a row for each day, for each name in `dimension`, or for each pair of the two.
    """

    first: date
    last: date
    by_day: bool = True
    dimension: Dimension | None = None
    price: float | None = None

    @property
    def days(self) -> list[date]:
        return [self.first + timedelta(n) for n in range((self.last - self.first).days + 1)]


def spend_report(store: StateStore, caps: Caps, query: SpendQuery, now_ms: int) -> dict[str, Any]:
    """Return the jobs and the cost for a query. Both are None for a day that has no record."""
    ledger, today = Ledger(store), to_date(now_ms)
    totals = ledger.totals(now_ms)
    known = {day: jobs for day, jobs in totals.days.items() if query.first <= day <= query.last}
    shares: dict[date, Counter[str]] = {day: Counter() for day in known}
    unacknowledged, warnings = 0, []
    for day in known:
        try:
            breakdown = ledger.breakdown(day)
        except DamagedLedgerError as error:
            warnings.append(str(error))
            shares[day][UNATTRIBUTED] = known[day]
            continue
        # The breakdown has more jobs than the total only if the totals were deleted that day.
        known[day] = max(known[day], breakdown.jobs)
        unacknowledged += breakdown.unacknowledged
        if query.dimension:
            shares[day].update(breakdown.rows.get(query.dimension, {}))
            shares[day][UNATTRIBUTED] += known[day] - breakdown.jobs
    allowance, projected = caps.allowance(totals.days, totals.start_ms, now_ms), None
    if query.first <= today <= query.last:
        projected = _figures(_projected_month(totals, caps, now_ms), query.price)
    by = [query.dimension] if query.dimension else []
    return {
        "store": store.description,
        "from": str(query.first),
        "to": str(query.last),
        "by": ", ".join(["day", *by] if query.by_day else by),
        **_figures(sum(known.values()), query.price),
        "unacknowledged": unacknowledged,
        "unknown_days": len(query.days) - len(known),
        "ledger_began": timestamp(totals.start_ms) if to_date(totals.start_ms) in known else None,
        "max_jobs_per_day": caps.per_day,
        "max_jobs_per_month": caps.per_month,
        "cap_today": allowance.cap if allowance else None,
        "projected_month": projected,
        "rows": _rows(query, known, shares),
        "warnings": warnings,
    }


def latest_day(store: StateStore, caps: Caps, now_ms: int) -> date:
    """Return today, or a later day of this month on which a clock that was ahead counted jobs."""
    today, days = to_date(now_ms), Ledger(store).totals(now_ms).days
    return max([today, *(day for day in days if day <= caps.month_of(today).last)])


def _rows(
    query: SpendQuery, known: Mapping[date, int], shares: Mapping[date, Counter[str]]
) -> list[dict[str, Any]]:
    if not query.dimension:
        return [{"name": str(day), **_figures(known.get(day), query.price)} for day in query.days]
    if not query.by_day:
        return _named_rows(sum(shares.values(), Counter()), query.price)
    return [
        {"day": str(day), **row}
        for day in sorted(shares)
        for row in _named_rows(shares[day], query.price)
    ]


def _named_rows(shares: Counter[str], price: float | None) -> list[dict[str, Any]]:
    names = sorted(+shares, key=lambda name: (name == UNATTRIBUTED, -shares[name], name))
    return [{"name": name, **_figures(shares[name], price)} for name in names]


def _figures(jobs: float | None, price: float | None) -> dict[str, float | None]:
    if jobs is None:
        return {"jobs": None, "cost": None}
    # Shares of a page are fractions. Rounding this finely hides only floating-point error.
    jobs = round(jobs, 7)
    cost = None if price is None else round(jobs * price / 1_000, 7)
    return {"jobs": jobs if jobs % 1 else int(jobs), "cost": cost}


def _projected_month(totals: Totals, caps: Caps, now_ms: int) -> int | None:
    """Return this month's known jobs, plus the rest of the month at the recent rate."""
    today = to_date(now_ms)
    jobs = covered_ms = 0
    for day in (today - timedelta(back) for back in range(_RECENT_DAYS + 1)):
        if day in totals.days:
            jobs += totals.days[day]
            start_ms = midnight_ms(day)
            covered_ms += max(0, min(now_ms, start_ms + DAY_MS) - max(start_ms, totals.start_ms))
    # Do not project from less than a day. Rules, learnt intervals and the first burst of jobs make
    # some hours much busier than others.
    if covered_ms < DAY_MS:
        return None

    per_day, month = jobs / covered_ms * DAY_MS, caps.month_of(today)
    rest_of_today = per_day * (1 - now_ms % DAY_MS / DAY_MS)
    if allowance := caps.allowance(totals.days, totals.start_ms, now_ms):
        rest_of_today = min(rest_of_today, allowance.left)
    per_day, so_far = min(per_day, caps.per_day or per_day), month.jobs(totals.days)
    projected = round(so_far + rest_of_today + per_day * (month.last - today).days)
    limit = caps.month_limit(month, min(totals.start_ms, now_ms))
    return projected if limit is None else max(so_far, min(projected, limit))
