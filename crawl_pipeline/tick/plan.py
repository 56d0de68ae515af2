"""The second step: choose the items that a run looks at, and ask the planner about each."""

from dataclasses import dataclass

from crawl_pipeline.contracts.items import Items, Kind
from crawl_pipeline.planning.decisions import Decisions
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.planning.selection import EVERYTHING, Selection, nothing_matches, select
from crawl_pipeline.sources.corpus.cache import (
    LiveArticles,
    current_live_articles,
    stored_live_articles,
)
from crawl_pipeline.support.clock import minutes_to_ms
from crawl_pipeline.tick.backends import Backends
from crawl_pipeline.tick.load import TickInputs


@dataclass(frozen=True)
class RunOptions:
    selection: Selection = EVERYTHING
    dry_run: bool = False
    force: bool = False
    backfill_cutoff_ms: float | None = None
    reads_corpus_api: bool = True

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


# What a tick would do now, from what is stored alone.
LOOK_ONLY = RunOptions(dry_run=True, reads_corpus_api=False)


@dataclass(frozen=True)
class TickPlan:
    inputs: TickInputs
    options: RunOptions
    live_articles: LiveArticles
    decisions: dict[Kind, Decisions]
    seconds: dict[str, float]


def choose_items(
    inputs: TickInputs, options: RunOptions, backends: Backends
) -> tuple[LiveArticles, Items]:
    live_articles = _live_articles(inputs, options, backends)
    listed: Items = {"pages": inputs.items["pages"], "live_articles": live_articles.items}
    selected = select(listed, options.selection)
    if options.selection.is_filter and not any(selected.values()):
        raise live_articles.failure or nothing_matches(listed, options.selection)
    return live_articles, selected


def decide(
    selected: Items, inputs: TickInputs, options: RunOptions, backends: Backends
) -> dict[Kind, Decisions]:
    decisions = {}
    for kind, items in selected.items():
        keys = [item.key for item in items]
        markers = [None] * len(keys) if options.force else backends.store.read(keys)
        planner = Planner(items, inputs.policy(kind))
        decisions[kind] = planner.decide(markers, backends.clock(), options.resend_before_ms)
    return decisions


def _live_articles(inputs: TickInputs, options: RunOptions, backends: Backends) -> LiveArticles:
    if inputs.corpus is None or not options.selection.includes_live_articles:
        return LiveArticles(inputs.items["live_articles"])
    if not options.reads_corpus_api:
        return LiveArticles(stored_live_articles(backends.store))
    refresh_ms = minutes_to_ms(inputs.settings.live_article_refresh_minutes)
    return current_live_articles(
        inputs.corpus, backends.store, refresh_ms, backends.clock(), save=not options.dry_run
    )
