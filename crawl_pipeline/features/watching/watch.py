"""The door to this folder: one look at the workers, for a tick."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from crawl_pipeline.contracts.items import KINDS, NOUNS, Item, Kind
from crawl_pipeline.features.watching.activity import WorkerActivity, observe, read_taken_up
from crawl_pipeline.features.watching.health import ADVICE, STALLED_AFTER_MS, assess
from crawl_pipeline.features.watching.hold import items_to_hold
from crawl_pipeline.planning.decisions import Decisions
from crawl_pipeline.settings import Settings
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import MINUTE_MS, SECOND_MS, duration
from crawl_pipeline.support.errors import ServiceError
from crawl_pipeline.support.wording import counted

SAMPLE_ITEMS = 10_000
# Unless a job names a shorter window, workers may drop every live job for about an hour.
_LIVE_WINDOW_MS = 65 * MINUTE_MS


@dataclass(frozen=True)
class Watch:
    workers: dict[str, Any]
    warnings: list[str]
    held: set[Item] = field(default_factory=set)


def watch_workers(
    decisions: Mapping[Kind, Decisions], store: StateStore, settings: Settings
) -> Watch:
    """If their keys cannot be trusted, hold nothing and warn."""
    hold = settings.worker_watch == "hold"
    unheld = " Nothing is held." if hold else ""
    try:
        activities = {kind: _look(kind, of, store) for kind, of in decisions.items() if of.items}
    except ServiceError as error:
        warning = f"The workers' keys cannot be read.{unheld} {error}"
        return Watch({"state": "unseen", "advice": warning, **dict.fromkeys(KINDS)}, [warning])

    if len(activities) == len(KINDS) and settings.worker_window_percent == 100:
        pages, articles = activities["pages"], activities["live_articles"]
        if pages.latest_ms > pages.now_ms - pages.policy.interval_ms - STALLED_AFTER_MS:
            activities["live_articles"] = replace(articles, suspected_window_ms=_LIVE_WINDOW_MS)

    by_kind = {kind: assess(activity) for kind, activity in activities.items()}
    # A team may run no workers for one of the queues.
    seen = [of["state"] for of in by_kind.values() if of["state"] != "unseen"]
    state = min(seen, key=list(ADVICE).index, default="unseen")
    warnings = []
    if advice := ADVICE[state]:
        queues = " and ".join(f"{NOUNS[k]}s" for k, of in by_kind.items() if of["state"] == state)
        warnings.append(f"Workers for {queues or 'pages'}: {state}. {advice}")
    if invalid_keys := sum(activity.invalid_keys for activity in activities.values()):
        warnings.append(
            f"{counted(invalid_keys, 'key')} of the workers held no recent time in epoch "
            f"milliseconds. Find what writes them, and check its clock.{unheld}"
        )
    to_hold = (
        of for kind, of in activities.items() if hold and not invalid_keys and decisions[kind].due
    )
    held = set[Item]().union(*map(items_to_hold, to_hold))
    figures: dict[str, Any] = {kind: by_kind.get(kind) for kind in KINDS}
    return Watch({"state": state, "advice": advice, **figures}, warnings, held)


def _look(kind: Kind, decided: Decisions, store: StateStore) -> WorkerActivity:
    # With nothing due there is nothing to hold, and a sample gives the figures.
    step = 1 if decided.due else math.ceil(len(decided.items) / SAMPLE_ITEMS)
    return observe(decided, read_taken_up(store, kind, decided.items[::step]), step)


def in_words(workers: Mapping[str, Any]) -> list[str]:
    """Word the figures of `Watch.workers`."""
    lines = []
    for kind in KINDS:
        if not (of := workers[kind]):
            continue
        if of["state"] == "unseen":
            lines.append(f"Workers for {NOUNS[kind]}s are unseen.")
            continue
        figures = [f"{of['never_taken_share']:.0%} of jobs were never taken up"]
        if of["median_wait_seconds"] is not None:
            median, p90 = (duration(of[f"{n}_wait_seconds"] * SECOND_MS) for n in ("median", "p90"))
            figures.insert(0, f"the queue wait is {median} (median) and {p90} (90th percentile)")
        lines.append(f"Workers for {NOUNS[kind]}s are {of['state']}: {'; '.join(figures)}.")
        if named := of["longest_unfetched"]:
            urls = (f"{page['url']} ({page['last_fetched'] or 'never'})" for page in named)
            lines.append(f"Longest unfetched: {', '.join(urls)}")
    return lines
