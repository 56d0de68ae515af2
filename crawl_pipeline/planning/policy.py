"""What the settings and the rules ask of one kind of item."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from crawl_pipeline.planning.rules import Rule

# A run starts, and has its jobs acknowledged, within this long of its schedule.
USUAL_LATENESS_MS = 30_000


@dataclass(frozen=True)
class Policy:
    interval_ms: int
    tick_ms: int
    tolerance_ms: int = 0
    paced: bool = False
    rules: tuple[Rule, ...] = ()
    # The longest that a page with a learnt interval may wait.
    ceiling_ms: int | None = None

    @property
    def longest_interval_ms(self) -> int:
        return max([self.interval_ms, *(rule.interval_ms or 0 for rule in self.rules)])

    def stretches(self) -> Iterator[tuple[int, int]]:
        """Yield each interval that one late tick lengthens by over a quarter, with its gap then."""

        def in_whole_ticks(span_ms: int) -> int:
            return math.ceil(span_ms / self.tick_ms) * self.tick_ms

        for interval_ms in filter(None, [self.interval_ms, *(r.interval_ms for r in self.rules)]):
            gap_ms = in_whole_ticks(interval_ms + USUAL_LATENESS_MS - self.tolerance_ms)
            if gap_ms - in_whole_ticks(interval_ms) > interval_ms / 4:
                yield interval_ms, gap_ms
