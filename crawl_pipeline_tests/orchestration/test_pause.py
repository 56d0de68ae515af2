import re

import dagster as dg
import pytest

from crawl_pipeline.definitions import build_definitions, defs
from crawl_pipeline.state.store import LEASE_KEY
from crawl_pipeline_tests.support.runs import log_lines, problems_of, with_config
from crawl_pipeline_tests.support.samples import outbox, page, write_list
from crawl_pipeline_tests.test_definitions import Recorder


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as in_memory:
        yield in_memory


@pytest.fixture
def run(instance):
    def run_job(name, config=None, definitions=defs):
        job = definitions.resolve_job_def(name)
        return job.execute_in_process(config, instance, raise_on_error=False)

    return run_job


def pausing(**config):
    return {"ops": {"pause": {"config": config}}}


def not_paused(result):
    """Return that check's problem on each of the two queues."""
    problems = problems_of(result.get_asset_check_evaluations())
    return [problem for (_, name), problem in problems.items() if name == "not_paused"]


def test_a_pause_fails_a_check_shows_in_each_run_and_sends_nothing_until_resumed(instance, run):
    write_list([page("a")])
    run("crawl_tick")
    write_list([page("a"), page("b")])
    paused = run("pause_sending", pausing(reason="over budget", until="2999-01-01T00:00:00Z"))
    store, sentence = log_lines(instance, paused)
    assert all(words in sentence for words in (paused.run_id, "over budget", "until 2999-01-01"))
    assert ("markers.sqlite3" in store, log_lines(instance, paused, "WARNING")) == (True, [])

    tick = run("crawl_tick")
    assert not_paused(paused) == not_paused(tick) == [sentence] * 2
    assert (tick.success, log_lines(instance, tick, "WARNING")) == (True, [sentence])
    (failure,) = run("crawl_tick", with_config(force=True)).get_step_failure_events()
    assert sentence in failure.step_failure_data.user_failure_data.description
    assert len(outbox()) == 1

    assert not_paused(run("resume_sending")) == not_paused(run("crawl_tick")) == [None] * 2
    assert [job["url"] for job in outbox()] == ["a", "b"]
    assert log_lines(instance, run("resume_sending"))[-1] == "Sending was not paused."


def test_a_set_with_its_own_queues_is_paused_with_no_list_no_lease_and_a_bad_setting(
    instance, run, redis
):
    def stage(**settings):
        settings |= {"REDIS_URL": redis.url}
        return build_definitions(prefix="stage", settings=settings, resources={"queues": queue})

    queue = Recorder()
    redis.client.set(LEASE_KEY, "another tick")
    broken = stage(PAGE_REFRESH_MINUTES="bad")
    paused = run("stage_pause_sending", definitions=broken)
    assert "No tick has used Redis" in log_lines(instance, paused, "WARNING")[0]
    assert "crawl_pipeline/writes_markers" not in paused.dagster_run.tags

    redis.client.delete(LEASE_KEY)
    write_list([page("a")])
    assert (run("stage_crawl_tick", definitions=stage()).success, queue.urls) == (True, [])
    assert run("stage_resume_sending", definitions=broken).success
    assert (run("stage_crawl_tick", definitions=stage()).success, queue.urls) == (True, ["a"])


@pytest.mark.parametrize("until", ["tomorrow", "2001-01-01T00:00:00Z"])
def test_a_bad_end_fails_the_run_and_pauses_nothing(run, until):
    (failure,) = run("pause_sending", pausing(until=until)).get_step_failure_events()
    assert "Nothing was stopped" in failure.step_failure_data.user_failure_data.description
    write_list([page("a")])
    assert not_paused(run("crawl_tick")) == [None] * 2


def test_the_launchpad_opens_with_empty_strings_and_takes_who_and_how_long(instance, run):
    opened = defs.resolve_job_def("pause_sending").run_config["ops"]["pause"]["config"]
    assert opened == {"by": "", "reason": "", "until": "", "for": ""}
    paused = run("pause_sending", pausing(**{"by": "the night shift", "reason": None, "for": "2h"}))
    assert re.search(r"paused by the night shift at \S+, until 20", log_lines(instance, paused)[-1])
    assert run("resume_sending").success
    assert "resume_sending" in log_lines(instance, run("pause_sending"))[-1]
