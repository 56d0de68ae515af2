"""What a feature adds to `doctor` and `explain`. Both also ask a feature that is off."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from crawl_pipeline.planning.items import Item, Items
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.checks import Check


class Subscription(NamedTuple):
    """A Pub/Sub subscription that a feature pulls from, for `doctor` to check."""

    check_name: str
    path: str
    remedy: str


class DoctorInputs(NamedTuple):
    """What a feature's `doctor` checks may use. A part that failed an earlier check is None."""

    store: StateStore | None
    items: Items | None
    pages: Planner | None
    now_ms: int
    bad_variables: frozenset[str]


class Explained(NamedTuple):
    """An item that `explain` was asked about, and what a tick would find now."""

    item: Item
    pages: Planner
    # The shortest mean interval that the cap allows for pages.
    min_mean_ms: int
    store: StateStore
    now_ms: int


class Inspector:
    """A feature overrides the methods for which it has something to add."""

    # Its name in messages.
    title: str

    def doctor(self, found: DoctorInputs) -> Iterator[Check]:
        return iter(())

    def redis_keys(self) -> Mapping[str, Sequence[str]]:
        """Return the key patterns that `doctor` tries, by the name of the check."""
        return {}

    def subscriptions(self, project: str | None) -> list[Subscription]:
        return []

    def explain(self, entry: dict[str, Any], asked: Explained) -> None:
        """Add to an item's entry in `explain`."""

    def explain_fields(self, entry: Mapping[str, Any], ascii_only: bool) -> dict[str, str]:
        """Return the lines that show what `explain` added, as label and text."""
        return {}
