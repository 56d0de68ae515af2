"""What StatsD and OTLP both get."""

import re
from pathlib import Path

import pytest

from crawl_pipeline import MessageValidationError, ServiceError, SettingsError, run_tick
from crawl_pipeline.features import Settings, report_failure
from crawl_pipeline.features.monitoring.metrics import METRICS
from crawl_pipeline.settings import load
from crawl_pipeline.support.clock import system_clock
from crawl_pipeline_tests.support.metric_receivers import otlp_receiver, statsd_receiver
from crawl_pipeline_tests.support.samples import (
    MINUTE,
    PROJECT_ROOT,
    START_MS,
    article,
    at,
    page,
    pages,
    write_list,
)
from crawl_pipeline_tests.support.spending import start_ledger

both = pytest.mark.parametrize("receiver", [statsd_receiver, otlp_receiver], indirect=True)


@pytest.fixture
def receiver(request, stack, env):
    opened = stack.enter_context(getattr(request, "param", statsd_receiver)())
    env(**opened.variables)
    return opened


def of_pages(points):
    return {p.name.rpartition(".")[2]: p.value for p in points if p.tags.get("kind") == "page"}


def failures(points):
    return [(p.tags["step"], p.value) for p in points if p.name == "crawl.tick.failed"]


def test_statsd_gets_the_metrics_that_dashboards_read(receiver, cli):
    write_list(pages(3), [article()])
    cli("tick", "--dry-run")
    assert receiver.take() == []
    cli("tick")
    receiver.take()
    first, second, timer = receiver.lines[:3]
    assert first == "crawl.tick.enqueued:3|c|#kind:page,service:crawl-pipeline,env:local"
    assert second == "crawl.tick.enqueued:1|c|#kind:live_article,service:crawl-pipeline,env:local"
    assert re.fullmatch(
        r"crawl\.tick\.duration_ms:\d+\|ms\|#service:crawl-pipeline,env:local", timer
    )


@both
def test_the_gauges_show_what_a_tick_found(receiver, env):
    env(ENVIRONMENT="dev", OTEL_SERVICE_NAME="crawl-agent")
    run_tick({"pages": pages(3)}, now=at(0))
    run_tick({"pages": pages(5)}, now=at(15))
    receiver.take()
    run_tick({"pages": pages(6)}, now=at(30))
    points = receiver.take()
    assert of_pages(points) == {
        "enqueued": 4,
        "listed": 6,
        "due": 4,
        "deferred": 0,
        "overdue": 3,
        "late_seconds": 600,
    }
    assert {(p.tags["service"], p.tags["env"]) for p in points} == {("crawl-agent", "dev")}
    assert {(p.name, p.type) for p in points} <= {(each.name, each.type) for each in METRICS}


@pytest.mark.slow
@both
def test_every_run_reports_the_days_count_and_any_cap(receiver, env, cli):
    def spend_gauges(*arguments):
        cli("tick", *arguments)
        return {p.name: p.value for p in receiver.take() if p.name.startswith("crawl.spend.")}

    write_list(pages(3), [article()])
    start_ledger(system_clock())
    assert spend_gauges() == {"crawl.spend.jobs_today": 4}
    env(MAX_JOBS_PER_DAY=900)
    assert spend_gauges("--force") == {"crawl.spend.jobs_today": 8, "crawl.spend.cap_today": 900}


@both
def test_pacing_shows_as_deferred(receiver, env):
    env(PACING="even")
    sent = run_tick({"pages": pages(200)}).pages
    figures = of_pages(receiver.take())
    assert (figures["enqueued"], figures["due"], figures["deferred"]) == (sent, 200, 200 - sent)
    assert sent < 200


def test_a_throttle_shows_as_throttled(receiver, rules):
    rules('[[throttle]]\nname = "asked"\nhosts = ["example"]\ngap_minutes = 2')
    run_tick({"pages": pages(3)})
    figures = of_pages(receiver.take())
    assert (figures["throttled"], figures["enqueued"], figures["overdue"]) == (2, 1, 0)


def test_a_block_shows_as_blocked(receiver, rules):
    rules('[[block]]\nname = "asked to stop"\nhosts = ["host1.example"]')
    run_tick({"pages": pages(3)})
    figures = of_pages(receiver.take())
    assert (figures["listed"], figures["blocked"], figures["enqueued"]) == (3, 1, 2)


