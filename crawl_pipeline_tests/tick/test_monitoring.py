import json
import sys

import pytest

from crawl_pipeline import ServiceError, run_tick
from crawl_pipeline.tick import run as tick
from crawl_pipeline_tests.support.processes import free_port
from crawl_pipeline_tests.support.samples import article, page, pages, write_list


def test_statsd_gets_the_metrics_that_dashboards_read(statsd, cli):
    write_list(pages(3), [article()])
    cli("tick", "--dry-run")
    cli("tick")
    first, second, timer = statsd(3)
    assert first == "crawl.tick.enqueued:3|c|#kind:page"
    assert second == "crawl.tick.enqueued:1|c|#kind:live_article"
    assert timer.removeprefix("crawl.tick.duration_ms:").removesuffix("|ms").isdigit()


def test_sentry_gets_each_failed_run_once_and_no_good_one(sentry, cli, env, pubsub):
    write_list([page()])
    cli("tick")
    pubsub.fail_when(lambda number: True)
    run_id = json.loads(cli("tick", "--force", "--json").stdout)["run_id"]
    env(PACING="bad")
    cli("tick")
    failed_publish, bad_setting = sentry
    assert "Pub/Sub failed" in failed_publish["message"]
    assert failed_publish["tags"] == {"run_id": run_id}
    assert "PACING" in bad_setting["message"]


def test_a_bug_reaches_sentry_without_local_variables(sentry, monkeypatch):
    monkeypatch.setattr(tick, "carry_out", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run_tick({"pages": [page()]})
    (error,) = sentry[0]["exception"]["values"]
    assert error["type"] == "ZeroDivisionError"
    assert not any(frame.get("vars") for frame in error["stacktrace"]["frames"])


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
