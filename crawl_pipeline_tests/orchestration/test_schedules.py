from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest

from crawl_pipeline.definitions import build_definitions
from crawl_pipeline_tests.support.jobs import crawl_backfill, crawl_tick, crawl_tick_schedule
from crawl_pipeline_tests.support.runs import OURS, SCHEDULED, add_run, evaluate, with_config


@pytest.mark.parametrize(
    ("variables", "cron", "status"),
    [
        ({}, "* * * * *", "RUNNING"),
        ({"TICK_MINUTES": "5", "ENVIRONMENT": "prod"}, "*/5 * * * *", "RUNNING"),
        ({"TICK_MINUTES": "60", "ENVIRONMENT": "dev"}, "0 * * * *", "STOPPED"),
        ({"TICK_MINUTES": "bad"}, "* * * * *", "RUNNING"),
    ],
)
def test_the_schedule_follows_the_settings(variables, cron, status):
    schedule = build_definitions(settings=variables).resolve_schedule_def("crawl_tick_schedule")
    assert (schedule.cron_schedule, schedule.default_status.value) == (cron, status)


@pytest.mark.parametrize(
    ("job", "status", "age_minutes", "skips"),
    [
        ("crawl_tick", "STARTED", 1, True),
        ("crawl_tick", "STARTING", 0, True),
        ("crawl_tick", "QUEUED", 1, True),
        ("crawl_tick", "NOT_STARTED", 0, True),
        ("crawl_tick", "QUEUED", 4, False),
        ("crawl_tick", "STARTED", 4, False),
        ("crawl_tick", "STARTED", -60, False),
        ("crawl_tick", "FAILURE", 1, False),
        ("crawl_backfill", "STARTED", 1, False),
    ],
)
def test_the_schedule_skips_only_for_a_recent_unfinished_tick(
    instance, job, status, age_minutes, skips
):
    created = datetime.now(UTC) - timedelta(minutes=age_minutes)
    run = add_run(instance, job, status, created, tags=SCHEDULED)
    outcome = evaluate(crawl_tick_schedule, instance)
    assert len(outcome.run_requests) == (0 if skips else 1)
    assert outcome.skip_message == (
        f"The tick in run {run.run_id} is still {status}." if skips else None
    )


def test_a_run_by_hand_cancels_no_tick(instance):
    add_run(instance, "crawl_tick", "STARTED", tags=OURS)
    add_run(instance, "crawl_tick", "QUEUED", tags=SCHEDULED, run_config=with_config(dry_run=True))
    add_run(instance, "crawl_tick", "STARTED", tags=SCHEDULED, root_run_id="a", parent_run_id="a")
    outcome = evaluate(crawl_tick_schedule, instance)
    assert len(outcome.run_requests) == 1


def test_the_shipped_instance_lets_one_writer_go_and_ends_dead_runs(instance):
    (limit,) = instance.get_concurrency_config().run_queue_config.tag_concurrency_limits
    for job in (crawl_tick, crawl_backfill):
        assert {limit["key"], "dagster/max_runtime"} <= set(job.tags)
    assert (limit["limit"], limit["value"]) == (1, {"applyLimitPerUniqueValue": True})
    assert int(crawl_backfill.tags["dagster/priority"]) < int(
        crawl_tick.tags.get("dagster/priority", 0)
    )
    assert instance.run_monitoring_enabled
    assert instance.get_settings("telemetry") == {"enabled": False}


def test_the_sensor_reports_only_runs_that_could_not_report_themselves(instance, sentry):
    report_dead_runs = build_definitions().resolve_sensor_def("report_dead_runs")
    no_list = crawl_tick.execute_in_process(instance=instance, raise_on_error=False)
    dead = add_run(instance, "crawl_tick", "STARTED")
    for run_id, event in [
        (no_list.run_id, no_list.get_run_failure_event()),
        (dead.run_id, instance.report_run_failed(dead, "Exceeded maximum runtime")),
    ]:
        context = dg.build_run_status_sensor_context(
            "report_dead_runs", event, instance, instance.get_run_by_id(run_id)
        )
        report_dead_runs(context.for_run_failure())
    assert [event["tags"]["run_id"] for event in sentry] == [no_list.run_id, dead.run_id]
    assert [event["tags"]["step"] for event in sentry] == ["load", "died"]
    assert sentry[1]["message"] == "crawl_tick: Exceeded maximum runtime"
