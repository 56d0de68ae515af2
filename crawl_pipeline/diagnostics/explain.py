"""Why a URL is or is not due, and when it will next be sent."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from crawl_pipeline.contracts.items import KINDS, Item, Items, Kind
from crawl_pipeline.contracts.keys import page_enqueued_key
from crawl_pipeline.features import Settings, all_features
from crawl_pipeline.features.protocol import Feature
from crawl_pipeline.planning.addresses import address_of, near_matches
from crawl_pipeline.planning.decisions import Verdict
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.planning.selection import Selection, select
from crawl_pipeline.state.pause import Pause
from crawl_pipeline.support.clock import MINUTE_MS, timestamp
from crawl_pipeline.support.wording import masked, printable, quoted
from crawl_pipeline.tick.backends import Backends
from crawl_pipeline.tick.load import TickInputs
from crawl_pipeline.tick.plan import LOOK_ONLY, TickPlan
from crawl_pipeline.tick.run import plan_tick

_ONCE = {"capped": "once the cap has room", "held": "once workers take up or pass its last job"}


def explain(url: str, inputs: TickInputs, backends: Backends) -> dict[str, Any]:
    """A URL can be both a page and a live article, so there may be two entries."""
    plan = plan_tick(inputs, LOOK_ONLY, backends)
    listed: Items = {**inputs.loaded.items, "live_articles": plan.listed["live_articles"]}
    found = select(listed, Selection.of(url=url))
    entries = [_entry(item, kind, plan, backends) for kind in KINDS for item in found[kind]]
    head = {"url": masked(url), "paused": plan.pause and asdict(plan.pause)}
    if entries:
        return {**head, "listed": True, **entries[0], "also": entries[1:]}
    near = near_matches(url, [item.url for kind in KINDS for item in listed[kind]])
    (cadence,) = Planner([Item(url, "")], inputs.policy("live_articles")).cadences_at(
        plan.planned_at_ms
    )
    return {
        **head,
        "listed": False,
        "marker_key": page_enqueued_key(url),
        "near_matches": list(map(masked, near)),
        # Each spelling has its own marker, so it is another item.
        "same_address": [masked(other) for other in near if address_of(other) == address_of(url)],
        "block": cadence.rule,
    }


def _entry(item: Item, kind: Kind, plan: TickPlan, backends: Backends) -> dict[str, Any]:
    inputs, decided = plan.inputs, plan.decisions[kind]
    if is_excluded := item not in decided.items:
        alone = Planner([item], inputs.policy(kind))
        decided = alone.decide(backends.store.read([item.key]), decided.now_ms)
    verdict, reason, cadence, sent_ms = decided.of(item)
    due = None if is_excluded else plan.next_due(item, kind)
    if verdict == Verdict.DUE and (not due or due.due_ms > decided.now_ms):
        reason = "It is due now, but a rule pauses or slows it before the next tick."
    entry: dict[str, Any] = {
        "kind": kind.removesuffix("s"),
        "contexts": item.context_set.contexts(),
        "marker_key": item.key,
        "last_enqueued": None if sent_ms is None else timestamp(sent_ms),
        "interval_minutes": cadence.interval_ms and cadence.interval_ms / MINUTE_MS,
        "set_by": cadence.set_by,
        "rule": cadence.rule,
        "state": "excluded" if is_excluded else verdict.name.lower(),
        "why": "PUBLISHER_PAGE_LIMIT leaves it out." if is_excluded else reason,
        "next_due": due and timestamp(due.due_ms),
        "next_tick": due and timestamp(due.tick_ms),
        "next_due_estimate": due and due.caveat,
    }
    for feature in all_features(inputs.settings, inputs.features):
        feature.explain(entry, item, inputs.pages, plan.context)
    return entry


def in_words(result: dict[str, Any], settings: Settings, *, ascii_only: bool = False) -> str:
    url = printable(result["url"])
    lines = [f"PAUSED. {Pause(**result['paused'])}"] if result["paused"] else []
    if result["listed"]:
        features, entries = all_features(settings), (result, *result["also"])
        is_paused = bool(result["paused"])
        lines += [_entry_in_words(url, e, features, ascii_only, is_paused) for e in entries]
        return "\n".join(lines)
    lines += [f"{url} is not listed."]
    lines += [f"The same address is listed as {printable(twin)}" for twin in result["same_address"]]
    if result["block"]:
        lines.append(f"The block {quoted(result['block'])} covers it.")
    if near := result["near_matches"]:
        lines += ["Near matches:", *(f"  {printable(match)}" for match in near)]
    return "\n".join(lines)


def _next_due_in_words(entry: dict[str, Any], is_paused: bool) -> str:
    if not entry["next_due"]:
        return "not before sending is resumed" if is_paused else "never"
    if entry["state"] in _ONCE:
        return _ONCE[entry["state"]]
    if why := entry["next_due_estimate"]:
        return f"{entry['next_due']}. This is an estimate: {why}."
    return f"{entry['next_due']}, so the tick at {entry['next_tick']} sends it at the latest."


def _entry_in_words(
    url: str, entry: dict[str, Any], features: Sequence[Feature], ascii_only: bool, is_paused: bool
) -> str:
    source = {
        "setting": f"{entry['kind'].upper()}_REFRESH_MINUTES",
        "cap": "the cap",
    }.get(entry["set_by"]) or f"the {entry['set_by']} {quoted(entry['rule'] or '')}"
    interval = (
        f"{round(minutes, 2):g} minutes" if (minutes := entry["interval_minutes"]) else "none"
    )
    contexts = ", ".join(f"{c['surface_id']}/{c['topic']}" for c in entry["contexts"])
    fields = {
        "Contexts": printable(contexts, limit=600),
        "Marker key": entry["marker_key"],
        "Last sent": entry["last_enqueued"] or "no record",
        "Interval": f"{interval}, set by {source}",
        "State": f"{entry['state']}. {entry['why']}",
        "Next due": _next_due_in_words(entry, is_paused),
    }
    for feature in features:
        fields |= feature.explain_fields(entry, ascii_only)
    lines = [f"{name + ':':14} {value}" for name, value in fields.items() if value]
    return "\n".join([f"{url} is listed as a {entry['kind'].replace('_', ' ')}.", *lines])
