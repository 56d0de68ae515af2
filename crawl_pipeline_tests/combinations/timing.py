"""When each item may and must be sent. Each check yields a sentence for each violation."""

import math
from datetime import datetime, timedelta
from itertools import groupby
from typing import NamedTuple

from crawl_pipeline_tests.combinations.oracle import (
    Interval,
    interval_of,
    is_throttled,
    most_jobs_per_day,
)
from crawl_pipeline_tests.combinations.runner import TOPIC_FAULTS, Run, epoch_ms
from crawl_pipeline_tests.combinations.scenario import LONGER_LIST, Event
from crawl_pipeline_tests.support.samples import MINUTE

MAX_HELD_INTERVALS = 6
# Pacing may take one interval to send what is due, and this many ticks more.
PACING_SLACK_TICKS = 2
MAX_TICKS_MADE_UP = 3
# A cap this far above demand changes nothing.
HARMLESS_CAP = 1.25
# A cap slows the default interval by up to this factor before it slows all pages alike.
MAX_DEFAULT_SLOWDOWN = 6

# After these, a job that arrived may have no marker.
_UNMARKED = {Event.ALL_REPLIES_ARE_LOST, Event.KILLED}
_FAILURES = {Event.STORE_IS_FULL, Event.QUEUES_REFUSE, *TOPIC_FAULTS.values(), *_UNMARKED}
# These spend some of a cap on jobs that were not due.
_EXTRA_JOBS = {Event.FORCED, Event.ONE_REPLY_IS_LOST, *_UNMARKED, *LONGER_LIST}


class Step(NamedTuple):
    """One item in one run."""

    run: Run
    interval: Interval | None
    last_sent: datetime | None
    # The last job that is sure to have a marker.
    last_marked: datetime | None
    fetched_ms: float
    is_sent: bool
    # Whether nothing kept the run from sending on this item's queue.
    could_send: bool
    # Whether Redis has lost the marker of its last job.
    lost_marker: bool
    may_be_paced: bool
    may_be_capped: bool
    # If so, the checks in throttling.py say when it must go.
    is_throttled: bool

    def since(self, moment):
        return self.run.now - moment if moment else timedelta.max

    def __str__(self):
        age = f"{self.since(self.last_sent)} after its last job" if self.last_sent else "never sent"
        return f"tick {self.run.tick} ({self.run.now:%d %H:%M:%S}), {age}"


def violations(scenario, runs):
    yield from only_faults_fail_a_run(scenario, runs)
    for kind, by_url in histories(scenario, runs).items():
        for url, steps in by_url.items():
            for check in (
                nothing_stopped_is_sent,
                nothing_goes_early,
                nothing_waits_too_long,
                lost_markers_do_not_multiply_jobs,
            ):
                yield from (f"{url} {problem}" for problem in check(scenario, steps))
        if scenario.paced and by_url:
            yield from pacing_sends_no_burst(scenario, kind, list(by_url.values()))


def histories(scenario, runs):
    """Return each item's steps, by its queue and its URL."""
    slowdowns = list(_slowdowns_by_cap(scenario, runs))
    return {
        kind: {item["url"]: list(_steps(scenario, kind, item, runs, slowdowns)) for item in items}
        for kind, items in (("pages", scenario.pages), ("live_articles", scenario.live_articles))
    }


def _slowdowns_by_cap(scenario, runs):
    """For each run, yield a bound on how much the cap may slow an item, or None for no bound."""
    if not scenario.has_cap:
        yield from [1] * len(runs)
        return
    cap = min(scenario.cap_per_day or math.inf, (scenario.cap_per_month or math.inf) / 31)
    share = cap / max(1, most_jobs_per_day(scenario))
    # A queue is sure of only half of the cap.
    slowdown = 1 if share >= HARMLESS_CAP else max(MAX_DEFAULT_SLOWDOWN, 2 / share)
    # The first round alone can use up the first day's pro rata cap.
    exhausted = {scenario.start.date()}
    for run in runs:
        if run.events & _EXTRA_JOBS:
            exhausted.add(run.now.date())
        yield None if run.now.date() in exhausted else slowdown


