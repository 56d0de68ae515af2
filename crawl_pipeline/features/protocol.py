"""The roles that an optional feature can have in a tick. The core knows no feature by name.

A feature has a role by having its methods, so the core finds them with `isinstance`. What a feature
adds to `doctor` and `explain` is in `inspection.py`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

from crawl_pipeline.contracts.items import Kind
from crawl_pipeline.features.findings import Findings
from crawl_pipeline.planning.decisions import Decisions
from crawl_pipeline.planning.items import Item
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import Clock

# "died" is for a run that was killed or timed out, and could not say where it was.
Step = Literal["load", "plan", "publish", "died"]
RunKind = Literal["scheduled", "manual", "backfill"]


class DeclaredCheck(NamedTuple):
    """A check that each tick evaluates, and the queues under which the UI shows it."""

    kinds: tuple[Kind, ...]
    description: str


@dataclass(frozen=True)
class RunAccess:
    """What a feature may use during a run, and where it leaves its part of the report."""

    store: StateStore
    clock: Clock
    findings: Findings = field(default_factory=Findings)
    # False for a dry run.
    may_write: bool = True
    # False for `status` and `explain`, which answer from the store alone, and during a pause.
    may_call_services: bool = True


class Feature(Protocol):
    """One is made for each run, if it is on. Making one must be cheap, and touch no service."""

    @property
    def title(self) -> str:
        """Its name in messages, with a capital letter: "<title> failed"."""

    @property
    def checks(self) -> Mapping[str, DeclaredCheck]: ...


@runtime_checkable
class ArticleSource(Feature, Protocol):
    """Supplies the live articles. The Corpus API has this role."""

    def check_settings(self) -> None:
        """Raise a SettingsError for a bad value that validation cannot see, such as a bad key."""

    def live_articles(self, run: RunAccess) -> list[Item]:
        """Return the articles that replace those of the list."""


@runtime_checkable
class IntervalProposer(Feature, Protocol):
    """Proposes an interval for each page. Learning has this role."""

    # The shortest and the longest interval that it proposes.
    bounds_ms: tuple[int, int]

    def mean_interval_ms(self, pages: Planner, now_ms: int) -> int:
        """Return the mean of the intervals that it will propose, for forecasts."""

    def propose_intervals(
        self, pages: Planner, now_ms: int, min_mean_ms: int, run: RunAccess | None
    ) -> list[int]:
        """Return an interval for each page, with a mean of at least `min_mean_ms`.

        In a simulation `run` is None, so there is no store to read.
        """


@runtime_checkable
class Watcher(Feature, Protocol):
    """Names items to hold. Watching the workers has this role."""

    # False if it only reports, and never holds an item.
    may_hold: bool

    def watch(self, due: Mapping[Kind, Decisions], run: RunAccess) -> set[Item]:
        """Look at what is due on the whole list, and return the items not to send in this tick."""


@runtime_checkable
class Monitor(Feature, Protocol):
    """Looks at a run's settings before it, and at its figures after it.

    Monitoring has this role, and so does learning, which checks its budget.
    """

    def warnings(self, pages: Planner, now_ms: int) -> list[str]:
        """Warn of settings that are valid, but probably do not do what the user intended."""

    def read_figures(
        self, figures: Mapping[str, Any], kind: RunKind, pages: Planner, run: RunAccess
    ) -> None:
        """Take `dry_run`, `counts`, `today`, `seconds` and the features' sections of the report.

        They have the form that `tick --json` prints. A dry run has them too.
        """


@runtime_checkable
class FailureReporter(Feature, Protocol):
    """Is told of every failed run, even one with bad settings. Monitoring has this role."""

    def report_failure(self, error: Exception | str, run_id: str | None, step: Step | None) -> bool:
        """Return whether the failure was sent anywhere. `step` is None unless it was a tick."""
