from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import dagster as dg
import pytest

from crawl_pipeline import run_tick
from crawl_pipeline.definitions import defs
from crawl_pipeline.state.store import LEASE_KEY
from crawl_pipeline_tests.support.jobs import crawl_tick
from crawl_pipeline_tests.support.runs import log_lines, with_config
from crawl_pipeline_tests.support.samples import article, outbox, page, pages, write_list


def run(instance, **config):
    run_config = with_config(**config) if config else None
    return crawl_tick.execute_in_process(run_config, instance, raise_on_error=False)


def metadata(result, op):
    (output,) = (e for e in result.events_for_node(op) if e.is_successful_output)
    return {name: value.value for name, value in output.step_output_data.metadata.items()}


def rows(table):
    return [list(record.data.values()) for record in table.records]


def whole_log(instance, result):
    return [dg.serialize_value(entry) for entry in instance.all_logs(result.run_id)]


def test_the_definitions_load_under_their_public_names():
    dg.Definitions.validate_loadable(defs)
    ops = ["load_publishers", "compute_due_items", "publish_jobs"]
    for name in ("crawl_tick", "crawl_backfill"):
        job = defs.resolve_job_def(name)
        assert [node.name for node in job.nodes_in_topological_order] == ops
        assert job.executor_def is dg.in_process_executor
    assert defs.resolve_schedule_def("crawl_tick_schedule").job_name == "crawl_tick"
    assert defs.resolve_schedule_def("prune_history_schedule").job_name == "prune_history"


def test_a_run_needs_no_config_and_each_op_shows_its_counts(instance, pubsub):
    write_list([page("a", "US/food", "GB/food"), page("b")], [article("c")], oops=1)
    result = run(instance)
    assert metadata(result, "load_publishers")["pages_listed"] == 2
    assert len(metadata(result, "load_publishers")["list_sha256"]) == 64
    assert metadata(result, "compute_due_items")["live_articles_due"] == 1
    outcome = metadata(result, "publish_jobs")
    assert (outcome["pages_published"], outcome["pages_failed"]) == (2, 0)
    assert rows(outcome["by_surface"]) == [["US", "2"], ["GB", "1"]]
    assert rows(outcome["by_topic"]) == [["food", "1"], ["news", "1"]]
    assert rows(outcome["sample"]) == [["a"], ["b"], ["c"]]
    assert rows(outcome["warnings"]) == [["oops: unknown key, ignored"]]
    assert pubsub.address in outcome["queue"]
    assert {m.attributes["run_id"] for m in pubsub.messages()} == {result.run_id}


def test_real_runs_plot_on_the_queue_assets_and_dry_runs_do_not(instance):
    write_list(pages(3))
    for config in ({"dry_run": True}, {}, {}):
        run(instance, **config)
    records = instance.fetch_materializations(dg.AssetKey("crawl_article_discovery"), 9).records
    plotted = [record.asset_materialization.metadata for record in records]
    assert [(m["published"].value, m["late_seconds"].value) for m in plotted] == [(0, 0), (3, 0)]


@pytest.mark.slow
def test_events_do_not_grow_with_the_list(instance):
    logs = []
    for size in (100, 5_000):
        write_list(page(f"{size}/{n}{'x' * 300}", f"S{n % 100}/{size}-{n}") for n in range(size))
        logs.append(whole_log(instance, run(instance)))
    small, large = logs
    assert len(large) == len(small)
    assert sum(map(len, large)) < 1.05 * sum(map(len, small))


def test_text_from_the_list_never_becomes_markdown(instance):
    write_list([page("![x](http://a.example/x.png)", "<b>US/[a](b)")])
    log = "".join(whole_log(instance, run(instance)))
    assert "![x](" in log
    assert "Markdown" not in log


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variables", "entries"),
    [
        ({}, [{"url": "a"}]),
        ({"PAGE_REFRESH_MINUTES": "0"}, [page()]),
        ({"PROJECT_ID": "p"}, [page()]),
    ],
)
def test_the_failed_op_shows_the_same_words_as_the_command(instance, env, cli, variables, entries):
    env(**variables)
    write_list(entries)
    (failure,) = run(instance).get_step_failure_events()
    assert failure.step_key == "load_publishers"
    result = cli("tick")
    assert result.stderr == f"Error: {failure.step_failure_data.user_failure_data.description}\n"
    assert (result.exit_code, outbox()) == (2, [])


def test_a_failed_publish_shows_its_counts_and_frees_the_lease(instance, redis, pubsub):
    write_list(pages(700))
    pubsub.fail_when(lambda number: True)
    (failure,) = run(instance).get_step_failure_events()
    assert failure.step_failure_data.user_failure_data.metadata["pages_failed"].value == 700
    assert set(redis.client.keys()) == {
        f"crawl-pipeline:{k}" for k in ("ledger", "heartbeat", "owner")
    }


