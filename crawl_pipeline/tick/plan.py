"""The second step: choose the items that a run looks at, and ask the planner about each."""

from collections.abc import Sequence
from dataclasses import dataclass

from crawl_pipeline.contracts.items import Items, Kind
from crawl_pipeline.features.corpus.cache import (
    LiveArticles,
    current_live_articles,
    stored_live_articles,
)
from crawl_pipeline.planning.decisions import Decisions
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.planning.selection import EVERYTHING, Selection, select, unmatched
from crawl_pipeline.state.heartbeat import Heartbeat, ListSizes, sizes_of_last_hour
from crawl_pipeline.support.clock import minutes_to_ms
from crawl_pipeline.tick.aids import Aids
from crawl_pipeline.tick.backends import Backends
from crawl_pipeline.tick.load import TickInputs

_Marked = dict[Kind, tuple[Planner, Sequence[float | None]]]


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
    def is_by_hand(self) -> bool:
        return self.force or self.is_backfill or self.selection != EVERYTHING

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
    aids: Aids
    last_tick: Heartbeat | None
    seconds: dict[str, float]

    @property
    def planned_at_ms(self) -> int:
        return self.decisions["pages"].now_ms

    @property
    def list_sizes(self) -> ListSizes:
        pages = len(self.inputs.loaded.items["pages"])
        return sizes_of_last_hour(self.last_tick, pages, self.planned_at_ms)


def choose_items(
    inputs: TickInputs, options: RunOptions, backends: Backends
) -> tuple[LiveArticles, Items, Items]:
    """Return the live articles, all the items, and those that the filters leave."""
    live_articles = _live_articles(inputs, options, backends)
    listed: Items = {"pages": inputs.items["pages"], "live_articles": live_articles.items}
    selected = select(listed, options.selection)
    if error := unmatched(listed, options.selection):
        raise live_articles.failure or error
    return live_articles, listed, selected


def decide(
    listed: Items,
    selected: Items,
    last_tick: Heartbeat | None,
    inputs: TickInputs,
    options: RunOptions,
    backends: Backends,
) -> tuple[dict[Kind, Decisions], Aids]:
    settings, store, aids = inputs.settings, backends.store, Aids()

    def read(items: Items) -> _Marked:
        return {
            kind: (
                Planner(of, inputs.policy(kind)),
                [None] * len(of) if options.force else store.read([item.key for item in of]),
            )
            for kind, of in items.items()
        }

    def ask(marked: _Marked) -> dict[Kind, Decisions]:
        return {
            kind: planner.decide(
                markers,
                now_ms,
                options.resend_before_ms,
                since_last_tick_ms=now_ms - last_tick.planned_at_ms if last_tick else None,
                intervals_ms=aids.intervals_of(planner.items) if kind == "pages" else None,
                held=aids.held,
            )
            for kind, (planner, markers) in marked.items()
        }

    marked, now_ms = read(selected), backends.clock()
    learns, watches = settings.page_intervals == "learnt", settings.worker_watch != "off"
    # What is sent regardless of its interval needs no aid.
    if options.resend_before_ms is not None or not (learns or watches):
        return ask(marked), aids

    # A budget and a queue are shared by the whole list, whatever the filters.
    whole = marked if selected == listed else read(listed)
    if learns:
        aids.learn(whole["pages"][0], store, settings, now_ms)
    decisions = ask(whole)
    if watches:
        aids.watch(decisions, store, settings)
    return ask(marked) if aids.held or whole is not marked else decisions, aids


def _live_articles(inputs: TickInputs, options: RunOptions, backends: Backends) -> LiveArticles:
    if inputs.corpus is None or not options.selection.includes_live_articles:
        return LiveArticles(inputs.items["live_articles"])
    if not options.reads_corpus_api:
        return LiveArticles(stored_live_articles(backends.store))
    refresh_ms = minutes_to_ms(inputs.settings.live_article_refresh_minutes)
    return current_live_articles(
        inputs.corpus, backends.store, refresh_ms, backends.clock(), save=not options.dry_run
    )
