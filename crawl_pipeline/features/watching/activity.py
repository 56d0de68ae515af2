"""When the workers last took each item up. Their keys are read, and never written."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from crawl_pipeline.contracts.items import Item, Kind
from crawl_pipeline.contracts.keys import MARKER_LIFETIME_DAYS
from crawl_pipeline.planning.decisions import Decisions
from crawl_pipeline.planning.policy import Policy
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import DAY_MS, MINUTE_MS, timestamp

NEVER = -math.inf

# The two generations of workers name a live article's key differently.
KEY_PREFIXES: dict[Kind, tuple[str, ...]] = {
    "pages": ("page:fetch:",),
    "live_articles": ("article:fetch:", "article:extracted:"),
}
_HASH_CHARACTERS = 64
_MAX_AHEAD_MS = 10 * MINUTE_MS
_MAX_AGE_MS = 2 * MARKER_LIFETIME_DAYS * DAY_MS


def read_taken_up(store: StateStore, kind: Kind, items: Sequence[Item]) -> list[float | None]:
    """Return a time for each item: None if no worker wrote one, and NaN if it is not a number."""
    times, *others = (
        store.read([prefix + item.key[-_HASH_CHARACTERS:] for item in items])
        for prefix in KEY_PREFIXES[kind]
    )
    for other in others:
        times = list(map(_later, times, other))
    return times


def last_fetched(store: StateStore, kind: Kind, item: Item, now_ms: int) -> str | None:
    (taken,) = times_only(read_taken_up(store, kind, [item]), now_ms)
    return None if taken is None else timestamp(taken)


def times_only(values: Sequence[float | None], now_ms: int) -> list[float | None]:
    """Seconds in place of milliseconds are no time, and nor is NaN."""
    oldest_ms, newest_ms = now_ms - _MAX_AGE_MS, now_ms + _MAX_AHEAD_MS
    return [ms if ms is not None and oldest_ms <= ms <= newest_ms else None for ms in values]


def _later(first: float | None, second: float | None) -> float | None:
    if first is None or second is None:
        return second if first is None else first
    return second if math.isnan(second) else max(first, second)


@dataclass(frozen=True)
class WorkerActivity:
    """The last job of each item that is being crawled, by whether a worker has taken it up."""

    policy: Policy
    now_ms: int
    invalid_keys: int
    latest_ms: float
    # Columns, of the jobs that were taken up.
    taken_items: list[Item]
    sent_ms: list[float]
    taken_ms: list[float]
    outstanding: list["OutstandingJob"]
    # While other workers are at work, a job this soon after a fetch was probably dropped as early.
    suspected_window_ms: float = 0

    @property
    def is_seen(self) -> bool:
        return self.latest_ms != NEVER

    def was_early(self, job: "OutstandingJob") -> bool:
        return job.sent_ms - (job.fetched_before_ms or NEVER) < self.suspected_window_ms


class OutstandingJob(NamedTuple):
    """It waits in the queue, or was dropped: its own keys cannot tell which."""

    item: Item
    sent_ms: float
    interval_ms: int
    is_learnt: bool
    fetched_before_ms: float | None


def slack_ms(policy: Policy) -> float:
    """What a worker took up this shortly before our marker is that very job.

    The marker waits for the acknowledgement, and clocks differ.
    """
    return min(MINUTE_MS, policy.interval_ms / 4)


def observe(decided: Decisions, times: Sequence[float | None], step: int = 1) -> WorkerActivity:
    """`times` are those of every `step`th item."""
    now_ms, policy = decided.now_ms, decided.policy
    columns = decided.items[::step], decided.cadences[::step], decided.markers[::step]
    oldest_ms, newest_ms = now_ms - _MAX_AGE_MS, now_ms + _MAX_AHEAD_MS
    valid = times_only(times, now_ms)
    slack = slack_ms(policy)
    taken_items, sent_ms, taken_ms, outstanding = [], [], [], []
    for item, cadence, sent, taken in zip(*columns, valid, strict=True):
        if sent is None or cadence.interval_ms is None or not oldest_ms <= sent <= newest_ms:
            continue
        if taken is not None and taken > sent - slack:
            taken_items.append(item)
            sent_ms.append(sent)
            taken_ms.append(taken)
        else:
            is_learnt = cadence.set_by == "learnt"
            outstanding.append(OutstandingJob(item, sent, cadence.interval_ms, is_learnt, taken))
    invalid_keys = valid.count(None) - times.count(None)
    latest_ms = max(filter(None, valid), default=NEVER)
    return WorkerActivity(
        policy, now_ms, invalid_keys, latest_ms, taken_items, sent_ms, taken_ms, outstanding
    )


def percentile(ordered: Sequence[float], percent: int) -> float:
    return max(0, ordered[math.ceil(len(ordered) * percent / 100) - 1]) if ordered else 0
