"""Which item goes next under each throttle. The items' markers say when its last job went."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from crawl_pipeline.contracts.items import Kind
from crawl_pipeline.planning.decisions import Decisions, Turn, Verdict
from crawl_pipeline.planning.pacing import NEVER_SENT
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.planning.policy import Policy
from crawl_pipeline.planning.rules import Rule
from crawl_pipeline.support.clock import next_tick_ms

# A failing queue may have only throttled items, and must still be tried if it is to recover.
# A try that fails costs the other queue one tick. One try in 20 ticks keeps that loss under 5%.
RETRY_FAILING_QUEUE_TICKS = 20
# Pacing always lets at least this many throttles send in the same tick.
MIN_PACED_TURNS = 4


class _Waiting(NamedTuple):
    """A due item under a throttle. These sort into the order in which they take their turns."""

    queue_failed_at_ms: float
    waiting_since_ms: float
    key: str
    kind: Kind
    place: int


def opening_times(listed: Mapping[Kind, Decisions]) -> dict[Rule, float]:
    """Return the time from which each throttle allows a job. Pass the whole list, unfiltered."""
    opens_ms: dict[Rule, float] = {}
    for decided in listed.values():
        policy, now_ms = decided.policy, decided.now_ms
        for index, throttles in decided.throttles.items():
            # An item that is stopped now has no interval, but its last job still counts.
            latest_ms = now_ms + (decided.cadences[index].interval_ms or policy.interval_ms)
            marker = decided.markers[index]
            sent_ms = marker if marker is not None and 0 <= marker <= latest_ms else -math.inf
            for throttle in throttles:
                after_gap_ms = sent_ms + policy.shortest_gap_ms(throttle)
                opens_ms[throttle] = max(opens_ms.get(throttle, -math.inf), after_gap_ms)
    return opens_ms


def paced_turns(planners: Mapping[Kind, Planner], listed: Mapping[Kind, Decisions]) -> int:
    """Return how many throttles may send in a paced tick, so that many cannot cause a burst."""
    wanted: defaultdict[Rule, float] = defaultdict(float)
    for kind, decided in listed.items():
        pauses, groups = planners[kind].daily_pauses(decided.now_ms), planners[kind].cadences
        for index, (slowest, *_) in decided.throttles.items():
            if interval_ms := decided.cadences[index].interval_ms:
                round_ms = pauses[groups.group_of_item[index]].round_ms(interval_ms)
                wanted[slowest] += decided.policy.tick_ms / round_ms
    policy = next(iter(listed.values())).policy
    share = sum(min(rate, 1 / policy.gap_ticks(throttle)) for throttle, rate in wanted.items())
    # Allow more than the mean, because throttles with different gaps sometimes open in the same
    # tick, and a busy throttle cannot make up for a delayed turn.
    return max(MIN_PACED_TURNS, math.ceil(share + 2 * math.sqrt(share)))


def take_turns(
    admitted: Mapping[Kind, Decisions],
    opens_ms: Mapping[Rule, float],
    failed_at_ms: Mapping[Kind, int],
    limits: Mapping[Kind, int],
    max_turns: float = math.inf,
) -> dict[Kind, Decisions]:
    """Add at most one item of each throttle to what is admitted, and make the others wait.

    `admitted` has no throttled item in its sending order yet. `limits` has the most jobs that the
    cap allows on each queue. Pacing defers the turns that come after `max_turns`.
    """
    any_queue = next(iter(admitted.values()))
    line = _Line(opens_ms, any_queue.policy, any_queue.now_ms)
    others_due_at = {
        k: sorted(of.due_at[i] for i in of.sending_order) for k, of in admitted.items()
    }
    chosen: dict[Kind, list[int]] = {kind: [] for kind in admitted}
    capped: dict[Kind, list[int]] = {kind: [] for kind in admitted}
    turns: dict[Kind, dict[int, Turn]] = {kind: {} for kind in admitted}
    for *_, kind, index in sorted(_waiting(admitted, opens_ms, failed_at_ms)):
        throttles, due_at_ms = admitted[kind].throttles[index], admitted[kind].due_at[index]
        # Where the cap has room for only some items, the stalest go, throttled or not.
        jobs_ahead = bisect_left(others_due_at[kind], due_at_ms) + len(chosen[kind])
        if jobs_ahead >= limits.get(kind, math.inf):
            capped[kind].append(index)
        elif turn := line.join(throttles):
            turns[kind][index] = turn
        elif sum(map(len, chosen.values())) < max_turns or index in admitted[kind].own_tick_ms:
            chosen[kind].append(index)

    decisions = {}
    for kind, decided in admitted.items():
        if kind in limits:
            decided = decided.limited_to(limits[kind] - len(chosen[kind]))
        decided = decided.settling(capped[kind], Verdict.CAPPED)
        decisions[kind] = replace(
            decided.settling(list(turns[kind]), Verdict.THROTTLED),
            # Throttled items go last. A queue that fails, or whose jobs cannot be marked, repeats
            # its first job on every tick, and that would break the gap.
            admitted=decided.sending_order + chosen[kind],
            turns=turns[kind],
            end_of_line_ms={throttle: line.next_turn_ms(throttle) for throttle in opens_ms},
        )
    return decisions


def _waiting(
    admitted: Mapping[Kind, Decisions],
    opens_ms: Mapping[Rule, float],
    failed_at_ms: Mapping[Kind, int],
) -> Iterator[_Waiting]:
    rounds_ms = _rounds_ms(admitted, opens_ms)
    for kind, decided in admitted.items():
        failed_ms, now_ms = failed_at_ms.get(kind, -math.inf), decided.now_ms
        if abs(now_ms - failed_ms) >= RETRY_FAILING_QUEUE_TICKS * decided.policy.tick_ms:
            failed_ms = -math.inf
        for index in decided.throttles.keys() & decided.due_at.keys():
            if decided.own_tick_ms.get(index, now_ms) <= now_ms:
                key, since_ms = decided.items[index].key, decided.due_at[index]
                if since_ms == NEVER_SENT and kind == "live_articles":
                    # New articles keep arriving, so they would take every turn if they came first.
                    since_ms = now_ms - max(rounds_ms[each] for each in decided.throttles[index])
                yield _Waiting(failed_ms, since_ms, key, kind, index)


def _rounds_ms(
    admitted: Mapping[Kind, Decisions], opens_ms: Mapping[Rule, float]
) -> dict[Rule, float]:
    """Return how long each throttle takes to give all of its items one turn.

    Turns can come more slowly than the gap allows, as when ticks are skipped. So a turn counts as
    the time since the last job, if that is longer than the gap.
    """
    any_queue = next(iter(admitted.values()))
    policy, rounds_ms = any_queue.policy, {}
    sizes = Counter(t for of in admitted.values() for each in of.throttles.values() for t in each)
    for throttle, items in sizes.items():
        last_job_ms = opens_ms[throttle] - policy.shortest_gap_ms(throttle)
        gap_ms = policy.gap_ticks(throttle) * policy.tick_ms
        rounds_ms[throttle] = items * max(gap_ms, any_queue.now_ms - last_job_ms)
    return rounds_ms


class _Line:
    """The items that want a turn under each throttle, in one run."""

    def __init__(self, opens_ms: Mapping[Rule, float], policy: Policy, now_ms: int) -> None:
        self._opens_ms, self._policy, self._now_ms = opens_ms, policy, now_ms
        self._open = {throttle for throttle, ms in opens_ms.items() if ms <= now_ms}
        self._lengths: Counter[Rule] = Counter()

    def join(self, throttles: tuple[Rule, ...]) -> Turn | None:
        """Add an item to the line, and return its turn, or None if it goes now.

        `throttles` must be ordered slowest first.
        """
        closed = [throttle for throttle in throttles if throttle not in self._open]
        turn = None
        if not closed:
            self._open.difference_update(throttles)
        else:
            turn = Turn(max(closed, key=self.next_turn_ms), max(map(self.next_turn_ms, throttles)))
            # An item that is next in line keeps its turn under the slower throttles. Otherwise two
            # throttles that other items keep busy might never be open in the same tick.
            if not any(self._lengths[throttle] for throttle in closed):
                self._open.difference_update(throttles[: throttles.index(closed[0])])
        self._lengths.update(throttles)
        return turn

    def next_turn_ms(self, throttle: Rule) -> int:
        """Estimate the tick at which the next item to join would go."""
        tick_ms = self._policy.tick_ms
        first_ms = next_tick_ms(math.ceil(max(self._now_ms, self._opens_ms[throttle])), tick_ms)
        turn_ms = first_ms + self._lengths[throttle] * self._policy.gap_ticks(throttle) * tick_ms
        return min(turn_ms, throttle.until_ms or turn_ms)
