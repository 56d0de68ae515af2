import json
import string
from pathlib import Path

import pytest
from dotenv import dotenv_values

from crawl_pipeline import SettingsError, run_tick
from crawl_pipeline.definitions import defs
from crawl_pipeline.features import Settings, forecast_settings
from crawl_pipeline.settings import load
from crawl_pipeline.settings.names import LIMITS, meant_name
from crawl_pipeline_tests.support.samples import PROJECT_ROOT, pages, write_list

DAY, MONTH = "MAX_JOBS_PER_DAY", "MAX_JOBS_PER_MONTH"
RULES, PAGES = "CADENCE_RULES_PATH", "PUBLISHER_PAGE_LIMIT"

MISTYPED_LIMITS = [
    ("MAX_JOB_PER_DAY", DAY),
    ("max_jobs_per_day", DAY),
    ("max-jobs-per-day", DAY),
    ("maxJobsPerDay", DAY),
    ("MAX_JOBS_DAY", DAY),
    ("MAX_DAILY_JOBS", DAY),
    ("MAXIMUM_JOBS_PER_DAY", DAY),
    ("MAX_JOBS_A_DAY", DAY),
    ("MAX_JOBS_DAILY", DAY),
    ("MAX_JOBS_PER_WEEK", DAY),
    ("CRAWL_PIPELINE_MAX_JOBS_PER_DAY", DAY),
    ("MAX_JOBS_PER_MONHT", MONTH),
    ("CADENCE_RULE_PATH", RULES),
    ("CADENCE_RULES", RULES),
    ("CADENCE_RULES_FILE", RULES),
    ("PUBLISHERS_PAGE_LIMIT", PAGES),
    ("PUBLISHER_LIMIT", PAGES),
]
# The mistake is on the last line.
MISTAKES = [
    *[(f"{name}=5", limit) for name, limit in MISTYPED_LIMITS],
    ("MAX_JOBS_PER_DAY:5", DAY),
    ("MAX_JOB_PER_DAY:5", DAY),
    ("MAX_JOBS_PER_DAY: 5", DAY),
    ("MAX_JOBS_PER_DAY:=5", DAY),
    ("MAX_JOBS_PER_DAY 5", DAY),
    ("MAX_JOBS_PER_DAY-5", DAY),
    ("MAX_JOBS_PER_DAY", DAY),
    ("MAX JOBS PER DAY=5", DAY),
    ('MAX_JOBS_PER_DAY="5', DAY),
    ("export MAX_JOB_PER_DAY=5", DAY),
    ("set MAX_JOBS_PER_DAY=5", DAY),
    ("$env:MAX_JOBS_PER_DAY=5", DAY),
    ("\u200bMAX_JOBS_PER_DAY=5", DAY),
    ("SENTRY_RELEASE=1.2MAX_JOBS_PER_DAY=5", DAY),
    ("MAX_JOBS_PER_DAY=${UNSET}", DAY),
    ("EMPTY=${UNSET}\nMAX_JOBS_PER_MONTH=${EMPTY}", MONTH),
    ("PUBLISHER_PAGE_LIMIT=${UNSET}00", PAGES),
    ("CADENCE_RULES_PATH=${UNSET}", RULES),
    ("CADENCE_RULES_PATH:rules.toml", RULES),
    ("MAX_JOBS_PER_DAY=5\nMAX_JOBS_PER_DAY=", DAY),
    ("MAX_JOBS_PER_DAY=5\nexport MAX_JOBS_PER_DAY=500000", DAY),
    ("PUBLISHER_PAGE_LIMIT=5\n\nPUBLISHER_PAGE_LIMIT=0", PAGES),
    ("CADENCE_RULES_PATH=rules.toml\nCADENCE_RULES_PATH= # none", RULES),
]


@pytest.mark.parametrize("is_loaded_by_dagster", [False, True])
@pytest.mark.parametrize(("lines", "limit"), MISTAKES)
def test_a_mistake_in_a_limit_fails_once_and_names_its_line(
    env, lines, limit, is_loaded_by_dagster
):
    text = f"# Staging\n\n{lines}"
    Path(".env").write_text(text, "utf-8")
    if is_loaded_by_dagster:
        env(**dotenv_values(".env"))
    last_line = len(text.splitlines())
    with pytest.raises(SettingsError, match=rf"^\S+\.env: line {last_line} .*{limit}.*$"):
        load(Settings)


