import json
import subprocess
import sys

import pytest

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


def test_the_rules_are_checked_too(cli, rules):
    write_list([page()])
    rules('[[rule]]\nname = "idle"\ntopics = ["fod"]\npause = true')
    assert 'the rule "idle" matches no page' in cli("validate").stderr
    rules('[[rule]]\nname = "fast"\nrefresh_minutes = 1')
    for command in ("validate", "tick", "simulate"):
        result = cli(command)
        assert result.exit_code == 2
        assert 'rules.toml (CADENCE_RULES_PATH): rule "fast"' in result.stderr


@pytest.mark.parametrize("argument", ["validate", "--help"])
def test_neither_dagster_nor_grpc_is_loaded(argument):
    write_list([page()])
    command = [sys.executable, "-X", "importtime", "-m", "crawl_pipeline", argument]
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
