"""The component in a scratch project, through `dg`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from crawl_pipeline_tests.support.samples import pages, write_list

pytestmark = pytest.mark.slow

PYPROJECT = """
[project]
name = "scratch"
version = "1"

[tool.dg]
directory_type = "project"

[tool.dg.project]
root_module = "scratch"
"""
DEFINITIONS = """
from pathlib import Path
import dagster as dg

defs = dg.load_from_defs_folder(path_within_project=Path(__file__).parent)
"""
COMPONENT = """
type: crawl_pipeline.components.CrawlScheduler
attributes:
  prefix: prod
  settings:
    PUBLISHERS_PATH: publishers.json
    PAGE_REFRESH_MINUTES: 30
    REDIS_URL: "{{ env.PROD_REDIS_URL }}"
    PUBSUB_EMULATOR_HOST: "{{ env.PUBSUB_EMULATOR_HOST }}"
"""


@pytest.fixture
def dg(env, tmp_path):
    Path("scratch/defs/crawl").mkdir(parents=True)
    for name, text in {
        "pyproject.toml": PYPROJECT,
        "dg-user.toml": "[cli.telemetry]\nenabled = false\n",
        "scratch/__init__.py": "",
        "scratch/definitions.py": DEFINITIONS,
        "scratch/defs/__init__.py": "",
        "scratch/defs/crawl/defs.yaml": COMPONENT,
    }.items():
        Path(name).write_text(text)
    env(
        PYTHONPATH=os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")]),
        DG_CLI_CONFIG=tmp_path / "dg-user.toml",
        DAGSTER_DG_UPDATE_CHECK_ENABLED=0,
    )

    def run(*arguments):
        command = [Path(sys.executable).with_name("dg"), *arguments]
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    return run


def test_it_is_listed_passes_the_check_and_ticks(dg, env, redis, pubsub):
    redis.client.execute_command("ACL SETUSER crawler on >hunter2 ~* +@all")
    env(PROD_REDIS_URL=redis.url.replace("//", "//crawler:hunter2@"), REDIS_URL=None)
    write_list(pages(3))
    listed = dg("list", "components", "--json").stdout
    (line,) = [line for line in listed.splitlines() if "CrawlScheduler" in line]
    (entry,) = [e for e in json.loads(line)["items"] if "Crawl" in e["key"]]
    assert entry["key"] == "crawl_pipeline.components.CrawlScheduler"
    assert "news crawl" in entry["summary"]
    for command in (["check", "defs"], ["launch", "--job", "prod_crawl_tick"]):
        result = dg(*command)
        assert (result.returncode, "hunter2" in result.stdout) == (0, False), result.stdout
    assert len(pubsub.urls()) == len(redis.marker_keys()) == 3


def test_a_bad_setting_fails_the_tick_and_shows_no_secret(dg, env, pubsub):
    env(PROD_REDIS_URL="redis://:hunter2@host:port")
    result = dg("launch", "--job", "prod_crawl_tick")
    assert (result.returncode != 0, "REDIS_URL: must look like" in result.stdout) == (True, True)
    assert "hunter2" not in result.stdout


def test_settings_written_as_in_an_env_file_show_no_secret(dg, env):
    env(PROD_REDIS_URL="redis://:hunter2@host")
    start, _, _ = COMPONENT.partition("    PUBLISHERS_PATH")
    Path("scratch/defs/crawl/defs.yaml").write_text(
        start + "    REDIS_URL={{ env.PROD_REDIS_URL }}"
    )
    result = dg("check", "defs")
    assert (result.returncode != 0, "NAME: value" in result.stdout) == (True, True)
    assert "hunter2" not in result.stdout


def test_dg_and_the_command_line_share_one_file_from_any_folder(
    dg, env, redis, pubsub, cli, monkeypatch
):
    start, _, _ = COMPONENT.partition("  settings:")
    Path("scratch/defs/crawl/defs.yaml").write_text(start + "  env_file: prod.env\n")
    Path("prod.env").write_text(
        f"REDIS_URL=${{PROD_REDIS_URL}}\nPUBSUB_EMULATOR_HOST={pubsub.address}\n"
        "MAX_JOBS_PER_DAY=171,000,000\n"
    )
    env(PROD_REDIS_URL=redis.url, REDIS_URL=None, PUBSUB_EMULATOR_HOST=None)
    write_list(pages(3))
    monkeypatch.chdir("scratch/defs")
    result = dg("launch", "--job", "prod_crawl_tick")
    assert (result.returncode, len(pubsub.urls())) == (0, 3), result.stdout
    status = json.loads(cli("--env-file", "../../prod.env", "status", "--json").stdout)
    assert (status["healthy"], status["counts"]["pages"]["listed"]) == (True, 3)
    assert status["today"]["cap"] is not None
