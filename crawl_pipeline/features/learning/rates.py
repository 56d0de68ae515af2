"""From the articles that a page was seen to publish, to the rate to expect in each hour."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

DAY_MINUTES = 24 * 60
# The hours of a weekday, and then those of a Saturday or Sunday, in UTC.
SLOTS = 48
SHARE_OF_DAYS = np.repeat([5 / 7, 2 / 7], 24)

HABIT_HALF_LIFE_DAYS = 21
RECENT_HALF_LIFE_DAYS = 1
# Each departure from a page's mean is weighed against this many articles that agree with it.
PRIOR_ARTICLES = 3
# One fetch cannot outweigh a page's habits.
MAX_ARTICLES_A_FETCH = 20
EASING_IN_DAYS = 4


def slot_of(hour: int) -> int:
    """Hours count from the epoch, which was a Thursday."""
    return hour % 24 + 24 * ((hour // 24 + 3) % 7 >= 5)


def _neighbourhoods() -> list[Floats]:
    """How far each slot's articles speak for each other slot, from the coarsest to the finest."""
    slots = np.arange(SLOTS)
    hours_apart = abs((slots[:, None] - slots + 12) % 24 - 12)
    part_of_day, hour_of_day = (np.exp(-((hours_apart / width) ** 2) / 2) for width in (2, 2 / 3))
    return [part_of_day, 1.0 * (slots[:, None] // 24 == slots // 24), hour_of_day, np.eye(SLOTS)]


_NEIGHBOURHOODS = _neighbourhoods()
_HALF_LIVES = DAY_MINUTES * np.array([[HABIT_HALF_LIFE_DAYS]] * 2 + [[RECENT_HALF_LIFE_DAYS]] * 2)


@lru_cache(1_000)
def _fading(minutes: int) -> Floats:
    """As large as the table, which multiplies several times faster than a column."""
    return np.repeat(0.5 ** (minutes / _HALF_LIVES), SLOTS, axis=1)


@dataclass
class Observations:
    """Rows of articles and of hours watched in each slot: two fade slowly, and two quickly."""

    table: Floats = field(default_factory=lambda: np.zeros((4, SLOTS)))

    @property
    def hours_watched(self) -> float:
        return float(self.table[1].sum())

    @property
    def mean_per_hour(self) -> float:
        return (float(self.table[0].sum()) + 0.5) / (self.hours_watched + 1)

    def add(self, articles: float, start: int, end: int) -> None:
        """Spread a fetch's articles over the minutes since the one before. Only this fades."""
        table = self.table
        table *= _fading(end - start)
        per_hour = min(articles, MAX_ARTICLES_A_FETCH) * 60 / (end - start)
        for hour in range(start // 60, (end - 1) // 60 + 1):
            hours = (min(end, hour * 60 + 60) - max(start, hour * 60)) / 60
            slot = slot_of(hour)
            for row, amount in enumerate((per_hour * hours, hours) * 2):
                table[row, slot] += amount

    def usual_rates(self) -> Floats:
        """Articles an hour in each slot: the page's mean, corrected where the evidence allows."""
        articles, hours = self.table[:2]
        rates = np.full(SLOTS, self.mean_per_hour)
        for near in _NEIGHBOURHOODS:
            rates *= surprise(near @ articles, near @ (rates * hours))
        return rates

    def lately(self, usual_rates: Floats) -> tuple[float, float]:
        """The articles of the last day or two, and how many were to be expected."""
        return float(self.table[2].sum()), float(self.table[3] @ usual_rates)


def surprise(seen: Floats | float, expected: Floats | float) -> Floats | float:
    return (seen + PRIOR_ARTICLES) / (expected + PRIOR_ARTICLES)


def eased_in(rates: Floats, days_watched: float) -> Floats:
    """Bring the hours in slowly: an even night and then a busy day would overspend the budget."""
    mean = per_day(rates) / 24
    return mean * (rates / mean) ** min(1, days_watched / EASING_IN_DAYS)


def per_day(rates: Floats) -> float:
    return float(rates @ SHARE_OF_DAYS)
