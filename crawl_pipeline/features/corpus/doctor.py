"""What `doctor` checks: the key, and the items of each surface. Nothing is stored."""

from collections.abc import Iterator, Mapping, Sequence

from crawl_pipeline.features.corpus.feature import Corpus
from crawl_pipeline.features.corpus.items import live_articles_in
from crawl_pipeline.features.corpus.record import CORPUS_KEY
from crawl_pipeline.features.corpus.settings import CorpusSettings
from crawl_pipeline.features.inspection import DoctorInputs, Inspector
from crawl_pipeline.support.checks import Check, failed, guarded, ok, skipped, unchecked, warning
from crawl_pipeline.support.errors import AccessDeniedError, ServiceError
from crawl_pipeline.support.wording import counted, printable


class CorpusDiagnostics(Inspector):
    title = Corpus.title

    def __init__(self, settings: CorpusSettings) -> None:
        self._settings = settings

    def redis_keys(self) -> Mapping[str, Sequence[str]]:
        return {"redis.rights": [CORPUS_KEY]} if self._settings.is_on() else {}

    def doctor(self, found: DoctorInputs) -> Iterator[Check]:
        if not self._settings.is_on():
            return
        if any(name.startswith(("CORPUS_", "ENVIRONMENT")) for name in found.bad_variables):
            yield skipped("corpus.key")
        else:
            yield from guarded("corpus.key", _check_api(self._settings))


def _check_api(settings: CorpusSettings) -> Iterator[Check]:
    api = Corpus(settings).api
    replies = api.read_surfaces(api.surfaces)
    errors = [reply for reply in replies.values() if isinstance(reply, ServiceError)]
    if len(errors) < len(replies):
        yield ok("corpus.key", "The API accepts it.")
    elif all(isinstance(error, AccessDeniedError) for error in errors):
        remedy = "Check CORPUS_API_JWK_JSON, CORPUS_API_ISSUER and CORPUS_API_AUDIENCE."
        yield failed("corpus.key", f"{str(errors[0]).rstrip('.')}. {remedy}")
        return
    else:
        yield unchecked("corpus.key", "it can sign, but no surface could be read.")

    name = "corpus.surface"
    for surface, reply in replies.items():
        if isinstance(reply, ServiceError):
            remedy = "Check CORPUS_API_ENDPOINT, and ask the team that runs the API."
            yield failed(name, f"{printable(surface)}: {str(reply).rstrip('.')}. {remedy}")
            continue
        articles, bad_items = live_articles_in(surface, reply)
        found = f"{printable(surface)} has {counted(len(articles), 'live article')}"
        if bad_items:
            malformed = counted(len(bad_items), "malformed item")
            yield warning(name, f"{found}, and {malformed} for its curators to fix: {bad_items[0]}")
        elif articles:
            yield ok(name, f"{found}.")
        else:
            remedy = "A mistyped surface looks like that: check CORPUS_SCHEDULED_SURFACE_GUIDS."
            yield warning(name, f"{printable(surface)} has no items. {remedy}")
