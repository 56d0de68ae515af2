from pathlib import Path

import pytest
from click.testing import CliRunner

from crawl_pipeline import load_publisher_list, run_tick
from crawl_pipeline.cli.doctor import doctor as command
from crawl_pipeline.diagnostics.doctor import inputs
from crawl_pipeline_tests.support.processes import free_port
from crawl_pipeline_tests.support.samples import at, page, pages, write_list


def test_local_mode_passes_and_leaves_no_file(doctor, tmp_path):
    found = doctor()
    assert found.exit_code == 0
    assert found.named("ok") == {check["name"] for check in found.checks}
    assert found.named("ok") >= {"settings", "list", "rules", "sqlite", "outbox", "workers"}
    assert [path.name for path in tmp_path.iterdir()] == ["publishers.json"]


def test_each_check_is_one_line_that_starts_with_its_status(doctor, env):
    env(TICK_INTERVAL_MS=60_000, PACING="fast")
    *lines, _, total = CliRunner().invoke(command).stdout.splitlines()
    checks = doctor().checks
    assert [line.split()[:2] for line in lines] == [[c["status"], f"{c['name']}:"] for c in checks]
    assert total == f"{len(checks) - 2} ok, 1 warning, 1 failed."


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("LIVE_ARTICLE_INTERVAL_MINUTES", "LIVE_ARTICLE_REFRESH_MINUTES"),
        ("CORPUS_REFRESH_MINUTES", "LIVE_ARTICLE_REFRESH_MINUTES"),
        ("TICK_INTERVAL_MS", "TICK_MINUTES"),
        ("STALE_TICK_THRESHOLD_MINUTES", "HEALTH_MAX_AGE_MINUTES"),
    ],
)
def test_an_old_name_is_a_warning_with_the_new_one(doctor, old, new):
    Path(".env").write_text(f"{old}=5\n")
    found = doctor()
    assert (found.exit_code, found.named("warning")) == (0, {"settings.old_name"})
    assert found.said("settings.old_name").startswith(f"{old} is ignored. Set {new}")


@pytest.mark.parametrize(
    "variables",
    [
        {"CRAWL_ARTICLE_TOPIC": "google-articles"},
        {"CRAWL_ARTICLE_DISCOVERY_TOPIC": "projects/local/topics/goog"},
        {"ENVIRONMENT": "google"},
        {"ENVIRONMENT": "prüfung"},
        {"ENVIRONMENT": "e" * 250},
    ],
)
def test_a_topic_name_that_pubsub_would_refuse_is_a_bad_setting(doctor, env, pubsub, variables):
    env(**variables)
    found = doctor()
    assert (found.exit_code, found.named("failed")) == (2, {"settings.topic_name"})
    assert f"Change {next(iter(variables))}" in found.said("settings.topic_name")


def test_such_a_name_is_only_a_warning_for_the_outbox(doctor, env):
    env(CRAWL_ARTICLE_TOPIC="google-articles")
    found = doctor()
    assert (found.exit_code, found.named("warning")) == (0, {"settings.topic_name"})


def test_services_are_checked_after_bad_settings_rules_and_list(doctor, env, rules, redis, pubsub):
    env(PAGE_REFRESH_MINUTES="soon", TICK_MINUTES=7)
    rules("[[rule]")
    write_list([{"url": 1}, {"url": 2}])
    pubsub.subscriptions.pop("projects/local/subscriptions/pages")
    found = doctor()
    assert found.exit_code == 2
    assert found.named("failed") == {"settings", "rules", "list", "pubsub.pages.subscriptions"}
    assert len(found.said("settings").splitlines()) == 2
    assert "pages[0].url" in found.said("list")
    assert found.status("redis.rights") == "ok"


def test_a_bad_redis_url_is_not_shown_and_pubsub_is_still_checked(doctor, env, pubsub):
    env(REDIS_URL="redis://:hunter/2@127.0.0.1")
    found = doctor()
    assert found.exit_code == 2
    assert "hunter" not in found.output
    assert found.said("store").startswith("could not check")
    assert found.status("pubsub.pages.subscriptions") == "ok"


