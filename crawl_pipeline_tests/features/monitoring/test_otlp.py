import re
import sys
import threading
from pathlib import Path

import opentelemetry.metrics
import pytest
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2
from opentelemetry.proto.metrics.v1.metrics_pb2 import AggregationTemporality

from crawl_pipeline import run_tick
from crawl_pipeline.features.monitoring import otlp
from crawl_pipeline.features.monitoring.settings import MonitoringSettings
from crawl_pipeline.settings import load
from crawl_pipeline_tests.support.metric_receivers import otlp_receiver
from crawl_pipeline_tests.support.processes import free_port, run_cli
from crawl_pipeline_tests.support.samples import PROJECT_ROOT, page, pages, write_list

ENDPOINT, OWN_ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT"


@pytest.fixture
def receiver(stack):
    return stack.enter_context(otlp_receiver())


@pytest.fixture
def tick(receiver):
    def run(**settings):
        assert run_tick({"pages": [page()]}, settings=receiver.variables | settings).pages == 1

    return run


@pytest.mark.slow
def test_a_command_flushes_before_it_ends_with_the_settings_of_the_env_file(receiver):
    Path(".env").write_text(
        f"{ENDPOINT}={receiver.variables[ENDPOINT]}\n"
        "OTEL_EXPORTER_OTLP_HEADERS=Authorization=Basic%20aGk=, x-team = news,\n"
        "OTEL_EXPORTER_OTLP_COMPRESSION=gzip\n"
    )
    write_list(pages(3))
    assert run_cli("tick").stderr == ""
    (headers,) = receiver.headers
    assert (headers["Authorization"], headers["X-Team"]) == ("Basic aGk=", "news")
    assert (headers["Content-Type"], headers["Content-Encoding"]) == (
        "application/x-protobuf",
        "gzip",
    )
    first = receiver.take()[0]
    assert (first.name, first.value, first.tags["item_type"]) == ("crawl.tick.enqueued", 3, "page")


@pytest.mark.parametrize(
    ("variables", "url"),
    [
        ({}, None),
        ({ENDPOINT: "http://a.example:4318"}, "http://a.example:4318/v1/metrics"),
        ({ENDPOINT: "https://a.example/otlp/"}, "https://a.example/otlp/v1/metrics"),
        ({ENDPOINT: "http://a.example", OWN_ENDPOINT: "http://b.example/m"}, "http://b.example/m"),
        ({ENDPOINT: "http://a.example", "OTEL_SDK_DISABLED": "TRUE"}, None),
        ({ENDPOINT: "http://a.example", "OTEL_METRICS_EXPORTER": "none"}, None),
        ({ENDPOINT: "http://a.example", "OTEL_METRICS_EXPORTER": "prometheus"}, None),
        ({"OTEL_METRICS_EXPORTER": "console, otlp"}, "http://localhost:4318/v1/metrics"),
    ],
)
def test_the_standard_variables_decide_where_metrics_go(variables, url):
    assert load(MonitoringSettings, variables).otlp_url == url


@pytest.mark.parametrize(("preference", "sent"), [(None, "DELTA"), ("Cumulative", "CUMULATIVE")])
def test_counts_are_deltas_unless_totals_are_asked_for(receiver, tick, preference, sent):
    tick(OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE=preference)
    counter, timer = receiver.metrics[:2]
    expected = AggregationTemporality.Value(f"AGGREGATION_TEMPORALITY_{sent}")
    assert (
        counter.sum.aggregation_temporality == timer.histogram.aggregation_temporality == expected
    )


def test_every_run_adds_to_the_same_series_and_the_global_provider_is_left_alone(receiver, tick):
    before = opentelemetry.metrics.get_meter_provider()
    attributes = "service.name=other,team=news%20desk"
    for home in ("one", "two"):
        tick(CRAWL_PIPELINE_HOME=home, OTEL_RESOURCE_ATTRIBUTES=attributes, OTEL_SERVICE_NAME="us")
    first, second = receiver.resources
    assert first == second
    assert first.keys() == {
        "service.name",
        "service.version",
        "deployment.environment.name",
        "team",
    }
    assert (first["service.name"], first["team"]) == ("us", "news desk")
    assert opentelemetry.metrics.get_meter_provider() is before


