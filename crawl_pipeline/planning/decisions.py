"""What the planner decided for each item, and why."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from crawl_pipeline.planning.cadence import Cadence, Cadences
from crawl_pipeline.planning.items import Item
from crawl_pipeline.planning.pacing import NEVER_SENT
from crawl_pipeline.planning.policy import Policy
from crawl_pipeline.planning.rules import Rule, rules_by_url
from crawl_pipeline.support.clock import MINUTE_MS
from crawl_pipeline.support.wording import counted, quoted

# Up to one tick of lateness comes from the schedule itself, and another from pacing.
OVERDUE_AFTER_TICKS = 2


class Verdict(IntEnum):
    WAITING = 0
    DUE = 1
    DEFERRED = 2
    HELD = 3
    PAUSE_RULE = 4
    BLOCKED = 5
    CAPPED = 6
    SENDING_PAUSED = 7
    THROTTLED = 8

    @property
    def state(self) -> str:
        """The verdict's name in `explain` and in JSON."""
        renamed = {Verdict.PAUSE_RULE: "paused", Verdict.SENDING_PAUSED: "stopped"}
        return renamed.get(self, self.name.lower())


_REASONS = {
    Verdict.WAITING: "Its interval has not passed yet.",
    Verdict.DUE: "The next tick sends it.",
    Verdict.DEFERRED: "It is due, but pacing sends {sent:,} of {due:,} first.",
    Verdict.HELD: "It is due, but its last job still waits for a worker, or was just taken up.",
    Verdict.PAUSE_RULE: "The rule {rule} pauses it.",
    Verdict.BLOCKED: "The block {rule} stops it.",
    Verdict.CAPPED: "The cap leaves no room for its next job.",
    Verdict.SENDING_PAUSED: "It is due, but sending is paused.",
    Verdict.THROTTLED: "It waits its turn: the throttle {rule} allows one job in {gap}.",
}
_OWN_TICK = (
    "It has no marker, and markers were lost. To avoid a burst, it goes at a fixed tick within "
    "the next interval."
)
_BAD_MARKER = " Its marker is not a time, or lies too far ahead, and counts as absent."


class Decision(NamedTuple):
    verdict: Verdict
    reason: str
    cadence: Cadence
    last_sent_ms: float | None


class Turn(NamedTuple):
    """The throttle that an item waits for, and an estimate of when it will go."""

    throttle: Rule
    at_ms: int


