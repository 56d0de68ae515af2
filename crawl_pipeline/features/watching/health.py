"""How the workers are doing, worked out afresh from our markers and their keys."""

import heapq
import math
from operator import sub
from typing import Any

from crawl_pipeline.features.watching.activity import (
    NEVER,
    OutstandingJob,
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

# From worst to best.
ADVICE = {
    "unseen": "No worker has written its keys where the markers are. Check that the workers run "
    "and use this Redis database. Those that need interval_minutes refuse every job without "
    "LEGACY_JOB_FIELDS=true.",
    "stalled": "A job has waited ten minutes, and no worker has taken anything up since. Check "
    "that the workers run, and their subscription. If they do, they may drop every job as too "
    "early: set WORKER_WINDOW_PERCENT=50.",
    "dropping": "Workers pass over more than a tenth of the jobs, probably as too early. Set "
    "WORKER_WINDOW_PERCENT=50, with LEGACY_JOB_FIELDS=true for workers that read "
    "interval_minutes, or shorten their own window. If their queue is long, they are too few, "
    "or have just stopped.",
    "behind": "A tenth of the jobs wait over 20 minutes in the queue. Add workers, or send fewer "
    "jobs.",
    "ok": None,
}


def assess(activity: WorkerActivity) -> dict[str, Any]:
    now_ms = activity.now_ms
    waits = sorted(map(sub, activity.taken_ms, activity.sent_ms))
    usual_ms = percentile(waits, 95) if waits else STALLED_AFTER_MS
    passed_over, queued = _split_outstanding(activity, usual_ms)
    # A job that is still queued will have waited at least its age.
    ages = (now_ms - job.sent_ms for job in queued)
    if slow := [age for age in ages if age > usual_ms]:
        waits = sorted(waits + slow)

    is_stalled = any(_shows_a_stall(job, activity) for job in activity.outstanding)
    if is_stalled or not activity.is_seen:
        passed_over, queued = activity.outstanding, []
    never_taken = _never_taken_share(activity, len(passed_over), queued)

    holds = {
        "unseen": not activity.is_seen,
        "stalled": is_stalled,
        "dropping": never_taken > DROPPING_SHARE,
        "behind": percentile(waits, 90) > BEHIND_AFTER_MS,
        "ok": True,
    }
    waits = waits if activity.is_seen else []
    return {
        "state": next(state for state in ADVICE if holds[state]),
        "median_wait_seconds": round(percentile(waits, 50) / SECOND_MS) if waits else None,
        "p90_wait_seconds": round(percentile(waits, 90) / SECOND_MS) if waits else None,
        "never_taken_share": round(never_taken, 3),
        "longest_unfetched": _longest_unfetched(activity),
    }


def _split_outstanding(
    activity: WorkerActivity, usual_ms: float
) -> tuple[list[OutstandingJob], list[OutstandingJob]]:
    """Tell jobs that were passed over from those that may yet have their turn."""
    slack, reached_ms = slack_ms(activity.policy), max(activity.sent_ms, default=NEVER)
    overdue_ms = activity.now_ms - 1.25 * usual_ms - MINUTE_MS
    overtaken_ms = min(reached_ms - slack, overdue_ms)
    # Within one burst none is later than another, so only a still longer wait tells.
    left_ms = min(reached_ms + slack, overdue_ms - activity.policy.tick_ms - MINUTE_MS)
    passed_over: list[OutstandingJob] = []
    queued: list[OutstandingJob] = []
    for job in activity.outstanding:
        is_gone = job.sent_ms <= (
            overdue_ms if activity.was_early(job) else max(overtaken_ms, left_ms)
        )
        (passed_over if is_gone else queued).append(job)
    return passed_over, queued


def _never_taken_share(
    activity: WorkerActivity, passed_over: int, queued: list[OutstandingJob]
) -> float:
    settled = len(activity.sent_ms) + passed_over
    share = passed_over / max(1, settled)
    # After a burst most jobs are too young to judge, but the last fetch tells of the one before.
    # A learnt interval changes too often to say when that was sent.
    earlier = [job for job in queued if job.fetched_before_ms and not job.is_learnt]
    if len(earlier) > settled / 4:
        late_ms = slack_ms(activity.policy) + 2 * activity.policy.tick_ms
        lost = sum(_skipped_a_round(job, late_ms) for job in earlier) / len(earlier)
        # If nearly all of them seem lost, it was the scheduler that paused.
        share = share if lost > 0.9 else max(share, lost)
    return share


def _skipped_a_round(job: OutstandingJob, margin_ms: float) -> bool:
    fetched_ms = job.fetched_before_ms
    return fetched_ms is not None and fetched_ms < job.sent_ms - job.interval_ms - margin_ms


def _shows_a_stall(job: OutstandingJob, activity: WorkerActivity) -> bool:
    """Each marker hides those before it, so step back to the first job since the last fetch."""
    sent_ms = job.sent_ms
    if job.fetched_before_ms:
        since_ms = max(activity.latest_ms, job.fetched_before_ms + job.interval_ms / 2)
        sent_ms -= max(0, math.ceil((sent_ms - since_ms) / job.interval_ms) - 1) * job.interval_ms
    is_unanswered = activity.latest_ms < sent_ms <= activity.now_ms - STALLED_AFTER_MS
    return is_unanswered and not activity.was_early(job)


def _longest_unfetched(activity: WorkerActivity) -> list[dict[str, str | None]]:
    def since_ms(job: OutstandingJob) -> float:
        return job.fetched_before_ms or NEVER

    return [
        {
            "url": printable(job.item.url),
            "last_fetched": timestamp(job.fetched_before_ms) if job.fetched_before_ms else None,
        }
        for job in heapq.nsmallest(_MAX_NAMED, activity.outstanding, key=since_ms)
    ]
