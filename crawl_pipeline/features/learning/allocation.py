"""Allocating the budget among the pages, so that articles are found soonest.

The mean delay is least when each page, in each hour, is fetched at a rate in proportion to the
square root of the rate at which it publishes.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from crawl_pipeline.features.learning.budget import Budget
from crawl_pipeline.features.learning.rates import SHARE_OF_DAYS, SLOTS, Floats, slot_of
from crawl_pipeline.features.learning.summary import RATE_OF_CODE
from crawl_pipeline.planning.decisions import OVERDUE_AFTER_TICKS
from crawl_pipeline.support.clock import HOUR_MS

# A page with this rate code gets the longest interval, even if that leaves budget unspent.
NO_WEIGHT = 0
_WEIGHT_OF_CODE = np.sqrt(RATE_OF_CODE)
_WEIGHT_OF_CODE[NO_WEIGHT] = 0


class Allocation:
    """Shares out jobs among the pages that are marked in `learnt`.

    Together they get as many jobs as they would at the even rate. Other pages keep the even rate.
    """

    def __init__(self, budget: Budget, codes: NDArray[np.uint8], learnt: NDArray[np.bool_]) -> None:
        self._budget, self._codes, self._learnt = budget, codes, learnt
        self._slowest = 1 / budget.most_ticks
        if budget.policy.paced:
            # Pacing may delay a job by a few ticks, so stay that far below the longest interval.
            ticks = max(budget.most_ticks - OVERDUE_AFTER_TICKS, 1 / budget.even_rate)
            self._slowest = 1 / ticks
        self._rate_by_slot_and_code = self._rates(self._scales(), _WEIGHT_OF_CODE)
        self.rates_in = cache(self._rates_in)

    def ticks_at(self, now_ms: int) -> Floats:
        """Return each page's interval, in ticks.

        It counts back from now until the page's hourly rates add up to one fetch. With only this
        hour's rate, the last articles of a busy hour would wait for a quiet hour's long interval.
        """
        tick_ms, (hour, span_ms) = self._budget.policy.tick_ms, divmod(now_ms, HOUR_MS)
        ticks, left = np.zeros(len(self._codes)), np.ones(len(self._codes))
        for back in range(self._budget.most_ticks * tick_ms // HOUR_MS + 2):
            rates = self.rates_in(slot_of(hour - back))
            step = np.minimum(left / rates, (HOUR_MS if back else span_ms) / tick_ms)
            ticks += step
            left -= step * rates
        return ticks

    def _rates_in(self, slot: int) -> Floats:
        rates = self._rate_by_slot_and_code[slot][self._codes[:, slot]]
        return np.where(self._learnt, rates, self._budget.even_rate)

    def _rates(self, scales: Floats, weights: Floats) -> Floats:
        return self._budget.bounded(np.maximum(scales[:, None] * weights, self._slowest))

    def _scales(self) -> Floats:
        """Return the factor from weights to rates for each slot.

        An hour gets the same total on weekdays and weekends, so that any 24 hours spend the same.
        """
        # A rule on one of a page's contexts sets a minimum rate for the page. For each such
        # minimum, count the pages by slot and by rate code.
        empty = np.zeros((SLOTS, len(_WEIGHT_OF_CODE)))
        counts: dict[float, Floats] = defaultdict(empty.copy, {0.0: empty.copy()})
        for period in self._budget.periods():
            codes = self._codes[period.pages[self._learnt[period.pages]]]
            pages = counts[period.rule_rate]
            for slot, part in enumerate(np.tile(period.part_of_each_hour, 2)):
                if part:
                    pages[slot] += part * np.bincount(codes[:, slot], minlength=pages.shape[1])
        pages, minimum_rates = np.array([*counts.values()]), np.array([*counts])[:, None, None]
        in_use = pages.any(axis=(0, 1))
        pages, weights = pages[:, :, in_use], _WEIGHT_OF_CODE[in_use]

        def spent_at(rates: Floats | float) -> Floats:
            by_slot: Floats = (pages * np.maximum(rates, minimum_rates)).sum(axis=(0, 2))
            return by_slot

        def spent(scales: Floats) -> Floats:
            return spent_at(self._rates(scales, weights))

        for_the_day = spent_at(self._budget.even_rate) @ SHARE_OF_DAYS
        scale = _solve(lambda scale: spent(scale) @ SHARE_OF_DAYS, np.array([for_the_day]))
        by_hour = (spent(scale) * SHARE_OF_DAYS).reshape(2, 24).sum(axis=0)
        return _solve(spent, np.tile(by_hour, 2))


def _solve(rising: Callable[[Floats], Floats], targets: Floats) -> Floats:
    """Bisect for each target's scale. The range covers any stored rate and any bounds."""
    exponents, step = np.zeros(len(targets)), 16.0
    while step > 1e-5:
        exponents += np.where(rising(2**exponents) < targets, step, -step)
        step /= 2
    return 2**exponents
