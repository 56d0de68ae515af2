"""Estimate a page's publishing rate in each hour from the articles that it was seen to publish."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

DAY_MINUTES = 24 * 60
# A slot is an hour in UTC: 0 to 23 on a weekday, and 24 to 47 on a Saturday or Sunday.
SLOTS = 48
SHARE_OF_DAYS = np.repeat([5 / 7, 2 / 7], 24)

LONG_TERM_HALF_LIFE_DAYS = 21
RECENT_HALF_LIFE_DAYS = 1
# Smoothing: each correction to a rate assumes this many extra articles that came as expected.
PRIOR_ARTICLES = 3
# This limit keeps one fetch from outweighing a page's long-term rates.
MAX_ARTICLES_PER_FETCH = 20
RAMP_UP_DAYS = 4


def slot_of(hour: int) -> int:
    """Hours count from the epoch, which was a Thursday."""
    is_weekend = (hour // 24 + 3) % 7 >= 5
    return hour % 24 + (24 if is_weekend else 0)


def _smoothing_kernels() -> list[Floats]:
    """Return how much each slot's articles count towards each other slot, coarsest first."""
    slots = np.arange(SLOTS)
    hours_apart = abs((slots[:, None] - slots + 12) % 24 - 12)
    part_of_day, hour_of_day = (np.exp(-((hours_apart / width) ** 2) / 2) for width in (2, 2 / 3))
    kind_of_day = 1.0 * (slots[:, None] // 24 == slots // 24)
    return [part_of_day, kind_of_day, hour_of_day, np.eye(SLOTS)]


_KERNELS = _smoothing_kernels()
_HALF_LIVES = DAY_MINUTES * np.array(
    [[LONG_TERM_HALF_LIFE_DAYS]] * 2 + [[RECENT_HALF_LIFE_DAYS]] * 2
)


@lru_cache(1_000)
def _decay(minutes: int) -> Floats:
    """Return an array of the table's shape. That multiplies several times faster than a column."""
    return np.repeat(0.5 ** (minutes / _HALF_LIVES), SLOTS, axis=1)


@dataclass
class Observations:
    """Totals for each slot, which decay only while the page is being fetched.

    The rows are articles and hours observed over the long term, then the same for recent days.
    """

    table: Floats = field(default_factory=lambda: np.zeros((4, SLOTS)))

    @property
    def hours_observed(self) -> float:
        return float(self.table[1].sum())

    @property
    def mean_per_hour(self) -> float:
        return (float(self.table[0].sum()) + 0.5) / (self.hours_observed + 1)

    def add(self, articles: float, start: int, end: int) -> None:
        """Spread a fetch's articles evenly over the minutes since the previous fetch."""
        self.table *= _decay(end - start)
        # Single cells are much quicker to change through a memoryview than through numpy.
        cells: Any = self.table.data
        per_hour = min(articles, MAX_ARTICLES_PER_FETCH) * 60 / (end - start)
        for hour in range(start // 60, (end - 1) // 60 + 1):
            hours = (min(end, hour * 60 + 60) - max(start, hour * 60)) / 60
            slot = slot_of(hour)
            for articles_row, hours_row in ((0, 1), (2, 3)):
                cells[articles_row, slot] += per_hour * hours
                cells[hours_row, slot] += hours

    def usual_rates(self) -> Floats:
        """Articles an hour in each slot: the page's mean, corrected where the evidence allows."""
        articles, hours = self.table[:2]
        rates = np.full(SLOTS, self.mean_per_hour)
        for kernel in _KERNELS:
            rates *= smoothed_ratio(kernel.dot(articles), kernel.dot(rates * hours))
        return rates

    def recent_articles(self, usual_rates: Floats) -> tuple[float, float]:
        """Return the articles seen in the last day or two, and the number expected."""
        return float(self.table[2].sum()), float(self.table[3] @ usual_rates)


def smoothed_ratio(seen: Floats | float, expected: Floats | float) -> Floats | float:
    return (seen + PRIOR_ARTICLES) / (expected + PRIOR_ARTICLES)


def ramped_up(rates: Floats, days_observed: float) -> Floats:
    """Move from a flat rate to the hourly pattern over a page's first days.

    A sudden switch, with a flat night and then a busy day, would overspend that day's budget.
    """
    mean = per_day(rates) / 24
    return mean * (rates / mean) ** min(1, days_observed / RAMP_UP_DAYS)


def per_day(rates: Floats) -> float:
    return float(rates @ SHARE_OF_DAYS)
