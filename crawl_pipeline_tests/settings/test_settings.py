import re
from pathlib import Path

import pytest

from crawl_pipeline import SettingsError
from crawl_pipeline.features import Settings
from crawl_pipeline.settings import as_environment, load
from crawl_pipeline_tests.support.samples import PROJECT_ROOT

REDIS = {"REDIS_URL": "redis://127.0.0.1:1"}
REAL = REDIS | {"PROJECT_ID": "news"}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("PAGE_REFRESH_MINUTES", v) for v in ("0", "-1", "nan", "inf", "20m", "43201")],
        ("LIVE_ARTICLE_REFRESH_MINUTES", "0"),
        *[("TICK_MINUTES", v) for v in ("0", "7", "1.5", "120")],
        *[("DUE_TOLERANCE_SECONDS", v) for v in ("-1", "900")],
        ("PUBLISHER_PAGE_LIMIT", "-1"),
        *[("WORKER_WINDOW_PERCENT", v) for v in ("0", "101", "50%")],
        ("WORKER_WATCH", "true"),
        ("LEGACY_JOB_FIELDS", "maybe"),
        ("PACING", "yes"),
        ("JOB_SINK", "kafka"),
        ("JOB_SINK", "pubsub"),
        ("REDIS_CLUSTER", "maybe"),
        ("REDIS_CLUSTER", "true"),
        ("REDIS_PORT", "6379"),
        ("REDIS_HOST", "localhost:6379"),
        ("STATSD_PORT", "70000"),
        ("PUBSUB_EMULATOR_HOST", "http://localhost:8085"),
        ("CRAWL_ARTICLE_TOPIC", "../escape"),
        ("CRAWL_ARTICLE_TOPIC", "crawl-article-discovery"),
        *[("CORPUS_SCHEDULED_SURFACE_GUIDS", v) for v in (" , ", "[A, B]")],
        ("ENVIRONMENT", "prod"),
        ("PROJECT_ID", "news"),
        ("REDIS_URL", "redis://127.0.0.1:1"),
    ],
)
def test_a_bad_value_or_half_a_configuration_names_its_variable(name, value):
    with pytest.raises(SettingsError, match=name):
        load(Settings, {name: value}).check_services(needs_pubsub=True)


@pytest.mark.parametrize(
    "variables",
    [
        {"REDIS_URL": "http://:hunter2@host"},
        {"REDIS_URL": "redis://:hunter2/x@host"},
        {"REDIS_URL": "redis://user:1#hunter2@host"},
        {"REDIS_URL": "redis://:hunter2@host:port"},
        {"REDIS_URL": "redis://:hunter2@host/1", "REDIS_CLUSTER": "true"},
        {"REDIS_URL": "redis://:hunter2@host", "REDIS_HOST": "other"},
        {"REDIS_HOST": "redis://:hunter2@host"},
    ],
)
def test_a_bad_redis_address_is_refused_without_its_password(variables):
    with pytest.raises(SettingsError, match="REDIS_") as raised:
        load(Settings, variables | {"PROJECT_ID": "news"})
    assert "hunter2" not in str(raised.value)
    assert raised.value.__context__ is None


@pytest.mark.parametrize(
    ("variables", "topic"),
    [
        ({}, "crawl-article"),
        ({"ENVIRONMENT": "dev"}, "dev-crawl-article"),
        ({"PUBSUB_EMULATOR_HOST": "localhost:1"}, "projects/local/topics/crawl-article"),
        (REAL | {"ENVIRONMENT": "prod"}, "projects/news/topics/prod-crawl-article"),
        (REAL | {"ENVIRONMENT": "prod", "CRAWL_ARTICLE_TOPIC": "own"}, "projects/news/topics/own"),
        (REAL | {"CRAWL_ARTICLE_TOPIC": "projects/b/topics/own"}, "projects/b/topics/own"),
        (REAL | {"CRAWL_ARTICLE_TOPIC": "projects/b/topics/own", "JOB_SINK": "outbox"}, "own"),
    ],
)
def test_topic_names(variables, topic):
    assert load(Settings, variables).queue.topic("live_articles") == topic


