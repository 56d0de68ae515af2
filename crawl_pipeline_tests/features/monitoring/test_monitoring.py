import json
import subprocess
import sys
from importlib.metadata import version

import pytest

from crawl_pipeline import ServiceError, run_tick
from crawl_pipeline.features import Settings, enabled_features, report_failure
from crawl_pipeline.features.protocol import FailureReporter
from crawl_pipeline.settings import load_usable
from crawl_pipeline.tick import standalone
from crawl_pipeline_tests.support.processes import free_port
from crawl_pipeline_tests.support.samples import page, write_list


def test_sentry_gets_each_failed_run_once_and_no_good_one(sentry, cli, env, pubsub):
    write_list([page()])
    cli("tick")
    pubsub.fail_when(lambda number: True)
    run_id = json.loads(cli("tick", "--force", "--json").stdout)["run_id"]
    env(PACING="bad")
    cli("tick")
    failed_publish, bad_setting = sentry
    assert "Pub/Sub failed" in failed_publish["message"]
    assert failed_publish["tags"]["run_id"] == run_id
    assert "PACING" in bad_setting["message"]


def test_sentry_is_told_the_service_and_the_release(sentry, env):
    report_failure("first")
    env(ENVIRONMENT="prod", OTEL_SERVICE_NAME="crawl-agent", SENTRY_RELEASE="abc123")
    report_failure("second", step="plan")
    assert [(event["release"], event["tags"]) for event in sentry] == [
        (
            f"crawl-pipeline@{version('crawl-pipeline')}",
            {"service": "crawl-pipeline", "env": "local"},
        ),
        ("abc123", {"service": "crawl-agent", "env": "prod", "step": "plan"}),
    ]
    assert sentry[1]["environment"] == "prod"


def test_a_bug_reaches_sentry_without_local_variables(sentry, monkeypatch):
    monkeypatch.setattr(standalone, "carry_out", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run_tick({"pages": [page()]})
    (error,) = sentry[0]["exception"]["values"]
    assert error["type"] == "ZeroDivisionError"
    assert not any(frame.get("vars") for frame in error["stacktrace"]["frames"])


def test_a_password_in_a_url_does_not_reach_sentry(sentry):
    report_failure(KeyError("https://user:hunter2@a.example/news"))
    (error,) = sentry[0]["exception"]["values"]
    assert "https://user:***@a.example/news" in error["value"]


def test_broken_monitoring_warns_and_fails_no_tick(env, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "datadog.dogstatsd.base", None)
    env(STATSD_HOST="127.0.0.1", STATSD_PORT=free_port(), SENTRY_DSN="hunter2")
    assert run_tick({"pages": [page()]}).pages == 1
    assert "extra `statsd`" in caplog.text
    assert "SENTRY_DSN is not a valid DSN" in caplog.text
    assert "hunter2" not in caplog.text


def test_a_sentry_that_is_down_does_not_hide_the_failure(env, pubsub):
    env(SENTRY_DSN=f"http://key@127.0.0.1:{free_port()}/1")
    pubsub.fail_when(lambda number: True)
    with pytest.raises(ServiceError, match="Pub/Sub"):
        run_tick({"pages": [page()]})


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, False),
        ({"STATSD_PORT": "udp://127.0.0.1:8125", "OTEL_SERVICE_NAME": "crawl"}, False),
        ({"STATSD_HOST": "127.0.0.1"}, True),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:4318"}, True),
        ({"SENTRY_DSN": "http://key@127.0.0.1/1", "STATSD_PORT": "bad"}, True),
    ],
)
def test_monitoring_is_on_with_any_destination(variables, expected):
    assert (
        any(
            isinstance(f, FailureReporter)
            for f in enabled_features(load_usable(Settings, variables)[0])
        )
        is expected
    )


def test_monitoring_that_is_off_imports_none_of_its_libraries():
    program = (
        "import sys, crawl_pipeline; from crawl_pipeline.features import report_failure;"
        f"crawl_pipeline.run_tick({ {'pages': [page()]} });"
        "report_failure('failed', step='load');"
        "print(*{'datadog', 'opentelemetry', 'requests', 'sentry_sdk'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "\n"
