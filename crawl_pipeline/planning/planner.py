"""The one place that says what is due: items, markers and a time go in, and decisions come out."""

from bisect import bisect
from collections.abc import Sequence, Set
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from crawl_pipeline.contracts.items import Item
from crawl_pipeline.planning.cadence import Cadence, Cadences
from crawl_pipeline.planning.decisions import Decision, Decisions, Verdict
from crawl_pipeline.planning.pacing import NEVER_SENT, Pacer
from crawl_pipeline.planning.policy import Policy
from crawl_pipeline.support.clock import DAY_MS, MINUTE_MS

_STOPPED_BY = {"rule": Verdict.PAUSED, "block": Verdict.BLOCKED}


class _InForce(NamedTuple):
    """Worked out once for as long as the first two stay the same. No interval is 0."""

    by_rules: Sequence[Cadence] | None
    own: Sequence[int] | None
    cadences: Sequence[Cadence]
    intervals: list[int]


class Planner:
    """Plans for a fixed list of items. A tick asks it once, and a simulation once a minute."""

    def __init__(self, items: Sequence[Item], policy: Policy) -> None:
        self.items = items
        self.policy = policy
        self.cadences = Cadences(items, policy.interval_ms, policy.rules)
        self._latest = _InForce(None, None, [], [])

    @cached_property
    def _pacer(self) -> Pacer:
        return Pacer(self.items, self.policy)

    def cadences_at(
        self, now_ms: int, intervals_ms: Sequence[int] | None = None
    ) -> Sequence[Cadence]:
        """`intervals_ms` gives each item an interval of its own, where no rule gives it one."""
        by_rules = self.cadences.at(now_ms)
        if self._latest.by_rules is not by_rules or self._latest.own is not intervals_ms:
            cadences = by_rules
            if intervals_ms is not None:
                own = {ms: Cadence(ms, "learnt") for ms in set(intervals_ms)}
                pairs = zip(by_rules, intervals_ms, strict=True)
                cadences = [own[ms] if ruled.rule is None else ruled for ruled, ms in pairs]
            intervals = [cadence.interval_ms or 0 for cadence in cadences]
            self._latest = _InForce(by_rules, intervals_ms, cadences, intervals)
        return self._latest.cadences

    def decide(
        self,
        markers: Sequence[float | None],
        now_ms: int,
        resend_before_ms: float | None = None,
        *,
        since_last_tick_ms: float | None = None,
        intervals_ms: Sequence[int] | None = None,
        held: Set[Item] = frozenset(),
        among: Sequence[int] | None = None,
    ) -> Decisions:
        """Go by interval, or with `resend_before_ms`, send all not enqueued since then, at once.

        A caller that knows the other items to be waiting may name those to look at, as `among`.
        """
        cadences, intervals = self.cadences_at(now_ms, intervals_ms), self._latest.intervals
        # Floats, like the markers: this loop is most of a long simulation.
        present_ms, horizon_ms = float(now_ms), float(now_ms + self.policy.tolerance_ms)
        verdicts = bytearray(len(self.items))
        due_at: dict[int, float] = {}
        bad_markers = []
        for index in range(len(self.items)) if among is None else among:
            marker, interval_ms = markers[index], intervals[index]
            if not interval_ms:
                verdicts[index] = _STOPPED_BY[cadences[index].set_by]
            elif marker is None:
                due_at[index] = NEVER_SENT
            elif not 0.0 <= marker <= present_ms + interval_ms:
                # A marker from far in the future would silence its item. NaN ends up here too.
                due_at[index] = NEVER_SENT
                bad_markers.append(index)
            elif (
                marker + interval_ms <= horizon_ms
                if resend_before_ms is None
                else marker < resend_before_ms
            ):
                due_at[index] = marker + interval_ms

        is_by_interval = resend_before_ms is None
        for index in (
            [i for i in due_at if self.items[i] in held] if held and is_by_interval else ()
        ):
            verdicts[index] = Verdict.HELD
            del due_at[index]
        if self.policy.paced and is_by_interval and due_at:
            sending_order = self._pacer.admit(
                due_at, intervals, markers, now_ms, since_last_tick_ms
            )
        else:
            # The stalest first, so that ticks that are always cut short starve nothing.
            sending_order = sorted(due_at, key=due_at.__getitem__)
        return Decisions(
            self.items,
            cadences,
            markers,
            now_ms,
            self.policy,
            verdicts,
            due_at,
            sending_order,
            bad_markers,
        )


def next_due_ms(item: Item, decision: Decision, policy: Policy, now_ms: int) -> int | None:
    """Ask the planner minute by minute, since a rule's window may open or close on the way."""
    _, _, cadence, marker = decision
    if cadence.set_by == "learnt" and cadence.interval_ms:
        policy = replace(policy, interval_ms=cadence.interval_ms)
    if cadence.set_by == "block":
        (block,) = (rule for rule in policy.rules if rule.is_block and rule.name == cadence.rule)
        if block.until_ms is None:
            return None
        now_ms = block.until_ms
    alone = Planner([item], replace(policy, paced=False))
    last_ms = now_ms + 2 * policy.longest_interval_ms + 2 * DAY_MS
    for minute_ms in range(now_ms // MINUTE_MS * MINUTE_MS, last_ms, MINUTE_MS):
        moments = range(max(now_ms, minute_ms), minute_ms + MINUTE_MS)
        if alone.decide([marker], moments[-1]).due:
            return moments[bisect(moments, 0, key=lambda ms: alone.decide([marker], ms).due)]
    return None
