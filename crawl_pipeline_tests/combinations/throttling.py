"""What a throttle promises. Each check yields a sentence for each violation."""

from collections import Counter
from itertools import pairwise

from crawl_pipeline_tests.combinations.oracle import covers, is_in_force, shortest_gap
from crawl_pipeline_tests.combinations.runner import TOPIC_FAULTS
from crawl_pipeline_tests.combinations.scenario import Event
from crawl_pipeline_tests.combinations.timing import histories, is_surely_due

# After a failure, a queue's items may be passed over for this long.
RETRY_TICKS = 20


def violations(scenario, runs):
    if not scenario.throttles:
        return
    steps = {url: of for kind in histories(scenario, runs).values() for url, of in kind.items()}
    under = {
        throttle: {url: of for url, of in steps.items() if covers(throttle, url)}
        for throttle in scenario.throttles
    }
    for throttle, items in under.items():
        if items:
            problems = [
                *the_gap_is_kept(scenario, throttle, items),
                *no_chance_is_wasted(scenario, throttle, under),
                *no_item_is_overtaken_twice(scenario, throttle, items),
            ]
            yield from (f"{throttle}: {problem}" for problem in problems)


def the_gap_is_kept(scenario, throttle, items):
    for steps in zip(*items.values(), strict=True):
        run, jobs = steps[0].run, sum(step.is_sent for step in steps)
        since = min(step.since(step.last_marked) for step in steps)
        allowed = 1 if since >= shortest_gap(scenario, throttle) else 0
        if jobs > allowed and is_in_force(throttle, run.now):
            yield f"tick {run.tick} sent {jobs}, {since} after the last job"


def no_chance_is_wasted(scenario, throttle, under):
    """If an item is due and all its throttles are open, one of them has a job."""

    def is_open(other, number):
        steps = [of[number] for of in under[other].values()]
        has_passed = all(s.since(s.last_sent) >= shortest_gap(scenario, other) for s in steps)
        return has_passed and not any(step.is_sent for step in steps)

    wasted = []
    for number, steps in enumerate(zip(*under[throttle].values(), strict=True)):
        run = steps[0].run
        if not is_in_force(throttle, run.now) or not is_open(throttle, number):
            continue
        closed = [t for t in under if is_in_force(t, run.now) and not is_open(t, number)]
        # An item may keep this throttle's turn while it waits for a faster one.
        if any(
            t.gap_minutes <= throttle.gap_minutes and under[t].keys() & under[throttle]
            for t in closed
        ):
            continue
        if any(
            _is_ready(scenario, step) and not any(url in under[other] for other in closed)
            for url, step in zip(under[throttle], steps, strict=True)
        ):
            wasted.append(run)
    for earlier, run in pairwise([None, *wasted]):
        # A failing queue is tried now and then, but never twice in a row.
        is_repeat = earlier and (earlier.tick + 1, earlier.events) == (run.tick, run.events)
        may_be_a_try = run.failed and run.events & set(TOPIC_FAULTS.values())
        if not may_be_a_try or (is_repeat and Event.FORCED not in run.events):
            yield f"tick {run.tick} had a due item and sent none"


def no_item_is_overtaken_twice(scenario, throttle, items):
    """While an item is due, another with no fewer throttles goes at most once."""
    throttles = {url: {t for t in scenario.throttles if covers(t, url)} for url in items}
    for url, steps in items.items():
        rivals = [other for other in items if throttles[other] >= throttles[url]]
        overtaken, failed_tick = Counter(), -RETRY_TICKS - 1
        for number, step in enumerate(steps):
            failed_tick = step.run.tick if step.run.failed and not step.could_send else failed_tick
            is_passed_over = step.run.tick - failed_tick <= RETRY_TICKS
            is_waiting = is_surely_due(scenario, step) and step.could_send and not step.is_sent
            if is_passed_over or not is_waiting or not is_in_force(throttle, step.run.now):
                overtaken.clear()
                continue
            # A new interval moves the time at which the item fell due.
            if step.interval != steps[number - 1].interval:
                overtaken.clear()
            for rival in rivals:
                theirs = items[rival][number]
                # A job that left no marker does not move its item to the back.
                has_marker = theirs.last_sent and theirs.last_marked == theirs.last_sent
                if theirs.is_sent and overtaken[rival] and has_marker and not step.lost_marker:
                    yield f"{url} was overtaken twice by {rival}: {step}"
                overtaken[rival] += theirs.is_sent


def _is_ready(scenario, step):
    """Whether nothing but a throttle could keep the item from going in this run."""
    if not step.could_send or step.may_be_capped:
        return False
    if Event.FORCED in step.run.events:
        return bool(step.interval)
    losses = scenario.ticks_with(Event.MARKERS_ARE_LOST)
    may_wait_for_own_tick = not step.last_marked and any(tick <= step.run.tick for tick in losses)
    return is_surely_due(scenario, step) and not may_wait_for_own_tick
