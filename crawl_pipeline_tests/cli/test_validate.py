import json
import subprocess
import sys
from pathlib import Path

import pytest

from crawl_pipeline.cli import main
from crawl_pipeline_tests.support.samples import PROJECT_ROOT, page, write_list


def test_the_starter_list_passes_strictly_and_is_summarised(cli):
    result = cli("validate", "--strict", str(PROJECT_ROOT / "publishers.json"))
    assert (result.exit_code, result.stderr) == (0, "")
    for words in ("40 pages and 3 live articles", "NEW_TAB_DE_DE", "politics"):
        assert words in result.stdout


def test_all_errors_are_reported_with_their_path_and_url(cli):
    write_list([page("a", " / "), page(), {"url": "b"}, 7])
    result = cli("validate", "--json")
    assert result.exit_code == 2
    assert [(e["path"], e["url"]) for e in json.loads(result.stdout)["errors"]] == [
        ("pages[0].contexts[0].surface_id", "a"),
        ("pages[0].contexts[0].topic", "a"),
        ("pages[2].contexts", "b"),
        ("pages[3]", None),
    ]


def test_errors_are_capped_and_echo_no_huge_value(cli):
    write_list([{"url": "u" * 50_000 + str(n)} for n in range(150)])
    result = cli("validate")
    assert "100 errors, 0 warnings; there may be more" in result.stderr
    assert max(map(len, result.stderr.splitlines())) < 400
    assert len(cli("validate", "--json").stdout) < 60_000


def test_warnings_fail_only_with_strict(cli):
    write_list([page("ftp://a.example")])
    assert [cli("validate", *options).exit_code for options in ([], ["--strict"])] == [0, 2]
    report = json.loads(cli("validate", "--json").stdout)
    assert (report["ok"], report["by_surface"], len(report["warnings"])) == (True, {"US": 1}, 1)


def test_past_a_hundred_warnings_each_kind_is_still_counted_and_shown(cli):
    write_list([*(page(f"ftp://a.example/{n}") for n in range(250)), page("http://me:secret@b")])
    result = cli("validate")
    assert (
        "251 warnings, of which 100 are shown. By kind: not http 250, password 1" in result.stderr
    )
    assert "pages[250].url: holds a password" in result.stderr
    as_json = cli("validate", "--json")
    report = json.loads(as_json.stdout)
    assert len(report["warnings"]) == 100
    assert report["warning_counts"] == {"not_http": 250, "password": 1}
    assert "secret" not in result.output + as_json.output


def test_an_old_interval_is_warned_of(cli, env):
    write_list([page() | {"interval_minutes": 5}])
    result = cli("validate", "--strict")
    assert result.exit_code == 2
    assert "interval_minutes is ignored" in result.stderr


@pytest.mark.parametrize(("budget", "status"), [(72, 0), (5_000, 2)])
def test_a_budget_that_cannot_be_met_is_warned_of(cli, env, budget, status):
    write_list([page()])
    env(PAGE_INTERVALS="learnt", PAGE_JOBS_PER_DAY=budget)
    result = cli("validate", "--strict")
    assert (result.exit_code, "from 12 to 144 page jobs" in result.stderr) == (status, bool(status))


def test_blocks_are_counted_apart_and_an_ended_one_is_warned_of(cli, rules):
    write_list([page()])
    rules('[[block]]\nname = "old"\nhosts = ["a.example"]\nuntil = 2020-01-01T00:00:00Z')
    result = cli("validate")
    assert "0 live articles, with 1 block." in result.stdout
    assert 'the block "old" ended' in result.stderr


@pytest.mark.parametrize("address", ["gs://bucket/list", "https://me:secret@a.example/list"])
@pytest.mark.parametrize("variable", ["PUBLISHERS_PATH", "CADENCE_RULES_PATH", None])
def test_an_address_in_place_of_a_path_is_refused_by_name(cli, env, variable, address):
    env(**{variable: address} if variable else {})
    result = cli("validate", "--json", *([] if variable else [address]))
    assert result.exit_code == 2
    for words in (variable or "", address.replace("secret", "***"), "is an address", "gcsfuse"):
        assert words in result.stderr
    assert "secret" not in result.output


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_running_out_of_memory_is_a_plain_error():
    Path("publishers.json").write_text(f'{{"pages": [{"[]," * 3_000_000}[]]}}')
    code = """import resource, psutil, crawl_pipeline.tick.standalone, crawl_pipeline.cli as cli
limit = psutil.Process().memory_info().vms + 100_000_000
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
cli.main(["validate", "--json"])"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, "Traceback" in result.stderr) == (2, False)
    assert "ran out of memory" in json.loads(result.stdout)["errors"][0]["message"]


def test_the_rules_are_checked_too(cli, rules):
    write_list([page()])
    rules('[[rule]]\nname = "idle"\ntopics = ["fod"]\npause = true')
    assert 'the rule "idle" matches no page' in cli("validate").stderr
    rules('[[rule]]\nname = "fast"\nrefresh_minutes = 1')
    for command in ("validate", "tick", "simulate"):
        result = cli(command)
        assert result.exit_code == 2
        assert 'rules.toml (CADENCE_RULES_PATH): rule "fast"' in result.stderr


@pytest.mark.parametrize("name", main.commands)
def test_each_listed_command_has_its_own_help(cli, name):
    assert f" {name} [OPTIONS]" in cli(name, "--help").stdout


@pytest.mark.slow
@pytest.mark.parametrize("arguments", ["validate", "--help", "pause", "tick --help"])
def test_neither_dagster_nor_grpc_is_loaded(arguments):
    write_list([page()])
    command = [sys.executable, "-X", "importtime", "-m", "crawl_pipeline", *arguments.split()]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert imported & {"click", "dagster", "grpc", "redis"} == {"click"}


@pytest.mark.parametrize("command", ["validate", "tick"])
@pytest.mark.parametrize(
    ("variables", "name"),
    [
        ({"PROJECT_ID": "news"}, "GOOGLE_APPLICATION_CREDENTIALS"),
        ({"JOB_SINK": "outbox", "STATSD_PORT": "many"}, "STATSD_PORT"),
        ({"JOB_SINK": "outbox", "CORPUS_API_JWK_JSON": "{}"}, "CORPUS_API_JWK_JSON"),
    ],
)
def test_every_setting_is_checked_though_nothing_is_due(
    cli, redis, env, rules, command, variables, name
):
    write_list([page()])
    rules('[[rule]]\nname = "stop"\npause = true')
    env(**variables)
    result = cli(command)
    assert (result.exit_code, name in result.stderr) == (2, True)


def test_monitoring_that_cannot_work_is_warned_of(cli, env):
    write_list([page()])
    env(SENTRY_DSN="hunter2")
    result = cli("validate")
    assert (result.exit_code, "SENTRY_DSN is not a valid DSN" in result.stderr) == (0, True)
