"""Where metrics and failures are sent."""

from typing import NamedTuple

from pydantic import SecretStr, field_validator

from crawl_pipeline.settings.fields import AbsolutePath, Host, Port, Variables, is_kubernetes_port

_STATSD_PORT = 8125


class OtlpOption(NamedTuple):
    variable: str
    value: str


class MonitoringSettings(Variables):
    environment: str | None = None
    sentry_dsn: SecretStr | None = None
    sentry_release: str | None = None
    statsd_host: Host | None = None
    statsd_port: Port = _STATSD_PORT

    # OpenTelemetry's variables. A platform may set them for every program, so most are unchecked.
    otel_service_name: str | None = None
    otel_sdk_disabled: str = "false"
    otel_metrics_exporter: str | None = None
    otel_resource_attributes: str = ""
    otel_exporter_otlp_endpoint: SecretStr | None = None
    otel_exporter_otlp_metrics_endpoint: SecretStr | None = None
    otel_exporter_otlp_headers: SecretStr | None = None
    otel_exporter_otlp_metrics_headers: SecretStr | None = None
    otel_exporter_otlp_protocol: str | None = None
    otel_exporter_otlp_metrics_protocol: str | None = None
    otel_exporter_otlp_certificate: AbsolutePath | None = None
    otel_exporter_otlp_metrics_certificate: AbsolutePath | None = None
    otel_exporter_otlp_client_certificate: AbsolutePath | None = None
    otel_exporter_otlp_metrics_client_certificate: AbsolutePath | None = None
    otel_exporter_otlp_client_key: AbsolutePath | None = None
    otel_exporter_otlp_metrics_client_key: AbsolutePath | None = None
    otel_exporter_otlp_compression: str | None = None
    otel_exporter_otlp_metrics_compression: str | None = None
    otel_exporter_otlp_metrics_temporality_preference: str = "delta"

    @field_validator("statsd_port", mode="before")
    @classmethod
    def _ignore_kubernetes_port(cls, port: object) -> object:
        return _STATSD_PORT if is_kubernetes_port(port) else port

    def is_on(self) -> bool:
        return bool(self.sentry_dsn or self.statsd_host or self.otlp_url)

    @property
    def sender_tags(self) -> dict[str, str]:
        """The tags that identify this scheduler, at every destination."""
        return {
            "service": self.otel_service_name or "crawl-pipeline",
            "env": self.environment or "local",
        }

    def otlp_option(self, name: str) -> OtlpOption:
        """Each option has two variables, and the one with `_METRICS_` overrides the other."""
        field = f"otel_exporter_otlp_metrics_{name}"
        if getattr(self, field) is None:
            field = f"otel_exporter_otlp_{name}"
        value = getattr(self, field) or ""
        text = value.get_secret_value() if isinstance(value, SecretStr) else str(value)
        return OtlpOption(field.upper(), text)

    @property
    def otlp_url(self) -> str | None:
        """Where metrics go, if anywhere. It may hold a password: never show it."""
        variable, endpoint = self.otlp_option("endpoint")
        exporters = self.otel_metrics_exporter or ("otlp" if endpoint else "none")
        is_chosen = "otlp" in map(str.strip, exporters.lower().split(","))
        if not is_chosen or self.otel_sdk_disabled.lower() == "true":
            return None
        if "METRICS" in variable:
            return endpoint
        return f"{endpoint.removesuffix('/') or 'http://localhost:4318'}/v1/metrics"