@pytest.mark.parametrize(("lines", "_limit"), MISTAKES)
def test_a_mistake_in_a_limit_does_not_stop_a_pause(cli, caplog, lines, _limit):
    Path(".env").write_text(f"{lines}\nCRAWL_PIPELINE_HOME=chosen\n", "utf-8")
    assert cli("pause").exit_code == 0
    assert list(Path("chosen").glob("*.sqlite3"))
    assert caplog.messages == []


def test_a_quote_that_runs_on_over_the_stores_line_stops_a_pause(cli):
    Path(".env").write_text('MAX_JOBS_PER_DAY="5\nCRAWL_PIPELINE_HOME="chosen"\n')
    result = cli("pause")
    assert (result.exit_code, "line 1" in result.stderr) == (2, True)


@pytest.mark.parametrize(("name", "limit"), MISTYPED_LIMITS)
def test_a_mistyped_limit_fails_in_the_environment_and_in_a_dict(env, name, limit):
    with pytest.raises(SettingsError, match=f'"{name}".* Write {limit}'):
        run_tick(PROJECT_ROOT / "publishers.json", settings={name: 5})
    env(**{name: 5})
    with pytest.raises(SettingsError, match=f'"{name}".* Write {limit}'):
        forecast_settings()


@pytest.mark.parametrize("limit", sorted(LIMITS))
def test_one_wrong_key_anywhere_in_a_limit_is_noticed(limit):
    typos = set()
    for at in range(len(limit)):
        before, here, after = limit[:at], limit[at], limit[at + 1 :]
        typos |= {before + after, before + here * 2 + after, before + after[:1] + here + after[1:]}
        typos |= {before + key + after for key in string.ascii_uppercase[::5] + "0-"}
    assert [typo for typo in sorted(typos) if meant_name(typo, LIMITS) != limit] == []


@pytest.mark.parametrize(
    ("lines", "cap"),
    [
        ("export MAX_JOBS_PER_DAY = '5' # for now", 5),
        ("MAX_JOBS_PER_DAY=5\nMAX_JOBS_PER_DAY=5", 5),
        ("MAX_JOBS_PER_DAY=\nMAX_JOBS_PER_DAY=5", 5),
        ("LIMIT=5\nMAX_JOBS_PER_DAY=${LIMIT}", 5),
        ("MAX_JOBS_PER_DAY=${IN_SHELL}", 7),
        ("MAX_JOBS_PER_DAY=${UNSET:-5}", 5),
        ("MAX_JOBS_PER_DAY=${UNSET:-}", None),
        ("MAX_JOBS_PER_DAY=", None),
        ("# MAX_JOB_PER_DAY=5\nPACING=even # or MAX_JOBS_PER_DAY=5", None),
        ("PACING=off\nPACING=even\nSENTRY_DSN=${UNSET}\nOTHER:5", None),
    ],
)
def test_a_clear_line_works_as_meant(env, lines, cap):
    env(IN_SHELL=7)
    Path(".env").write_text(lines)
    settings = load(Settings)
    assert (settings.spend.max_jobs_per_day, settings.warnings) == (cap, [])


def test_a_variable_that_is_set_only_further_down_is_a_mistake():
    Path(".env").write_text("MAX_JOBS_PER_DAY=${LIMIT}\nLIMIT=5\n")
    with pytest.raises(SettingsError, match='line 1 takes MAX_JOBS_PER_DAY from "LIMIT"'):
        load(Settings)


@pytest.mark.parametrize(
    ("line", "name", "meant"),
    [
        ("PAGE_REFRESH_MINUTE=5", "PAGE_REFRESH_MINUTE", "PAGE_REFRESH_MINUTES"),
        ("PAGE_JOB_PER_DAY=5", "PAGE_JOB_PER_DAY", "PAGE_JOBS_PER_DAY"),
        ("pacing=even", "pacing", "PACING"),
        ("ENVIROMENT=prod", "ENVIROMENT", "ENVIRONMENT"),
        ("SENTRY_DNS=https://hunter2@host/1", "SENTRY_DNS", "SENTRY_DSN"),
        ("REDIS_URL:redis://:hunter2@host", "REDIS_URL:", "REDIS_URL"),
        ("REDIS_URL:redis://:hunter2@host?db=1", "REDIS_URL:", "REDIS_URL"),
    ],
)
def test_a_near_miss_of_another_setting_is_a_warning_with_the_right_name(line, name, meant):
    Path(".env").write_text(line)
    assert load(Settings).warnings == [f'"{name}" is ignored. Did you mean {meant}?']


