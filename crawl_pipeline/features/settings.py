"""The settings of the core and of every feature, put together."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import ModelWrapValidatorHandler, model_validator

from crawl_pipeline.features.corpus.settings import CorpusSettings
from crawl_pipeline.features.learning.settings import LearningSettings
from crawl_pipeline.features.monitoring.settings import MonitoringSettings
from crawl_pipeline.features.watching.settings import WatchingSettings
from crawl_pipeline.settings import load, read_variables
from crawl_pipeline.settings.fields import Variables
from crawl_pipeline.settings.groups import (
    HistorySettings,
    PlanSettings,
    QueueSettings,
    SpendSettings,
)
from crawl_pipeline.settings.names import name_warnings
from crawl_pipeline.settings.store import StoreSettings
from crawl_pipeline.support.errors import SettingsError

NO_QUEUE = (
    "Redis is set (REDIS_URL or REDIS_HOST) but Pub/Sub is not, so no worker would get what is "
    "marked. Set PROJECT_ID or PUBSUB_EMULATOR_HOST, or JOB_SINK=outbox."
)
# All that a forecast depends on.
FORECAST_NAMES = LearningSettings.names() | SpendSettings.names() | {"CORPUS_API_JWK_JSON"}


class Settings(Variables):
    plan: PlanSettings
    spend: SpendSettings
    store: StoreSettings
    queue: QueueSettings
    history: HistorySettings
    corpus: CorpusSettings
    learning: LearningSettings
    watching: WatchingSettings
    monitoring: MonitoringSettings

    _given_names: tuple[str, ...] = ()

    @model_validator(mode="wrap")
    @classmethod
    def _keep_given_names(
        cls, values: dict[str, Any], validate: ModelWrapValidatorHandler[Self]
    ) -> Self:
        settings = validate(values)
        settings._given_names = tuple(values)
        return settings

    @property
    def names_a_queue(self) -> bool:
        """False if Redis is set and Pub/Sub is not, as in a set with its own queues."""
        is_local = not self.store.redis_address and not self.queue.job_sink
        return bool(is_local or self.queue.pubsub.project or self.queue.job_sink == "outbox")

    @property
    def warnings(self) -> list[str]:
        """Settings that are valid, but will not do what was probably meant."""
        return self.name_warnings + self.learning.warnings

    @property
    def name_warnings(self) -> list[str]:
        return name_warnings(self._given_names, self.names())

    def check_services(self, *, needs_pubsub: bool, has_own_queues: bool = False) -> None:
        """Raise a SettingsError for half a configuration, such as real Pub/Sub with no Redis.

        A command that sends nothing may leave Pub/Sub out.
        """
        queue, has_redis = self.queue, bool(self.store.redis_address)
        uses_pubsub = not queue.uses_outbox and not has_own_queues
        if needs_pubsub and not self.names_a_queue:
            queue.check_sink()
            raise SettingsError(NO_QUEUE)
        if uses_pubsub and not has_redis and not queue.pubsub.pubsub_emulator_host:
            raise SettingsError(
                "PROJECT_ID is set but Redis is not, so every new container would send the whole "
                "list again. Set REDIS_URL or REDIS_HOST."
            )
        if not uses_pubsub and not has_redis and queue.environment not in (None, "local", "dev"):
            raise SettingsError(
                f"ENVIRONMENT={queue.environment} cannot run in local mode, where no worker gets "
                "the jobs. Set REDIS_URL and PROJECT_ID."
            )
        if self.learning.discoveries_subscription and not queue.pubsub.project:
            raise SettingsError("DISCOVERIES_SUBSCRIPTION needs PROJECT_ID or PUBSUB_EMULATOR_HOST")


def forecast_settings(changes: Mapping[str, str] = {}) -> Settings:
    """`simulate`, `diff` and `import` touch no service, so the services' settings are left out."""
    unused = Settings.names() - FORECAST_NAMES
    variables = {name: value for name, value in read_variables().items() if name not in unused}
    return load(Settings, {**variables, **changes})
