import json
import re
from datetime import UTC, datetime, timedelta

import dagster as dg
import grpc
import pytest

from crawl_pipeline import run_tick
from crawl_pipeline.definitions import build_definitions
from crawl_pipeline_tests.features.corpus.test_corpus import US, approved, section
from crawl_pipeline_tests.support.jobs import crawl_tick, prune_history
from crawl_pipeline_tests.support.pubsub_server import ARTICLES, PAGES
from crawl_pipeline_tests.support.runs import problems_of, with_config
from crawl_pipeline_tests.support.samples import article, outbox, page, pages, write_list
from crawl_pipeline_tests.support.spending import start_ledger

PAGE_QUEUE, ARTICLE_QUEUE = "crawl_article_discovery", "crawl_article"


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as in_memory:
        yield in_memory


def declared(**settings):
    (checks,) = build_definitions(settings=settings).asset_checks
    return {(key.asset_key.path[0], key.name) for key in checks.check_keys}


def tick(instance, **config):
    """Return whether it succeeded, the queues that it materialized, and each check's problem."""
    result = crawl_tick.execute_in_process(with_config(**config), instance, raise_on_error=False)
    problems = problems_of(result.get_asset_check_evaluations())
    queues = {event.asset_key.path[0] for event in result.get_asset_materialization_events()}
    return result.success, queues, problems


def failed(problems):
    return {check for check, problem in problems.items() if problem}


def on_both(*names):
    return {(queue, name) for queue in (PAGE_QUEUE, ARTICLE_QUEUE) for name in names}


def plotted(instance):
    records = instance.fetch_observations(dg.AssetKey(PAGE_QUEUE), 9).records
    return [record.asset_observation.metadata["published"].value for record in records]


def execute_checks(instance):
    job = build_definitions().resolve_implicit_global_asset_job_def()
    (checks,) = build_definitions().asset_checks
    only_checks = job.get_subset(asset_selection=set(), asset_check_selection=checks.check_keys)
    result = only_checks.execute_in_process(instance=instance)
    return problems_of(result.get_asset_check_evaluations())


def test_an_unfiltered_tick_evaluates_each_declared_check_and_a_dry_run_none(instance):
    write_list([page("a")])
    assert tick(instance) == (True, {PAGE_QUEUE, ARTICLE_QUEUE}, dict.fromkeys(declared()))
    names = {"published", "list_valid", "list_size", "on_time", "not_paused", "store_intact"}
    assert {name for _, name in declared()} == names
    assert tick(instance, dry_run=True)[2] == {}


def test_the_check_of_an_optional_feature_is_declared_and_evaluated_when_it_is_on(
    instance, env, corpus, redis, pubsub
):
    settings = {"WORKER_WATCH": "report", "PAGE_INTERVALS": "learnt"}
    env(**settings)
    write_list(pages(3))
    checks = declared(CORPUS_API_JWK_JSON="{}", **settings)
    optional = {name for _, name in checks - declared()}
    assert optional == {"workers_keep_up", "corpus_fresh", "within_budget", "pages_yield"}
    assert set(tick(instance)[2]) == checks


def test_a_queue_that_fails_is_not_materialized_and_the_other_is(instance, pubsub):
    write_list([page()], [article()])
    pubsub.topics.remove(PAGES)
    pubsub.may_create_topics = False
    success, queues, problems = tick(instance)
    assert (success, queues) == (False, {ARTICLE_QUEUE})
    assert failed(problems) == {(PAGE_QUEUE, "published"), (PAGE_QUEUE, "on_time")}
    assert "NotFound" in problems[PAGE_QUEUE, "published"]
    (observed,) = instance.fetch_observations(dg.AssetKey(PAGE_QUEUE), 9).records
    assert observed.asset_observation.metadata["failed"].value == 1


def test_a_broken_list_fails_both_queues_and_says_where(instance):
    write_list([{"url": "a"}])
    success, queues, problems = tick(instance)
    assert (success, queues) == (False, set())
    assert failed(problems) == on_both("list_valid", "published", "on_time")
    assert plotted(instance) == [0]
    assert "pages[0].contexts" in problems[PAGE_QUEUE, "list_valid"]


