"""Sending a run's metrics over OTLP/HTTP, in one request with a deadline.

The SDK records and encodes the metrics, but we post them ourselves, because the SDK's exporter:
- retries after a lost reply, so the receiver may count a delta more than once;
- ignores a reply that rejects some data points;
- overruns its timeout when the reply arrives slowly;
- logs a malformed header with its secret, and adds the host program's headers to ours.
"""

import gzip
import os
import re
from collections.abc import Sequence
from concurrent.futures import Future
from importlib import import_module
from importlib.metadata import version
from threading import Thread
from typing import Any
from urllib.parse import unquote

from crawl_pipeline.features.monitoring.metrics import Measurement
from crawl_pipeline.features.monitoring.settings import MonitoringSettings
from crawl_pipeline.support.errors import ServiceError, SettingsError, plain_cause
from crawl_pipeline.support.wording import MASK, counted, quoted

DEADLINE_SECONDS = 3.0

# The SDK's default buckets end at 10 s, and a tick may take 180 s.
_TIMER_BUCKETS_MS = [100, 250, 500, 1_000, 2_500, 5_000, 10_000, 30_000, 60_000, 120_000]
_NOT_SENT = "Metrics are not sent over OTLP: {}."


def check(settings: MonitoringSettings) -> list[str]:
    """Return a warning if metrics cannot be sent with this set-up."""
    try:
        _request_options(settings)
        _pairs("OTEL_RESOURCE_ATTRIBUTES", settings.otel_resource_attributes)
        import_module("opentelemetry.exporter.otlp.proto.common.metrics_encoder")
    except SettingsError as error:
        return [_NOT_SENT.format(error)]
    except ImportError:
        return [_NOT_SENT.format("the extra `otlp` is not installed")]
    return []


def send(settings: MonitoringSettings, measurements: Sequence[Measurement]) -> list[str]:
    """Return a warning if the metrics could not be sent, or some were rejected."""
    try:
        body = _encode(settings, measurements)
        return _rejection_warnings(settings, _post(settings, body)) if body else []
    except Exception as error:
        # A library's error message can quote the URL or a header, and those may be secret.
        cause = plain_cause(error)
        return [f"Metrics were not sent to {settings.otlp_option('endpoint').variable}: {cause}."]


def _encode(settings: MonitoringSettings, measurements: Sequence[Measurement]) -> bytes | None:
    from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
    from opentelemetry.sdk.metrics import Counter, Histogram, MeterProvider
    from opentelemetry.sdk.metrics.export import AggregationTemporality, InMemoryMetricReader
    from opentelemetry.sdk.resources import Resource

    # A run knows only its own counts, so cumulative totals would reset with every run.
    is_total = settings.otel_exporter_otlp_metrics_temporality_preference.lower() == "cumulative"
    temporality = AggregationTemporality.CUMULATIVE if is_total else AggregationTemporality.DELTA
    reader = InMemoryMetricReader({Counter: temporality, Histogram: temporality})
    resource = {
        "service.name": settings.sender_tags["service"],
        "service.version": version("crawl-pipeline"),
        "deployment.environment.name": settings.sender_tags["env"],
    } | _pairs("OTEL_RESOURCE_ATTRIBUTES", settings.otel_resource_attributes)
    if settings.otel_service_name:
        resource["service.name"] = settings.otel_service_name
    # Not Resource.create, whose random service.instance.id would make a new series of every run.
    provider = MeterProvider([reader], Resource(resource), shutdown_on_exit=False)
    try:
        meter = provider.get_meter("crawl_pipeline")
        for each in measurements:
            name, unit, tags = each.metric.name, each.metric.unit, each.tags | settings.sender_tags
            if "kind" in tags:
                # The workers that use OTLP call this tag item_type.
                tags["item_type"] = tags["kind"]
            if each.metric.type == "counter":
                meter.create_counter(name, unit).add(each.value, tags)
            elif each.metric.type == "gauge":
                meter.create_gauge(name, unit).set(each.value, tags)
            else:
                meter.create_histogram(
                    name, unit, explicit_bucket_boundaries_advisory=_TIMER_BUCKETS_MS
                ).record(each.value, tags)
        data = reader.get_metrics_data()
    finally:
        provider.shutdown()
    return encode_metrics(data).SerializeToString() if data else None


def _post(settings: MonitoringSettings, body: bytes) -> bytes:
    """Return the reply's body. Never retry, since the receiver could count a delta twice."""
    import requests

    options = _request_options(settings)
    if settings.otlp_option("compression").value.lower() == "gzip":
        body, options["headers"]["content-encoding"] = gzip.compress(body), "gzip"
    outcome: Future[requests.Response] = Future()

    def post() -> None:
        try:
            outcome.set_result(requests.post(data=body, **options))
        except Exception as error:
            outcome.set_exception(error)

    # Use a thread, because a socket timeout limits neither a DNS lookup nor a slow reply.
    Thread(target=post, daemon=True).start()
    try:
        reply = outcome.result(DEADLINE_SECONDS)
    except TimeoutError:
        raise ServiceError(f"no answer within {DEADLINE_SECONDS:g} s") from None
    if reply.status_code >= 300:
        raise ServiceError(f"it answered HTTP {reply.status_code}")
    return reply.content


def _rejection_warnings(settings: MonitoringSettings, reply: bytes) -> list[str]:
    """A successful reply can still reject some data points, or carry a warning."""
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
    from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2

    try:
        result = metrics_service_pb2.ExportMetricsServiceResponse.FromString(reply).partial_success
    except DecodeError:
        # Some receivers acknowledge with plain text or JSON.
        return []
    if not result.rejected_data_points and not result.error_message:
        return []
    reason = result.error_message or "no reason given"
    # The receiver may echo a header, or the token after a scheme such as `Bearer`.
    for value in _pairs(*settings.otlp_option("headers")).values():
        for word in value.split():
            reason = reason.replace(word, MASK)
    count = result.rejected_data_points
    outcome = f"rejected {counted(count, 'data point')}" if count else "sent a warning"
    return [
        f"The receiver at {settings.otlp_option('endpoint').variable} {outcome}: {quoted(reason)}."
    ]


def _request_options(settings: MonitoringSettings) -> dict[str, Any]:
    variable, protocol = settings.otlp_option("protocol")
    if protocol.lower() not in ("", "http/protobuf"):
        raise SettingsError(
            f"{variable} is {quoted(protocol)}, and must be http/protobuf, usually on port 4318"
        )
    if not re.match(r"(?i)https?://[^/]", settings.otlp_url or ""):
        raise SettingsError(f"{settings.otlp_option('endpoint').variable} must be an http(s) URL")
    files = []
    for name in ("certificate", "client_certificate", "client_key"):
        variable, path = settings.otlp_option(name)
        if path and not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a pasted key)
            raise SettingsError(f"{variable} does not name a file")
        files.append(path or None)
    authority, certificate, key = files
    headers = _pairs(*settings.otlp_option("headers"))
    return {
        "url": settings.otlp_url,
        "headers": headers | {"content-type": "application/x-protobuf"},
        "verify": authority or True,
        "cert": (certificate, key) if certificate else None,
        "timeout": 2 * DEADLINE_SECONDS,
        "allow_redirects": False,
    }


def _pairs(variable: str, text: str) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in text.split(",") if pair.strip()]
    if not all(equals and re.fullmatch(r"\s*[^\s:]+\s*", name) for name, equals, _ in pairs):
        raise SettingsError(f"{variable} must be name=value, with commas between the pairs")
    return {name.strip(): unquote(value.strip()) for name, _, value in pairs}