def _steps(scenario, kind, item, runs, slowdowns):
    last_sent = last_marked = None
    obstacles = {Event.PAUSED, Event.STORE_IS_FULL, Event.QUEUES_REFUSE, TOPIC_FAULTS[kind]}
    obstacles |= _UNMARKED
    losses, last_tick = scenario.ticks_with(Event.MARKERS_ARE_LOST), -1
    for run, slowdown in zip(runs, slowdowns, strict=True):
        lost_marker = any(last_tick < tick <= run.tick for tick in losses)
        if interval := interval_of(scenario, item, run.now):
            interval = _slowed(scenario, interval, slowdown)
        is_sent, fetched_ms = item["url"] in run.received[kind], run.fetched_ms.get(item["url"], 0)
        is_refused = Event.FORCED in run.events and run.failed
        could_send = not run.events & obstacles and not is_refused
        last_marked = None if lost_marker else last_marked
        # A queue that the cap slows is paced.
        may_be_paced = scenario.paced or slowdown != 1
        yield Step(
            run,
            interval,
            last_sent,
            last_marked,
            fetched_ms,
            is_sent,
            could_send,
            lost_marker,
            may_be_paced,
            may_be_capped=slowdown != 1,
            is_throttled=is_throttled(scenario, item, run.now),
        )
        if is_sent:
            last_sent, last_tick = run.now, run.tick
            # A cap may leave no room for the resend of a request whose reply was lost.
            is_unsure = run.events & _UNMARKED or (
                scenario.has_cap and Event.ONE_REPLY_IS_LOST in run.events
            )
            last_marked = last_marked if is_unsure else run.now


def _slowed(scenario, interval, slowdown):
    if slowdown is None:
        return interval._replace(longest=None)
    usual = timedelta(minutes=scenario.page_minutes if slowdown > 1 else 0)
    return interval._replace(longest=max(interval.longest, usual) * slowdown)


def only_faults_fail_a_run(scenario, runs):
    for run in runs:
        is_forced, is_paused = Event.FORCED in run.events, Event.PAUSED in run.events
        may_be_refused = scenario.has_cap and run.events & {Event.FORCED, Event.ONE_REPLY_IS_LOST}
        if is_forced and is_paused:
            if not run.failed:
                yield f"tick {run.tick} was forced during a pause, and did not fail"
        elif run.failed and not run.events & _FAILURES and not may_be_refused:
            yield f"tick {run.tick} failed with no fault"
        if run.failed and run.events == {Event.FORCED} and any(run.received.values()):
            yield f"tick {run.tick} was forced, did not fit, and still sent jobs"
        has_repeats = any(len(urls) != len(set(urls)) for urls in run.received.values())
        if has_repeats and Event.ONE_REPLY_IS_LOST not in run.events:
            yield f"tick {run.tick} sent a job twice"


def nothing_stopped_is_sent(scenario, steps):
    for step in steps:
        if step.is_sent and (not step.interval or Event.PAUSED in step.run.events):
            yield f"was sent while blocked or paused: {step}"


def nothing_goes_early(scenario, steps):
    tolerance = timedelta(seconds=scenario.tolerance_seconds)
    for step in steps:
        is_scheduled = step.is_sent and step.interval and Event.FORCED not in step.run.events
        if is_scheduled and step.since(step.last_marked) < step.interval.shortest - tolerance:
            yield f"went before its interval of {step.interval.shortest}: {step}"