def test_a_redis_that_refuses_fails_published_and_not_the_list(instance, redis, pubsub):
    write_list([page()])
    redis.client.config_set("requirepass", "other")
    _, queues, problems = tick(instance)
    assert failed(problems) == on_both("published", "on_time")
    assert plotted(instance) == [0]
    assert (queues, "Redis" in problems[PAGE_QUEUE, "published"]) == (set(), True)


def test_a_shrunken_list_and_late_pages_fail_their_checks_and_not_the_run(instance):
    run_tick(write_list(pages(10)), now=datetime.now(UTC) - timedelta(minutes=40))
    write_list(pages(5))
    success, _, problems = tick(instance)
    assert success
    assert failed(problems) == {(PAGE_QUEUE, "list_size"), (PAGE_QUEUE, "on_time")}


@pytest.mark.parametrize(
    ("settings", "minutes"),
    [({}, 10), ({"TICK_MINUTES": 20}, 60), ({"HEALTH_MAX_AGE_MINUTES": 0.1}, 1)],
)
def test_a_queue_turns_stale_when_status_turns_unhealthy(settings, minutes):
    *queues, _ = build_definitions(settings=settings).assets
    for asset in queues:
        assert asset.freshness_policy.fail_window.to_timedelta() == timedelta(minutes=minutes)


def test_a_pruned_runs_checks_go_with_it(instance, env):
    env(HISTORY_KEEP_HOURS=1e-9)
    write_list([page()])
    key = dg.AssetCheckKey(dg.AssetKey(PAGE_QUEUE), "published")
    tick(instance)
    assert len(instance.event_log_storage.get_asset_check_execution_history(key, 9)) == 1
    prune_history.execute_in_process(instance=instance)
    assert instance.event_log_storage.get_asset_check_execution_history(key, 9) == []


@pytest.mark.slow
def test_executing_the_checks_by_hand_reads_the_list_and_repeats_the_last_tick(instance):
    write_list(pages(10))
    assert failed(execute_checks(instance)) == on_both("on_time")
    tick(instance)
    write_list(pages(5))
    assert execute_checks(instance) == dict.fromkeys(declared())
    problems = tick(instance)[2]
    assert execute_checks(instance) == problems

    write_list([{"url": "a"}])
    broken = on_both("list_valid", "published", "on_time") | {(PAGE_QUEUE, "list_size")}
    assert failed(execute_checks(instance)) == broken
    tick(instance)
    assert failed(execute_checks(instance)) == broken
    write_list(pages(5))
    assert failed(execute_checks(instance)) == broken - on_both("list_valid")


@pytest.mark.slow
def test_a_filtered_run_does_not_hide_a_failed_check(instance):
    for size in (10, 5):
        listed = write_list(pages(size))
        problems = tick(instance)[2]
    assert failed(problems) == {(PAGE_QUEUE, "list_size")}
    for _ in range(2):
        assert tick(instance, url=listed["pages"][0]["url"])[2] == problems


def test_the_sensor_fails_on_time_once_when_ticks_stop_and_the_next_tick_passes_it(instance, env):
    def sense(minutes):
        defs = build_definitions(settings={"HEALTH_MAX_AGE_MINUTES": minutes})
        context = dg.build_sensor_context(instance)
        events = defs.resolve_sensor_def("refresh_status").evaluate_tick(context).asset_events
        for event in events:
            instance.report_runless_asset_event(event)
        return problems_of(e for e in events if isinstance(e, dg.AssetCheckEvaluation))

    write_list([page("a")])
    tick(instance)
    assert sense(10) == {}
    problems = sense(1e-6)
    assert failed(problems) == on_both("on_time")
    assert "crawl_tick_schedule are running" in problems[PAGE_QUEUE, "on_time"]
    assert (sense(1e-6), plotted(instance)) == ({}, [0])
    env(HEALTH_MAX_AGE_MINUTES=1e-6)
    assert failed(execute_checks(instance)) == failed(tick(instance, url="a")[2]) == set(problems)
    env(HEALTH_MAX_AGE_MINUTES=None)
    assert failed(tick(instance)[2]) == set()


