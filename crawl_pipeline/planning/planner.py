"""From items, their markers and the time, to what a run sends."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from crawl_pipeline.contracts.items import Item
from crawl_pipeline.planning.cadence import Cadences, Rule
from crawl_pipeline.planning.due import NEVER_SENT, is_due, is_usable
from crawl_pipeline.planning.pacing import Pacer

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


@dataclass(frozen=True)
class Plan:
    send: list[Item] = field(default_factory=list)
    due: int = 0
    overdue: int = 0
    late_ms: float = 0
    paused_by_rule: Counter[str] = field(default_factory=Counter)
    with_bad_marker: list[Item] = field(default_factory=list)

    @property
    def deferred(self) -> int:
        return self.due - len(self.send)


class Planner:
    """Plans for a fixed list of items. A tick asks it once, and a simulation once a minute."""

    def __init__(self, items: Sequence[Item], policy: Policy) -> None:
        self.items = items
        self.policy = policy
        self.cadences = Cadences(items, policy.interval_ms, policy.rules)

    @cached_property
    def _pacer(self) -> Pacer:
        return Pacer(self.items, self.policy.tick_ms)

    def plan(
        self, markers: Sequence[float | None], now_ms: int, resend_before_ms: float | None = None
    ) -> Plan:
        """Plan by interval, or with `resend_before_ms`, all not enqueued since then, unpaced."""
        tolerance_ms = self.policy.tolerance_ms
        cadences = self.cadences.at(now_ms)
        due_at: dict[int, float] = {}
        paused_by_rule: Counter[str] = Counter()
        with_bad_marker = []
        for index, (marker, (interval_ms, rule)) in enumerate(zip(markers, cadences, strict=True)):
            if interval_ms is None:
                paused_by_rule[rule or ""] += 1
            elif marker is None:
                due_at[index] = NEVER_SENT
            elif not is_usable(marker, interval_ms, now_ms):
                due_at[index] = NEVER_SENT
                with_bad_marker.append(self.items[index])
            elif (
                is_due(marker, interval_ms, tolerance_ms, now_ms)
                if resend_before_ms is None
                else marker < resend_before_ms
            ):
                due_at[index] = marker + interval_ms

        is_paced = self.policy.paced and resend_before_ms is None and due_at
        chosen = self._pacer.admit(due_at, cadences) if is_paced else due_at
        lateness = [now_ms - moment for moment in due_at.values() if moment != NEVER_SENT]
        overdue_after_ms = OVERDUE_AFTER_TICKS * self.policy.tick_ms
        return Plan(
            send=[self.items[index] for index in chosen],
            due=len(due_at),
            overdue=sum(late_ms > overdue_after_ms for late_ms in lateness),
            late_ms=max(0, max(lateness, default=0)),
            paused_by_rule=paused_by_rule,
            with_bad_marker=with_bad_marker,
        )