def test_no_real_setting_is_taken_for_a_limit():
    assert [name for name in Settings.names() - LIMITS if meant_name(name, LIMITS)] == []


def test_other_programs_variables_are_silent():
    names = [
        "MAX_JOBS",
        "MAX_JOBS_PER_NODE",
        "MAX_JOBS_PER_POD",
        "MAX_LOGS_PER_DAY",
        "STAGE_MAX_JOBS_PER_DAY",
        "US_MAX_JOBS_PER_DAY",
        "RULES_PATH",
        "PAGE_LIMIT",
        "CADENCE_PATH",
        "PATH",
        "HOME",
        "ENV",
        "REDIS_PASSWORD",
        "REDISCLI_AUTH",
        "DAGSTER_HOST",
        "GCP_PROJECT_ID",
        "PROJECT_DIR",
        "PUBSUB_PROJECT_ID",
        "SENTRY_ENVIRONMENT",
        "GOOGLE_APPLICATION_CREDENTIALS_JSON",
        "BIGTABLE_EMULATOR_HOST",
        "CRAWL_ARTICLE_SUBSCRIPTION",
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
        "OTEL_EXPORTER_OTLP_LOGS_HEADERS",
        "OTEL_TRACES_EXPORTER",
    ]
    for service in ("REDIS", "REDIS_CLUSTER", "STATSD", "PUBSUB_EMULATOR", "CRAWL_PIPELINE"):
        endings = ("PORT", "SERVICE_HOST", "SERVICE_PORT", "PORT_80_TCP", "PORT_80_TCP_ADDR")
        names += [f"{service}_{ending}" for ending in endings]
    assert load(Settings, dict.fromkeys(names, "tcp://10.0.0.1:80")).warnings == []


def test_validate_doctor_and_a_tick_report_a_mistake_and_a_near_miss(cli, env):
    env(PUBLISHERS_PATH=PROJECT_ROOT / "publishers.json")
    Path(".env").write_text("TICK_MINUTE=5\n")
    message = '"TICK_MINUTE" is ignored. Did you mean TICK_MINUTES?'
    assert json.loads(cli("validate", "--json").stdout)["warning_counts"] == {"setting": 1}
    assert cli("doctor").output.count("TICK_MINUTES?") == 1
    assert message in cli("tick", "--dry-run").stderr

    Path(".env").write_text("MAX_JOB_PER_DAY=5\n")
    for command in ("validate", "doctor", "simulate"):
        result = cli(command)
        assert (result.exit_code, '"MAX_JOB_PER_DAY"' in result.output) == (2, True)


STOPS = [["pause"], ["block", "a.example"]]


def stops_in_force(cli):
    Path(".env").write_text("")
    status = json.loads(cli("status", "--json").stdout)
    return bool(status["paused"]) + len(status["blocks"])


@pytest.mark.parametrize("stop", STOPS)
@pytest.mark.parametrize(
    "line",
    [
        "source common.env",
        "set -a",
        "export REDIS_URL ENVIRONMENT",
        ". ./hunter2",
        "[ -f x ] && y",
    ],
)
@pytest.mark.parametrize("store", ["redis", "used sqlite", "unused sqlite"])
def test_a_shell_line_stops_a_tick_but_not_a_stop_unless_it_may_hide_the_store(
    request, cli, stop, line, store
):
    listed = write_list(pages(1))
    if store == "redis":
        request.getfixturevalue("redis")
    elif store == "used sqlite":
        run_tick(listed)
    Path(".env").write_text(f"PACING=even\n{line}\n")
    result, is_known = cli(*stop), store != "unused sqlite"
    assert (result.exit_code, "line 2 " in result.stderr) == (0 if is_known else 2, True)
    assert "hunter2" not in result.output
    with pytest.raises(SettingsError, match=r"line 2 .*must be"):
        run_tick(listed)
    assert stops_in_force(cli) == is_known