@pytest.mark.parametrize(
    ("variables", "address"),
    [
        ({"REDIS_HOST": "cache"}, "redis://cache:6379"),
        ({"REDIS_HOST": "::1", "REDIS_PORT": "7"}, "redis://[::1]:7"),
        (REDIS | {"REDIS_PORT": "tcp://set-by-kubernetes:6379"}, REDIS["REDIS_URL"]),
    ],
)
def test_redis_addresses(variables, address):
    assert load(Settings, variables | {"PROJECT_ID": "news"}).store.redis_address == address


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_shell_wins_over_the_env_file_and_empty_means_unset(env, encoding):
    lines = "TICK_MINUTES=5\r\nPAGE_REFRESH_MINUTES=30\r\nPACING=even\r\nREDIS_URL=\r\n"
    Path(".env").write_text(lines, encoding)
    env(PAGE_REFRESH_MINUTES="0.5", PACING="")
    settings = load(Settings)
    assert (settings.plan.tick_minutes, settings.plan.page_refresh_minutes) == (5, 0.5)
    assert (settings.plan.pacing, settings.store.redis_url) == ("even", None)


def test_an_env_file_in_utf_16_with_no_mark_is_refused():
    Path(".env").write_text("PUBLISHER_PAGE_LIMIT=5\n", "utf-16-le")
    with pytest.raises(SettingsError, match=r"\.env: line 1.*UTF-8"):
        load(Settings)


def test_a_child_in_another_folder_gets_the_same_settings(env, monkeypatch):
    Path(".env").write_text("TICK_MINUTES=5\nPACING=even\nCADENCE_RULES_PATH=rules.toml")
    env(PACING="off")
    settings = load(Settings)
    environment = as_environment(settings)
    monkeypatch.chdir("/")
    assert load(Settings, environment).model_dump() == settings.model_dump()


@pytest.mark.parametrize("document", [".env.example", "docs/configuration.md"])
def test_every_setting_is_documented(document):
    words = set(re.findall(r"\w+", (PROJECT_ROOT / document).read_text()))
    # OpenTelemetry's own variables have their page, which its tests check.
    names = Settings.names()
    assert {name for name in names if not name.startswith("OTEL_")} <= words


def test_the_example_env_file_sets_nothing():
    lines = (PROJECT_ROOT / ".env.example").read_text().splitlines()
    assert all(line.startswith("#") for line in lines if line)


@pytest.mark.parametrize("line", ['REDIS_URL="redis://:hunter2@host', "REDIS_URL: hunter2"])
def test_a_malformed_line_of_the_env_file_is_refused_and_not_shown(line):
    Path(".env").write_text(f"PACING=even\n\n{line}\n")
    with pytest.raises(SettingsError, match=r"\.env: line 3 \(REDIS_URL\)") as raised:
        load(Settings)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    "text", ["1710000", "1,710,000", "1_710_000", "1 710 000", "1.71e+06", "1710000.0", 1.71e6]
)
def test_a_cap_is_read_as_people_and_templates_write_it(text):
    assert load(Settings, {"MAX_JOBS_PER_MONTH": text}).spend.max_jobs_per_month == 1_710_000


@pytest.mark.parametrize("text", ["171.000", "1,5", "17,1000", "171k", "-1", "1.25e1", "1e999"])
def test_a_cap_that_is_unclear_is_refused_with_an_example(text):
    with pytest.raises(SettingsError, match=r"MAX_JOBS_PER_DAY.*such as 171000"):
        load(Settings, {"MAX_JOBS_PER_DAY": text})


def test_a_cap_of_zero_is_refused_since_it_may_mean_no_cap_or_no_jobs():
    with pytest.raises(SettingsError, match="Unset it for no cap, or run `crawl-pipeline pause`"):
        load(Settings, {"MAX_JOBS_PER_DAY": 0})
