"""The Corpus API's part in a tick: it supplies the live articles."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from crawl_pipeline.contracts.items import Item
from crawl_pipeline.features.corpus.cache import current_live_articles, stored_live_articles
from crawl_pipeline.features.corpus.doctor import check_replies
from crawl_pipeline.features.corpus.record import CORPUS_KEY
from crawl_pipeline.features.corpus.settings import CorpusSettings
from crawl_pipeline.features.protocol import DeclaredCheck, DoctorContext, Feature, RunContext
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.support.checks import Check, guarded, skipped
from crawl_pipeline.support.clock import minutes_to_ms
from crawl_pipeline.support.errors import SettingsError

if TYPE_CHECKING:
    from crawl_pipeline.features.corpus.api import CorpusApi


class Corpus(Feature):
    title = "The Corpus API"

    def __init__(self, settings: CorpusSettings) -> None:
        self._settings = settings
        self.supplies_live_articles = CorpusSettings.is_on(settings)
        description = "Fails while the live articles are not the Corpus API's latest."
        self.checks = {"corpus_fresh": DeclaredCheck(("live_articles",), description)}

    @cached_property
    def _api(self) -> "CorpusApi":
        try:
            from crawl_pipeline.features.corpus.api import CorpusApi
        except ImportError:
            raise SettingsError(
                "CORPUS_API_JWK_JSON is set, but the extra `corpus` is not installed. "
                "In the checkout: pip install '.[corpus]'"
            ) from None
        return CorpusApi(self._settings)

    def check_settings(self) -> None:
        # Creating the client validates the key.
        _ = self._api

    def live_articles(self, run: RunContext) -> list[Item]:
        if not run.may_call_services:
            return stored_live_articles(run.store)
        refresh_ms = minutes_to_ms(self._settings.live_article_refresh_minutes)
        found = current_live_articles(
            self._api, run.store, refresh_ms, run.clock(), save=run.may_write
        )
        run.warnings += found.warnings
        run.errors += [str(found.failure)] if found.failure else []
        run.checks["corpus_fresh"] = found.stale
        run.skipped_live_articles = found.skipped
        return found.items

    def forecast_caveat(self, pages: Planner, now_ms: int) -> str:
        return "Live articles are left out: they come from the Corpus API."

    def redis_keys(self) -> Mapping[str, Sequence[str]]:
        return {"redis.rights": [CORPUS_KEY]} if self.supplies_live_articles else {}

    def doctor(self, found: DoctorContext) -> Iterator[Check]:
        if not self.supplies_live_articles:
            return
        if any(name.startswith(("CORPUS_", "ENVIRONMENT")) for name in found.bad_variables):
            yield skipped("corpus.key")
        else:
            yield from guarded("corpus.key", self._check_api())

    def _check_api(self) -> Iterator[Check]:
        yield from check_replies(self._api.read_surfaces(self._api.surfaces))