def test_a_shell_line_does_not_stop_the_job_that_pauses(cli, redis):
    write_list(pages(1))
    Path(".env").write_text("set -a\n")
    assert defs.resolve_job_def("pause_sending").execute_in_process().success
    assert stops_in_force(cli) == 1


@pytest.mark.parametrize("stop", STOPS)
@pytest.mark.parametrize(
    "line",
    [
        "REDIS_URL=${UNSET}",
        "REDIS_URL=redis://:${UNSET}@127.0.0.1:1",
        "REDIS_HOST=${UNSET}",
        "CRAWL_PIPELINE_HOME=${UNSET}/state",
        "JOB_SINK=${UNSET}",
    ],
)
def test_an_unset_variable_in_the_stores_settings_stops_nothing_and_says_so(cli, stop, line):
    Path(".env").write_text(line)
    result = cli(*stop)
    assert (result.exit_code, 'from "UNSET", which is not set' in result.stderr) == (2, True)
    assert not Path(".crawl-pipeline").exists()


@pytest.mark.parametrize(
    "name", ["ENVIRONMENT", "PROJECT_ID", "CRAWL_ARTICLE_DISCOVERY_TOPIC", "PUBSUB_EMULATOR_HOST"]
)
@pytest.mark.parametrize("is_loaded_by_dagster", [False, True])
def test_an_unset_variable_in_the_owners_settings_stops_a_tick_but_not_a_pause(
    cli, env, redis, name, is_loaded_by_dagster
):
    Path(".env").write_text(f"{name}=crawl-${{UNSET}}")
    if is_loaded_by_dagster:
        env(**dotenv_values(".env"))
    with pytest.raises(SettingsError, match=f'takes {name} from "UNSET"'):
        load(Settings)
    result = cli("pause")
    assert (result.exit_code, f"takes {name} from" in result.stderr) == (0, True)
    assert (cli("resume").exit_code, cli("unblock", "a.example").exit_code) == (2, 2)


@pytest.mark.parametrize(
    "line", ["export ENVIRONMENT=prod REDIS_URL={}", "REDIS_URL:{}", "REDIS_ULR={}", "REDIS_URL {}"]
)
def test_a_line_that_fails_to_name_redis_does_not_pause_a_new_sqlite_file(cli, line):
    Path(".env").write_text(line.format("redis://:hunter2@127.0.0.1:1"))
    result = cli("pause")
    assert (result.exit_code, "REDIS_URL" in result.stderr) == (2, True)
    assert ("hunter2" in result.output, Path(".crawl-pipeline").exists()) == (False, False)


def test_a_store_that_the_shell_names_replaces_one_with_an_unset_variable(cli, redis):
    Path(".env").write_text("REDIS_URL=${UNSET}\nPROJECT_ID=${UNSET:-}")
    assert cli("pause").exit_code == 0
    assert redis.client.exists("crawl-pipeline:pause")


@pytest.mark.parametrize("place", ["file", "shell", "both"])
@pytest.mark.parametrize(
    ("name", "meant"),
    [("JOBS_PER_HOUR", DAY), ("MAX_JOB_PER_DAY", DAY), ("BILLING_DATE", "BILLING_DAY")],
)
def test_a_near_miss_is_only_a_warning_unless_its_limit_is_unset(env, place, name, meant):
    if place == "shell":
        env(**{name: 5, DAY: 100})
    elif place == "both":
        env(**{DAY: 100})
        Path(".env").write_text(f"{name}=5")
    else:
        Path(".env").write_text(f"{name}=5\n{DAY}=100")
    settings = load(Settings)
    assert settings.spend.max_jobs_per_day == 100
    assert settings.warnings == [f'"{name}" is ignored. Did you mean {meant}?']


def test_a_monthly_cap_does_not_excuse_a_mistyped_daily_one():
    Path(".env").write_text(f"MAX_JOB_PER_DAY=5\n{MONTH}=100")
    with pytest.raises(SettingsError, match=f"line 1 .* Write {DAY}"):
        load(Settings)
