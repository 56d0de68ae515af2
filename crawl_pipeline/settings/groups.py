"""The core's settings, in groups, so that a command checks only what it uses."""

from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from crawl_pipeline.contracts.items import KINDS, Kind
from crawl_pipeline.settings.fields import (
    AbsolutePath,
    Cap,
    ConflictError,
    Interval,
    Positive,
    Topic,
    Variables,
    matching,
)
from crawl_pipeline.settings.redis import RedisSettings

# `build_definitions` sets this when it is given its own queues. No real variable has such a name.
OWN_QUEUES = "resources['queues']"


class ScheduleSettings(Variables):
    environment: Annotated[str, matching(r"[A-Za-z][\w.-]*", "one word, such as prod")] | None = (
        None
    )
    tick_minutes: int = 1
    health_max_age_minutes: Annotated[Positive, Field(le=1_000_000)] | None = None

    @field_validator("tick_minutes")
    @classmethod
    def _divides_the_hour(cls, minutes: int) -> int:
        if minutes < 1 or 60 % minutes:
            raise ValueError("must be a divisor of 60, such as 1, 2, 5 or 15")
        return minutes

    @property
    def max_tick_age_minutes(self) -> float:
        return self.health_max_age_minutes or max(10, 3 * self.tick_minutes)


class CapSettings(Variables):
    max_jobs_per_day: Cap | None = None
    max_jobs_per_month: Cap | None = None

    @property
    def has_cap(self) -> bool:
        return bool(self.max_jobs_per_day or self.max_jobs_per_month)


class PlanSettings(ScheduleSettings, CapSettings):
    """What decides which items are due."""

    publishers_path: AbsolutePath = Path("publishers.json")
    page_refresh_minutes: Interval = 20
    live_article_refresh_minutes: Interval = 15
    due_tolerance_seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0
    publisher_page_limit: Annotated[int, Field(ge=0)] = 0
    pacing: Literal["off", "even"] = "off"
    cadence_rules_path: AbsolutePath | None = None

    @model_validator(mode="after")
    def _tolerance_is_shorter_than_the_intervals(self) -> Self:
        for name in ("page_refresh_minutes", "live_article_refresh_minutes"):
            if self.due_tolerance_seconds >= getattr(self, name) * 60:
                raise ConflictError(
                    f"DUE_TOLERANCE_SECONDS must be shorter than {name.upper()}",
                    "DUE_TOLERANCE_SECONDS",
                )
        return self

    def refresh_minutes(self, kind: Kind) -> float:
        return self.page_refresh_minutes if kind == "pages" else self.live_article_refresh_minutes


class PriceSettings(Variables):
    price_per_1000: Annotated[float, Field(ge=0, le=1e9, allow_inf_nan=False)] | None = None


class EmulatorSettings(Variables):
    pubsub_emulator_host: (
        Annotated[str, matching(r"[\w.:\[\]-]+:\d+", "a host and port, such as localhost:8085")]
        | None
    ) = None


class PubSubSettings(EmulatorSettings):
    """All that a worker needs."""

    project_id: Annotated[str, matching(r"[\w.:-]+", "a Google Cloud project's id")] | None = None
    google_application_credentials: AbsolutePath | None = None

    @property
    def project(self) -> str | None:
        return self.project_id or ("local" if self.pubsub_emulator_host else None)


class SinkSettings(EmulatorSettings):
    """Whether jobs go to Pub/Sub or to the outbox."""

    crawl_pipeline_home: AbsolutePath = Path(".crawl-pipeline")
    job_sink: Literal["pubsub", "outbox"] | None = None


class StoreSettings(SinkSettings, RedisSettings):
    """Where markers are stored. That depends on the sink too, as each sink has its own markers."""


class QueueSettings(SinkSettings, PubSubSettings, ScheduleSettings):
    """Where jobs go."""

    crawl_article_discovery_topic: Topic | None = None
    crawl_article_topic: Topic | None = None

    @model_validator(mode="after")
    def _queues_are_usable(self) -> Self:
        if self.job_sink == "pubsub" and not self.project:
            raise ConflictError(
                "JOB_SINK=pubsub needs PROJECT_ID or PUBSUB_EMULATOR_HOST", "JOB_SINK"
            )
        if len({self.topic(kind) for kind in KINDS}) == 1:
            raise ConflictError(
                "CRAWL_ARTICLE_DISCOVERY_TOPIC and CRAWL_ARTICLE_TOPIC must differ",
                "CRAWL_ARTICLE_TOPIC",
            )
        return self

    @property
    def uses_outbox(self) -> bool:
        return self.job_sink == "outbox" or not self.project

    @property
    def outbox_folder(self) -> Path:
        return self.crawl_pipeline_home / "outbox"

    def topic(self, kind: Kind) -> str:
        """Return the whole path for Pub/Sub, or the bare name for the outbox."""
        prefix = f"{self.environment}-" if self.environment else ""
        if kind == "pages":
            name = self.crawl_article_discovery_topic or f"{prefix}crawl-article-discovery"
        else:
            name = self.crawl_article_topic or f"{prefix}crawl-article"
        if self.uses_outbox:
            return name.rpartition("/")[2]
        return name if "/" in name else f"projects/{self.project}/topics/{name}"


class HistorySettings(QueueSettings):
    """What `prune_history` keeps."""

    dagster_home: AbsolutePath | None = None
    history_keep_hours: Annotated[Positive, Field(le=1_000_000)] = 48
    history_keep_failed_hours: Annotated[Positive, Field(le=1_000_000)] = 14 * 24
    outbox_max_mb: Positive = 50


class CoreSettings(PlanSettings, HistorySettings, StoreSettings, PriceSettings):
    """All settings except those of the optional features."""

    worker_window_percent: Annotated[Positive, Field(le=100)] = 100
    legacy_job_fields: bool = False
    has_own_queues: bool = Field(False, validation_alias=OWN_QUEUES)
    sends_jobs: ClassVar[bool] = True

    @model_validator(mode="after")
    def _store_and_queue_fit_together(self) -> Self:
        address = self.redis_address
        has_queues = self.project or self.job_sink == "outbox" or self.has_own_queues
        if address and self.sends_jobs and not has_queues:
            raise ConflictError(
                "Redis is set (REDIS_URL or REDIS_HOST) but Pub/Sub is not, so no worker would get "
                "what is marked. Set PROJECT_ID or PUBSUB_EMULATOR_HOST, or JOB_SINK=outbox.",
                "PROJECT_ID",
            )
        if not address and self.uses_pubsub and not self.pubsub_emulator_host:
            raise ConflictError(
                "PROJECT_ID is set but Redis is not, so every new container would send the whole "
                "list again. Set REDIS_URL or REDIS_HOST.",
                "PROJECT_ID",
            )
        if not address and not self.uses_pubsub and self.environment not in (None, "local", "dev"):
            raise ConflictError(
                f"ENVIRONMENT={self.environment} cannot run in local mode, where no worker gets "
                "the jobs. Set REDIS_URL and PROJECT_ID.",
                "PROJECT_ID",
            )
        return self

    @property
    def uses_pubsub(self) -> bool:
        return not self.uses_outbox and not self.has_own_queues
