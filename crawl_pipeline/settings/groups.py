"""Every setting, in groups, so that a command checks what it uses."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    SecretStr,
    field_validator,
    model_validator,
)

from crawl_pipeline.contracts.items import KINDS, Kind
from crawl_pipeline.settings.fields import (
    AbsolutePath,
    Interval,
    Positive,
    Topic,
    Variables,
    matching,
)
from crawl_pipeline.settings.learning import LearningSettings
from crawl_pipeline.settings.monitoring import MonitoringSettings
from crawl_pipeline.settings.redis import RedisSettings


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


class PlanSettings(ScheduleSettings, LearningSettings):
    """All that `validate` and `simulate` need: they touch no service."""

    publishers_path: AbsolutePath = Path("publishers.json")
    live_article_refresh_minutes: Interval = 15
    due_tolerance_seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0
    publisher_page_limit: Annotated[int, Field(ge=0)] = 0
    pacing: Literal["off", "even"] = "off"
    cadence_rules_path: AbsolutePath | None = None
    corpus_api_jwk_json: SecretStr | None = None

    @model_validator(mode="after")
    def _tolerance_is_shorter_than_the_intervals(self) -> Self:
        for name in ("page_refresh_minutes", "live_article_refresh_minutes"):
            if self.due_tolerance_seconds >= getattr(self, name) * 60:
                raise ValueError(f"DUE_TOLERANCE_SECONDS must be shorter than {name.upper()}")
        return self

    def refresh_minutes(self, kind: Kind) -> float:
        return self.page_refresh_minutes if kind == "pages" else self.live_article_refresh_minutes


class PubSubSettings(Variables):
    """All that a worker needs."""

    project_id: Annotated[str, matching(r"[\w.:-]+", "a Google Cloud project's id")] | None = None
    pubsub_emulator_host: (
        Annotated[str, matching(r"[\w.:\[\]-]+:\d+", "a host and port, such as localhost:8085")]
        | None
    ) = None
    google_application_credentials: AbsolutePath | None = None

    @property
    def project(self) -> str | None:
        return self.project_id or ("local" if self.pubsub_emulator_host else None)


class QueueSettings(PubSubSettings, ScheduleSettings):
    """Where jobs go."""

    crawl_pipeline_home: AbsolutePath = Path(".crawl-pipeline")
    job_sink: Literal["pubsub", "outbox"] | None = None
    crawl_article_discovery_topic: Topic | None = None
    crawl_article_topic: Topic | None = None

    @model_validator(mode="after")
    def _queues_are_usable(self) -> Self:
        if self.job_sink == "pubsub" and not self.project:
            raise ValueError("JOB_SINK=pubsub needs PROJECT_ID or PUBSUB_EMULATOR_HOST")
        if len({self.topic(kind) for kind in KINDS}) == 1:
            raise ValueError("CRAWL_ARTICLE_DISCOVERY_TOPIC and CRAWL_ARTICLE_TOPIC must differ")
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


class Settings(PlanSettings, HistorySettings, RedisSettings, MonitoringSettings):
    """Everything. Half a configuration is refused."""

    worker_window_percent: Annotated[Positive, Field(le=100)] = 100
    legacy_job_fields: bool = False
    worker_watch: Literal["off", "report", "hold"] = "off"
    corpus_api_endpoint: (
        Annotated[str, matching(r"https?://[^\s/@]+(/\S*)?", "an http(s) URL with no password")]
        | None
    ) = None
    corpus_api_issuer: str = "https://getpocket.com"
    corpus_api_audience: str = "https://admin-api.getpocket.com/"
    corpus_scheduled_surface_guids: Annotated[
        str, matching(r"(?s).*[^,\s].*", "surfaces with commas between them")
    ] = "NEW_TAB_EN_US"

    @model_validator(mode="after")
    def _back_ends_are_whole(self) -> Self:
        address = self.redis_address
        if address and not self.project and self.job_sink != "outbox":
            raise ValueError(
                "Redis is set (REDIS_URL or REDIS_HOST) but Pub/Sub is not, so no worker would get "
                "what is marked. Set PROJECT_ID or PUBSUB_EMULATOR_HOST, or JOB_SINK=outbox."
            )
        if not address and not self.uses_outbox and not self.pubsub_emulator_host:
            raise ValueError(
                "PROJECT_ID is set but Redis is not, so every new container would send the whole "
                "list again. Set REDIS_URL or REDIS_HOST."
            )
        if self.discoveries_subscription and not self.project:
            raise ValueError("DISCOVERIES_SUBSCRIPTION needs PROJECT_ID or PUBSUB_EMULATOR_HOST")
        if not address and self.uses_outbox and self.environment not in (None, "local", "dev"):
            raise ValueError(
                f"ENVIRONMENT={self.environment} cannot run in local mode, where no worker gets "
                "the jobs. Set REDIS_URL and PROJECT_ID."
            )
        return self

    def worker_window_minutes(self, kind: Kind) -> float:
        """A share of the shortest interval that any item can have: rules only ever slow pages."""
        minutes = self.refresh_minutes(kind)
        if kind == "pages" and self.page_intervals == "learnt":
            minutes = min(minutes, self.floor_minutes)
        return float(f"{minutes * self.worker_window_percent / 100:.15g}")
