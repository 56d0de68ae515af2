from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest

from crawl_pipeline import run_tick
from crawl_pipeline.definitions import crawl_tick, defs
from crawl_pipeline_tests.support.samples import article, outbox, page, pages, write_list


def run(instance, **config):
    run_config = {"ops": {"compute_due_items": {"config": config}}} if config else None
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
    assert redis.client.keys() == []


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


def test_a_stale_plan_cannot_be_replayed_from_failure(instance, pubsub):
    write_list([page()])
    pubsub.fail_when(lambda number: number == 1)
    options = dg.ReexecutionOptions.from_failure(run(instance).run_id, instance)
    job = dg.reconstructable(_crawl_tick)
    with pytest.raises(dg.DagsterInvariantViolationError, match="Cannot perform reexecution"):
        dg.execute_job(job, instance, reexecution_options=options, raise_on_error=True)
    assert pubsub.jobs() == []


def _crawl_tick():
    return crawl_tick


def test_a_run_reports_how_late_its_latest_item_was(instance):
    run_tick(write_list([page()]), now=datetime.now(UTC) - timedelta(minutes=80))
    report = run(instance).output_for_node("publish_jobs")
    assert report.counts["pages"].late_seconds == pytest.approx(3_600, abs=120)


def test_a_dry_run_adds_no_partition(instance):
    write_list([page()])
    assert run(instance, dry_run=True).success
    assert instance.get_dynamic_partitions("crawl_surfaces") == []
