"""Why a URL is or is not due, and when it will next be sent."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from crawl_pipeline.contracts.items import KINDS, Kind
from crawl_pipeline.contracts.keys import article_enqueued_key, page_enqueued_key
from crawl_pipeline.diagnostics.publisher import describe_publisher, publisher_in_words, valid_time
from crawl_pipeline.features import Settings, inspectors
from crawl_pipeline.features.findings import Findings
from crawl_pipeline.features.inspection import Explained
from crawl_pipeline.planning.addresses import address_of, near_matches
from crawl_pipeline.planning.decisions import Verdict
from crawl_pipeline.planning.items import Item, Items
from crawl_pipeline.planning.planner import DueQuery, Planner
from crawl_pipeline.planning.rules import rules_by_url
from crawl_pipeline.planning.selection import Selection, select
from crawl_pipeline.sources.stored_blocks import block_in_words, block_target
from crawl_pipeline.state.last_tick import HealthProblem
from crawl_pipeline.state.owner import read_owner
from crawl_pipeline.state.stops import Pause, Stop
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import MINUTE_MS, timestamp
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.wording import masked, printable, quoted
from crawl_pipeline.tick.backends import Backends
from crawl_pipeline.tick.health import read_problems
from crawl_pipeline.tick.load import Inputs
from crawl_pipeline.tick.options import LOOK_ONLY
from crawl_pipeline.tick.plan import TickPlan
from crawl_pipeline.tick.record import with_own_cap
from crawl_pipeline.tick.run import plan_tick


def explain(url: str, inputs: Inputs, backends: Backends) -> dict[str, Any]:
    """A URL can be both a page and a live article, so there may be two entries.

    A host, or a site's address that is not itself listed, is answered for the whole publisher.
    """
    plan = plan_tick(inputs, LOOK_ONLY, backends, Findings())
    problems, pause = with_own_cap(read_problems(backends), plan), plan.stored.pause
    listed: Items = {**inputs.loaded.items, "live_articles": plan.listed["live_articles"]}
    found = select(listed, Selection.of(url=url))
    entries = [
        _entry(item, kind, plan, backends.store, problems) for kind in KINDS for item in found[kind]
    ]
    covering = [rule.name for rule in rules_by_url(plan.inputs.rules)(url)]
    if entries:
        answer = {"listed": True, **entries[0], "also": entries[1:]}
    else:
        answer = _unlisted(url, listed, plan, backends.store)
        if host := _host_named(url):
            answer["publisher"] = describe_publisher(host, listed, plan, backends.store)
            covering = [block["name"] for block in answer["publisher"]["blocks"]]
    owner = read_owner(backends.store)
    return {
        "url": masked(url),
        "paused": pause.as_json() if pause else None,
        "blocks": {t: stop.as_json() for t, stop in plan.stored.blocks.items() if t in covering},
        "owner": str(owner) if owner else None,
        "problems": [problem.model_dump() for problem in problems],
        **answer,
    }


def _host_named(text: str) -> str | None:
    with suppress(SettingsError):
        if "/" not in (target := block_target(text)):
            return target
    return None


def _unlisted(url: str, listed: Items, plan: TickPlan, store: StateStore) -> dict[str, Any]:
    now_ms = plan.planned_at_ms
    alone = Planner([Item(url, "")], plan.inputs.policy("live_articles"))
    (cadence,) = alone.cadences_at(DueQuery(now_ms))
    near = near_matches(url, [item.url for kind in KINDS for item in listed[kind]])
    # A marker outlasts its item's place in the list by up to 30 days.
    keys = [page_enqueued_key(url), article_enqueued_key(url)]
    sent_ms = {k: valid_time(ms, now_ms) or 0 for k, ms in zip(keys, store.read(keys), strict=True)}
    key = max(keys, key=sent_ms.__getitem__)
    return {
        "listed": False,
        "marker_key": key,
        "last_enqueued": timestamp(sent_ms[key]) if sent_ms[key] else None,
        "near_matches": list(map(masked, near)),
        # Each spelling has its own marker, so it is another item.
        "same_address": [masked(other) for other in near if address_of(other) == address_of(url)],
        "block": cadence.rule,
    }


def _entry(
    item: Item, kind: Kind, plan: TickPlan, store: StateStore, problems: list[HealthProblem]
) -> dict[str, Any]:
    inputs, decided = plan.inputs, plan.decisions[kind]
    if is_excluded := item not in decided.items:
        markers = store.read([item.key])
        decided = Planner([item], inputs.policy(kind)).find_due(markers, DueQuery(decided.now_ms))
    verdict, reason, cadence, sent_ms = decided.of(item)
    due = None if is_excluded else plan.next_due(item, kind)
    caveat = due.caveat if due else None
    if fault := _fault_in_sending([problem for problem in problems if problem.queue == kind]):
        caveat = fault
        if verdict == Verdict.DUE:
            reason = f"It is due, but {caveat}."
    elif verdict == Verdict.DUE and (not due or due.due_ms > decided.now_ms):
        reason = "It is due now, but a rule pauses or slows it before the next tick."
    entry: dict[str, Any] = {
        "kind": kind.removesuffix("s"),
        "contexts": item.context_set.contexts(),
        "marker_key": item.key,
        "last_enqueued": None if sent_ms is None else timestamp(sent_ms),
        "interval_minutes": cadence.interval_ms and cadence.interval_ms / MINUTE_MS,
        "set_by": cadence.set_by,
        "rule": cadence.rule,
        "state": "excluded" if is_excluded else verdict.state,
        "why": "PUBLISHER_PAGE_LIMIT leaves it out." if is_excluded else reason,
        "next_due": due and timestamp(due.due_ms),
        "next_tick": due and timestamp(due.tick_ms),
        "next_due_estimate": caveat if due else None,
    }
    if throttles := decided.throttles.get(decided.items.index(item)):
        entry["throttles"] = [throttle.name for throttle in throttles]
    cap = plan.cap.get("pages")
    asked = Explained(
        item, inputs.pages, cap.slowdown.minimum_ms if cap else 0, store, plan.planned_at_ms
    )
    for inspector in inspectors(inputs.settings):
        inspector.explain(entry, asked)
    return entry


def _fault_in_sending(problems: list[HealthProblem]) -> str | None:
    if any(problem.check == "on_time" and problem.severity == "standstill" for problem in problems):
        return "ticks are failing or have stopped, and nothing is sent until that is fixed"
    if any(problem.check == "published" for problem in problems):
        return "the last attempt to send failed, and the next may fail too"
    return None


def in_words(result: dict[str, Any], settings: Settings, *, ascii_only: bool = False) -> str:
    lines = [f"PAUSED. {Pause(**result['paused'])}"] if result["paused"] else []
    # A block may cover only some of a publisher's items, so do not label the publisher BLOCKED.
    label = "" if "publisher" in result else "BLOCKED. "
    lines += [label + block_in_words(t, Stop(**stop)) for t, stop in result["blocks"].items()]
    if result["listed"]:
        for entry in (result, *result["also"]):
            fields = _fields(entry, is_paused=bool(result["paused"]))
            for inspector in inspectors(settings):
                fields |= inspector.explain_fields(entry, ascii_only)
            noun = entry["kind"].replace("_", " ")
            lines.append(f"{printable(result['url'])} is listed as a {noun}.")
            lines += [f"{name + ':':14} {value}" for name, value in fields.items() if value]
        if "/" in result["url"] and (host := _host_named(result["url"])):
            lines.append(f"This is the home page alone. For the publisher, explain {host}.")
    else:
        publisher = result.get("publisher")
        is_known_host = publisher and "/" not in result["url"] and any(map(publisher.get, KINDS))
        lines += [] if is_known_host else _unlisted_in_words(result)
        lines += publisher_in_words(publisher) if publisher else []
    # These come after the answer, since the UI cuts a long message short.
    others = (problem for problem in result["problems"] if problem["check"] != "not_paused")
    lines += dict.fromkeys(
        f"{'Note:' if problem['severity'] == 'warning' else 'PROBLEM.'} {problem['message']}"
        for problem in others
    )
    if result["owner"] and not settings.names_a_queue:
        lines.append(f"The store belongs to {result['owner']}.")
    return "\n".join(lines)


def _unlisted_in_words(result: dict[str, Any]) -> list[str]:
    lines = [f"{printable(result['url'])} is not listed."]
    if result["last_enqueued"]:
        lines.append(f"It was last sent at {result['last_enqueued']}.")
    lines += [f"The same address is listed as {printable(twin)}" for twin in result["same_address"]]
    if result["block"]:
        lines.append(f"The block {quoted(result['block'])} covers it.")
    if near := result["near_matches"]:
        lines += ["Near matches:", *(f"  {printable(match)}" for match in near)]
    return lines


def _next_due_in_words(entry: Mapping[str, Any], is_paused: bool) -> str:
    if not entry["next_due"]:
        return "not before sending is resumed" if is_paused else "never"
    if entry["state"] == "held":
        return "once its last job is taken up or counts as lost"
    if entry["state"] == "capped":
        return f"once the cap has room, and not before {entry['next_due']}"
    if why := entry["next_due_estimate"]:
        return f"{entry['next_due']}. This is an estimate: {why}."
    return f"{entry['next_due']}, so the tick at {entry['next_tick']} sends it at the latest."


def _fields(entry: Mapping[str, Any], *, is_paused: bool) -> dict[str, str]:
    source = {
        "setting": f"{entry['kind'].upper()}_REFRESH_MINUTES",
        "cap": "the cap",
    }.get(entry["set_by"]) or f"the {entry['set_by']} {quoted(entry['rule'] or '')}"
    interval = (
        f"{round(minutes, 2):g} minutes" if (minutes := entry["interval_minutes"]) else "none"
    )
    contexts = ", ".join(f"{c['surface_id']}/{c['topic']}" for c in entry["contexts"])
    return {
        "Contexts": printable(contexts, limit=600),
        "Marker key": entry["marker_key"],
        "Last sent": entry["last_enqueued"] or "no record",
        "Interval": f"{interval}, set by {source}",
        "Throttles": ", ".join(map(quoted, entry.get("throttles", ()))),
        "State": f"{entry['state']}. {entry['why']}",
        "Next due": _next_due_in_words(entry, is_paused),
    }
