"""What the ledger says was sent in a range of days, and what the month is heading for."""

from calendar import monthrange
from collections import defaultdict
from datetime import date, timedelta
from typing import Any, Literal

from crawl_pipeline.planning.allowance import cap_for_today
from crawl_pipeline.settings.groups import CapSettings
from crawl_pipeline.state.ledger import UNATTRIBUTED, DamagedLedgerError, Dimension, Ledger, Totals
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import DAY_MS, HOUR_MS, timestamp, to_date
from crawl_pipeline.tick.spending import todays_cap

# The projection continues the rate of today and of so many days before it.
_RECENT_DAYS = 7


def spend_report(
    store: StateStore,
    caps: CapSettings,
    now_ms: int,
    first: date,
    last: date,
    by: Dimension | Literal["day"] = "day",
    price: float | None = None,
) -> dict[str, Any]:
    """Both dates are included. A day with no record has None for its jobs and its cost."""
    ledger = Ledger(store)
    totals = ledger.totals(now_ms)
    known = {day: jobs for day, jobs in totals.days.items() if first <= day <= last}
    groups: defaultdict[str, float] = defaultdict(float)
    unacknowledged, attributed, warnings = 0, 0, []
    for day in known:
        try:
            breakdown = ledger.breakdown(day)
        except DamagedLedgerError as error:
            warnings.append(str(error))
            continue
        # The breakdown is ahead only if the totals were deleted during that day.
        known[day] = max(known[day], breakdown.jobs)
        unacknowledged += breakdown.unacknowledged
        attributed += breakdown.jobs
        for name, jobs in () if by == "day" else breakdown.rows.get(by, {}).items():
            groups[name] += jobs
    total = sum(known.values())

    rows: list[tuple[str, float | None]]
    if by == "day":
        days = (first + timedelta(n) for n in range((last - first).days + 1))
        rows = [(str(day), known.get(day)) for day in days]
    else:
        rows = [*sorted(groups.items(), key=lambda row: (-row[1], row[0]))]
        rows += [(UNATTRIBUTED, total - attributed)] if total > attributed else []
    today = to_date(now_ms)
    projected = _projected_month(totals, caps, now_ms) if first <= today <= last else None
    return {
        "store": store.description,
        "from": str(first),
        "to": str(last),
        "by": by,
        **_figures(total, price),
        "unacknowledged": unacknowledged,
        "unknown_days": (last - first).days + 1 - len(known),
        "ledger_began": timestamp(totals.start_ms) if to_date(totals.start_ms) in known else None,
        "max_jobs_per_day": caps.max_jobs_per_day,
        "max_jobs_per_month": caps.max_jobs_per_month,
        "cap_today": todays_cap(caps, totals, now_ms),
        "projected_month": None if projected is None else _figures(projected, price),
        "rows": [{"name": name, **_figures(jobs, price)} for name, jobs in rows],
        "warnings": warnings,
    }


def latest_day(store: StateStore, now_ms: int) -> date:
    """Return today, or a later day of this month on which a clock that was ahead counted jobs."""
    today, days = to_date(now_ms), Ledger(store).totals(now_ms).days
    return max([today, *(day for day in days if day <= last_of_month(today))])


def last_of_month(day: date) -> date:
    return day.replace(day=monthrange(day.year, day.month)[1])


def _figures(jobs: float | None, price: float | None) -> dict[str, float | None]:
    if jobs is None:
        return {"jobs": None, "cost": None}
    # Shares of a page are fractions. Rounding this finely hides only floating-point error.
    jobs = round(jobs, 7)
    cost = None if price is None else round(jobs * price / 1_000, 7)
    return {"jobs": jobs if jobs % 1 else int(jobs), "cost": cost}


def _projected_month(totals: Totals, caps: CapSettings, now_ms: int) -> int | None:
    """Return this month's known jobs, plus the rest of the month at the recent rate."""
    today, today_start_ms = to_date(now_ms), now_ms - now_ms % DAY_MS
    jobs = covered_ms = 0
    for start_ms in range(today_start_ms - _RECENT_DAYS * DAY_MS, now_ms + 1, DAY_MS):
        if (day := to_date(start_ms)) in totals.days:
            jobs += totals.days[day]
            covered_ms += min(now_ms, start_ms + DAY_MS) - max(start_ms, totals.start_ms)
    if not jobs and today not in totals.days:
        return None
    # A first tick sends the whole list in a moment, which says nothing about a rate.
    per_ms = jobs / max(covered_ms, HOUR_MS)

    spent_today, later_days = totals.days.get(today, 0), (last_of_month(today) - today).days
    so_far = totals.on_other_days_of_month(today) + spent_today
    rest_of_today = per_ms * (today_start_ms + DAY_MS - now_ms)
    if (cap := todays_cap(caps, totals, now_ms)) is not None:
        rest_of_today = min(rest_of_today, max(0, cap - spent_today))
    per_day = per_ms * DAY_MS
    if caps.max_jobs_per_day is not None:
        per_day = min(per_day, caps.max_jobs_per_day)
    projected = round(so_far + rest_of_today + per_day * later_days)
    # On the month's last day with nothing spent, the cap is the whole month's allowance.
    month_end_ms = today_start_ms + (later_days + 1) * DAY_MS - 1
    limit = cap_for_today(None, caps.max_jobs_per_month, totals.start_ms, 0, month_end_ms)
    return projected if limit is None else max(so_far, min(projected, limit))
