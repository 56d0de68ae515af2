"""Which items not to send again yet, because their last job is probably still in the queue."""

import heapq
import math
from collections import defaultdict

from crawl_pipeline.features.watching.activity import Job, WorkerActivity, slack_ms
from crawl_pipeline.planning.addresses import site_of
from crawl_pipeline.planning.items import Item

# We only infer that a job is still queued, and may be wrong. So a hold ends this many of the item's
# intervals after its last job.
MAX_HELD_INTERVALS = 6
# Together these let about 1% of the usual jobs through while the workers are silent.
_PROBES_PER_INTERVAL = 10
_ITEMS_PER_PROBE = 1_000


def items_to_hold(activity: WorkerActivity) -> set[Item]:
    if not activity.is_seen:
        return set()
    queued = [
        job
        for job in activity.outstanding
        if not activity.is_lost(job) and not activity.was_early(job)
    ]
    # If an item that was just taken up went again now, that fetch would be counted as the new
    # job's, and the new job could never be held.
    jobs = queued + activity.just_taken
    # Release an item at the last tick before its limit, since the next one would be past it.
    next_tick_ms = activity.now_ms + activity.policy.tick_ms
    held = {j.item for j in jobs if next_tick_ms - j.sent_ms <= MAX_HELD_INTERVALS * j.interval_ms}
    return held - _probes(activity, queued)


def _probes(activity: WorkerActivity, queued: list[Job]) -> set[Item]:
    """Choose a few held items to send anyway while the workers are silent.

    If the queue was purged, workers that have come back have no job with which to show it.
    """
    now_ms, interval_ms = activity.now_ms, activity.policy.interval_ms
    quiet_ms = now_ms - max([activity.latest_ms, *(job.sent_ms for job in queued)])
    if quiet_ms < interval_ms / _PROBES_PER_INTERVAL - slack_ms(interval_ms) / 2:
        return set()

    # Workers may drop every job for one page or host, so probes rotate over hosts and pages.
    # Sending a probe renews its marker, so choosing the oldest marker rotates with no extra state.
    by_host = defaultdict(list)
    for job in sorted(queued, key=lambda job: (job.sent_ms, job.item.key)):
        by_host[site_of(job.item.url)].append(job)
    places = {}
    for jobs in by_host.values():
        due = [job for job in jobs if job.sent_ms + job.interval_ms <= now_ms]
        host_sent_ms = jobs[-1].sent_ms
        for turn, job in enumerate(due):
            # A throttle could keep a probe waiting, and no other would be chosen meanwhile.
            places[job.item] = (job.is_throttled, turn, host_sent_ms, job.item.key)
    count = math.ceil(len(queued) / _ITEMS_PER_PROBE)
    return set(heapq.nsmallest(count, places, key=places.__getitem__))