@pytest.mark.slow
def test_a_pubsub_outage_fails_published_and_on_time_and_both_pass_after_it(
    instance, redis, pubsub
):
    listed = write_list(pages(3), [article()])
    pubsub.fail_when(lambda _: True)
    success, queues, problems = tick(instance)
    assert (success, queues, failed(problems)) == (False, set(), on_both("published", "on_time"))

    pubsub.fail_when(lambda _: False)
    run_tick(listed, now=datetime.now(UTC) - timedelta(minutes=40))
    pubsub.fail_when(lambda _: True)
    assert failed(tick(instance)[2]) == on_both("published", "on_time")

    pubsub.fail_when(lambda _: False)
    assert failed(tick(instance)[2]) == on_both("on_time")
    assert failed(tick(instance)[2]) == set()
    assert len(pubsub.jobs()) == 6


def test_corpus_fresh_fails_while_the_api_does_and_the_stored_articles_still_go_out(
    instance, corpus, redis, pubsub
):
    corpus.sections[US] = [section(approved("a"))]
    run_tick(write_list([page()]), now=datetime.now(UTC) - timedelta(minutes=16))
    corpus.broken[US] = 403, {}
    success, _, problems = tick(instance)
    assert (success, failed(problems)) == (True, {(ARTICLE_QUEUE, "corpus_fresh")})
    assert "403" in problems[ARTICLE_QUEUE, "corpus_fresh"]
    assert pubsub.urls(ARTICLES) == ["a", "a"]

    corpus.broken.clear()
    run_tick(write_list([page()]), now=datetime.now(UTC) + timedelta(minutes=16))
    assert tick(instance)[2][ARTICLE_QUEUE, "corpus_fresh"] is None


@pytest.mark.slow
def test_list_size_still_fails_after_redis_loses_its_data_and_passes_once_restored(
    instance, redis, pubsub
):
    for size in (10, 5):
        write_list(pages(size))
        problem = tick(instance)[2][PAGE_QUEUE, "list_size"]
    assert "shrunk from 10 to 5" in problem
    redis.client.config_set("requirepass", "down")
    assert not tick(instance)[0]
    redis.client.config_set("requirepass", "")
    redis.client.flushall()
    assert [tick(instance)[2][PAGE_QUEUE, "list_size"] for _ in range(2)] == [problem] * 2
    write_list(pages(10))
    assert failed(tick(instance)[2]) == {(PAGE_QUEUE, "store_intact")}


def test_within_cap_warns_until_the_cap_is_gone_and_the_plots_show_the_days_jobs(instance, env):
    start_ledger(0)
    write_list(pages(10))
    env(MAX_JOBS_PER_DAY=4, PAGE_REFRESH_MINUTES=1)
    problems = tick(instance)[2]
    assert set(problems) == declared(MAX_JOBS_PER_DAY=4)
    assert re.search(r"The cap slows pages by \d\d?%", problems[PAGE_QUEUE, "within_cap"])
    assert problems[ARTICLE_QUEUE, "within_cap"] is None
    (record,) = instance.fetch_materializations(dg.AssetKey(PAGE_QUEUE), 1).records
    figures = {name: v.value for name, v in record.asset_materialization.metadata.items()}
    assert figures["jobs_today"] == figures["jobs_today_both_queues"] == len(outbox()) > 0
    assert figures["cap_today"] == 4
    env(MAX_JOBS_PER_DAY=None)
    assert tick(instance)[2] == dict.fromkeys(declared())


def test_a_refused_resend_fails_published_until_that_queue_acknowledges_a_job(instance, pubsub):
    write_list([page("a")])
    tick(instance)
    pubsub.fail_when(lambda _: True)
    assert not tick(instance, force=True, url="a")[0]
    pubsub.fail_when(lambda _: False)
    success, _, problems = tick(instance)
    assert (success, failed(problems)) == (True, {(PAGE_QUEUE, "published")})
    write_list([page("a"), page("b")])
    assert failed(tick(instance)[2]) == set()


