"""Tell articles from links that rotate, by whether new links stay on the page.

An advert or a link with a session id is gone by the next fetch, while an article usually stays. On
a very busy page articles leave quickly too, but then those that stayed once rarely stay twice. So
links are taken to rotate only if they leave much more often after one fetch than after two.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from crawl_pipeline.features.learning.links import NewLinks, without_parameters

# The statistics cover roughly the last 30 fetches, whatever the interval.
_DECAY_PER_FETCH = 0.97
# One odd fetch, such as an error page, must not outweigh the others.
_MAX_WEIGHT_PER_FETCH = 3
_MAX_TRACKED_LINKS = 32
# If fewer of a page's new links than this seem to be articles, each counts only once it has stayed.
_MIN_ARTICLE_SHARE = 2 / 3
# If a smaller share of new links stays, we cannot tell a dead page from one that is too busy.
_MIN_STAYING_SHARE = 0.1


class StayRate(NamedTuple):
    """Decaying totals of the links that were checked at a later fetch, and of those still there."""

    checked: float = 0
    stayed: float = 0

    def updated(self, checked: int, stayed: int) -> "StayRate":
        weight = _MAX_WEIGHT_PER_FETCH / checked if checked > _MAX_WEIGHT_PER_FETCH else 1
        return StayRate(
            self.checked * _DECAY_PER_FETCH + checked * weight,
            self.stayed * _DECAY_PER_FETCH + stayed * weight,
        )

    @property
    def share(self) -> float:
        """Assume one more link that stayed, so that a page with no evidence is trusted."""
        return (self.stayed + 1) / (self.checked + 1)


@dataclass
class LinkRetention:
    """Follows a page's new links through the next two fetches."""

    after_one_fetch: StayRate = field(default_factory=StayRate)
    after_two_fetches: StayRate = field(default_factory=StayRate)
    # A sample of the last fetch's new links, and those of the fetch before that were still there.
    seen_once: list[int] = field(default_factory=list)
    seen_twice: list[int] = field(default_factory=list)
    # How many articles each link in `seen_once` adds if it stays. Zero if they are counted already.
    deferred_per_link: float = 0

    @property
    def has_rotating_links(self) -> bool:
        return self.after_one_fetch.share < _MIN_ARTICLE_SHARE * self.after_two_fetches.share

    @property
    def few_links_stay(self) -> bool:
        return self.after_one_fetch.share < _MIN_STAYING_SHARE

    def count_articles(self, new: NewLinks, shown: list[int], is_long_gap: bool) -> float | None:
        """Return how many articles this fetch adds, or None if that cannot be told."""
        present = set(shown)
        # A link may be tracked by its path alone. That is rare, and this runs for every fetch.
        if not present.issuperset(self.seen_once + self.seen_twice):
            present.update(map(without_parameters, shown))
        stayed = [link for link in self.seen_once if link in present]
        # Over a long gap, real articles leave too.
        if not is_long_gap:
            checked = len(self.seen_once) + (1 if new.may_hide_articles else 0)
            self.after_one_fetch = self.after_one_fetch.updated(checked, len(stayed))
            self.after_two_fetches = self.after_two_fetches.updated(
                len(self.seen_twice), len(present.intersection(self.seen_twice))
            )
        confirmed = self.deferred_per_link * len(stayed)
        self.seen_once, self.seen_twice = new.links[:_MAX_TRACKED_LINKS], stayed
        self.deferred_per_link = 0
        if new.total is None:
            return None
        if new.links and self.has_rotating_links:
            self.deferred_per_link = new.total / len(self.seen_once)
            return confirmed
        return confirmed + new.total
