"""Where the optional parts enter a tick: as inputs to the planner, and lines for the report.

Each is imported only when it is on. If one fails, the tick warns and goes by the plain rule.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from crawl_pipeline.contracts.items import Item, Kind
from crawl_pipeline.planning.decisions import Decisions
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.settings import Settings
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.errors import ExpectedError


@dataclass
class Aids:
    pages: Sequence[Item] = ()
    intervals_ms: list[int] | None = None
    held: set[Item] = field(default_factory=set)
    workers: dict[str, Any] | None = None
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    checks: dict[str, str | None] = field(default_factory=dict)

    def intervals_of(self, pages: Sequence[Item]) -> list[int] | None:
        if self.intervals_ms is None or pages is self.pages:
            return self.intervals_ms
        by_page = dict(zip(self.pages, self.intervals_ms, strict=True))
        return [by_page[page] for page in pages]

    def learn(self, pages: Planner, store: StateStore, settings: Settings, now_ms: int) -> None:
        with _never_stopping(self, "Learning", "within_budget"):
            from crawl_pipeline.features.learning.intervals import learnt_intervals

            learnt = learnt_intervals(pages, store, settings, now_ms)
            self.pages, self.intervals_ms = pages.items, learnt.intervals_ms
            self.warnings += learnt.warnings
            self.checks |= learnt.checks

    def watch(
        self, decisions: Mapping[Kind, Decisions], store: StateStore, settings: Settings
    ) -> None:
        with _never_stopping(self, "Watching the workers", "workers_keep_up"):
            from crawl_pipeline.features.watching.watch import in_words, watch_workers

            watch = watch_workers(decisions, store, settings)
            self.workers, self.held = watch.workers, watch.held
            self.notes += in_words(watch.workers)
            self.warnings += watch.warnings
            self.checks["workers_keep_up"] = " ".join(watch.warnings) or None


@contextmanager
def _never_stopping(aids: Aids, name: str, check: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Only our own errors are known to hold no secret.
        cause = error if isinstance(error, ExpectedError) else type(error).__name__
        aids.checks[check] = f"{name} failed, so this tick goes by the plain rule: {cause}"
        aids.warnings.append(str(aids.checks[check]))
