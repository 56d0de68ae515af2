import json
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg
import pytest

from crawl_pipeline import SettingsError
from crawl_pipeline.definitions import build_definitions
from crawl_pipeline_tests.support.runs import add_run, evaluate
from crawl_pipeline_tests.support.samples import article, outbox, page, pages, write_list


class Recorder:
    def __init__(self, room=10_000):
        self.room, self.urls, self.closed = room, [], False

    def publish(self, kind, jobs):
        if len(self.urls) >= self.room:
            raise ConnectionError("the broker is away")
        self.urls += [json.loads(job)["url"] for job in jobs]

    def close(self):
        self.closed = True


class FileQueues(dg.ConfigurableResource):
    folder: str

    def publish(self, kind, jobs):
        Path(self.folder, kind).write_bytes(b"\n".join(jobs))

    def close(self):
        pass


@pytest.fixture
def instance(tmp_path):
    with dg.DagsterInstance.local_temp(str(tmp_path)) as opened:
        yield opened


def set_named(prefix, **settings):
    name = prefix or "plain"
    Path(f"{name}.json").write_text(json.dumps({"pages": [page(name, f"{name.upper()}/news")]}))
    own = {"PUBLISHERS_PATH": f"{name}.json", "CRAWL_PIPELINE_HOME": name}
    return build_definitions(prefix=prefix, settings=own | settings)


def tick(definitions, instance, name="crawl_tick"):
    return definitions.resolve_job_def(name).execute_in_process(
        instance=instance, raise_on_error=False
    )


@pytest.mark.slow
def test_merged_sets_keep_their_own_names_partitions_assets_and_tags(instance):
    theirs = dg.Definitions(resources={"queues": "theirs", "scope": "theirs"})
    merged = dg.Definitions.merge(set_named(None), set_named("stage"), theirs)
    dg.Definitions.validate_loadable(merged)
    for start, name, tag in (("", "plain", "true"), ("stage_", "stage", "stage")):
        job = merged.resolve_job_def(f"{start}crawl_tick")
        run = job.execute_in_process(instance=instance).dagster_run
        assert run.tags["crawl_pipeline/writes_markers"] == tag
        backfill = merged.resolve_job_def(f"{start}crawl_backfill")
        assert backfill.execute_in_process(instance=instance, partition_key=name.upper()).success
        sent = Path(name, "outbox/crawl-article-discovery.jsonl").read_text().splitlines()
        assert [json.loads(job)["url"] for job in sent] == [name, name]
    for start, surface in (("", "PLAIN"), ("stage_", "STAGE")):
        partitions = instance.get_dynamic_partitions(f"{start}crawl_surfaces")
        assert set(partitions) == {surface, "live_articles"}
        key = dg.AssetKey(f"{start}crawl_article_discovery")
        assert len(instance.fetch_materializations(key, 9).records) == 2


def test_a_set_waits_for_and_prunes_only_its_own_runs(instance):
    def add(status, age):
        return {
            (job, value): add_run(
                instance,
                job,
                status,
                datetime.now(UTC) - age,
                tags={
                    f"crawl_pipeline/{key}": value or "",
                    "dagster/schedule_name": f"{job}_schedule",
                },
            ).run_id
            for job, key, value in [
                ("crawl_tick", "writes_markers", "true"),
                ("prune_history", "project", "true"),
                ("stage_crawl_tick", "writes_markers", "stage"),
                ("stage_prune_history", "project", "stage"),
                ("stage_crawl_tick", None, None),
                ("their_job", "writes_markers", "stage"),
            ]
        }

    stage = set_named("stage")
    old = add("SUCCESS", timedelta(days=3))
    tick(stage, instance, "stage_prune_history")
    assert [run for run, run_id in old.items() if not instance.has_run(run_id)] == [
        ("stage_crawl_tick", "stage"),
        ("stage_prune_history", "stage"),
    ]

    own = add("STARTED", timedelta())["stage_crawl_tick", "stage"]
    schedule = stage.resolve_schedule_def("stage_crawl_tick_schedule")
    assert own in evaluate(schedule, instance).skip_message
    instance.delete_run(own)
    assert len(evaluate(schedule, instance).run_requests) == 1