@pytest.mark.slow
@pytest.mark.parametrize("password", ["hunter2", "hunter2-wrong"])
def test_no_password_reaches_the_run(instance, redis, pubsub, env, password):
    write_list([page()])
    redis.client.config_set("requirepass", "hunter2")
    env(REDIS_URL=f"redis://:{password}@127.0.0.1:{redis.port}")
    result = run(instance)
    assert result.success == (password == "hunter2")
    stored = "".join(whole_log(instance, result)) + dg.serialize_value(result.dagster_run)
    assert f"Redis at 127.0.0.1:{redis.port}" in stored
    assert "hunter2" not in stored


@pytest.mark.parametrize(
    ("error", "words"),
    [(KeyError("https://me:hunter2@a.example"), "me:***@"), (MemoryError(), "out of memory")],
)
def test_a_crash_shows_no_password_and_says_when_memory_ran_out(
    instance, monkeypatch, error, words
):
    monkeypatch.setattr("crawl_pipeline.orchestration.ops.load_inputs", Mock(side_effect=error))
    log = "".join(whole_log(instance, run(instance)))
    assert (words in log, "hunter2" in log) == (True, False)


def test_a_run_reports_how_late_its_latest_item_was(instance):
    run_tick(write_list([page()]), now=datetime.now(UTC) - timedelta(minutes=80))
    report = run(instance).output_for_node("publish_jobs")
    assert report.counts["pages"].late_seconds == pytest.approx(3_600, abs=120)


def test_the_last_line_and_the_tags_say_what_kind_of_run_it_was_and_what_it_sent(instance):
    write_list([page("a"), page("b"), page("c")], [article("d")])
    for config, kind, sent, last_line in [
        ({"dry_run": True}, "dry run", "nothing", "Would publish 3 pages and 1 live article"),
        ({}, "tick", "3 pages, 1 live article", "Published 3 pages and 1 live article"),
        ({"force": True, "url": ["a", "c"]}, "forced, filtered", "2 pages", "Published 2 pages"),
    ]:
        result = run(instance, **config)
        tags = instance.get_run_by_id(result.run_id).tags
        assert (tags["kind"], tags["sent"]) == (kind, sent)
        assert log_lines(instance, result)[-1].startswith(last_line)
        types = [entry.dagster_event_type for entry in instance.all_logs(result.run_id)]
        # No table comes between it and the end of the log.
        assert dg.DagsterEventType.STEP_OUTPUT not in types[types.index(None) :]


def test_a_named_url_that_waits_says_why_and_an_old_field_is_not_mentioned(instance):
    run_tick(write_list([page("a") | {"interval_minutes": 20}]))
    result = run(instance, url="a")
    why, _ = log_lines(instance, result)
    assert all(words in why for words in ("was not sent", "next due at", "force"))
    assert log_lines(instance, result, "WARNING") == []


@pytest.mark.parametrize(
    ("url", "words"), [("https://a.example/nwes", "https://a.example/news"), ([], "empty list")]
)
def test_a_bad_filter_says_what_to_type_and_sends_nothing(instance, url, words):
    write_list([page()])
    (failure,) = run(instance, url=url, force=True).get_step_failure_events()
    assert words in failure.step_failure_data.user_failure_data.description
    assert outbox() == []


def test_explain_url_gives_the_commands_answer_while_a_tick_has_the_lease(
    instance, redis, pubsub, cli
):
    url = "https://me:hunter2@a.example/news"
    run_tick(write_list([page(url)]))
    redis.client.set(LEASE_KEY, "another tick")
    job = defs.resolve_job_def("explain_url")
    assert "crawl_pipeline/writes_markers" not in job.tags
    for asked in (url, "https://a.example/nwes"):
        result = job.execute_in_process({"ops": {"explain": {"config": {"url": asked}}}}, instance)
        answer = cli("explain", asked).stdout.rstrip("\n")
        assert log_lines(instance, result)[-1] == metadata(result, "explain")["answer"] == answer
        assert "hunter2" not in "".join(whole_log(instance, result))
        assert instance.get_run_by_id(result.run_id).tags["url"] == asked.replace("hunter2", "***")
    with pytest.raises(dg.Failure, match="Set `url`"):
        job.execute_in_process(instance=instance)


def test_a_dry_run_adds_no_partition(instance):
    write_list([page()])
    assert run(instance, dry_run=True).success
    assert instance.get_dynamic_partitions("crawl_surfaces") == []


def test_each_run_shows_the_days_jobs_by_surface(instance):
    write_list([page("a", "US/food", "GB/food"), page("b", "US/news")], [article("c")])
    run(instance)
    outcome = metadata(run(instance, force=True, url="b"), "publish_jobs")
    assert rows(outcome["today_by_surface"]) == [
        ["US", "2.5"],
        ["live_articles", "1"],
        ["GB", "0.5"],
    ]
    assert outcome["today"].startswith("4 jobs since")
