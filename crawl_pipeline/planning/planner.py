"""The one place that says what is due: items, markers and a time go in, and decisions come out."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from crawl_pipeline.contracts.items import Item
from crawl_pipeline.planning.cadence import Cadences, Rule
from crawl_pipeline.planning.decisions import Decisions, Verdict
from crawl_pipeline.planning.pacing import NEVER_SENT, Pacer
from crawl_pipeline.support.clock import DAY_MS, MINUTE_MS

# Up to one tick of lateness comes from the schedule itself, and another from pacing.
OVERDUE_AFTER_TICKS = 2


@dataclass(frozen=True)
class Policy:
    interval_ms: int
    tick_ms: int
    tolerance_ms: int = 0
    paced: bool = False
    rules: tuple[Rule, ...] = ()

    @property
    def longest_interval_ms(self) -> int:
        return max([self.interval_ms, *(rule.interval_ms or 0 for rule in self.rules)])


class Planner:
    """Plans for a fixed list of items. A tick asks it once, and a simulation once a minute."""

    def __init__(self, items: Sequence[Item], policy: Policy) -> None:
        self.items = items
        self.policy = policy
        self.cadences = Cadences(items, policy.interval_ms, policy.rules)

    @cached_property
    def _pacer(self) -> Pacer:
        return Pacer(self.items, self.policy.tick_ms)

    def decide(
        self, markers: Sequence[float | None], now_ms: int, resend_before_ms: float | None = None
    ) -> Decisions:
        """Go by interval, or with `resend_before_ms`, send all not enqueued since then, unpaced."""
        cadences = self.cadences.at(now_ms)
        horizon_ms = now_ms + self.policy.tolerance_ms
        verdicts = bytearray(len(self.items))
        due_at: dict[int, float] = {}
        bad_markers = []
        for index, (marker, cadence) in enumerate(zip(markers, cadences, strict=True)):
            interval_ms = cadence.interval_ms
            if marker is not None and not (
                # A marker from far in the future would silence its item. NaN fails too.
                0 <= marker <= now_ms + (interval_ms or self.policy.interval_ms)
            ):
                bad_markers.append(index)
                marker = None
            if interval_ms is None:
                verdicts[index] = Verdict.PAUSED
            elif marker is None:
                due_at[index] = NEVER_SENT
            elif (
                marker + interval_ms <= horizon_ms
                if resend_before_ms is None
                else marker < resend_before_ms
            ):
                due_at[index] = marker + interval_ms

        is_paced = self.policy.paced and resend_before_ms is None and due_at
        sending_order = self._pacer.admit(due_at, cadences) if is_paced else list(due_at)
        for verdict, indexes in ((Verdict.DEFERRED, due_at), (Verdict.DUE, sending_order)):
            for index in indexes:
                verdicts[index] = verdict
        lateness = [now_ms - moment for moment in due_at.values() if moment != NEVER_SENT]
        overdue_after_ms = OVERDUE_AFTER_TICKS * self.policy.tick_ms
        return Decisions(
            self.items,
            cadences,
            markers,
            verdicts,
            sending_order,
            bad_markers,
            due=len(due_at),
            overdue=sum(late_ms > overdue_after_ms for late_ms in lateness),
            late_ms=max(0, max(lateness, default=0)),
        )


def next_due_ms(item: Item, marker: float | None, policy: Policy, now_ms: int) -> int | None:
    """Ask the planner minute by minute, since a rule's window may open or close on the way."""
    alone = Planner([item], replace(policy, paced=False))
    last_ms = now_ms + 2 * policy.longest_interval_ms + 2 * DAY_MS
    for minute_ms in range(now_ms // MINUTE_MS * MINUTE_MS, last_ms, MINUTE_MS):
        moments = range(max(now_ms, minute_ms), minute_ms + MINUTE_MS)
        if alone.decide([marker], moments[-1]).due:
            return moments[bisect(moments, 0, key=lambda ms: alone.decide([marker], ms).due)]
    return None
