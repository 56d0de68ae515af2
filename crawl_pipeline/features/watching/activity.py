"""Compares our markers with the workers' keys, to see which jobs a worker has taken up.

A worker writes the time to an item's key when it takes the item's job up. We only read those keys.
"""

import math
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from crawl_pipeline.contracts.items import Kind
from crawl_pipeline.contracts.keys import MARKER_LIFETIME_DAYS
from crawl_pipeline.planning.decisions import Decisions
from crawl_pipeline.planning.items import Item
from crawl_pipeline.planning.policy import Policy
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import DAY_MS, MINUTE_MS

NEVER = -math.inf

# Workers use one of two keys for a live article. `article:fetch` lasts, and `article:extracted`
# expires when the job's window ends.
KEY_PREFIXES: dict[Kind, tuple[str, ...]] = {
    "pages": ("page:fetch:",),
    "live_articles": ("article:fetch:", "article:extracted:"),
}
_HASH_CHARACTERS = 64
_MAX_AHEAD_MS = 10 * MINUTE_MS
_MAX_AGE_MS = 2 * MARKER_LIFETIME_DAYS * DAY_MS
_MAX_SLACK_MS = MINUTE_MS
# A job may wait this much longer than the usual wait before it counts as lost.
_WAIT_MARGIN_MS = 2 * MINUTE_MS


class WorkerKeys(NamedTuple):
    # One for each item: None if it has no key, and NaN if the key does not hold a number.
    times: Sequence[float | None]
    # The items whose key may be missing only because it has expired.
    may_have_expired: Set[Item] = frozenset()


def read_worker_keys(store: StateStore, kind: Kind, items: Sequence[Item]) -> WorkerKeys:
    lasting, *others = (
        store.read([prefix + item.key[-_HASH_CHARACTERS:] for item in items])
        for prefix in KEY_PREFIXES[kind]
    )
    if not others:
        return WorkerKeys(lasting)
    (expiring,) = others
    times = list(map(_later, lasting, expiring))
    keys_last = any(lasting) and not any(expiring)
    missing = {item for item, ms in zip(items, expiring, strict=True) if ms is None}
    return WorkerKeys(times, frozenset() if keys_last else missing)


def valid_times(values: Sequence[float | None], now_ms: int) -> list[float | None]:
    """Replace with None whatever is not a recent time in epoch milliseconds, such as seconds."""
    oldest_ms, newest_ms = now_ms - _MAX_AGE_MS, now_ms + _MAX_AHEAD_MS
    return [ms if ms is not None and oldest_ms <= ms <= newest_ms else None for ms in values]


def _later(first: float | None, second: float | None) -> float | None:
    if first is None or second is None:
        return second if first is None else first
    return second if math.isnan(second) else max(first, second)


def slack_ms(interval_ms: float) -> float:
    """A fetch up to this long before our marker still counts as that job's.

    The marker is written only after the acknowledgement, and the workers' clocks differ from ours.
    """
    return min(_MAX_SLACK_MS, interval_ms / 4)


def percentile(ordered: Sequence[float], percent: int) -> float:
    return max(0, ordered[math.ceil(len(ordered) * percent / 100) - 1]) if ordered else 0


class Job(NamedTuple):
    """The last job that was sent for an item."""

    item: Item
    sent_ms: float
    interval_ms: int
    # A proposed interval, or one that a cap has lengthened, can change at any tick.
    interval_varies: bool
    # When a worker last took the item up, for this job or an earlier one.
    fetched_ms: float | None
    # A throttle can make the item's jobs much further apart than its interval.
    is_throttled: bool = False


