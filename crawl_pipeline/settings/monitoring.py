"""Where metrics and failures are sent."""

from pydantic import Field, SecretStr

from crawl_pipeline.settings.fields import Host, Port, Variables


class SentrySettings(Variables):
    """Apart from the rest, so that a bad setting can itself be reported."""

    sentry_dsn: SecretStr | None = None
    sentry_environment: str | None = Field(None, alias="ENVIRONMENT")


class MonitoringSettings(SentrySettings):
    statsd_host: Host | None = None
    statsd_port: Port = 8125