@dataclass(frozen=True)
class Decisions:
    """The decisions for a list of items, stored in columns. An index is a place in `items`."""

    items: Sequence[Item]
    cadences: Sequence[Cadence]
    markers: Sequence[float | None]
    now_ms: int
    policy: Policy
    # A verdict for each item that will not be sent whatever pacing decides. The rest are WAITING.
    settled: bytearray
    # When each item that could be sent fell due.
    due_at: dict[int, float]
    bad_markers: list[int]
    # The throttles in force, slowest first, for each item that has any.
    throttles: Mapping[int, tuple[Rule, ...]]
    # The indexes from `due_at` that this run sends, in order. None means that it sends them all.
    admitted: list[int] | None = None
    max_late_ms: float = math.inf
    # For each item that lost its marker, the time of its own tick. See own_tick.py.
    own_tick_ms: dict[int, int] = field(default_factory=dict)
    # While the cap stops the whole queue, when each of its capped items falls due.
    capped_due_at: list[float] = field(default_factory=list)
    # The estimated turn of each THROTTLED item.
    turns: dict[int, Turn] = field(default_factory=dict)
    # For each throttle, when an item that is not yet due could have its turn at the earliest.
    end_of_line_ms: dict[Rule, int] = field(default_factory=dict)

    def only(self, items: Sequence[Item]) -> "Decisions":
        """Keep the decisions for some of the items."""
        wanted = set(items)
        kept = [index for index, item in enumerate(self.items) if item in wanted]
        new_index = {index: place for place, index in enumerate(kept)}
        return replace(
            self,
            items=[self.items[index] for index in kept],
            cadences=[self.cadences[index] for index in kept],
            markers=[self.markers[index] for index in kept],
            settled=bytearray(self.settled[index] for index in kept),
            due_at={new_index[i]: ms for i, ms in self.due_at.items() if i in new_index},
            bad_markers=[new_index[index] for index in self.bad_markers if index in new_index],
            throttles={new_index[i]: of for i, of in self.throttles.items() if i in new_index},
        )

    def holding(self, held: Set[Item]) -> "Decisions":
        indexes = [index for index in self.due_at if self.items[index] in held] if held else []
        return self.settling(indexes, Verdict.HELD)

    def limited_to(self, jobs: int, rest: Verdict = Verdict.CAPPED) -> "Decisions":
        order = self.sending_order
        return replace(self.settling(order[jobs:], rest), admitted=order[:jobs])

    def stopped_by_cap(self) -> "Decisions":
        return replace(self.limited_to(0), capped_due_at=list(self.due_at.values()))

    def settling(self, indexes: list[int], verdict: Verdict) -> "Decisions":
        if not indexes:
            return self
        settled, due_at = self.settled.copy(), self.due_at.copy()
        for index in indexes:
            settled[index] = verdict
            del due_at[index]
        return replace(self, settled=settled, due_at=due_at)

    @cached_property
    def sending_order(self) -> list[int]:
        if self.admitted is not None:
            return self.admitted
        return sorted(self.due_at, key=self.due_at.__getitem__)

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
        kept_back = Verdict.HELD, Verdict.CAPPED, Verdict.SENDING_PAUSED, Verdict.THROTTLED
        return len(self.due_at) + sum(map(self.settled.count, kept_back))

    @property
    def overdue(self) -> int:
        late = sum(ms > OVERDUE_AFTER_TICKS * self.policy.tick_ms for ms in self._lateness_ms)
        return late + len(self.capped_due_at)

    @property
    def late_ms(self) -> float:
        capped = [self.now_ms - ms for ms in self.capped_due_at if ms != NEVER_SENT]
        return max([0, *self._lateness_ms, *capped])

    @cached_property
    def _lateness_ms(self) -> list[float]:
        """How late each due item is.

        A wait for a throttle does not count, and nor does lateness that comes from an interval
        having just been shortened.
        """
        late = [index for index, moment in self.due_at.items() if NEVER_SENT < moment < self.now_ms]
        if self.policy.throttles:
            released = self.just_released(late)
            late = [i for i in late if i not in self.throttles and i not in released]
        if not late:
            return []
        lateness_ms = []
        for index, earlier in zip(late, self._cadences_a_round_ago(late), strict=True):
            if earlier.interval_ms:
                shortened_ms = max(0, earlier.interval_ms - (self.cadences[index].interval_ms or 0))
                late_ms = self.now_ms - self.due_at[index] - shortened_ms
                lateness_ms.append(min(late_ms, self.max_late_ms))
        return lateness_ms

    def just_released(self, indexes: Iterable[int]) -> set[int]:
        """Return those of the items whose throttle ended so recently that a backlog may remain."""
        ended = tuple(each for each in self.policy.throttles if each.has_ended(self.now_ms))
        if not ended:
            return set()
        ended_for, released = rules_by_url(ended), set()
        for index in indexes:
            # Pacing takes one of the item's intervals to send the backlog.
            interval_ms = max(self.policy.interval_ms, self.cadences[index].interval_ms or 0)
            then_ms = self.now_ms - interval_ms - OVERDUE_AFTER_TICKS * self.policy.tick_ms
            if any(each.is_active(then_ms) for each in ended_for(self.items[index].url)):
                released.add(index)
        return released

    def _cadences_a_round_ago(self, indexes: list[int]) -> list[Cadence]:
        """Pacing needs one interval to catch up with a change, so look that far back."""
        policy = self.policy
        then_ms = self.now_ms - policy.interval_ms - OVERDUE_AFTER_TICKS * policy.tick_ms
        proposed = (c.interval_ms or 0 for c in self.cadences if c.set_by == "proposal")
        default_ms = max(proposed, default=policy.interval_ms)
        return Cadences([self.items[i] for i in indexes], default_ms, policy.rules).at(then_ms)

    @property
    def items_to_send(self) -> list[Item]:
        return [self.items[index] for index in self.sending_order]

    def count(self, verdict: Verdict) -> int:
        return self.verdicts.count(verdict)

    def by_rule(self, verdict: Verdict) -> Counter[str]:
        if verdict not in self.verdicts:
            return Counter()
        if verdict == Verdict.THROTTLED:
            return Counter(turn.throttle.name for turn in self.turns.values())
        columns = zip(self.verdicts, self.cadences, strict=True)
        return Counter(cadence.rule or "" for own, cadence in columns if own == verdict)

    def turn_of(self, index: int) -> Turn | None:
        """Return the turn that the item waits for, or None if it has no throttle or goes now."""
        if index not in self.throttles or self.verdicts[index] == Verdict.DUE:
            return None
        at_the_end = (Turn(t, self.end_of_line_ms.get(t, 0)) for t in self.throttles[index])
        return self.turns.get(index) or max(at_the_end, key=lambda turn: turn.at_ms)

    def of(self, item: Item) -> Decision:
        index = self.items.index(item)
        verdict, cadence = Verdict(self.verdicts[index]), self.cadences[index]
        name, gap_ms = cadence.rule or "", 0
        if turn := self.turns.get(index):
            name, gap_ms = turn.throttle.name, turn.throttle.gap_ms
        reason = _REASONS[verdict].format(
            sent=len(self.sending_order),
            due=self.due,
            rule=quoted(name),
            gap=counted(gap_ms // MINUTE_MS, "minute"),
        )
        if verdict == Verdict.DEFERRED and index in self.own_tick_ms:
            reason = _OWN_TICK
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
