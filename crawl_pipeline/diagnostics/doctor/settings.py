"""The settings: bad ones, mistyped or old names, and names that Pub/Sub would refuse."""

from collections.abc import Iterator, Sequence

from crawl_pipeline.contracts.items import KINDS
from crawl_pipeline.features import Settings
from crawl_pipeline.settings.fields import Fault, is_valid_topic
from crawl_pipeline.settings.groups import QueueSettings
from crawl_pipeline.support.checks import Check, bad_input, ok, warning
from crawl_pipeline.support.wording import quoted

_TOPIC_VARIABLES = {
    "pages": "CRAWL_ARTICLE_DISCOVERY_TOPIC",
    "live_articles": "CRAWL_ARTICLE_TOPIC",
}


def check_settings(settings: Settings, faults: Sequence[Fault]) -> Iterator[Check]:
    for fault in faults:
        yield bad_input("settings", fault.message)
    if not faults:
        yield ok("settings", "Every value is valid.")
    for message in settings.name_warnings:
        yield warning("settings.old_name", message)


def check_topic_names(settings: QueueSettings) -> Iterator[Check]:
    for kind in KINDS:
        if not is_valid_topic(topic := settings.topic(kind)):
            variable = _TOPIC_VARIABLES[kind]
            source = variable if getattr(settings, variable.lower()) else "ENVIRONMENT"
            # The outbox accepts any name, so this fails only after a move to Pub/Sub.
            check = warning if settings.uses_outbox else bad_input
            yield check(
                "settings.topic_name",
                f"Pub/Sub would refuse the topic {quoted(topic)}: a name has 3 to 255 ASCII "
                f'letters, digits or -_.~+%, and does not start with "goog". Change {source}.',
            )