@both
def test_watching_adds_the_queue_wait(receiver, redis, pubsub, env):
    env(WORKER_WATCH="hold")
    listed = {"pages": pages(10)}
    run_tick(listed, now=at(0))
    assert "p90_wait_seconds" not in of_pages(receiver.take())
    for minutes, key in enumerate(redis.client.keys("page:enqueued:*")[:6], 1):
        taken = f"page:fetch:{key[-64:]}"
        redis.client.set(taken, START_MS + minutes * MINUTE)
    run_tick(listed, now=at(6))
    figures = of_pages(receiver.take())
    assert (figures["median_wait_seconds"], figures["p90_wait_seconds"]) == (180, 360)
    assert (figures["held"], figures["never_taken_share"]) == (0, 0)


@both
def test_what_waits_for_stalled_workers_shows_as_held(receiver, redis, pubsub, env):
    env(WORKER_WATCH="hold")
    run_tick({"pages": pages(10)}, now=at(0))
    key = redis.client.keys("page:enqueued:*")[0]
    redis.client.set(f"page:fetch:{key[-64:]}", START_MS - 5 * MINUTE)
    receiver.take()
    sent = run_tick({"pages": pages(10)}, now=at(20)).pages
    assert of_pages(receiver.take())["held"] == 10 - sent > 0


@pytest.mark.parametrize("options", [["--force"], ["--surface", "US"]])
def test_a_forced_or_filtered_run_counts_its_jobs_and_moves_no_gauge(receiver, cli, options):
    write_list(pages(3))
    cli("tick", *options)
    assert of_pages(receiver.take()) == {"enqueued": 3}


def test_datadogs_own_tags_are_not_doubled(receiver, env):
    env(DD_SERVICE="theirs")
    report_failure("failed", step="load")
    receiver.take()
    assert receiver.lines == ["crawl.tick.failed:1|c|#step:load,env:local,service:theirs"]


@pytest.mark.parametrize("port", ["udp://10.0.0.7:9125", "tcp://10.0.0.7:9125"])
def test_a_port_that_kubernetes_injects_is_ignored(port):
    assert load(Settings, {"STATSD_PORT": port}).monitoring.statsd_port == 8125
    assert run_tick({"pages": [page()]}, settings={"STATSD_PORT": port}).pages == 1


def test_the_manual_lists_exactly_the_metrics_and_alerts_on_no_other():
    manual = (PROJECT_ROOT / "docs/monitoring.md").read_text()
    table = re.findall(r"^\| `(crawl\.[\w.]+)` \| (\w+) \|", manual, re.M)
    assert table == [(each.name, each.type) for each in METRICS]
    assert set(re.findall(r"`(crawl\.[\w.]+)`", manual)) == {each.name for each in METRICS}


@pytest.mark.slow
@both
def test_a_failed_tick_is_counted_once_with_its_step(receiver, redis, pubsub, env):
    with pytest.raises(MessageValidationError):
        run_tick({"pages": "none"})
    assert failures(receiver.take()) == [("load", 1)]

    pubsub.fail_when(lambda number: number > 1)
    with pytest.raises(ServiceError, match="Pub/Sub"):
        run_tick({"pages": pages(3_000)})
    points = receiver.take()
    assert failures(points) == [("publish", 1)]
    assert 0 < of_pages(points)["enqueued"] == len(pubsub.jobs()) < 3_000

    redis.client.config_set("requirepass", "hunter2")
    with pytest.raises(ServiceError, match="Redis"):
        run_tick({"pages": [page()]})
    assert failures(receiver.take()) == [("plan", 1)]


def test_a_failed_dagster_run_is_counted_once_with_its_step(receiver, pubsub, cli, env):
    def steps(*options):
        assert cli("tick", *options).exit_code != 0
        return failures(receiver.take())

    assert steps() == [("load", 1)]
    assert steps("--dry-run") == []
    write_list([page()])
    assert steps("--surface", "nowhere") == [("plan", 1)]
    pubsub.fail_when(lambda number: True)
    assert steps() == [("publish", 1)]
    # A setting that stops the command before there is a run.
    env(JOB_SINK="bad")
    assert steps() == [("load", 1)]


@both
def test_a_bad_setting_is_counted_too(receiver, env):
    with pytest.raises(SettingsError, match="PACING"):
        run_tick({"pages": [page()]}, settings=receiver.variables | {"PACING": "bad"})
    Path(".env").write_text('PACING="even')
    with pytest.raises(SettingsError, match="line 1"):
        run_tick({"pages": [page()]})
    assert failures(receiver.take()) == [("load", 1)] * 2


@pytest.mark.parametrize("receiver", [otlp_receiver], indirect=True)
def test_a_bad_statsd_setting_is_reported_to_the_others(receiver, sentry, env):
    env(STATSD_HOST="127.0.0.1", STATSD_PORT="70000")
    with pytest.raises(SettingsError, match="STATSD_PORT"):
        run_tick({"pages": [page()]})
    assert failures(receiver.take()) == [("load", 1)]
    assert "STATSD_PORT" in sentry[0]["message"]