def test_passed_settings_take_no_header_from_the_host_program(receiver, tick, env):
    env(OTEL_EXPORTER_OTLP_HEADERS="x-host-key=hunter2")
    tick(OTEL_EXPORTER_OTLP_HEADERS="x-any=1", OTEL_EXPORTER_OTLP_METRICS_HEADERS="x-own=1")
    assert [name for name in receiver.headers[0] if name.startswith("x-")] == ["x-own"]


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ({ENDPOINT: "hunter2:4318"}, f"{ENDPOINT} must be an http(s) URL"),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, "must be http/protobuf"),
        ({"OTEL_EXPORTER_OTLP_HEADERS": "Authorization: hunter2="}, "HEADERS must be name=value"),
        ({"OTEL_EXPORTER_OTLP_HEADERS": "key=hunter2%0Ax"}, "InvalidHeader"),
        ({"OTEL_RESOURCE_ATTRIBUTES": "news"}, "ATTRIBUTES must be name=value"),
        ({"OTEL_EXPORTER_OTLP_CLIENT_KEY": "hunter2" * 99}, "CLIENT_KEY does not name a file"),
    ],
)
def test_a_bad_variable_warns_by_name_and_fails_no_tick(receiver, tick, caplog, settings, warning):
    tick(**settings)
    assert warning in caplog.text
    assert "hunter2" not in caplog.text
    assert receiver.take() == []


def test_a_missing_extra_is_a_warning(tick, monkeypatch, caplog):
    encoder = "opentelemetry.exporter.otlp.proto.common.metrics_encoder"
    monkeypatch.setitem(sys.modules, encoder, None)
    tick()
    assert "extra `otlp`" in caplog.text


def test_a_receiver_that_is_down_is_a_warning(tick, caplog):
    tick(**{OWN_ENDPOINT: f"http://user:hunter2@127.0.0.1:{free_port()}/?key=hunter2"})
    assert f"not sent to {OWN_ENDPOINT}: ConnectionError" in caplog.text
    assert "hunter2" not in caplog.text


def test_a_refusal_is_a_warning_and_nothing_is_counted_twice(receiver, tick, caplog):
    receiver.answer = lambda: 503
    tick()
    assert "HTTP 503" in caplog.text
    assert len(receiver.headers) == 1


@pytest.mark.parametrize(
    ("rejected", "reason", "warning"),
    [
        (3, "too old", 'rejected 3 data points: "too old"'),
        (1, "", 'rejected 1 data point: "no reason given"'),
        (0, "use gzip\x1b", 'sent a warning: "use gzip\\x1b"'),
        (2, "hunter2 is over quota", 'rejected 2 data points: "*** is over quota"'),
    ],
)
def test_a_partial_success_is_a_warning(receiver, tick, caplog, rejected, reason, warning):
    receiver.reply = metrics_service_pb2.ExportMetricsServiceResponse(
        partial_success={"rejected_data_points": rejected, "error_message": reason}
    ).SerializeToString()
    tick(OTEL_EXPORTER_OTLP_HEADERS="Authorization=Bearer%20hunter2")
    assert f"{ENDPOINT} {warning}" in caplog.text
    assert len(receiver.headers) == 1


@pytest.mark.parametrize("reply", [b"", b"\n\x00", b"OK", b"{}"])
def test_a_reply_that_rejects_nothing_is_no_warning(receiver, tick, caplog, reply):
    receiver.reply = reply
    tick()
    assert ENDPOINT not in caplog.text


def test_a_tick_does_not_wait_for_a_silent_receiver(receiver, tick, caplog, monkeypatch, stack):
    monkeypatch.setattr(otlp, "DEADLINE_SECONDS", 0.2)
    released = threading.Event()
    stack.callback(released.set)
    receiver.answer = lambda: released.wait(60) and 200
    tick()
    assert "no answer within 0.2 s" in caplog.text


def test_every_variable_is_in_the_manual():
    words = set(re.findall(r"\w+", (PROJECT_ROOT / "docs/monitoring.md").read_text()))
    words |= {word.replace("OTLP_", "OTLP_METRICS_") for word in words}
    assert {field.alias for field in MonitoringSettings.model_fields.values()} <= words
