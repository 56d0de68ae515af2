"""What `doctor` checks: the key, and the items of each surface. Nothing is stored."""

from collections.abc import Iterator, Mapping
from typing import Any

from crawl_pipeline.features.corpus.items import live_articles_in
from crawl_pipeline.support.checks import Check, failed, ok, unchecked, warning
from crawl_pipeline.support.errors import AccessDeniedError, ServiceError
from crawl_pipeline.support.wording import counted, printable


def check_replies(replies: Mapping[str, list[Any] | ServiceError]) -> Iterator[Check]:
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
        articles, skipped = live_articles_in(surface, reply)
        found = f"{printable(surface)} has {counted(len(articles), 'live article')}"
        if skipped:
            malformed = counted(len(skipped), "malformed item")
            yield warning(name, f"{found}, and {malformed} for its curators to fix: {skipped[0]}")
        elif articles:
            yield ok(name, f"{found}.")
        else:
            remedy = "A mistyped surface looks like that: check CORPUS_SCHEDULED_SURFACE_GUIDS."
            yield warning(name, f"{printable(surface)} has no items. {remedy}")
