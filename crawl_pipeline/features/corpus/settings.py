"""Where the Corpus API is, and the key for it."""

from typing import Annotated

from pydantic import SecretStr

from crawl_pipeline.settings.fields import Variables, matching
from crawl_pipeline.settings.groups import PlanSettings


class CorpusSettings(Variables):
    plan: PlanSettings
    environment: str | None = None
    corpus_api_jwk_json: SecretStr | None = None
    corpus_api_endpoint: (
        Annotated[str, matching(r"https?://[^\s/@]+(/\S*)?", "an http(s) URL with no password")]
        | None
    ) = None
    corpus_api_issuer: str = "https://getpocket.com"
    corpus_api_audience: str = "https://admin-api.getpocket.com/"
    corpus_scheduled_surface_guids: Annotated[
        str, matching(r"[,\s]*[^,\s\[\]'\"][^\[\]'\"]*", "surfaces with only commas between them")
    ] = "NEW_TAB_EN_US"

    def is_on(self) -> bool:
        return self.corpus_api_jwk_json is not None
