"""What a run was asked to do, and what it decided."""

from dataclasses import dataclass

from crawl_pipeline.contracts.items import Items, Kind
from crawl_pipeline.planning.planner import Plan
from crawl_pipeline.planning.selection import EVERYTHING, Selection
from crawl_pipeline.sources.corpus.cache import LiveArticles
from crawl_pipeline.tick.load import TickInputs


@dataclass(frozen=True)
class RunOptions:
    selection: Selection = EVERYTHING
    dry_run: bool = False
    force: bool = False
    backfill_cutoff_ms: float | None = None
    run_id: str | None = None

    @property
    def is_whole_tick(self) -> bool:
        """Only such a run shows that the scheduler is doing its job."""
        return self.selection == EVERYTHING and not self.dry_run and not self.is_backfill

    @property
    def is_backfill(self) -> bool:
        return self.backfill_cutoff_ms is not None

    @property
    def resend_before_ms(self) -> float | None:
        return float("inf") if self.force else self.backfill_cutoff_ms


@dataclass(frozen=True)
class TickPlan:
    inputs: TickInputs
    request: RunOptions
    marker_store: str
    live_articles: LiveArticles
    selected: Items
    by_kind: dict[Kind, Plan]
    seconds: dict[str, float]

    @property
    def to_send(self) -> Items:
        return {kind: plan.send for kind, plan in self.by_kind.items()}