def test_passed_settings_replace_the_environment_and_stay_out_of_the_ui(instance, sentry, env):
    dsn = os.environ["SENTRY_DSN"].replace("key", "hunter2")
    assert [sensor.name for sensor in set_named("quiet").sensors] == ["quiet_refresh_status"]
    env(SENTRY_DSN=None, PAGE_REFRESH_MINUTES="bad")
    stage = set_named("stage", SENTRY_DSN=dsn, PUBLISHERS_PATH="missing.json")
    result = tick(stage, instance, "stage_crawl_tick")
    assert [event["tags"]["run_id"] for event in sentry] == [result.run_id]
    assert "missing.json" in sentry[0]["message"]

    sensor = stage.resolve_sensor_def("stage_report_dead_runs")
    assert list(sensor._monitored_jobs) == list(stage.jobs)
    shown = [job.get_job_snapshot() for job in stage.jobs]
    shown += [result.dagster_run, *instance.all_logs(result.run_id)]
    assert "hunter2" not in "".join(map(dg.serialize_value, shown))


@pytest.mark.slow
def test_learning_joins_its_set_only_when_it_is_on(sentry):
    settings = {"DISCOVERIES_SUBSCRIPTION": "found", "SENTRY_DSN": os.environ["SENTRY_DSN"]}
    stage = set_named("stage", **settings)
    dg.Definitions.validate_loadable(dg.Definitions.merge(stage, set_named(None, **settings)))
    job = stage.resolve_schedule_def("stage_learn_yields_schedule").job
    assert (job.name, job.tags["crawl_pipeline/project"]) == ("stage_learn_yields", "stage")
    assert job.name in [watched.name for watched in stage.sensors[1]._monitored_jobs]

    script = "import sys, crawl_pipeline.definitions; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "crawl_pipeline.orchestration.jobs" in loaded
    assert not {
        "crawl_pipeline.orchestration.learning",
        "crawl_pipeline.features.learning.feature",
    } & set(loaded)


@pytest.mark.slow
@pytest.mark.parametrize("wrap", [lambda queue: queue, dg.ResourceDefinition.hardcoded_resource])
def test_supplied_queues_get_the_jobs_and_need_no_pubsub_beside_redis(instance, redis, wrap):
    write_list([page("a")], [article("b")])
    queue = Recorder()
    assert tick(build_definitions(resources={"queues": wrap(queue)}), instance).success
    assert (sorted(queue.urls), queue.closed, outbox()) == (["a", "b"], True, [])


def test_a_configurable_resource_can_be_the_queues(instance):
    write_list([page("a")])
    assert tick(build_definitions(resources={"queues": FileQueues(folder=".")}), instance).success
    assert json.loads(Path("pages").read_text()) == page("a")


def test_a_queue_that_raises_fails_the_run_and_what_it_took_is_marked(instance):
    write_list(pages(2_000))
    queue = Recorder(room=1)
    definitions = build_definitions(resources={"queues": queue})
    (failure,) = tick(definitions, instance).get_step_failure_events()
    words = failure.step_failure_data.user_failure_data.description
    assert "`queues` failed to publish: ConnectionError: the broker is away" in words
    assert 0 < len(queue.urls) < 2_000
    queue.room = 10_000
    assert tick(definitions, instance).success
    assert len(queue.urls) == len(set(queue.urls)) == 2_000


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"resources": {"queues": Recorder(), "markers": 1}}, "not 'markers'"),
        ({"resources": {"queues": None}}, r"must have publish\(kind, jobs\)"),
        *(({"prefix": bad}, f"prefix='{bad}'") for bad in ("", "eu-west", "bühne", "true")),
    ],
)
def test_a_bad_argument_is_refused_by_name(arguments, words):
    with pytest.raises(SettingsError, match=words):
        build_definitions(**arguments)


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "file:///ca.pem"),
        ("STATSD_PORT", "0"),
        ("WORKER_WATCH", "yes"),
        ("MIN_PAGE_REFRESH_MINUTES", "999"),
        ("CORPUS_API_ENDPOINT", "nowhere"),
        ("DISCOVERIES_SUBSCRIPTION", "?"),
        ("TICK_MINUTES", "7"),
        ("MAX_JOBS_PER_DAY", "lots"),
    ],
)
def test_a_bad_setting_fails_a_run_by_name_and_the_definitions_still_load(variable, value):
    write_list([page()])
    defs = build_definitions(settings={"PAGE_INTERVALS": "learnt", variable: value})
    result = defs.resolve_job_def("crawl_tick").execute_in_process(raise_on_error=False)
    (failure,) = result.get_step_failure_events()
    assert variable in failure.step_failure_data.user_failure_data.description
