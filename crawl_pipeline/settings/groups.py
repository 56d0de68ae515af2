"""The core's settings, in groups, so that a command checks only what it uses."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from crawl_pipeline.contracts.items import KINDS, Kind
from crawl_pipeline.settings.fields import (
    DEFAULT_HOME,
    DEFAULT_LIST,
    AbsolutePath,
    Cap,
    ConflictError,
    EmulatorHost,
    Interval,
    JobSink,
    Positive,
    Topic,
    Variables,
    matching,
)
from crawl_pipeline.support.errors import SettingsError

# Queue waits vary, so a window as long as the interval drops punctual jobs. A live article's is
# the longer one, because once it ends, any page that links the article pays for another fetch.
_WINDOW_PERCENT: dict[Kind, float] = {"pages": 50, "live_articles": 80}

_Environment = Annotated[str, matching(r"[A-Za-z][\w.-]*", "one word, such as prod")]


class PlanSettings(Variables):
    """What is due and when, and what its job says."""

    publishers_path: AbsolutePath = DEFAULT_LIST
    cadence_rules_path: AbsolutePath | None = None
    publisher_page_limit: Annotated[int, Field(ge=0)] = 0
    page_refresh_minutes: Interval = 20
    live_article_refresh_minutes: Interval = 15
    tick_minutes: int = 1
    due_tolerance_seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    pacing: Literal["off", "even"] = "off"
    health_max_age_minutes: Annotated[Positive, Field(le=1_000_000)] | None = None
    worker_window_percent: Annotated[Positive, Field(le=100)] | None = None
    legacy_job_fields: bool = False

    @field_validator("tick_minutes")
    @classmethod
    def _divides_the_hour(cls, minutes: int) -> int:
        if minutes < 1 or 60 % minutes:
            raise ValueError("must be a divisor of 60, such as 1, 2, 5 or 15")
        return minutes

    @model_validator(mode="after")
    def _tolerance_is_shorter_than_the_intervals(self) -> Self:
        for name in ("page_refresh_minutes", "live_article_refresh_minutes"):
            if (self.due_tolerance_seconds or 0) >= getattr(self, name) * 60:
                raise ConflictError(
                    f"DUE_TOLERANCE_SECONDS must be shorter than {name.upper()}",
                    "DUE_TOLERANCE_SECONDS",
                )
        return self

    @property
    def max_tick_age_minutes(self) -> float:
        return self.health_max_age_minutes or max(10, 3 * self.tick_minutes)

    def refresh_minutes(self, kind: Kind) -> float:
        return self.page_refresh_minutes if kind == "pages" else self.live_article_refresh_minutes

    def window_percent(self, kind: Kind) -> float:
        return self.worker_window_percent or _WINDOW_PERCENT[kind]


class SpendSettings(Variables):
    max_jobs_per_day: Cap | None = None
    max_jobs_per_month: Cap | None = None
    billing_day: Annotated[int, Field(ge=1, le=31)] = 1
    price_per_1000: Annotated[float, Field(ge=0, le=1e9, allow_inf_nan=False)] | None = None

    @property
    def has_cap(self) -> bool:
        return bool(self.max_jobs_per_day or self.max_jobs_per_month)


class PubSubSettings(Variables):
    """All that a worker needs."""

    project_id: Annotated[str, matching(r"[\w.:-]+", "a Google Cloud project's id")] | None = None
    pubsub_emulator_host: EmulatorHost | None = None
    google_application_credentials: AbsolutePath | None = None

    @property
    def project(self) -> str | None:
        return self.project_id or ("local" if self.pubsub_emulator_host else None)


class QueueSettings(Variables):
    """Where jobs go."""

    pubsub: PubSubSettings
    environment: _Environment | None = None
    job_sink: JobSink | None = None
    crawl_pipeline_home: AbsolutePath = DEFAULT_HOME
    crawl_article_discovery_topic: Topic | None = None
    crawl_article_topic: Topic | None = None

    @model_validator(mode="after")
    def _topics_differ(self) -> Self:
        if len({self.topic(kind) for kind in KINDS}) == 1:
            names = "CRAWL_ARTICLE_DISCOVERY_TOPIC", "CRAWL_ARTICLE_TOPIC"
            raise ConflictError(f"{' and '.join(names)} must differ", *names)
        return self

    def check_sink(self) -> None:
        """Only a user of Pub/Sub calls this. A set with its own queues needs no project."""
        if self.job_sink == "pubsub" and not self.pubsub.project:
            raise SettingsError("JOB_SINK=pubsub needs PROJECT_ID or PUBSUB_EMULATOR_HOST")

    @property
    def uses_outbox(self) -> bool:
        return self.job_sink == "outbox" or not self.pubsub.project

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
        return name if "/" in name else f"projects/{self.pubsub.project}/topics/{name}"


class HistorySettings(Variables):
    """Where the run history is, and what `prune_history` keeps."""

    crawl_pipeline_home: AbsolutePath = DEFAULT_HOME
    dagster_home: AbsolutePath | None = None
    history_keep_hours: Annotated[Positive, Field(le=1_000_000)] = 48
    history_keep_failed_hours: Annotated[Positive, Field(le=1_000_000)] = 14 * 24
    outbox_max_mb: Positive = 50