@dataclass
class WorkerActivity:
    """What has become of the last job of each item in one queue."""

    policy: Policy
    now_ms: int
    invalid_keys: int
    # The latest time in any worker's key.
    latest_ms: float
    # The jobs that were taken up, as three parallel lists because there can be very many.
    sent_ms: list[float] = field(default_factory=list)
    taken_ms: list[float] = field(default_factory=list)
    intervals_ms: list[int] = field(default_factory=list)
    # The jobs that were taken up a moment ago, which is within `slack_ms` of now.
    just_taken: list[Job] = field(default_factory=list)
    # Jobs that no worker has taken up. Each is either still queued or lost.
    outstanding: list[Job] = field(default_factory=list)
    # How long a worker's key lasts, if the keys expire.
    key_lifetime_ms: float = math.inf
    # Workers are assumed to drop a job that is sent this soon after the item's last fetch.
    assumed_window_ms: float = 0

    @property
    def is_seen(self) -> bool:
        return self.latest_ms != NEVER

    def was_early(self, job: Job) -> bool:
        return job.sent_ms - (job.fetched_ms or NEVER) < self.assumed_window_ms

    def is_lost(self, job: Job) -> bool:
        """Whether an outstanding job was dropped or purged, which leaves no trace in its own key.

        It is lost if it has waited longer than others do, although workers have been active since.
        """
        if self.now_ms - job.sent_ms <= self._longest_usual_wait_ms:
            return False
        return self.latest_ms > job.sent_ms - slack_ms(job.interval_ms) or self.was_early(job)

    @cached_property
    def _longest_usual_wait_ms(self) -> float:
        recent_ms = self.latest_ms - self.policy.interval_ms
        jobs = zip(self.sent_ms, self.taken_ms, strict=True)
        waits = sorted(taken - sent for sent, taken in jobs if taken >= recent_ms)
        # These waits are of finished jobs only. In an overloaded queue that is served out of
        # order, the longest waits have not finished yet, so allow more.
        factor = 2 if self._is_overloaded() else 1.25
        return factor * percentile(waits, 95) + _WAIT_MARGIN_MS

    def _is_overloaded(self) -> bool:
        """Whether over half of the jobs are still outstanding near the end of their interval.

        Workers that only drop the jobs that come too early do not drop that many.
        """

        def is_old(sent_ms: float, interval_ms: int) -> bool:
            return self.now_ms - sent_ms >= 0.75 * interval_ms

        left = sum(is_old(job.sent_ms, job.interval_ms) for job in self.outstanding)
        jobs = left + sum(map(is_old, self.sent_ms, self.intervals_ms)) if left else 0
        # The square root allows for chance when there are few jobs.
        return left > jobs / 2 + math.sqrt(jobs) / 2


def observe(
    decided: Decisions, keys: WorkerKeys, step: int = 1, key_lifetime_ms: float = math.inf
) -> WorkerActivity:
    """Classify the last job of every `step`th item, given the `keys` of those items."""
    now_ms, times = decided.now_ms, keys.times
    valid = valid_times(times, now_ms)
    activity = WorkerActivity(
        decided.policy,
        now_ms,
        invalid_keys=valid.count(None) - times.count(None),
        latest_ms=max(filter(None, valid), default=NEVER),
        key_lifetime_ms=key_lifetime_ms,
    )
    markers = valid_times(decided.markers[::step], now_ms)
    columns = decided.items[::step], decided.cadences[::step], markers, valid
    throttled = {decided.items[index] for index in decided.throttles}
    for item, cadence, sent, taken in zip(*columns, strict=True):
        if sent is None or (interval_ms := cadence.interval_ms) is None:
            continue
        if taken is not None and (taken >= sent or taken > sent - slack_ms(interval_ms)):
            activity.sent_ms.append(sent)
            activity.taken_ms.append(taken)
            activity.intervals_ms.append(interval_ms)
            if now_ms - taken < _MAX_SLACK_MS and now_ms - taken < slack_ms(interval_ms):
                activity.just_taken.append(Job(item, sent, interval_ms, False, taken))
        elif item not in keys.may_have_expired or now_ms - sent < key_lifetime_ms - _MAX_SLACK_MS:
            interval_varies = cadence.set_by in ("proposal", "cap")
            job = Job(item, sent, interval_ms, interval_varies, taken, item in throttled)
            activity.outstanding.append(job)
        # Otherwise a worker may have written a key that has since expired, so nothing is known.
    return activity
