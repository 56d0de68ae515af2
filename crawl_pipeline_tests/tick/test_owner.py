"""One store has one scheduler."""

import json
from pathlib import Path

import pytest

from crawl_pipeline import SettingsError, record_discoveries, run_tick
from crawl_pipeline.definitions import build_definitions
from crawl_pipeline_tests.queues.test_credentials import USER
from crawl_pipeline_tests.support.runs import with_config
from crawl_pipeline_tests.support.samples import at, pages, write_list
from crawl_pipeline_tests.tick.test_own_queues import ListQueue

PROD_TOPIC = "projects/news/topics/prod-crawl-article-discovery"


@pytest.fixture
def prod(redis, pubsub, env):
    """Production has ticked once, and its settings are in the environment."""
    env(ENVIRONMENT="prod", PROJECT_ID="news")
    assert run_tick(write_list(pages(3))).pages == 3


def contents(redis):
    return {key: redis.client.dump(key) for key in redis.client.keys("*")}


def own_queues_tick(redis, prefix, **config):
    defs = build_definitions(
        prefix=prefix, settings={"REDIS_URL": redis.url}, resources={"queues": ListQueue()}
    )
    job = defs.resolve_job_def(f"{prefix}_crawl_tick")
    return job.execute_in_process(with_config(**config), raise_on_error=False).success


def test_the_first_real_run_records_the_owner_for_ever(redis, pubsub, env, cli):
    env(ENVIRONMENT="prod", PROJECT_ID="news")
    write_list(pages(3))
    assert (cli("tick", "--dry-run").exit_code, redis.client.keys()) == (0, [])
    run_tick("publishers.json")
    owner = json.loads(redis.client.get("crawl-pipeline:owner"))
    assert (owner["environment"], owner["queue"]) == ("prod", PROD_TOPIC)
    assert redis.client.ttl("crawl-pipeline:owner") == -1


@pytest.mark.parametrize(
    "change",
    [
        {"ENVIRONMENT": "stage"},
        {"ENVIRONMENT": None},
        {"PROJECT_ID": "other"},
        {"CRAWL_ARTICLE_DISCOVERY_TOPIC": "renamed"},
    ],
)
def test_a_run_of_another_owner_sends_and_writes_nothing(prod, redis, pubsub, env, change):
    before = contents(redis)
    env(**change)
    with pytest.raises(SettingsError, match=f"belongs to ENVIRONMENT=prod with {PROD_TOPIC} on"):
        run_tick(write_list(pages(9)))
    assert (contents(redis), len(pubsub.jobs(PROD_TOPIC))) == (before, 3)
    assert len(pubsub.requests) == len([r for r in pubsub.requests if r.topic == PROD_TOPIC])


@pytest.mark.parametrize("command", ["tick", "resume", "status", "doctor"])
def test_a_command_of_another_owner_exits_2_and_names_both(prod, redis, env, cli, command):
    cli("pause")
    before = contents(redis)
    env(ENVIRONMENT="stage")
    result = cli(command)
    assert result.exit_code == 2
    remedy = "its own Redis database" if command == "tick" else "run this with ENVIRONMENT=prod."
    for words in ("ENVIRONMENT=prod", "ENVIRONMENT=stage", remedy):
        assert words in result.output
    assert ("--adopt" in result.output) == (command == "tick")
    assert contents(redis) == before


def test_learning_writes_nothing_into_another_owners_store(prod, env):
    env(ENVIRONMENT="stage")
    with pytest.raises(SettingsError, match="belongs to ENVIRONMENT=prod"):
        record_discoveries([])


def test_another_owner_can_pause_and_is_warned(prod, env, cli):
    env(ENVIRONMENT="stage")
    result = cli("pause")
    assert (result.exit_code, "belongs to ENVIRONMENT=prod" in result.stderr) == (0, True)
    env(ENVIRONMENT="prod")
    assert run_tick(write_list(pages(9))).pages == 0


@pytest.mark.parametrize(
    ("given", "status"),
    [
        ({}, 0),
        ({"ENVIRONMENT": "prod"}, 0),
        ({"PROJECT_ID": "news"}, 0),
        ({"ENVIRONMENT": "stage"}, 2),
        ({"PROJECT_ID": "new"}, 2),
        ({"PUBSUB_EMULATOR_HOST": "127.0.0.1:1"}, 0),
        ({"CRAWL_ARTICLE_DISCOVERY_TOPIC": "prod-crawl-article-discovery"}, 0),
        ({"CRAWL_ARTICLE_DISCOVERY_TOPIC": PROD_TOPIC, "PROJECT_ID": "billing"}, 0),
        ({"CRAWL_ARTICLE_DISCOVERY_TOPIC": "renamed"}, 2),
    ],
)
def test_a_command_compares_only_the_parts_that_it_is_given(prod, env, cli, given, status):
    env(ENVIRONMENT=None, PROJECT_ID=None, PUBSUB_EMULATOR_HOST=None)
    env(GOOGLE_APPLICATION_CREDENTIALS=None)
    env(**given)
    for command in ("status", "resume"):
        result = cli(command)
        assert (result.exit_code, PROD_TOPIC in result.output) == (status, True)


@pytest.mark.slow
def test_adopting_keeps_the_markers_and_the_ledger_and_locks_the_old_name_out(prod, env, cli):
    env(CRAWL_ARTICLE_DISCOVERY_TOPIC="renamed")
    write_list(pages(4))
    assert cli("tick", "--adopt", "--dry-run").exit_code == 0
    assert cli("tick").exit_code == 2
    report = json.loads(cli("tick", "--adopt", "--json").stdout)
    assert (report["pages"], report["today"]["jobs"]) == (1, 4)
    assert cli("tick").exit_code == 0
    env(CRAWL_ARTICLE_DISCOVERY_TOPIC=None)
    assert cli("tick").exit_code == 2


