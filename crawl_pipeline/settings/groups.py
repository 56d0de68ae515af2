"""The one reader of the environment and of `.env`. Each field is the variable in lower case."""

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar
from urllib.parse import urlsplit

import dotenv
from dotenv.parser import parse_stream
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)

from crawl_pipeline.contracts.items import KINDS, Kind
from crawl_pipeline.contracts.keys import MARKER_LIFETIME_DAYS
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.text_file import UnreadableFileError, decode, read_bytes
from crawl_pipeline.support.wording import quoted

_MAX_ENV_FILE_BYTES = 1_000_000
_TOPIC = re.compile(r"(projects/[^/\s]+/topics/)?[A-Za-z][A-Za-z0-9_.~+%-]{2,254}")


def _within_marker_lifetime(minutes: float) -> float:
    if minutes > MARKER_LIFETIME_DAYS * 24 * 60:
        raise ValueError(f"must not be longer than the {MARKER_LIFETIME_DAYS} days a marker lasts")
    return minutes


def _matching(pattern: str | re.Pattern[str], expected: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"must be {expected}")
        return value

    return AfterValidator(check)


Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Interval = Annotated[Positive, AfterValidator(_within_marker_lifetime)]
Port = Annotated[int, Field(ge=1, le=65_535)]
AbsolutePath = Annotated[Path, AfterValidator(lambda p: Path(os.path.expanduser(p)).absolute())]  # noqa: PTH111
Host = Annotated[str, _matching(r"[\w.-]+|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*", "a bare host")]
Topic = Annotated[str, _matching(_TOPIC, "a topic's name, or projects/PROJECT/topics/NAME")]


class _Variables(BaseModel):
    model_config = ConfigDict(
        alias_generator=str.upper, frozen=True, validate_default=True, defer_build=True
    )


class ScheduleSettings(_Variables):
    environment: Annotated[str, _matching(r"[A-Za-z][\w.-]*", "one word, such as prod")] | None = (
        None
    )
    tick_minutes: int = 1

    @field_validator("tick_minutes")
    @classmethod
    def _divides_the_hour(cls, minutes: int) -> int:
        if minutes < 1 or 60 % minutes:
            raise ValueError("must be a divisor of 60, such as 1, 2, 5 or 15")
        return minutes


class PlanSettings(ScheduleSettings):
    """All that `validate` and `simulate` need: they touch no service."""

    publishers_path: AbsolutePath = Path("publishers.json")
    page_refresh_minutes: Interval = 20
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


