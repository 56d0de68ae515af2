"""How many of the jobs that items want get past their throttles. Times are counted in ticks.

The stalest item goes first, so the items of a busy throttle all wait equally long once they are
due. The forecast finds the wait at which they send exactly as many jobs as the throttle allows.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from crawl_pipeline.planning.cadence import Schedule
from crawl_pipeline.planning.policy import Policy
from crawl_pipeline.planning.rules import Rule

# This many bisections find a wait to within a billionth of the longest one possible.
_BISECTIONS = 30


class Demand(NamedTuple):
    """Some items that have the same schedule and the same throttles."""

    items: int
    # The jobs that these items would send in total with no throttle.
    jobs: float
    schedule: Schedule
    # The interval in each period of the schedule. It is 0 while the items are stopped.
    intervals: Sequence[float]
    throttles: tuple[Rule, ...]


def jobs_let_through(demands: Sequence[Demand], times_ms: range, policy: Policy) -> list[float]:
    """Return the jobs that each demand sends in these ticks."""
    under: defaultdict[Rule, list[int]] = defaultdict(list)
    for number, demand in enumerate(demands):
        for throttle in demand.throttles:
            under[throttle].append(number)
    ends = {each: bisect_left(times_ms, each.until_ms or times_ms.stop) for each in under}
    starts = [[period.start for period in demand.schedule] for demand in demands]
    rates_by_period = list(map(_rates, demands))

    jobs = [demand.jobs for demand in demands]
    for start, end in pairwise(sorted({len(times_ms), *ends.values()}.union(*starts))):
        periods = zip(rates_by_period, starts, strict=True)
        rates = [rates[bisect_right(firsts, start) - 1] for rates, firsts in periods]
        flow = _Flow([demand.items for demand in demands], rates)
        limits = [(under[each], 1 / policy.gap_ticks(each)) for each in under if start < ends[each]]
        # The tightest throttle comes first, since what it holds back leaves room under the others.
        for numbers, limit in sorted(limits, key=lambda each: -flow.wait_for(*each)):
            flow.slow_to(numbers, limit)
        for number, wait in flow.waits.items():
            jobs[number] -= (rates[number] - flow.rate(number, wait)) * (end - start)
    return [max(0, each) for each in jobs]


def _rates(demand: Demand) -> list[float]:
    """Spread the jobs over the periods, and return the jobs a tick in each."""
    weights = [1 / interval if interval else 0 for interval in demand.intervals]
    total = sum(w * (p.end - p.start) for w, p in zip(weights, demand.schedule, strict=True))
    return [weight and demand.jobs * weight / total for weight in weights]


class _Flow:
    """The demands' jobs a tick, while no rule or throttle starts or ends."""

    def __init__(self, items: list[int], rates: list[float]) -> None:
        self._items, self._rates = items, rates
        self.waits: dict[int, float] = {}

    def rate(self, number: int, wait: float) -> float:
        """Return a demand's jobs a tick, if each of its items waits at least this long."""
        rate, wait = self._rates[number], max(wait, self.waits.get(number, 0))
        return rate / (1 + wait * rate / self._items[number])

    def wait_for(self, numbers: list[int], limit: float) -> float:
        """Return the shortest wait at which these demands send at most `limit` jobs a tick."""

        def fits(wait: float) -> bool:
            return sum(self.rate(number, wait) for number in numbers) <= limit

        if fits(0):
            return 0
        low, high = 0.0, sum(self._items[number] for number in numbers) / limit
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            low, high = (low, middle) if fits(middle) else (middle, high)
        return low

    def slow_to(self, numbers: list[int], limit: float) -> None:
        if wait := self.wait_for(numbers, limit):
            self.waits |= {number: max(wait, self.waits.get(number, 0)) for number in numbers}
