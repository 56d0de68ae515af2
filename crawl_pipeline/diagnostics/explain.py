"""Why does this URL wait?"""

from typing import Any

from crawl_pipeline.contracts.items import KINDS, Item, Items, Kind
from crawl_pipeline.contracts.keys import page_enqueued_key
from crawl_pipeline.planning.addresses import near_matches
from crawl_pipeline.planning.planner import next_due_ms
from crawl_pipeline.planning.selection import Selection, select
from crawl_pipeline.support.clock import MINUTE_MS, timestamp
from crawl_pipeline.tick.backends import Backends
from crawl_pipeline.tick.load import TickInputs
from crawl_pipeline.tick.plan import LOOK_ONLY, TickPlan, decide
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
    inputs, decisions = plan.inputs, plan.decisions
    if is_excluded := item not in decisions[kind].items:
        decisions = decide({kind: [item]}, inputs, LOOK_ONLY, backends)
    verdict, reason, cadence, sent_ms = decisions[kind].of(item)
    due_ms = next_due_ms(item, sent_ms, inputs.policy(kind), backends.clock())
    return {
        "kind": kind.removesuffix("s"),
        "contexts": item.context_set.contexts(),
        "marker_key": item.key,
        "last_enqueued": None if sent_ms is None else timestamp(sent_ms),
        "interval_minutes": cadence.interval_ms and cadence.interval_ms / MINUTE_MS,
        "rule": cadence.rule,
        "state": "excluded" if is_excluded else verdict.name.lower(),
        "why": "PUBLISHER_PAGE_LIMIT leaves it out." if is_excluded else reason,
        "next_due": None if is_excluded or due_ms is None else timestamp(due_ms),
    }