class PubSubSettings(_Variables):
    """All that a worker needs."""

    project_id: Annotated[str, _matching(r"[\w.:-]+", "a Google Cloud project's id")] | None = None
    pubsub_emulator_host: (
        Annotated[str, _matching(r"[\w.:\[\]-]+:\d+", "a host and port, such as localhost:8085")]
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


class SentrySettings(_Variables):
    """Apart from the rest, so that a bad setting can itself be reported."""

    sentry_dsn: SecretStr | None = None
    sentry_environment: str | None = Field(None, alias="ENVIRONMENT")


class HistorySettings(QueueSettings):
    """What `prune_history` keeps."""

    dagster_home: AbsolutePath | None = None
    history_keep_hours: Annotated[Positive, Field(le=1_000_000)] = 48
    history_keep_failed_hours: Annotated[Positive, Field(le=1_000_000)] = 14 * 24
    outbox_max_mb: Positive = 50


class Settings(PlanSettings, HistorySettings, SentrySettings):
    """Everything. Half a configuration is refused."""

    redis_url: SecretStr | None = None
    redis_host: Host | None = None
    redis_port: Port | None = None
    redis_cluster: bool = False
    health_max_age_minutes: Annotated[Positive, Field(le=1_000_000)] | None = None
    statsd_host: Host | None = None
    statsd_port: Port = 8125
    corpus_api_endpoint: (
        Annotated[str, _matching(r"https?://[^\s/@]+(/\S*)?", "an http(s) URL with no password")]
        | None
    ) = None
    corpus_api_issuer: str = "https://getpocket.com"
    corpus_api_audience: str = "https://admin-api.getpocket.com/"
    corpus_scheduled_surface_guids: Annotated[
        str, _matching(r"(?s).*[^,\s].*", "surfaces with commas between them")
    ] = "NEW_TAB_EN_US"

    @model_validator(mode="before")
    @classmethod
    def _url_overrides_port(cls, values: dict[str, str]) -> dict[str, str]:
        # Kubernetes sets REDIS_PORT=tcp://... wherever a service is named redis.
        has_url = "REDIS_URL" in values
        return {k: v for k, v in values.items() if not (has_url and k == "REDIS_PORT")}

    @field_validator("redis_url")
    @classmethod
    def _is_a_redis_url(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not _is_redis_url(url.get_secret_value()):
            raise ValueError(
                "must look like redis://[:password@]host[:port][/database], or rediss:// for TLS, "
                "with any / ? # or @ in the password percent-encoded"
            )
        return url

    @model_validator(mode="after")
    def _back_ends_are_whole(self) -> Self:
        address = self.redis_address
        if self.redis_url and self.redis_host:
            raise ValueError("set REDIS_URL or REDIS_HOST, not both")
        if not address and (self.redis_port or self.redis_cluster):
            raise ValueError("REDIS_PORT and REDIS_CLUSTER need REDIS_HOST or REDIS_URL")
        if address and self.redis_cluster and urlsplit(address).path.strip("/0"):
            raise ValueError("REDIS_URL names a database, but with REDIS_CLUSTER there is only 0")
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
        if not address and self.uses_outbox and self.environment not in (None, "local", "dev"):
            raise ValueError(
                f"ENVIRONMENT={self.environment} cannot run in local mode, where no worker gets "
                "the jobs. Set REDIS_URL and PROJECT_ID."
            )
        return self

    @property
    def redis_address(self) -> str | None:
        """The URL of Redis. It may hold a password: never show it."""
        if self.redis_host:
            host = f"[{self.redis_host}]" if ":" in self.redis_host else self.redis_host
            return f"redis://{host}:{self.redis_port or 6379}"
        return self.redis_url.get_secret_value() if self.redis_url else None


def _is_redis_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_address = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return (
        url.startswith(("redis://", "rediss://"))
        and has_address
        and re.fullmatch(r"/?\d*", parts.path) is not None
        and "@" not in parts.query
        and not parts.fragment
    )


Model = TypeVar("Model", bound=_Variables)

# A value is not echoed if it is, or may by mistake be, a secret.
_NEVER_ECHOED = {"REDIS_URL", "REDIS_HOST", "CORPUS_API_ENDPOINT"}


def read_variables(*, env_file: bool = True) -> dict[str, str]:
    """Return the environment over `.env`. An empty value means unset."""
    path = Path(".env").absolute()
    from_file = _read_env_file(path) if env_file and path.exists() and not path.is_dir() else {}
    return _without_blanks(from_file) | _without_blanks(os.environ)


def _read_env_file(path: Path) -> Mapping[str, object]:
    try:
        text = re.sub(r"\r\n?", "\n", decode(read_bytes(path, _MAX_ENV_FILE_BYTES)))
    except UnreadableFileError as error:
        raise SettingsError(f"{path}: {error}") from None
    # dotenv skips what it cannot parse, and a dropped limit would send the whole list.
    for binding in parse_stream(io.StringIO(text)):
        if binding.error:
            statement, line = binding.original
            blank, name = re.findall(r"^(\s*)(?:export )?([A-Z_]*)", statement)[0]
            known = f" ({name})" if name.lower() in Settings.model_fields else ""
            line += blank.count("\n")
            raise SettingsError(
                f"{path}: line {line}{known} must be NAME=value, with quotes closed"
            )
    return dotenv.dotenv_values(stream=io.StringIO(text))


def load(model: type[Model], variables: Mapping[str, object] | None = None) -> Model:
    """Check `variables`, or else the environment, and name each bad one in a SettingsError."""
    values = read_variables() if variables is None else _without_blanks(variables)
    try:
        return model.model_validate(values)
    except ValidationError as error:
        faults = error.errors(include_input=False)
    # Raised out here, with no link to pydantic's error, which holds every value.
    lines = []
    for fault in faults:
        text = fault["msg"].removeprefix("Value error, ").replace("Input should", "must")
        if fault["loc"]:
            name = str(fault["loc"][0])
            shown = "" if name in _NEVER_ECHOED else f"={quoted(values.get(name, ''))}"
            text = f"{name}{shown}: {text.partition(', unable to')[0]}"
        lines.append(text)
    raise SettingsError("\n".join(lines))


def as_environment(settings: Settings) -> dict[str, str]:
    """Return the environment in which a child process, in any folder, gets these settings."""
    paths = {name.upper(): str(value) for name, value in settings if isinstance(value, Path)}
    shell = _without_blanks(os.environ)
    from_file = {name: value for name, value in read_variables().items() if name not in shell}
    return {**os.environ, **from_file, **paths}


def _without_blanks(variables: Mapping[str, object]) -> dict[str, str]:
    stripped = {name: str(value).strip() for name, value in variables.items() if value is not None}
    return {name: value for name, value in stripped.items() if value}
