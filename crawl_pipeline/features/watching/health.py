"""The workers' state and figures for one queue. Each tick works them out anew, and stores none."""

import heapq
import math
from operator import sub
from typing import Any

from crawl_pipeline.features.watching.activity import (
    NEVER,
    Job,
    WorkerActivity,
    percentile,
    slack_ms,
)
from crawl_pipeline.support.clock import MINUTE_MS, SECOND_MS, timestamp
from crawl_pipeline.support.wording import printable

STALLED_AFTER_MS = 10 * MINUTE_MS
BEHIND_AFTER_MS = 20 * MINUTE_MS
DROPPING_SHARE = 0.1
_MAX_NAMED = 5

# The states, from worst to best.
ADVICE = {
    "unseen": "No worker has written its keys to the Redis database that holds the markers. Check "
    "that the workers are running and use this database. Workers that need interval_minutes "
    "refuse every job unless LEGACY_JOB_FIELDS=true.",
    "stalled": "A job has waited ten minutes, and no worker has taken up any job since it was "
    "sent. Check that the workers are running, that their subscription exists, and that their "
    "clocks agree with the scheduler's. If so, they may be dropping every job as too early: set "
    "WORKER_WINDOW_PERCENT=50.",
    "dropping": "Workers drop more than a tenth of the jobs, probably as too early. Set "
    "WORKER_WINDOW_PERCENT=50, with LEGACY_JOB_FIELDS=true for workers that read "
    "interval_minutes, or shorten their own window. If their queue is long, there are too few "
    "workers, or they have just stopped. Workers whose clocks are minutes behind look the same.",
    "behind": "A tenth of the jobs wait over 20 minutes in the queue. Add workers, or send fewer "
    "jobs.",
    "ok": None,
}


def assess(activity: WorkerActivity) -> dict[str, Any]:
    is_unseen = _is_unseen(activity)
    is_stalled = any(_shows_a_stall(job, activity) for job in activity.outstanding)
    queued = [job for job in activity.outstanding if not activity.is_lost(job)]
    waits = _waits(activity, queued) if activity.is_seen else []
    never_taken = _never_taken_share(activity, [] if is_unseen or is_stalled else queued)
    state = "ok"
    if is_unseen:
        state = "unseen"
    elif is_stalled:
        state = "stalled"
    elif never_taken > DROPPING_SHARE:
        state = "dropping"
    elif percentile(waits, 90) > BEHIND_AFTER_MS:
        state = "behind"
    return {
        "state": state,
        "median_wait_seconds": round(percentile(waits, 50) / SECOND_MS) if waits else None,
        "p90_wait_seconds": round(percentile(waits, 90) / SECOND_MS) if waits else None,
        "never_taken_share": round(never_taken, 3),
        "longest_unfetched": _longest_unfetched(activity),
    }


def _is_unseen(activity: WorkerActivity) -> bool:
    if activity.is_seen or activity.key_lifetime_ms == math.inf:
        return not activity.is_seen
    # Between two rounds of jobs, all the keys of healthy workers can have expired. So having no
    # keys means something only once a job has waited for a good part of a key's lifetime.
    long_ms = min(STALLED_AFTER_MS, activity.key_lifetime_ms / 2)
    return any(activity.now_ms - job.sent_ms >= long_ms for job in activity.outstanding)


def _waits(activity: WorkerActivity, queued: list[Job]) -> list[float]:
    """Return the queue waits in order, with the ages of queued jobs that are already slow."""
    waits = sorted(map(sub, activity.taken_ms, activity.sent_ms))
    usual_ms = percentile(waits, 95) if waits else STALLED_AFTER_MS
    ages = (activity.now_ms - job.sent_ms for job in queued)
    slow = [age for age in ages if age > usual_ms]
    return sorted(waits + slow) if slow else waits


def _never_taken_share(activity: WorkerActivity, queued: list[Job]) -> float:
    lost = len(activity.outstanding) - len(queued)
    finished = len(activity.sent_ms) + lost
    share = lost / max(1, finished)
    # Just after a burst most jobs are too new to judge, so judge each item's previous job instead.
    # That job was sent one interval earlier, so skip the items whose interval varies.
    repeats = [
        job for job in queued if job.fetched_ms and not (job.interval_varies or job.is_throttled)
    ]
    if len(repeats) > finished / 4:
        missed = sum(_previous_job_was_lost(job, activity) for job in repeats) / len(repeats)
        # If nearly all seem lost, it is more likely that the scheduler itself had stopped.
        if missed <= 0.9:
            share = max(share, missed)
    return share


def _previous_job_was_lost(job: Job, activity: WorkerActivity) -> bool:
    margin_ms = slack_ms(job.interval_ms) + 2 * activity.policy.tick_ms
    return (job.fetched_ms or NEVER) < job.sent_ms - job.interval_ms - margin_ms


def _shows_a_stall(job: Job, activity: WorkerActivity) -> bool:
    """Whether a job for this item has waited ten minutes, with no worker active since it went."""
    sent_ms = job.sent_ms
    if job.fetched_ms and not job.is_throttled:
        # A marker has only the last job's time. Assume that earlier jobs went an interval apart,
        # and step back to the first one since the workers were last active.
        since_ms = max(activity.latest_ms, job.fetched_ms + job.interval_ms / 2)
        sent_ms -= max(0, math.ceil((sent_ms - since_ms) / job.interval_ms) - 1) * job.interval_ms
    is_unanswered = activity.latest_ms < sent_ms <= activity.now_ms - STALLED_AFTER_MS
    return is_unanswered and not activity.was_early(job)


def _longest_unfetched(activity: WorkerActivity) -> list[dict[str, str | None]]:
    jobs = heapq.nsmallest(_MAX_NAMED, activity.outstanding, key=lambda j: j.fetched_ms or NEVER)
    return [
        {
            "url": printable(job.item.url),
            "last_fetched": timestamp(job.fetched_ms) if job.fetched_ms else None,
        }
        for job in jobs
    ]
