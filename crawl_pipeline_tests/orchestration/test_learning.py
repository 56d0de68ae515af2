from contextlib import closing

import dagster as dg
import pytest

from crawl_pipeline import ServiceError
from crawl_pipeline.features import Settings
from crawl_pipeline.features.learning.subscription import record_backlog
from crawl_pipeline.orchestration.learning import learning_definitions
from crawl_pipeline.orchestration.scope import WRITER_TAG, Scope
from crawl_pipeline.queues import pull
from crawl_pipeline.settings import load
from crawl_pipeline.state import open_store
from crawl_pipeline.state.lease import Lease
from crawl_pipeline_tests.support.news import DAY, HOUR, Site, stored
from crawl_pipeline_tests.support.pull_server import PullServer
from crawl_pipeline_tests.support.samples import page, write_list

SITE = Site("a", range(30, 2 * DAY, HOUR))
EVENTS = SITE.events(*range(0, DAY + 1, 15))


@pytest.fixture
def server(env, monkeypatch):
    monkeypatch.setattr(pull, "QUIET_SECONDS", 0)
    with PullServer() as server:
        env(PUBSUB_EMULATOR_HOST=server.address, DISCOVERIES_SUBSCRIPTION="discoveries")
        yield server


@pytest.fixture
def backlog(stack):
    def record(max_seconds=30):
        settings = load(Settings)
        store = stack.enter_context(closing(open_store(settings.store)))
        return record_backlog(settings, store, "test", max_seconds)

    return record


def run_job():
    job, _ = learning_definitions(Scope(), {})
    result = job.execute_in_process(raise_on_error=False)
    (output,) = [event for event in result.all_events if event.is_successful_output]
    return {name: of.value for name, of in output.step_output_data.metadata.items()}


def test_the_job_stores_acks_and_shows_yields_while_a_tick_holds_its_lease(server):
    write_list([page(SITE.url), page("https://broken.example/")])
    server.offer([*EVENTS, b"\xff", {"url": 3}])
    with closing(open_store(load(Settings).store)) as store, closing(Lease(store)) as lease:
        lease.acquire()
        shown = run_job()
    assert (shown["recorded"], shown["bad"], len(server.acked)) == (1_164, 2, 1_166)
    assert (shown["new_articles_per_day"], shown["no_links_fetches_per_day"]) == (24, 72)
    assert [row.data["url"] for row in shown["no_links"].records] == ["https://broken.example/"]
    assert shown["costliest_pages"].records[1].data["fetches_per_article"] == 4


def test_a_runs_warnings_and_count_come_after_its_tables(server):
    write_list([page(SITE.url)])
    server.offer([*EVENTS[:10], b"\xff"])
    job, _ = learning_definitions(Scope(), {})
    with dg.DagsterInstance.ephemeral() as instance:
        log = instance.all_logs(job.execute_in_process(instance=instance).run_id)
    kinds = [entry.dagster_event_type for entry in log]
    after = log[kinds.index(dg.DagsterEventType.STEP_OUTPUT) :]
    said = [entry.user_message for entry in after if not entry.is_dagster_event]
    assert said[0].startswith("Skipped 1 bad event")
    assert said[-1] == "Recorded 10 events"


def test_a_broken_list_does_not_stop_the_learning(server):
    server.offer(EVENTS[:10])
    assert run_job() == {"recorded": 10, "bad": 0, "late": 0}


def test_the_job_has_its_own_schedule_and_waits_in_no_queue_of_the_ticks():
    job, schedule = learning_definitions(Scope("news"), {})
    assert (job.name, schedule.name) == ("news_learn_yields", "news_learn_yields_schedule")
    assert schedule.default_status == dg.DefaultScheduleStatus.RUNNING
    assert WRITER_TAG not in job.tags


def test_what_cannot_be_stored_is_not_acked_and_comes_again(server, backlog, redis):
    server.offer(EVENTS[:30])
    redis.client.execute_command("ACL SETUSER default -set")
    with pytest.raises(ServiceError, match="Redis"):
        backlog()
    assert server.acked == []
    redis.client.execute_command("ACL SETUSER default +set")
    assert (backlog().recorded, len(server.acked)) == (30, 30)
    assert stored(SITE)


def test_a_backlog_that_outlasts_the_run_is_left_for_the_next(server, backlog, monkeypatch):
    monkeypatch.setattr(pull, "BATCH_MESSAGES", 1_000)
    server.offer(EVENTS)
    assert backlog(max_seconds=0).warnings[0].startswith("More events wait")
    assert (len(server.acked), backlog().recorded) == (1_000, 164)


def test_a_missing_subscription_is_named(server, backlog, env):
    env(DISCOVERIES_SUBSCRIPTION="mistyped")
    with pytest.raises(ServiceError, match="subscriptions/mistyped: NotFound"):
        backlog()
