"""Watching's part in a tick: it reports on the workers, and names the items to hold."""

from collections.abc import Iterator, Mapping
from typing import Any

from crawl_pipeline.contracts.items import Item, Kind
from crawl_pipeline.features.protocol import DeclaredCheck, DoctorContext, Feature, RunContext
from crawl_pipeline.features.watching.activity import last_fetched
from crawl_pipeline.features.watching.doctor import check_workers
from crawl_pipeline.features.watching.settings import WatchingSettings
from crawl_pipeline.features.watching.watch import in_words, watch_workers
from crawl_pipeline.planning.decisions import Decisions
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.support.checks import Check, guarded
from crawl_pipeline.support.errors import ServiceError


class Watching(Feature):
    title = "Watching the workers"
    reads_decisions = True

    def __init__(self, settings: WatchingSettings) -> None:
        self._settings = settings
        self.holds_items = settings.worker_watch == "hold"
        description = "Fails while workers are unseen, stalled, dropping jobs or behind."
        self.checks = {"workers_keep_up": DeclaredCheck(("pages",), description)}

    def items_to_hold(self, due: Mapping[Kind, Decisions], run: RunContext) -> set[Item]:
        watch = watch_workers(due, run.store, self._settings)
        run.sections["workers"] = watch.workers
        run.notes += in_words(watch.workers)
        run.warnings += watch.warnings
        run.checks["workers_keep_up"] = " ".join(watch.warnings) or None
        return watch.held

    def explain(self, entry: dict[str, Any], item: Item, pages: Planner, run: RunContext) -> None:
        if not WatchingSettings.is_on(self._settings):
            return
        kind: Kind = "pages" if item.corpus_item is None else "live_articles"
        try:
            entry["last_fetched"] = last_fetched(run.store, kind, item, run.clock())
        except ServiceError as error:
            entry["why"] += f" The workers' keys cannot be read: {error}"

    def explain_fields(self, entry: Mapping[str, Any], ascii_only: bool) -> dict[str, str]:
        if "last_fetched" not in entry:
            return {}
        return {"Last fetched": entry["last_fetched"] or "no record"}

    def doctor(self, found: DoctorContext) -> Iterator[Check]:
        yield from guarded("workers", check_workers(found, self._settings))