def test_a_queues_error_ends_when_it_has_nothing_listed(instance, pubsub):
    write_list([page("a")], [article()])
    pubsub.topics.remove(ARTICLES)
    pubsub.may_create_topics = False
    assert (ARTICLE_QUEUE, "published") in failed(tick(instance)[2])
    write_list([page("a")])
    assert failed(tick(instance)[2]) == set()


def test_an_ordinary_paced_start_is_on_time(instance, env):
    env(PACING="even")
    write_list(pages(200))
    assert failed(tick(instance)[2]) == set()


@pytest.mark.slow
@pytest.mark.parametrize("obstacle", ["pause", "cap"])
def test_a_forced_run_that_is_refused_fails_only_itself(instance, env, cli, obstacle):
    start_ledger(0)
    write_list(pages(10))
    tick(instance)
    if obstacle == "pause":
        cli("pause")
    else:
        env(MAX_JOBS_PER_DAY=15)
    assert tick(instance, force=True) == (False, set(), {})
    assert not failed(execute_checks(instance)) & on_both("published", "on_time")


def test_the_sensor_fails_a_check_again_after_a_terminated_run_has_skipped_it(instance):
    def sense():
        defs = build_definitions(settings={"HEALTH_MAX_AGE_MINUTES": 1e-6})
        sensor = defs.resolve_sensor_def("refresh_status")
        events = sensor.evaluate_tick(dg.build_sensor_context(instance)).asset_events
        for event in events:
            instance.report_runless_asset_event(event)
        return failed(problems_of(e for e in events if isinstance(e, dg.AssetCheckEvaluation)))

    assert (sense(), sense()) == (on_both("on_time"), set())
    (checks,) = build_definitions().asset_checks
    job = build_definitions().resolve_implicit_global_asset_job_def()
    run = instance.create_run_for_job(
        job.get_subset(asset_selection=set(), asset_check_selection=checks.check_keys)
    )
    instance.report_run_canceled(run)
    assert sense() == on_both("on_time")


def test_the_list_of_runs_tells_a_paused_or_capped_tick_from_an_idle_one(instance, env, cli):
    def sent():
        problems = tick(instance)[2]
        return instance.get_runs(limit=1)[0].tags["sent"], failed(problems)

    start_ledger(0)
    write_list(pages(10))
    assert (sent()[0], sent()[0]) == ("10 pages", "nothing")
    env(MAX_JOBS_PER_MONTH=5, BILLING_DAY=(datetime.now(UTC) + timedelta(days=10)).day)
    assert sent() == ("nothing (cap used up)", {(PAGE_QUEUE, "within_cap")})
    cli("pause")
    for _ in range(2):
        assert sent() == ("nothing (paused)", {*on_both("not_paused"), (PAGE_QUEUE, "within_cap")})
    status = cli("status")
    assert (status.exit_code, "The cap is used up" in status.stderr) == (0, True)
    env(MAX_JOBS_PER_MONTH=None)
    assert sent() == ("nothing (paused)", on_both("not_paused"))


@pytest.mark.parametrize(
    ("obstacle", "sent"),
    [
        ("pause", "nothing (paused)"),
        (10, "nothing (cap used up)"),
        (15, "nothing (cap too low)"),
    ],
)
def test_a_refused_forced_run_or_backfill_names_the_cause_in_its_tag(
    instance, env, cli, obstacle, sent
):
    start_ledger(0)
    write_list(pages(10))
    tick(instance)
    if obstacle == "pause":
        cli("pause")
    else:
        env(MAX_JOBS_PER_DAY=obstacle)
    tick(instance, force=True)
    backfill = build_definitions().resolve_job_def("crawl_backfill")
    backfill.execute_in_process(instance=instance, partition_key="US", raise_on_error=False)
    assert [run.tags["sent"] for run in instance.get_runs(limit=2)] == [sent, sent]


