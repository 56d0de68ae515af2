"""What the planner decided for each item, and why."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from crawl_pipeline.contracts.items import Item
from crawl_pipeline.planning.cadence import Cadence, Cadences
from crawl_pipeline.planning.pacing import NEVER_SENT
from crawl_pipeline.planning.policy import Policy
from crawl_pipeline.support.wording import quoted

# Up to one tick of lateness comes from the schedule itself, and another from pacing.
OVERDUE_AFTER_TICKS = 2


class Verdict(IntEnum):
    """In lower case, these are the states that `explain` shows."""

    WAITING = 0
    DUE = 1
    DEFERRED = 2
    HELD = 3
    PAUSED = 4
    BLOCKED = 5


_REASONS = {
    Verdict.WAITING: "Its interval has not passed yet.",
    Verdict.DUE: "The next tick sends it.",
    Verdict.DEFERRED: "It is due, but pacing sends {sent:,} of {due:,} first.",
    Verdict.HELD: "It is due, but its last job still waits for a worker, or was just taken up.",
    Verdict.PAUSED: "The rule {rule} pauses it.",
    Verdict.BLOCKED: "The block {rule} stops it.",
}
_BAD_MARKER = " Its marker is not a time, or lies too far ahead, and counts as absent."


class Decision(NamedTuple):
    verdict: Verdict
    reason: str
    cadence: Cadence
    last_sent_ms: float | None


@dataclass(frozen=True)
class Decisions:
    """Columns beside `items`, with a byte for each verdict. Other numbers are places in them."""

    items: Sequence[Item]
    cadences: Sequence[Cadence]
    markers: Sequence[float | None]
    now_ms: int
    policy: Policy
    # The verdicts that are settled before pacing. `due_at` has the items that are left.
    settled: bytearray
    due_at: dict[int, float]
    sending_order: list[int]
    bad_markers: list[int]

    @cached_property
    def verdicts(self) -> bytearray:
        verdicts = self.settled.copy()
        for verdict, indexes in (
            (Verdict.DEFERRED, self.due_at),
            (Verdict.DUE, self.sending_order),
        ):
            for index in indexes:
                verdicts[index] = verdict
        return verdicts

    @property
    def due(self) -> int:
        return len(self.due_at) + self.settled.count(Verdict.HELD)

    @property
    def overdue(self) -> int:
        return sum(ms > OVERDUE_AFTER_TICKS * self.policy.tick_ms for ms in self._lateness_ms)

    @property
    def late_ms(self) -> float:
        return max(0, max(self._lateness_ms, default=0))

    @cached_property
    def _lateness_ms(self) -> list[float]:
        """The scheduler's own lateness: an item is not late because its interval just shrank."""
        late = [index for index, moment in self.due_at.items() if NEVER_SENT < moment < self.now_ms]
        policy = self.policy
        # Pacing takes up to an interval to absorb such a change.
        before_ms = self.now_ms - policy.interval_ms - OVERDUE_AFTER_TICKS * policy.tick_ms
        learnt = (c.interval_ms or 0 for c in self.cadences if late and c.set_by == "learnt")
        usual_ms = max(learnt, default=policy.interval_ms)
        earlier = Cadences([self.items[index] for index in late], usual_ms, policy.rules).at(
            before_ms
        )
        return [
            self.now_ms
            - self.due_at[index]
            - max(0, was.interval_ms - (self.cadences[index].interval_ms or 0))
            for index, was in zip(late, earlier, strict=True)
            if was.interval_ms
        ]

    @property
    def send(self) -> list[Item]:
        return [self.items[index] for index in self.sending_order]

    def count(self, verdict: Verdict) -> int:
        return self.verdicts.count(verdict)

    def by_rule(self, verdict: Verdict) -> Counter[str]:
        columns = zip(self.verdicts, self.cadences, strict=True) if verdict in self.verdicts else ()
        return Counter(cadence.rule or "" for own, cadence in columns if own == verdict)

    def of(self, item: Item) -> Decision:
        index = self.items.index(item)
        verdict, cadence = Verdict(self.verdicts[index]), self.cadences[index]
        reason = _REASONS[verdict].format(
            sent=len(self.sending_order), due=self.due, rule=quoted(cadence.rule or "")
        )
        if index in self.bad_markers:
            return Decision(verdict, reason + _BAD_MARKER, cadence, None)
        marker = self.markers[index]
        # The planner does not look at the marker of an item that is stopped.
        is_a_time = (
            marker is not None and 0 <= marker <= self.now_ms + self.policy.longest_interval_ms
        )
        return Decision(
            verdict, reason, cadence, marker if is_a_time or cadence.interval_ms else None
        )