def test_a_store_with_no_owner_is_taken_over_with_its_markers(prod, redis, env):
    redis.client.delete("crawl-pipeline:owner")
    env(ENVIRONMENT="stage")
    assert run_tick(write_list(pages(4))).pages == 1


@pytest.mark.slow
def test_a_set_with_its_own_queues_is_known_by_its_prefix(redis):
    write_list(pages(3))
    assert [own_queues_tick(redis, prefix) for prefix in ("a", "b", "a")] == [True, False, True]
    assert own_queues_tick(redis, "b", adopt=True)
    assert [own_queues_tick(redis, prefix) for prefix in ("a", "b")] == [False, True]


@pytest.mark.parametrize("command", [["status"], ["doctor"], ["validate"], ["explain", "URL"]])
def test_commands_read_a_set_with_its_own_queues_from_the_stores_settings(redis, cli, command):
    (entry,) = write_list(pages(1))["pages"]
    own_queues_tick(redis, "prod")
    result = cli(*(word.replace("URL", entry["url"]) for word in command))
    assert (result.exit_code, "its own queues (prefix prod)" in result.output) == (0, True)
    assert "outbox" not in result.output


def test_a_tick_still_refuses_redis_with_no_queue(redis):
    with pytest.raises(SettingsError, match="Pub/Sub is not"):
        run_tick(write_list(pages(1)), now=at(0))


OPERATORS_COMMANDS = [["status"], ["resume"], ["unblock", "a.example"]]


@pytest.mark.parametrize("command", OPERATORS_COMMANDS)
def test_a_command_does_not_infer_the_topic(redis, pubsub, env, cli, command):
    env(ENVIRONMENT="prod", PROJECT_ID="news", CRAWL_ARTICLE_DISCOVERY_TOPIC="pages")
    run_tick(write_list(pages(1)))
    env(CRAWL_ARTICLE_DISCOVERY_TOPIC=None)
    result = cli(*command)
    assert (result.exit_code, PROD_TOPIC in result.output) == (0, False)


@pytest.mark.parametrize("has_redis", [True, False])
def test_against_own_queues_a_command_compares_only_the_environment(request, env, cli, has_redis):
    if has_redis:
        request.getfixturevalue("redis")
    env(ENVIRONMENT="dev", PROJECT_ID="news", GOOGLE_APPLICATION_CREDENTIALS=None)
    write_list(pages(1))
    defs = build_definitions(resources={"queues": ListQueue()})
    assert defs.resolve_job_def("crawl_tick").execute_in_process().success
    assert [cli(*command).exit_code for command in OPERATORS_COMMANDS] == [0, 0, 0]
    env(ENVIRONMENT="local")
    assert [cli(*command).exit_code for command in OPERATORS_COMMANDS] == [2, 2, 2]


@pytest.fixture
def use_real_pubsub(env, monkeypatch):
    """Call it to take the emulator out of the settings. No job may then be due."""

    def use():
        Path("key.json").write_text(json.dumps(USER))
        env(PUBSUB_EMULATOR_HOST=None, GOOGLE_APPLICATION_CREDENTIALS="key.json")

    def refuse_real_pubsub(_):
        pytest.fail("a client for real Pub/Sub was built")

    monkeypatch.setattr("crawl_pipeline.queues.connection.find_credentials", refuse_real_pubsub)
    return use


def as_released(redis):
    owner = json.loads(redis.client.get("crawl-pipeline:owner"))
    del owner["is_emulator"]
    redis.client.set("crawl-pipeline:owner", json.dumps(owner))


def test_real_pubsub_refuses_the_emulators_store(prod, use_real_pubsub, cli):
    use_real_pubsub()
    result = cli("tick")
    assert (result.exit_code, "on the emulator, but" in result.stderr) == (2, True)
    assert cli("status").exit_code == 0


def test_a_released_owner_fits_both_until_real_pubsub_completes_it(
    prod, redis, pubsub, env, cli, use_real_pubsub
):
    as_released(redis)
    assert run_tick(write_list(pages(4))).pages == 1
    use_real_pubsub()
    assert cli("tick").exit_code == 0

    # A stale replica has the released record. The copy completes it, and nothing was lost.
    as_released(redis)
    assert json.loads(cli("tick", "--json").stdout)["checks"]["store_intact"] is None

    env(PUBSUB_EMULATOR_HOST=pubsub.address)
    write_list(pages(9))
    before = contents(redis)
    tick, resume = cli("tick"), cli("resume")
    assert (tick.exit_code, "Remove PUBSUB_EMULATOR_HOST" in tick.stderr) == (2, True)
    assert (resume.exit_code, "PUBSUB_EMULATOR_HOST unset" in resume.stderr) == (2, True)
    assert "--adopt" not in tick.stderr + resume.stderr
    assert (contents(redis), len(pubsub.jobs(PROD_TOPIC))) == (before, 4)


def test_commands_take_job_sink_pubsub_with_no_project_as_own_queues_do(redis, env, cli):
    env(JOB_SINK="pubsub")
    write_list(pages(1))
    defs = build_definitions(resources={"queues": ListQueue()})
    assert defs.resolve_job_def("crawl_tick").execute_in_process().success
    assert [cli(*command).exit_code for command in OPERATORS_COMMANDS] == [0, 0, 0]
    assert "outbox" not in cli("status").stdout
    assert "JOB_SINK=pubsub needs PROJECT_ID" in cli("tick").stderr
