"""How an optional feature takes part. The core calls these methods, and knows no feature by name.

A feature overrides the methods that concern it. The defaults do nothing.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple

from crawl_pipeline.contracts.items import Item, Items, Kind
from crawl_pipeline.planning.decisions import Decisions
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.checks import Check
from crawl_pipeline.support.clock import Clock

# "died" is for a run that was killed or timed out, and could not say where it was.
Step = Literal["load", "plan", "publish", "died"]
RunKind = Literal["scheduled", "manual", "backfill"]


class DeclaredCheck(NamedTuple):
    """A check that each tick evaluates, and the queues under which the UI shows it."""

    kinds: tuple[Kind, ...]
    description: str


class Subscription(NamedTuple):
    """A Pub/Sub subscription that a feature pulls from, for `doctor` to check."""

    check_name: str
    path: str
    remedy: str


@dataclass
class RunContext:
    """What a feature may use during a run, and where it leaves its part of the report."""

    store: StateStore
    clock: Clock
    # False for a dry run.
    may_write: bool = True
    # False for `status` and `explain`, which answer from the store alone.
    may_call_services: bool = True

    # A tick prints these, and so does `status`.
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # For each check, what is wrong and what to do, or None if it passed.
    checks: dict[str, str | None] = field(default_factory=dict)
    # Further keys for the report's JSON.
    sections: dict[str, Any] = field(default_factory=dict)
    # These fail the run, after everything else has been sent.
    errors: list[str] = field(default_factory=list)
    skipped_live_articles: int = 0


class DoctorContext(NamedTuple):
    """What a feature's `doctor` checks may use. A part that failed an earlier check is None."""

    store: StateStore | None
    items: Items | None
    pages: Planner | None
    now_ms: int
    bad_variables: frozenset[str]


class Feature:
    """One is made for each run. Making one must be cheap, and must touch no service."""

    # Its name in messages, with a capital letter: "<title> failed".
    title: ClassVar[str]
    checks: Mapping[str, DeclaredCheck] = {}

    # These tell the core what the feature does with the current settings.
    supplies_live_articles = False
    # The shortest and longest interval that it proposes, if it proposes any.
    proposal_bounds_ms: tuple[int, int] | None = None
    holds_items = False
    reports_failures = False
    # Whether `items_to_hold` needs the decisions for the whole list, even in a filtered run.
    reads_decisions = False

    # Before a run

    def check_settings(self) -> None:
        """Raise a SettingsError for a bad value that validation cannot see, such as a bad key."""

    def warnings(self, pages: Planner, now_ms: int) -> list[str]:
        """Warn of settings that are valid, but probably do not do what the user intended."""
        return []

    # In a tick

    def live_articles(self, run: RunContext) -> list[Item]:
        """Return the articles that replace those of the list."""
        return []

    def mean_interval_ms(self, pages: Planner, now_ms: int) -> int | None:
        """Return the mean of the intervals that it will propose, for forecasts."""
        return None

    def propose_intervals(
        self, pages: Planner, now_ms: int, min_mean_ms: int, run: RunContext | None
    ) -> list[int] | None:
        """Return an interval for each page, with a mean of at least `min_mean_ms`.

        In a simulation `run` is None, so there is no store to read.
        """
        return None

    def items_to_hold(self, due: Mapping[Kind, Decisions], run: RunContext) -> set[Item]:
        """Return the due items that this tick should not send."""
        return set()

    def read_report(
        self, report: Mapping[str, Any], kind: RunKind, pages: Planner, run: RunContext
    ) -> None:
        """Take the finished report, a dry run's too, in the form that `tick --json` prints."""

    def report_failure(self, error: Exception | str, run_id: str | None, step: Step | None) -> bool:
        """Return whether the failure was sent anywhere. `step` is None unless it was a tick."""
        return False

    # In `simulate`, `explain` and `doctor`

    def forecast_caveat(self, pages: Planner, now_ms: int) -> str | None:
        """Say what a simulation cannot know about this feature."""
        return None

    def explain(self, entry: dict[str, Any], item: Item, pages: Planner, run: RunContext) -> None:
        """Add to an item's entry in `explain`."""

    def explain_fields(self, entry: Mapping[str, Any], ascii_only: bool) -> dict[str, str]:
        """Return the lines that show what `explain` added, as label and text."""
        return {}

    def redis_keys(self) -> Mapping[str, Sequence[str]]:
        """Return the key patterns that `doctor` tries, by the name of the check."""
        return {}

    def subscriptions(self, project: str | None) -> list[Subscription]:
        return []

    def doctor(self, found: DoctorContext) -> Iterator[Check]:
        yield from ()
