"""Which items not to send again, since their last job probably still waits in the queue."""

import heapq
import math

from crawl_pipeline.contracts.items import Item
from crawl_pipeline.features.watching.activity import WorkerActivity, percentile, slack_ms
from crawl_pipeline.support.clock import MINUTE_MS

# Probes go ten times an interval, so a stall lets through a hundredth of the usual jobs.
_PROBES_PER_INTERVAL = 10
_ITEMS_PER_PROBE = 1_000
_MARGIN_MS = 2 * MINUTE_MS


def items_to_hold(activity: WorkerActivity) -> set[Item]:
    """One item's keys cannot tell a waiting job from a lost one, but the other items' can."""
    if not activity.is_seen:
        return set()
    now_ms, policy, slack = activity.now_ms, activity.policy, slack_ms(activity.policy)
    recent_ms = activity.latest_ms - policy.interval_ms
    jobs = zip(activity.sent_ms, activity.taken_ms, strict=True)
    waits = sorted(taken - sent for sent, taken in jobs if taken >= recent_ms)
    # A queue that is served out of order shows its long waits only once they are over.
    patience = 2 if _is_overloaded(activity) else 1
    usual_wait_ms = patience * percentile(waits, 95) + policy.tick_ms + _MARGIN_MS
    # A job that has waited longer than others do, while workers were at work, is gone.
    queued = [
        job
        for job in activity.outstanding
        if (activity.latest_ms <= job.sent_ms - slack or now_ms - job.sent_ms <= usual_wait_ms)
        and not activity.was_early(job)
    ]
    # Sent again at once, a job would look taken up by the fetch before it.
    just_taken = zip(activity.taken_items, activity.taken_ms, strict=True)
    held = {job.item for job in queued} | {i for i, taken in just_taken if taken > now_ms - slack}

    # If the queue was purged, workers that are back have nothing to show it with. So a few go.
    last_sign_ms = max([activity.latest_ms, *(job.sent_ms for job in queued)])
    if now_ms - last_sign_ms >= policy.interval_ms / _PROBES_PER_INTERVAL - slack / 2:
        probes = math.ceil(len(queued) / _ITEMS_PER_PROBE)
        due = [job for job in reversed(queued) if job.sent_ms + job.interval_ms <= now_ms]
        # From the queue's end, so that the markers at its head still give the true wait.
        held -= {job.item for job in heapq.nlargest(probes, due, key=lambda job: job.sent_ms)}
    return held


def _is_overloaded(activity: WorkerActivity) -> bool:
    """Whether more of the older jobs are left than dropping them as early would explain."""
    before_ms = activity.now_ms - 0.75 * activity.policy.interval_ms
    left = sum(job.sent_ms <= before_ms for job in activity.outstanding)
    jobs = left + sum(sent_ms <= before_ms for sent_ms in activity.sent_ms) if left else 0
    # The root allows for chance among few jobs.
    return left > jobs / 2 + math.sqrt(jobs) / 2
