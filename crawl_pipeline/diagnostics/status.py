"""Answers about the scheduler's present state. They take no lease and write nothing."""

import difflib
from typing import Any

from crawl_pipeline.contracts.items import KINDS, Item, Items, Kind
from crawl_pipeline.contracts.keys import page_enqueued_key
from crawl_pipeline.planning.addresses import address_of, host_of
from crawl_pipeline.planning.due import is_due, is_usable
from crawl_pipeline.planning.planner import Plan, Planner
from crawl_pipeline.planning.selection import Selection, select
from crawl_pipeline.queues import describe_queue
from crawl_pipeline.sources.corpus.cache import stored_live_articles
from crawl_pipeline.state.heartbeat import read_heartbeat
from crawl_pipeline.state.lease import lease_holder
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import DAY_MS, MINUTE_MS, SECOND_MS, minutes_to_ms, timestamp
from crawl_pipeline.support.wording import quoted
from crawl_pipeline.tick.load import TickInputs, planners

_MAX_NEAR_MATCHES = 5
_MAX_COMPARED = 20_000


def status(inputs: TickInputs, markers: StateStore, now_ms: int) -> dict[str, Any]:
    settings = inputs.settings
    max_age_minutes = settings.health_max_age_minutes or max(10, 3 * settings.tick_minutes)
    heartbeat = read_heartbeat(markers)
    result: dict[str, Any] = {
        # abs(): a heartbeat from the future must not hide a dead scheduler.
        "healthy": bool(
            heartbeat and abs(now_ms - heartbeat.at_ms) <= minutes_to_ms(max_age_minutes)
        ),
        "max_age_minutes": max_age_minutes,
        "last_tick": heartbeat
        and {
            "at": timestamp(heartbeat.at_ms),
            "age_seconds": round((now_ms - heartbeat.at_ms) / SECOND_MS),
            "run_id": heartbeat.run_id,
            "pages": heartbeat.pages,
            "live_articles": heartbeat.live_articles,
        },
        "lease_holder": lease_holder(markers),
        "markers": markers.description,
        "queue": describe_queue(settings),
        "counts": {},
    }
    for kind, planner in planners(_listed(inputs, markers), settings, inputs.rules).items():
        plan = _plan(planner, markers, now_ms)
        result["counts"][kind] = {
            "listed": len(planner.items),
            "due": plan.due,
            "overdue": plan.overdue,
            "paused": plan.paused_by_rule.total(),
            "bad_markers": len(plan.with_bad_marker),
            "late_seconds": round(plan.late_ms / SECOND_MS, 1),
        }
    return result


def explain(inputs: TickInputs, markers: StateStore, url: str, now_ms: int) -> dict[str, Any]:
    """A URL can be both a page and a live article, so there may be two entries."""
    scheduled = _listed(inputs, markers)
    listed: Items = {**scheduled, "pages": inputs.loaded.items["pages"]}
    found = select(listed, Selection(url=url))
    alone = planners(found, inputs.settings, inputs.rules)
    entries = [
        _explain_item(kind, alone[kind], scheduled, inputs, markers, now_ms)
        for kind in KINDS
        if found[kind]
    ]
    if entries:
        return {"url": url, "listed": True, **entries[0], "also": entries[1:]}
    return {
        "url": url,
        "listed": False,
        "marker_key": page_enqueued_key(url),
        "near_matches": _near_matches(url, [item for kind in KINDS for item in listed[kind]]),
    }


def _listed(inputs: TickInputs, markers: StateStore) -> Items:
    if inputs.corpus is None:
        return inputs.items
    return {**inputs.items, "live_articles": stored_live_articles(markers)}


def _plan(planner: Planner, markers: StateStore, now_ms: int) -> Plan:
    return planner.plan(markers.read([item.key for item in planner.items]), now_ms)


def _explain_item(
    kind: Kind,
    alone: Planner,
    scheduled: Items,
    inputs: TickInputs,
    markers: StateStore,
    now_ms: int,
) -> dict[str, Any]:
    (item,) = alone.items
    (marker,) = markers.read([item.key])
    ((interval_ms, rule),) = alone.cadences.at(now_ms)
    usable = marker is not None and is_usable(
        marker, interval_ms or alone.policy.interval_ms, now_ms
    )
    next_due_ms = _next_due_ms(alone, marker, now_ms)

    if item not in scheduled[kind]:
        state, why, next_due_ms = "excluded", "PUBLISHER_PAGE_LIMIT leaves it out.", None
    elif interval_ms is None:
        state, why = "paused", f"The rule {quoted(rule or '')} pauses it."
    elif next_due_ms != now_ms:
        state, why = "waiting", "Its interval has not passed yet."
    else:
        state, why = "due", "The next tick sends it."
        if alone.policy.paced:
            plan = _plan(planners(scheduled, inputs.settings, inputs.rules)[kind], markers, now_ms)
            if item not in plan.send:
                state = "deferred"
                why = f"It is due, but pacing sends {len(plan.send):,} of {plan.due:,} first."
    if marker is not None and not usable:
        why += " Its marker is not a time, or lies too far ahead, and counts as absent."

    return {
        "kind": kind.removesuffix("s"),
        "contexts": item.context_set.contexts(),
        "marker_key": item.key,
        "last_enqueued": timestamp(marker) if marker is not None and usable else None,
        "interval_minutes": interval_ms and interval_ms / MINUTE_MS,
        "rule": rule,
        "state": state,
        "why": why,
        "next_due": None if next_due_ms is None else timestamp(next_due_ms),
    }


def _next_due_ms(alone: Planner, marker: float | None, now_ms: int) -> float | None:
    """Walk forward by the minute, since a rule's window may open or close on the way."""
    policy = alone.policy
    moment_ms = now_ms
    while moment_ms <= now_ms + 2 * policy.longest_interval_ms + 2 * DAY_MS:
        next_minute_ms = (moment_ms // MINUTE_MS + 1) * MINUTE_MS
        ((interval_ms, _),) = alone.cadences.at(moment_ms)
        if interval_ms is not None:
            if marker is None or is_due(marker, interval_ms, policy.tolerance_ms, moment_ms):
                return moment_ms
            if (due_ms := marker + interval_ms - policy.tolerance_ms) < next_minute_ms:
                return due_ms
        moment_ms = next_minute_ms
    return None


def _near_matches(url: str, items: list[Item]) -> list[str]:
    host = host_of(url).removeprefix("www.")
    on_host = [item for item in items if host_of(item.url).removeprefix("www.") == host]
    by_address: dict[str, list[str]] = {}
    for item in (on_host or items)[:_MAX_COMPARED]:
        by_address.setdefault(address_of(item.url)[:200], []).append(item.url)
    cutoff = 0 if on_host else 0.8
    close = difflib.get_close_matches(address_of(url)[:200], by_address, _MAX_NEAR_MATCHES, cutoff)
    return [match for address in close for match in by_address[address]][:_MAX_NEAR_MATCHES]
