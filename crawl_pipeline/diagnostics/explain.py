"""Why does this URL wait?"""

from typing import Any

from crawl_pipeline.contracts.items import KINDS, Item, Items, Kind
from crawl_pipeline.contracts.keys import page_enqueued_key
from crawl_pipeline.planning.addresses import near_matches
from crawl_pipeline.planning.planner import Planner, next_due_ms
from crawl_pipeline.planning.selection import Selection, select
from crawl_pipeline.support.clock import MINUTE_MS, timestamp
from crawl_pipeline.support.wording import printable, quoted
from crawl_pipeline.tick.backends import Backends
from crawl_pipeline.tick.load import TickInputs
from crawl_pipeline.tick.plan import LOOK_ONLY, TickPlan
from crawl_pipeline.tick.run import plan_tick


def explain(url: str, inputs: TickInputs, backends: Backends) -> dict[str, Any]:
    """A URL can be both a page and a live article, so there may be two entries."""
    plan = plan_tick(inputs, LOOK_ONLY, backends)
    listed: Items = {**inputs.loaded.items, "live_articles": plan.live_articles.items}
    found = select(listed, Selection(url=url))
    entries = [_entry(item, kind, plan, backends) for kind in KINDS for item in found[kind]]
    if entries:
        return {"url": url, "listed": True, **entries[0], "also": entries[1:]}
    return {
        "url": url,
        "listed": False,
        "marker_key": page_enqueued_key(url),
        "near_matches": near_matches(url, [item.url for kind in KINDS for item in listed[kind]]),
    }


def _entry(item: Item, kind: Kind, plan: TickPlan, backends: Backends) -> dict[str, Any]:
    inputs, decided = plan.inputs, plan.decisions[kind]
    if is_excluded := item not in decided.items:
        alone = Planner([item], inputs.policy(kind))
        decided = alone.decide(backends.store.read([item.key]), decided.now_ms)
    verdict, reason, cadence, sent_ms = decision = decided.of(item)
    due_ms = next_due_ms(item, decision, inputs.policy(kind), decided.now_ms)
    entry = {
        "kind": kind.removesuffix("s"),
        "contexts": item.context_set.contexts(),
        "marker_key": item.key,
        "last_enqueued": None if sent_ms is None else timestamp(sent_ms),
        "interval_minutes": cadence.interval_ms and cadence.interval_ms / MINUTE_MS,
        "set_by": cadence.set_by,
        "rule": cadence.rule,
        "state": "excluded" if is_excluded else verdict.name.lower(),
        "why": "PUBLISHER_PAGE_LIMIT leaves it out." if is_excluded else reason,
        "next_due": None if is_excluded or due_ms is None else timestamp(due_ms),
    }
    if inputs.settings.worker_watch != "off":
        from crawl_pipeline.watching.uptake import last_fetched

        entry["last_fetched"] = last_fetched(backends.store, kind, item, decided.now_ms)
    return entry


def in_words(result: dict[str, Any]) -> str:
    url = printable(result["url"])
    if result["listed"]:
        return "\n".join(_entry_in_words(url, entry) for entry in (result, *result["also"]))
    near = [f"  {printable(match)}" for match in result["near_matches"]]
    return "\n".join([f"{url} is not listed.", *["Near matches:"] * bool(near), *near])


def _entry_in_words(url: str, entry: dict[str, Any]) -> str:
    source = {
        "setting": f"{entry['kind'].upper()}_REFRESH_MINUTES",
        "learnt": "what was learnt of the page",
    }.get(entry["set_by"]) or f"the {entry['set_by']} {quoted(entry['rule'])}"
    interval = (
        f"{round(minutes, 2):g} minutes" if (minutes := entry["interval_minutes"]) else "none"
    )
    contexts = ", ".join(f"{c['surface_id']}/{c['topic']}" for c in entry["contexts"])
    is_due = entry["state"] in ("due", "deferred", "held")
    fields = {
        "Contexts": printable(contexts, limit=600),
        "Marker key": entry["marker_key"],
        "Last enqueued": entry["last_enqueued"] or "no record",
        "Last fetched": "last_fetched" in entry and (entry["last_fetched"] or "no record"),
        "Interval": f"{interval}, set by {source}",
        "State": f"{entry['state']}. {entry['why']}",
        "Next due": "now" if is_due else entry["next_due"] or "never",
    }
    lines = [f"{name + ':':14} {value}" for name, value in fields.items() if value]
    return "\n".join([f"{url} is listed as a {entry['kind'].replace('_', ' ')}.", *lines])