def test_a_cap_that_only_slows_is_a_note_and_the_tag_agrees_with_the_check(
    instance, env, cli, monkeypatch
):
    noon = datetime.now(UTC).replace(hour=12, minute=1)
    monkeypatch.setattr("time.time_ns", lambda: int(noon.timestamp() * 1e9))
    start_ledger(0)
    listed = write_list(pages(300))
    run_tick(listed, now=noon - timedelta(minutes=30))
    env(MAX_JOBS_PER_DAY=330)
    report = crawl_tick.execute_in_process(instance=instance).output_for_node("publish_jobs")
    assert (report.counts["pages"].published, report.counts["pages"].capped > 0) == (0, True)
    assert instance.get_runs(limit=1)[0].tags["sent"] == "nothing (slowed by the cap)"
    slows = report.checks["within_cap"]
    assert (slows[:13], slows in report.notes, report.warnings) == ("The cap slows", True, [])
    answer = cli("explain", listed["pages"][0]["url"]).stdout
    assert (f"Note: {slows}" in answer, "PROBLEM. The cap" in answer) == (True, False)


def test_a_check_that_could_not_be_read_never_passes(instance, redis, pubsub):
    write_list(pages(3))
    tick(instance)
    redis.client.config_set("requirepass", "other")
    problems = execute_checks(instance)
    assert failed(problems) == declared() - on_both("list_valid")
    assert "unknown, since the store could not be read" in problems[PAGE_QUEUE, "not_paused"]


def test_a_list_that_was_fixed_stays_valid_with_no_new_tick(instance, cli):
    (listed,) = write_list(pages(1))["pages"]
    tick(instance)
    write_list([{"url": "a"}])
    tick(instance)
    problems = json.loads(cli("status", "--json").stdout)["problems"]
    assert "list_valid" in {problem["check"] for problem in problems}
    write_list([listed])
    assert failed(execute_checks(instance)) == on_both("published", "on_time")
    sensor = build_definitions().resolve_sensor_def("refresh_status")
    events = sensor.evaluate_tick(dg.build_sensor_context(instance)).asset_events
    assert "list_valid" not in {event.check_name for event in events}
    assert cli("explain", listed["url"]).stdout.count("pages[0].contexts") == 1


def test_jobs_of_no_known_queue_are_shown_beside_a_queues_own(instance, redis, pubsub):
    write_list(pages(10))
    tick(instance)
    redis.client.flushall()
    tick(instance, force=True, url=pages(1)[0]["url"])
    (record,) = instance.fetch_materializations(dg.AssetKey(PAGE_QUEUE), 1).records
    figures = {name: v.value for name, v in record.asset_materialization.metadata.items()}
    assert (figures["jobs_today"], figures["jobs_today_unknown_queue"]) == (1, 10)


def test_a_refused_resend_advises_forcing_it_again_until_a_tick_fails(instance, pubsub):
    write_list([page("a")])
    tick(instance)
    pubsub.fail_when(lambda _: True)
    tick(instance, force=True, url="a")
    assert instance.get_runs(limit=1)[0].tags["sent"] == "nothing"
    problem = tick(instance)[2][PAGE_QUEUE, "published"]
    assert problem.endswith("\nOnce that is fixed, force it again: a tick sends only what is due.")
    write_list([page("a"), page("b")])
    assert tick(instance)[2][PAGE_QUEUE, "published"].endswith("the next tick sends what is due.")


@pytest.mark.parametrize("fault", ["too late", "error after storing"])
def test_a_job_that_may_have_arrived_is_not_shown_as_nothing(instance, pubsub, monkeypatch, fault):
    write_list([page("a")])
    tick(instance)
    if fault == "too late":
        monkeypatch.setattr("crawl_pipeline.queues.connection.DEADLINE_SECONDS", 1.4)
        pubsub.stall_when(lambda _: True)
    else:
        pubsub.after = lambda _, context: context.abort(grpc.StatusCode.DATA_LOSS, "injected")
    result = crawl_tick.execute_in_process(with_config(force=True), instance, raise_on_error=False)
    (failure,) = result.get_step_failure_events()
    assert "1 may have arrived" in failure.step_failure_data.user_failure_data.description
    assert instance.get_runs(limit=1)[0].tags["sent"] == "1 page may have arrived"
    problems = problems_of(result.get_asset_check_evaluations())
    assert "1 job may have arrived" in problems[PAGE_QUEUE, "published"]
