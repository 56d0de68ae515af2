"""The Corpus API's part in a tick: it supplies the live articles."""

from functools import cached_property
from typing import TYPE_CHECKING

from crawl_pipeline.features.corpus.cache import current_live_articles, stored_live_articles
from crawl_pipeline.features.corpus.settings import CorpusSettings
from crawl_pipeline.features.protocol import DeclaredCheck, RunAccess
from crawl_pipeline.planning.items import Item
from crawl_pipeline.support.clock import minutes_to_ms
from crawl_pipeline.support.errors import SettingsError

if TYPE_CHECKING:
    from crawl_pipeline.features.corpus.api import CorpusApi


class Corpus:
    title = "The Corpus API"

    def __init__(self, settings: CorpusSettings) -> None:
        self._settings = settings
        description = "Fails while the live articles are not the Corpus API's latest."
        self.checks = {"corpus_fresh": DeclaredCheck(("live_articles",), description)}

    @cached_property
    def api(self) -> "CorpusApi":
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
        _ = self.api

    def live_articles(self, run: RunAccess) -> list[Item]:
        if not run.may_call_services:
            return stored_live_articles(run.store)
        refresh_ms = minutes_to_ms(self._settings.plan.live_article_refresh_minutes)
        return current_live_articles(self.api, run, refresh_ms)