def test_a_bad_emulator_address_is_not_replaced_by_the_real_service(doctor, env, redis):
    env(PROJECT_ID="news", PUBSUB_EMULATOR_HOST="no port")
    found = doctor()
    assert found.named("failed") == {"settings"}
    assert found.said("queue").startswith("could not check")
    assert found.status("redis.reachable") == "ok"


def test_half_a_configuration_is_not_taken_for_local_mode(doctor, env, redis):
    found = doctor()
    assert (found.status("redis.reachable"), found.status("queue")) == ("ok", "warning")
    assert "Set PROJECT_ID" in found.said("queue")
    env(REDIS_URL=None, PROJECT_ID="news")
    assert (doctor().exit_code, doctor().named("failed")) == (2, {"settings"})
    assert doctor().named("warning") == {"store", "queue", "workers"}


def test_an_unreadable_env_file_is_not_taken_for_local_mode(doctor):
    Path(".env").write_text('REDIS_URL="redis://:hunter2@127.0.0.1\n')
    found = doctor()
    assert (found.exit_code, found.named("ok")) == (2, set())
    assert "hunter2" not in found.output


def test_a_bad_setting_outranks_a_failed_service(doctor, env, pubsub):
    env(REDIS_URL=f"redis://127.0.0.1:{free_port()}")
    assert doctor().exit_code == 1
    env(PACING="fast")
    assert doctor().exit_code == 2


def test_the_warnings_of_validate_and_of_a_tick_are_shown(doctor, env):
    write_list([page("https://user:hunter2@a.example/?utm_source=x")])
    env(TICK_MINUTES=20, SENTRY_DSN="nonsense")
    found = doctor()
    assert found.exit_code == 0
    assert found.named("warning") == {"list", "settings.monitoring"}
    assert "hunter2" not in found.output


@pytest.mark.parametrize(("budget", "status"), [(10, "warning"), (2_000, "ok"), (9e9, "warning")])
def test_the_range_that_the_bounds_allow_the_budget_is_given(doctor, env, budget, status):
    env(PAGE_INTERVALS="learnt", PAGE_JOBS_PER_DAY=budget)
    found = doctor()
    assert (found.exit_code, found.status("budget")) == (0, status)
    # 30 pages, every 120 and every 10 minutes.
    assert "360" in found.said("budget")
    assert "4,320" in found.said("budget")


def test_a_home_that_cannot_be_made_fails(doctor, env):
    env(CRAWL_PIPELINE_HOME="publishers.json/home")
    found = doctor()
    assert (found.exit_code, found.named("failed")) == (1, {"sqlite", "outbox"})


def test_a_damaged_sqlite_file_fails(doctor):
    Path(".crawl-pipeline").mkdir()
    Path(".crawl-pipeline/markers.sqlite3").write_text("not a database" * 20)
    found = doctor()
    assert (found.exit_code, found.named("failed")) == (1, {"sqlite"})


def test_markers_and_the_age_of_the_last_tick_are_shown(doctor):
    assert "PACING=even" in doctor().said("markers")
    run_tick({"pages": pages(10), "live_articles": []}, now=at())
    found = doctor()
    assert found.said("markers") == "Found for 10 of 31 sampled items."
    assert found.named("warning") == {"last_tick"}
    for _ in range(2):
        run_tick(load_publisher_list("publishers.json"))
    assert doctor().status("last_tick") == "ok"


def test_an_unexpected_error_fails_one_check_and_shows_no_text(doctor, monkeypatch):
    def break_down(path):
        raise MemoryError("hunter2")

    monkeypatch.setattr(inputs, "load_with_document", break_down)
    found = doctor()
    assert (found.named("failed"), found.status("outbox")) == ({"list"}, "ok")
    assert "hunter2" not in found.output
