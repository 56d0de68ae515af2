"""The settings: bad ones, old names, and names that Pub/Sub would refuse."""

from collections.abc import Iterator, Mapping, Sequence

from crawl_pipeline.contracts.items import KINDS
from crawl_pipeline.settings.fields import is_valid_topic
from crawl_pipeline.settings.groups import QueueSettings
from crawl_pipeline.settings.reader import Fault
from crawl_pipeline.support.checks import Check, bad_input, ok, warning
from crawl_pipeline.support.wording import quoted

_NEW_NAMES = {
    "LIVE_ARTICLE_INTERVAL_MINUTES": "LIVE_ARTICLE_REFRESH_MINUTES",
    "CORPUS_REFRESH_MINUTES": "LIVE_ARTICLE_REFRESH_MINUTES, which also says how often it is read",
    "TICK_INTERVAL_MS": "TICK_MINUTES, in minutes",
    "STALE_TICK_THRESHOLD_MINUTES": "HEALTH_MAX_AGE_MINUTES",
}
_TOPIC_VARIABLES = {
    "pages": "CRAWL_ARTICLE_DISCOVERY_TOPIC",
    "live_articles": "CRAWL_ARTICLE_TOPIC",
}


def check_settings(variables: Mapping[str, str], faults: Sequence[Fault]) -> Iterator[Check]:
    for fault in faults:
        yield bad_input("settings", fault.message)
    if not faults:
        yield ok("settings", "Every value is valid.")
    for old, new in _NEW_NAMES.items():
        if old in variables:
            yield warning("settings.old_name", f"{old} is ignored. Set {new}.")


def check_topic_names(settings: QueueSettings) -> Iterator[Check]:
    for kind in KINDS:
        if not is_valid_topic(topic := settings.topic(kind)):
            variable = _TOPIC_VARIABLES[kind]
            source = variable if getattr(settings, variable.lower()) else "ENVIRONMENT"
            # The outbox accepts any name, so this fails only after a move to Pub/Sub.
            yield (warning if settings.uses_outbox else bad_input)(
                "settings.topic_name",
                f"Pub/Sub would refuse the topic {quoted(topic)}: a name has 3 to 255 ASCII "
                f'letters, digits or -_.~+%, and does not start with "goog". Change {source}.',
            )
