"""What the settings, the rules and the cap ask of one kind of item."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from crawl_pipeline.planning.cadence import Cadence, Match, shortest
from crawl_pipeline.planning.rules import Rule

# A run usually starts, and has its jobs acknowledged, within this long of its scheduled time.
USUAL_LATENESS_MS = 30_000


class Slowdown(NamedTuple):
    """How far the cap lengthens intervals. The defaults change nothing."""

    # No interval is shorter than this, except that of a rule at or below the fixed interval.
    minimum_ms: int = 0
    # Every interval is then multiplied by this.
    factor: float = 1


NO_SLOWDOWN = Slowdown()


@dataclass(frozen=True)
class Policy:
    interval_ms: int
    tick_ms: int
    tolerance_ms: int = 0
    paced: bool = False
    rules: tuple[Rule, ...] = ()
    # The bounds of the intervals that an optional feature proposes, if one does.
    floor_ms: int | None = None
    ceiling_ms: int | None = None
    # Throttles set no interval, so they are kept apart from `rules`.
    throttles: tuple[Rule, ...] = ()

    @property
    def longest_interval_ms(self) -> int:
        return max([self.interval_ms, *(rule.interval_ms or 0 for rule in self.rules)])

    def ticks_between_jobs(self, interval_ms: int) -> int:
        """Return the interval in whole ticks, rounded up, since jobs go out only on ticks."""
        return max(1, math.ceil((interval_ms - self.tolerance_ms) / self.tick_ms))

    def shortest_gap_ms(self, throttle: Rule) -> int:
        """Return the gap less the tolerance.

        The tolerance is limited to half a tick, since more could let a job go a whole tick early.
        """
        return throttle.gap_ms - min(self.tolerance_ms, self.tick_ms // 2)

    def gap_ticks(self, throttle: Rule) -> int:
        """Return the ticks from one of a busy throttle's jobs to the next."""
        return max(1, math.ceil(self.shortest_gap_ms(throttle) / self.tick_ms))

    def cadence(self, match: Match, default: Cadence, slowdown: Slowdown = NO_SLOWDOWN) -> Cadence:
        """Return the shortest interval of an item's contexts."""
        return shortest([self._slowed(cadence, slowdown) for cadence in match.cadences(default)])

    def _slowed(self, cadence: Cadence, slowdown: Slowdown) -> Cadence:
        interval_ms, set_by, rule = cadence
        if interval_ms is None or slowdown == NO_SLOWDOWN:
            return cadence
        is_slowed_last = set_by == "rule" and interval_ms <= self.interval_ms
        # A proposed interval already allows for the cap, because the feature was asked for
        # intervals that average the minimum. If the minimum is above the feature's longest
        # interval, it cannot give that, so the interval is lengthened here.
        is_slowed_already = set_by == "proposal" and slowdown.minimum_ms <= (self.ceiling_ms or 0)
        minimum_ms = 0 if is_slowed_last or is_slowed_already else slowdown.minimum_ms
        slowed_ms = round(max(interval_ms, minimum_ms) * slowdown.factor)
        return cadence if slowed_ms == interval_ms else Cadence(slowed_ms, "cap", rule)
