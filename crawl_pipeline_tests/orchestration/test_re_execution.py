"""Cancelling and re-executing a run, on Redis and the Pub/Sub test server."""

import os
import signal

import dagster as dg
import pytest

from crawl_pipeline.definitions import defs
from crawl_pipeline.state.store import LEASE_KEY
from crawl_pipeline_tests.support.jobs import crawl_backfill, crawl_tick
from crawl_pipeline_tests.support.runs import add_run
from crawl_pipeline_tests.support.samples import pages, write_list

pytestmark = pytest.mark.usefixtures("redis")


def _crawl_tick():
    return crawl_tick


def execute(instance, options=None):
    job = dg.reconstructable(_crawl_tick)
    with dg.execute_job(job, instance, reexecution_options=options) as result:
        return result, instance.get_run_by_id(result.run_id)


def test_a_cancelled_run_marks_what_it_sent_and_its_re_execution_sends_the_rest(
    instance, redis, pubsub
):
    def cancel(number, _context):
        # As Dagster's run launcher does.
        if number == 1:
            instance.report_run_canceling(instance.get_runs(limit=1)[0])
            os.kill(os.getpid(), signal.SIGINT)

    write_list(pages(3_000))
    pubsub.after = cancel
    _, cancelled = execute(instance)
    assert (cancelled.status.value, cancelled.tags["sent"]) == ("CANCELED", "unknown")
    assert 0 < len(redis.marker_keys()) == (sent := len(pubsub.urls())) < 3_000
    assert not redis.client.exists(LEASE_KEY)

    result, again = execute(instance, dg.ReexecutionOptions(cancelled.run_id))
    assert (result.success, again.tags["sent"]) == (True, f"{3_000 - sent:,} pages")
    assert len(pubsub.urls()) == len(set(pubsub.urls())) == 3_000


def test_re_executing_from_failure_sends_nothing_and_says_to_re_execute_all_steps(instance, pubsub):
    write_list(pages(60))
    pubsub.fail_when(lambda number: number == 2)
    _, failed = execute(instance)
    assert failed.tags["sent"] == "1 page"

    result, partial = execute(instance, dg.ReexecutionOptions.from_failure(failed.run_id, instance))
    (failure,) = result.get_step_failure_events()
    assert "Re-execute all steps" in failure.step_failure_data.user_failure_data.description
    assert (partial.tags["sent"], len(pubsub.urls())) == ("nothing", 1)

    assert execute(instance, dg.ReexecutionOptions(partial.run_id))[1].tags["sent"] == "59 pages"


def test_a_re_execution_that_is_cancelled_in_the_queue_loses_its_parents_count(instance, pubsub):
    write_list(pages(60))
    pubsub.fail_when(lambda number: number == 2)
    _, parent = execute(instance)
    family = {"parent_run_id": parent.run_id, "root_run_id": parent.run_id}
    child = add_run(instance, "crawl_tick", "QUEUED", tags=parent.tags, **family)
    instance.report_run_canceled(child)

    defs.resolve_sensor_def("refresh_status").evaluate_tick(dg.build_sensor_context(instance))
    sent = [instance.get_run_by_id(run.run_id).tags["sent"] for run in (parent, child)]
    assert sent == ["1 page", "nothing"]


def _crawl_backfill():
    return crawl_backfill


def test_from_failure_on_a_backfill_names_the_choice_that_its_menu_has(instance, pubsub):
    write_list(pages(60))
    pubsub.fail_when(lambda _: True)
    instance.add_dynamic_partitions("crawl_surfaces", ["US"])
    job = dg.reconstructable(_crawl_backfill)
    tags = {"dagster/partition": "US", "dagster/backfill": "first"}
    with dg.execute_job(job, instance, tags=tags) as failed:
        options = dg.ReexecutionOptions.from_failure(failed.run_id, instance)
    with dg.execute_job(job, instance, tags=tags, reexecution_options=options) as result:
        (failure,) = result.get_step_failure_events()
    advice = failure.step_failure_data.user_failure_data.description
    assert ('choose "Re-execute"' in advice, "root run" in advice) == (True, False)
