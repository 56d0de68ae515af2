"""Watching's part in a tick: it reports on the workers, and may name items to hold."""

import math
from collections.abc import Mapping
from typing import Any

from crawl_pipeline.contracts.items import KINDS, NOUNS, Kind
from crawl_pipeline.features.protocol import DeclaredCheck, RunAccess
from crawl_pipeline.features.watching.activity import WorkerActivity, observe, read_worker_keys
from crawl_pipeline.features.watching.health import ADVICE, assess
from crawl_pipeline.features.watching.hold import items_to_hold
from crawl_pipeline.features.watching.settings import WatchingSettings
from crawl_pipeline.planning.decisions import Decisions
from crawl_pipeline.planning.items import Item
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import MINUTE_MS, SECOND_MS, duration
from crawl_pipeline.support.errors import ServiceError
from crawl_pipeline.support.wording import counted

SAMPLE_ITEMS = 10_000
# Unless a job names a shorter window, workers may drop every live job for about an hour.
_LIVE_WINDOW_MS = 65 * MINUTE_MS


class Watching:
    title = "Watching the workers"

    def __init__(self, settings: WatchingSettings) -> None:
        self._settings = settings
        self.may_hold = settings.worker_watch == "hold"
        description = "Fails while workers are unseen, stalled, dropping jobs or behind."
        self.checks = {"workers_keep_up": DeclaredCheck(("pages",), description)}

    def watch(self, due: Mapping[Kind, Decisions], run: RunAccess) -> set[Item]:
        unheld = " Nothing is held." if self.may_hold else ""
        # The queues whose items may be held: none, if the workers' keys cannot be trusted.
        holdable: list[WorkerActivity] = []
        try:
            activities = {
                kind: _read_activity(kind, decided, run.store, self._settings)
                for kind, decided in due.items()
                if decided.items
            }
        except ServiceError as error:
            warnings = [f"The workers' keys cannot be read.{unheld} {error}"]
            workers: dict[str, Any] = {"state": "unseen", "advice": warnings[0]}
            workers |= dict.fromkeys(KINDS)
        else:
            workers = _assess_workers(activities, self._settings)
            warnings = [_state_warning(workers)] if workers["advice"] else []
            if invalid_keys := sum(activity.invalid_keys for activity in activities.values()):
                warnings.append(
                    f"{counted(invalid_keys, 'key')} of the workers held no recent time in epoch "
                    f"milliseconds. Find what writes them, and check its clock.{unheld}"
                )
            elif self.may_hold:
                holdable = [of for kind, of in activities.items() if due[kind].due]
        run.findings.sections["workers"] = workers
        run.findings.notes += _in_words(workers)
        run.findings.warnings += warnings
        run.findings.checks["workers_keep_up"] = " ".join(warnings) or None
        return {item for activity in holdable for item in items_to_hold(activity)}


def _read_activity(
    kind: Kind, decided: Decisions, store: StateStore, settings: WatchingSettings
) -> WorkerActivity:
    # With nothing due there is nothing to hold, and a sample is enough for the figures.
    step = 1 if decided.due else math.ceil(len(decided.items) / SAMPLE_ITEMS)
    keys = read_worker_keys(store, kind, decided.items[::step])
    # No key can have expired before the first job has been sent.
    keys_expire = keys.may_have_expired and any(decided.markers)
    window_ms = decided.policy.interval_ms * settings.plan.window_percent(kind) / 100
    return observe(decided, keys, step, window_ms if keys_expire else math.inf)


def _assess_workers(
    activities: Mapping[Kind, WorkerActivity], settings: WatchingSettings
) -> dict[str, Any]:
    """Return the report's section `workers`."""
    by_kind: dict[Kind, dict[str, Any]] = {}
    if pages := activities.get("pages"):
        by_kind["pages"] = assess(pages)
    if articles := activities.get("live_articles"):
        # If pages are being fetched, the workers are up. Silence on live articles then more
        # likely means that their jobs are dropped as too early.
        is_up = pages and by_kind["pages"]["state"] not in ("unseen", "stalled")
        if is_up and settings.plan.window_percent("live_articles") == 100:
            articles.assumed_window_ms = _LIVE_WINDOW_MS
        by_kind["live_articles"] = assess(articles)
    # A team may run no workers for one of the queues, so use only the queues that have workers.
    seen = [by_kind[kind]["state"] for kind, of in activities.items() if of.is_seen]
    states = seen or [of["state"] for of in by_kind.values()]
    state = min(states, key=list(ADVICE).index, default="unseen")
    if state == "unseen":
        by_kind = {kind: of | {"state": state} for kind, of in by_kind.items()}
    figures: dict[str, Any] = {kind: by_kind.get(kind) for kind in KINDS}
    return {"state": state, "advice": ADVICE[state], **figures}


def _state_warning(workers: Mapping[str, Any]) -> str:
    state = workers["state"]
    queues = [f"{NOUNS[k]}s" for k in KINDS if workers[k] and workers[k]["state"] == state]
    return f"Workers for {' and '.join(queues) or 'pages'}: {state}. {workers['advice']}"


def _in_words(workers: Mapping[str, Any]) -> list[str]:
    lines = []
    for kind in KINDS:
        if not (of := workers[kind]):
            continue
        if of["state"] == "unseen":
            lines.append(f"Workers for {NOUNS[kind]}s are unseen.")
            continue
        if of["median_wait_seconds"] is None and not of["longest_unfetched"]:
            lines.append(f"Workers for {NOUNS[kind]}s have no recent job to be judged by.")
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
