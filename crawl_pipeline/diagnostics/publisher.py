"""`explain` for a whole publisher: what is listed, when we were last there, and what limits it."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from datetime import timedelta
from typing import Any

from crawl_pipeline.contracts.items import KINDS, NOUNS
from crawl_pipeline.planning.addresses import site_of
from crawl_pipeline.planning.decisions import Verdict
from crawl_pipeline.planning.items import Item, Items
from crawl_pipeline.planning.rules import Rule, rules_by_url
from crawl_pipeline.sources.stored_blocks import covered_by
from crawl_pipeline.state.ledger import OTHERS, DamagedLedgerError, Ledger
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import DAY_MS, MINUTE_MS, timestamp, to_date
from crawl_pipeline.support.wording import counted, masked, printable, quoted
from crawl_pipeline.tick.blocking import other_subdomains
from crawl_pipeline.tick.plan import TickPlan

_DAYS = 7

_Covers = Callable[[str], object]


def describe_publisher(
    host: str, listed: Items, plan: TickPlan, store: StateStore
) -> dict[str, Any]:
    """The publisher has the URLs that a block of this host would stop."""
    covers, now_ms = covered_by(host), plan.planned_at_ms
    own = {kind: [item for item in listed[kind] if covers(item.url)] for kind in KINDS}
    limits = [
        rule
        for rule in plan.inputs.rules
        if not rule.is_cadence_rule and rule.is_active(now_ms) and _touches(rule, host, covers)
    ]
    return {
        "host": host,
        **{kind: len(own[kind]) for kind in KINDS},
        "note": other_subdomains(host, [item.url for kind in KINDS for item in listed[kind]]),
        "states": _states(own, plan),
        "last_job": _last_job([*own["pages"], *own["live_articles"]], store, now_ms),
        "jobs_by_day": list(_jobs_by_day(covers, Ledger(store), now_ms)),
        "blocks": [_limit(rule) for rule in limits if rule.is_block],
        "throttles": [
            _limit(rule) | {"gap_minutes": rule.gap_ms // MINUTE_MS}
            for rule in limits
            if rule.is_throttle
        ],
    }


def valid_time(marker: float | None, now_ms: int) -> float | None:
    """A marker that is not a time, or lies far ahead, says nothing about the last job."""
    return marker if marker is not None and 0 <= marker <= now_ms + DAY_MS else None


def _touches(rule: Rule, host: str, covers: _Covers) -> bool:
    """Whether a block or a throttle covers the whole publisher, or names a part of it."""
    named_sites = (*rule.hosts, *map(site_of, rule.urls))
    covers_it = rules_by_url((rule,))(f"https://{host}/")
    return bool(covers_it) or any(covers(f"https://{site}/") for site in named_sites)


def _limit(rule: Rule) -> dict[str, Any]:
    return {"name": masked(rule.name), "until": rule.until}


def _states(own: Items, plan: TickPlan) -> dict[str, dict[str, int]]:
    states: dict[str, dict[str, int]] = {}
    for kind, items in own.items():
        decided, wanted = plan.decisions[kind], set(items)
        verdicts = zip(decided.items, decided.verdicts, strict=True)
        counts = Counter(Verdict(verdict).state for item, verdict in verdicts if item in wanted)
        counts["excluded"] = len(items) - counts.total()
        states[kind] = dict((+counts).most_common())
    return states


def _last_job(items: list[Item], store: StateStore, now_ms: int) -> dict[str, str] | None:
    markers = (valid_time(marker, now_ms) for marker in store.read([item.key for item in items]))
    sent = [(ms, item.url) for ms, item in zip(markers, items, strict=True) if ms is not None]
    if not sent:
        return None
    at_ms, url = max(sent)
    return {"at": timestamp(at_ms), "url": masked(url)}


def _jobs_by_day(covers: _Covers, ledger: Ledger, now_ms: int) -> Iterator[dict[str, Any]]:
    """A day's figure is a lower bound if the ledger does not know the host of all its jobs."""
    try:
        totals = ledger.totals(now_ms).days
    except DamagedLedgerError:
        totals = {}
    for day in (to_date(now_ms) - timedelta(days=back) for back in reversed(range(_DAYS))):
        row: dict[str, Any] = {"day": str(day), "jobs": None, "is_exact": False}
        total = totals.get(day)
        try:
            by_host = ledger.breakdown(day).rows.get("host", {})
        except DamagedLedgerError:
            total = None
        if total is not None:
            jobs = sum(n for site, n in by_host.items() if covers(f"https://{site}/"))
            of_known_host = sum(n for site, n in by_host.items() if site != OTHERS)
            row |= {"jobs": round(jobs), "is_exact": of_known_host >= total}
        yield row


def publisher_in_words(publisher: Mapping[str, Any]) -> list[str]:
    amounts = " and ".join(counted(publisher[kind], NOUNS[kind]) for kind in KINDS)
    last = publisher["last_job"]
    fields = {
        "Pages": _states_in_words(publisher["states"]["pages"]),
        "Live articles": _states_in_words(publisher["states"]["live_articles"]),
        "Last job": f"{last['at']}, for {printable(last['url'])}" if last else "no record",
        "Blocks": "; ".join(map(_limit_in_words, publisher["blocks"])) or "none",
        "Throttles": "; ".join(map(_limit_in_words, publisher["throttles"])) or "none",
        "Jobs (UTC)": ", ".join(map(_day_in_words, reversed(publisher["jobs_by_day"]))),
        "Note": publisher["note"],
    }
    return [
        f"{printable(publisher['host'])} has {amounts} listed, subdomains included.",
        *(f"{name + ':':14} {value}" for name, value in fields.items() if value),
    ]


def _states_in_words(states: Mapping[str, int]) -> str:
    return ", ".join(f"{items:,} {state}" for state, items in states.items())


def _limit_in_words(limit: Mapping[str, Any]) -> str:
    minutes = limit.get("gap_minutes")
    gap = f", one job in {counted(minutes, 'minute')}" if minutes else ""
    until = f", until {limit['until']}" if limit["until"] else ""
    return quoted(limit["name"]) + gap + until


def _day_in_words(row: Mapping[str, Any]) -> str:
    if row["jobs"] is None:
        return f"unknown on {row['day']}"
    return f"{'' if row['is_exact'] else 'at least '}{row['jobs']:,} on {row['day']}"