def nothing_waits_too_long(scenario, steps):
    """A due item goes in the first run that can send it, or with pacing within one interval."""
    tick = timedelta(minutes=scenario.tick_minutes)
    waited, allowed = timedelta(), timedelta()
    for step in steps:
        if (
            Event.FORCED in step.run.events
            and step.could_send
            and step.interval
            and not step.is_sent
            and not step.is_throttled
        ):
            yield f"was left out of a forced run: {step}"
        if step.is_sent or not _must_go(scenario, step):
            waited, allowed = timedelta(), timedelta()
        elif step.could_send:
            waited += tick
            # With no marker it waits for its own tick, and may be paced after that.
            if rounds := step.may_be_paced + step.lost_marker:
                allowed = max(allowed, rounds * step.interval.longest + PACING_SLACK_TICKS * tick)
            if waited > allowed:
                yield f"waited too long for an interval of {step.interval.longest}: {step}"
    if scenario.paced:
        yield from _pacing_skips_no_day(scenario, steps)


def lost_markers_do_not_multiply_jobs(scenario, steps):
    """While markers vanish before every tick, an item goes about once an interval."""
    during = [step for step in steps if Event.MARKERS_ARE_LOST in step.run.events and step.interval]
    # These send more by themselves, or change the list, which hides a loss.
    if not during or any(step.run.events & _EXTRA_JOBS for step in during):
        return
    span, jobs = during[-1].run.now - during[0].run.now, sum(step.is_sent for step in during)
    if jobs > 2 + span / min(step.interval.shortest for step in during):
        yield f"went {jobs} times in {span} of lost markers"


def _pacing_skips_no_day(scenario, steps):
    """A page that is due when its pause ends goes before its next pause begins."""
    spans = [list(span) for _, span in groupby(steps, lambda step: bool(step.interval))]
    for span in spans[1:-1]:
        has_every_tick = len(span) == span[-1].run.tick - span[0].run.tick + 1
        is_passed_over = all(_must_go(scenario, s) and s.could_send and not s.is_sent for s in span)
        if has_every_tick and is_passed_over and not span[-1].lost_marker:
            yield f"was due from one pause to the next, and was not sent: {span[-1]}"


def _must_go(scenario, step):
    return is_surely_due(scenario, step) and not step.is_throttled


def is_surely_due(scenario, step):
    if not step.interval or not step.interval.longest:
        return False
    intervals = MAX_HELD_INTERVALS if _may_be_held(scenario, step) else 1
    return step.since(step.last_sent) >= intervals * step.interval.longest


def _may_be_held(scenario, step):
    """A hold is right only until a minute after a worker has taken up the item's last job."""
    if scenario.watch != "hold" or not step.last_sent:
        return False
    if scenario.workers.get("clock_error_minutes"):
        return True
    return not epoch_ms(step.last_sent) <= step.fetched_ms <= epoch_ms(step.run.now) - MINUTE


def pacing_sends_no_burst(scenario, kind, steps_by_item):
    """A run sends at most its share for each tick since the last that could send on its queue."""
    # Pause rules raise the share, so that a round fits in the hours that they leave open.
    if kind == "pages" and any(r.between and not r.refresh_minutes for r in scenario.rules):
        return
    tick, last_good = timedelta(minutes=scenario.tick_minutes), -1
    for steps in zip(*steps_by_item, strict=True):
        run = steps[0].run
        share = sum(
            tick / step.interval.shortest
            for step in steps
            if step.interval and not step.is_throttled
        )
        limit = math.ceil(share * min(MAX_TICKS_MADE_UP, run.tick - last_good) - 1e-9)
        # A longer list has a larger share, and items with no marker go at their own ticks.
        is_exempt = run.events & {Event.FORCED, *LONGER_LIST} or any(s.lost_marker for s in steps)
        sent = len(set(run.received[kind])) - sum(s.is_sent and s.is_throttled for s in steps)
        if sent > limit and not is_exempt:
            yield f"tick {run.tick} sent {sent} {kind}, where pacing allows {limit}"
        is_unsure = scenario.has_cap and run.failed
        last_good = run.tick if steps[0].could_send and not is_unsure else last_good
