"""The Corpus API: the key, and the items of each surface. Nothing is stored."""

import re
from collections.abc import Iterator

from crawl_pipeline.diagnostics.doctor.checks import Check, failed, ok, unchecked, warning
from crawl_pipeline.features.corpus.items import live_articles_in
from crawl_pipeline.settings import Settings
from crawl_pipeline.support.errors import ServiceError
from crawl_pipeline.support.wording import counted, printable
from crawl_pipeline.tick.load import corpus_api


def check_corpus(settings: Settings) -> Iterator[Check]:
    if (api := corpus_api(settings)) is None:
        return
    replies = api.read_surfaces()
    errors = [str(reply) for reply in replies.values() if isinstance(reply, ServiceError)]
    if len(errors) < len(replies):
        yield ok("corpus.key", "The API accepts it.")
    elif all(re.search(r"failed: HTTP 40[013]\b", error) for error in errors):
        remedy = "Check CORPUS_API_JWK_JSON, CORPUS_API_ISSUER and CORPUS_API_AUDIENCE."
        yield failed("corpus.key", f"{errors[0].rstrip('.')}. {remedy}")
        return
    else:
        yield unchecked("corpus.key", "it can sign, but no surface could be read.")

    name = "corpus.surface"
    for surface, reply in replies.items():
        if isinstance(reply, ServiceError):
            remedy = "Check CORPUS_API_ENDPOINT, and ask the team that runs the API."
            yield failed(name, f"{printable(surface)}: {str(reply).rstrip('.')}. {remedy}")
            continue
        articles, skipped = live_articles_in({surface: reply})
        found = f"{printable(surface)} has {counted(len(articles), 'live article')}"
        if skipped:
            malformed = counted(len(skipped), "malformed item")
            yield warning(name, f"{found}, and {malformed} for its curators to fix: {skipped[0]}")
        elif articles:
            yield ok(name, f"{found}.")
        else:
            remedy = "A mistyped surface looks like that: check CORPUS_SCHEDULED_SURFACE_GUIDS."
            yield warning(name, f"{printable(surface)} has no items. {remedy}")
