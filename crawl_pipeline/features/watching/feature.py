"""Watching's part in a tick: it reports on the workers, and may name items to hold."""

from collections.abc import Mapping

from crawl_pipeline.contracts.items import Item, Kind
from crawl_pipeline.features.protocol import DeclaredCheck, RunContext
from crawl_pipeline.features.watching.settings import WatchingSettings
from crawl_pipeline.features.watching.watch import in_words, watch_workers
from crawl_pipeline.planning.decisions import Decisions


class Watching:
    title = "Watching the workers"

    def __init__(self, settings: WatchingSettings) -> None:
        self._settings = settings
        self._held: set[Item] = set()
        description = "Fails while workers are unseen, stalled, dropping jobs or behind."
        self.checks = {"workers_keep_up": DeclaredCheck(("pages",), description)}

    def watch(self, due: Mapping[Kind, Decisions], run: RunContext) -> None:
        watch = watch_workers(due, run.store, self._settings)
        run.sections["workers"] = watch.workers
        run.notes += in_words(watch.workers)
        run.warnings += watch.warnings
        run.checks["workers_keep_up"] = " ".join(watch.warnings) or None
        self._held = watch.held


class Holding(Watching):
    def items_to_hold(self) -> set[Item]:
        return self._held
