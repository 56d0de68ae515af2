"""What the planner decided for each item, and why."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from crawl_pipeline.contracts.items import Item
from crawl_pipeline.planning.cadence import Cadence
from crawl_pipeline.support.wording import quoted


class Verdict(IntEnum):
    """In lower case, these are the states that `explain` shows."""

    WAITING = 0
    DUE = 1
    DEFERRED = 2
    PAUSED = 3


_REASONS = {
    Verdict.WAITING: "Its interval has not passed yet.",
    Verdict.DUE: "The next tick sends it.",
    Verdict.DEFERRED: "It is due, but pacing sends {sent:,} of {due:,} first.",
    Verdict.PAUSED: "The rule {rule} pauses it.",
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
    verdicts: bytearray
    sending_order: list[int]
    bad_markers: list[int]
    due: int
    overdue: int
    late_ms: float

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
        return Decision(verdict, reason, cadence, self.markers[index])
