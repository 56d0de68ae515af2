"""The settings: bad ones, old names, and names that Pub/Sub would refuse."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from pydantic import TypeAdapter, ValidationError

from crawl_pipeline.contracts.items import KINDS
from crawl_pipeline.diagnostics.doctor.checks import Check, bad_input, ok, warning
from crawl_pipeline.features import monitoring
from crawl_pipeline.settings import Settings, load
from crawl_pipeline.settings.fields import Variables, is_valid_topic
from crawl_pipeline.support.errors import SettingsError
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


class Reading:
    """The settings as far as they can be read. Ask `doubts` before relying on one."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self.variables = variables
        self.faults: list[str] = []
        try:
            self.settings = load(Settings, variables)
        except SettingsError as error:
            self.faults = str(error).splitlines()
            self.settings = self._field_by_field()

    def doubts(self, *prefixes: str) -> bool:
        """Does a fault name a variable that starts so?"""
        return any(word.startswith(prefixes) for word in re.findall(r"\w+", " ".join(self.faults)))

    def accepts(self, group: type[Variables]) -> bool:
        """Is this group sound by itself, though it may not fit the rest?"""
        try:
            load(group, self.variables)
        except SettingsError:
            return False
        return True

    def _field_by_field(self) -> Settings:
        values = {}
        for name, field in Settings.model_fields.items():
            checker = TypeAdapter(field.rebuild_annotation())
            values[name] = checker.validate_python(field.default)
            if text := self.variables.get(str(field.alias)):
                with suppress(ValidationError):
                    values[name] = checker.validate_python(text)
        return Settings.model_construct(**values)


def check_settings(reading: Reading) -> Iterator[Check]:
    for fault in reading.faults:
        yield bad_input("settings", fault)
    if not reading.faults:
        yield ok("settings", "Every value is valid.")
    for old, new in _NEW_NAMES.items():
        if old in reading.variables:
            yield warning("settings.old_name", f"{old} is ignored. Set {new}.")


def check_monitoring(settings: Settings) -> Iterator[Check]:
    for message in monitoring.check_settings(settings):
        yield warning("settings.monitoring", message)


def check_topic_names(settings: Settings) -> Iterator[Check]:
    for kind in KINDS:
        if not is_valid_topic(topic := settings.topic(kind)):
            variable = _TOPIC_VARIABLES[kind]
            source = variable if getattr(settings, variable.lower()) else "ENVIRONMENT"
            # The outbox takes any name, so there it is only a trap for later.
            yield (warning if settings.uses_outbox else bad_input)(
                "settings.topic_name",
                f"Pub/Sub would refuse the topic {quoted(topic)}: a name has 3 to 255 ASCII "
                f'letters, digits or -_.~+%, and does not start with "goog". Change {source}.',
            )
