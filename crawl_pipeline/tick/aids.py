"""Where the optional parts enter a tick: as inputs to the planner, and lines for the report.

Each is imported only when it is on. If one fails, the tick warns and goes by the plain rule.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from crawl_pipeline.contracts.items import Item, Kind
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.settings import Settings
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.errors import ExpectedError


class Marked(NamedTuple):
    planner: Planner
    markers: Sequence[float | None]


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


def are_any_on(settings: Settings) -> bool:
    return settings.page_intervals == "learnt" or settings.worker_watch != "off"


def consult(
    marked: Mapping[Kind, Marked], settings: Settings, store: StateStore, now_ms: int
) -> Aids:
    aids = Aids(marked["pages"].planner.items)
    if settings.page_intervals == "learnt":
        with _never_stopping(aids, "Learning", "within_budget"):
            from crawl_pipeline.learning.intervals import learnt_intervals

            learnt = learnt_intervals(marked["pages"].planner, store, settings, now_ms)
            aids.intervals_ms = learnt.intervals_ms
            aids.warnings += learnt.warnings
            aids.checks |= learnt.checks
    if settings.worker_watch != "off":
        with _never_stopping(aids, "Watching the workers", "workers_keep_up"):
            from crawl_pipeline.watching.watch import Watched, in_words, watch_workers

            watched = {
                kind: Watched(
                    planner,
                    planner.cadences_at(now_ms, aids.intervals_ms if kind == "pages" else None),
                    markers,
                )
                for kind, (planner, markers) in marked.items()
            }
            watch = watch_workers(watched, store, now_ms, settings)
            aids.workers, aids.held = watch.workers, watch.held
            aids.notes += in_words(watch.workers)
            aids.warnings += watch.warnings
            aids.checks["workers_keep_up"] = " ".join(watch.warnings) or None
    return aids


@contextmanager
def _never_stopping(aids: Aids, name: str, check: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Only our own errors are known to hold no secret.
        cause = error if isinstance(error, ExpectedError) else type(error).__name__
        aids.checks[check] = f"{name} failed, so this tick goes by the plain rule: {cause}"
        aids.warnings.append(str(aids.checks[check]))
