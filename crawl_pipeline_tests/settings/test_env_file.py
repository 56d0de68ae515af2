"""One settings file, for the command line and for Dagster."""

import json
from pathlib import Path

import dagster as dg
import pytest

from crawl_pipeline.definitions import build_definitions
from crawl_pipeline.features import Settings
from crawl_pipeline.settings import Source, as_environment, load
from crawl_pipeline.settings.source import PATH_VARIABLES, using_env_file
from crawl_pipeline_tests.support.samples import pages, write_list

FILE = Path("conf/prod.env")


@pytest.fixture(autouse=True)
def folder():
    """The list and the rules are beside the file. A `.env` that must not be read is not."""
    write_list(pages(3))
    FILE.parent.mkdir()
    Path("publishers.json").rename("conf/publishers.json")
    Path("conf/rules.toml").write_text('[[block]]\nname = "x"\nhosts = ["host0.example"]')
    FILE.write_text("CADENCE_RULES_PATH=rules.toml\nPUBLISHERS_PATH=\nBILLING_DAY=17\n")
    Path(".env").write_text("PACING=bad")


def tick(definitions):
    result = definitions.resolve_job_def("crawl_tick").execute_in_process()
    return result.output_for_node("publish_jobs")


def test_the_command_line_and_dagster_agree_on_the_list_the_store_and_the_month(cli):
    def command(*words):
        return json.loads(cli("--env-file", str(FILE), *words, "--json").stdout)

    assert tick(build_definitions(env_file=FILE)).counts["pages"].published == 2
    assert command("status")["today"]["jobs"] == 2
    assert command("explain", "https://host0.example/0")["state"] == "blocked"
    assert command("spend")["from"].endswith("-17")
    assert command("tick")["pages"] == 0
    assert cli("--env-file", str(FILE), "pause").exit_code == 0
    assert tick(build_definitions(env_file=FILE)).paused
    assert not Path(".crawl-pipeline").exists()
    assert "PACING" in cli("status").stderr


def test_on_the_command_line_the_shell_wins_and_its_paths_start_from_the_current_folder(cli, env):
    write_list(pages(7))
    env(PUBLISHERS_PATH="publishers.json")
    assert json.loads(cli("--env-file", str(FILE), "validate", "--json").stdout)["pages"] == 7


def test_in_dagster_the_file_replaces_the_environment_and_settings_win_over_it(env):
    env(PACING="bad", LIMIT=2)
    FILE.write_text("PUBLISHER_PAGE_LIMIT=${LIMIT}\nCADENCE_RULES_PATH=${UNSET}")
    Path("none.toml").write_text("# None")
    definitions = build_definitions(env_file=FILE, settings={"CADENCE_RULES_PATH": "none.toml"})
    assert tick(definitions).counts["pages"].published == 2


@pytest.mark.parametrize("command", ["status", "pause", "tick", "doctor", "simulate", "prune"])
@pytest.mark.parametrize("path", ["missing.env", "conf"])
def test_a_missing_file_is_an_error(cli, command, path):
    result = cli("--env-file", path, command)
    assert (result.exit_code, f"{path}: " in result.output) == (2, True)


def test_a_missing_file_fails_each_run_until_it_is_there():
    text = FILE.read_text()
    FILE.unlink()
    definitions = build_definitions(env_file=FILE)
    dg.Definitions.validate_loadable(definitions)
    with pytest.raises(dg.Failure, match=r"prod\.env: no such file"):
        tick(definitions)
    with dg.DagsterInstance.ephemeral() as instance:
        sensor = definitions.resolve_sensor_def("refresh_status")
        assert sensor.evaluate_tick(dg.build_sensor_context(instance)).asset_events
    FILE.write_text(text)
    assert tick(definitions).counts["pages"].published == 2


def test_the_file_shapes_the_definitions():
    FILE.write_text("TICK_MINUTES=5")
    schedule = build_definitions(env_file=FILE).resolve_schedule_def("crawl_tick_schedule")
    assert schedule.cron_schedule == "*/5 * * * *"


def test_every_path_starts_from_the_files_folder(tmp_path):
    assert Settings.names_of_type(Path) == PATH_VARIABLES
    FILE.write_text("REDIS_URL=rediss://a?ssl_ca_certs=ca.pem&ssl_keyfile=/k\nDAGSTER_HOME=~/d")
    variables = Source(env_file=FILE.absolute()).read()
    assert (
        variables["REDIS_URL"] == f"rediss://a?ssl_ca_certs={tmp_path}/conf/ca.pem&ssl_keyfile=/k"
    )
    assert variables["DAGSTER_HOME"] == str(Path.home() / "d")


def test_the_processes_of_dev_get_the_files_settings(tmp_path):
    with using_env_file(FILE):
        variables = as_environment(load(Settings))
    assert variables["BILLING_DAY"] == "17"
    assert variables["PUBLISHERS_PATH"] == f"{tmp_path}/conf/publishers.json"
