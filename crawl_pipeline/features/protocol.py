"""The roles that an optional feature can have. The core knows no feature by name.

A feature has a role by having its methods, so the core finds them with `isinstance`.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

from crawl_pipeline.contracts.items import Kind
from crawl_pipeline.planning.decisions import Decisions
from crawl_pipeline.planning.items import Item, Items
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.checks import Check
from crawl_pipeline.support.clock import Clock
from crawl_pipeline.support.errors import plain_cause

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

    @contextmanager
    def isolating(self, feature: "Feature") -> Iterator[None]:
        """An optional feature never stops the crawl: its failure warns, and fails its checks."""
        try:
            yield
        except Exception as error:
            cause = plain_cause(error)
            self.warnings.append(
                f"{feature.title} failed, so this tick goes on without it: {cause}"
            )
            self.checks |= dict.fromkeys(feature.checks, self.warnings[-1])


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
    run: RunContext


# In a tick. These objects exist only while their feature is on.


class Feature(Protocol):
    """One is made for each run. Making one must be cheap, and must touch no service."""

    @property
    def title(self) -> str:
        """Its name in messages, with a capital letter: "<title> failed"."""

    @property
    def checks(self) -> Mapping[str, DeclaredCheck]: ...


@runtime_checkable
class ArticleSource(Feature, Protocol):
    def check_settings(self) -> None:
        """Raise a SettingsError for a bad value that validation cannot see, such as a bad key."""

    def live_articles(self, run: RunContext) -> list[Item]:
        """Return the articles that replace those of the list."""


@runtime_checkable
class IntervalProposer(Feature, Protocol):
    # The shortest and the longest interval that it proposes.
    bounds_ms: tuple[int, int]

    def mean_interval_ms(self, pages: Planner, now_ms: int) -> int:
        """Return the mean of the intervals that it will propose, for forecasts."""

    def propose_intervals(
        self, pages: Planner, now_ms: int, min_mean_ms: int, run: RunContext | None
    ) -> list[int]:
        """Return an interval for each page, with a mean of at least `min_mean_ms`.

        In a simulation `run` is None, so there is no store to read.
        """


@runtime_checkable
class Watcher(Feature, Protocol):
    def watch(self, due: Mapping[Kind, Decisions], run: RunContext) -> None:
        """Look at what is due on the whole list, and add what it finds to the report."""


@runtime_checkable
class Holder(Watcher, Protocol):
    def items_to_hold(self) -> set[Item]:
        """Return those of the watched items that this tick should not send."""


@runtime_checkable
class ReportReader(Feature, Protocol):
    def read_report(
        self, report: Mapping[str, Any], kind: RunKind, pages: Planner, run: RunContext
    ) -> None:
        """Take a run's figures, a dry run's too, in the form that `tick --json` prints."""


@runtime_checkable
class FailureReporter(Feature, Protocol):
    def report_failure(self, error: Exception | str, run_id: str | None, step: Step | None) -> bool:
        """Return whether the failure was sent anywhere. `step` is None unless it was a tick."""


@runtime_checkable
class Adviser(Feature, Protocol):
    def warnings(self, pages: Planner, now_ms: int) -> list[str]:
        """Warn of settings that are valid, but probably do not do what the user intended."""


# In `doctor` and `explain`, which also show what a feature would find if it were on.


class Examiner(Protocol):
    def doctor(self, found: DoctorInputs) -> Iterator[Check]: ...


@runtime_checkable
class StoreUser(Protocol):
    title: str

    def redis_keys(self) -> Mapping[str, Sequence[str]]:
        """Return the key patterns that `doctor` tries, by the name of the check."""


@runtime_checkable
class Subscriber(Protocol):
    def subscriptions(self, project: str | None) -> list[Subscription]: ...


@runtime_checkable
class Explainer(Protocol):
    def explain(self, entry: dict[str, Any], asked: Explained) -> None:
        """Add to an item's entry in `explain`."""

    def explain_fields(self, entry: Mapping[str, Any], ascii_only: bool) -> dict[str, str]:
        """Return the lines that show what `explain` added, as label and text."""
