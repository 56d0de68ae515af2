import json
from datetime import UTC, datetime, timedelta

import pytest

from crawl_pipeline import page_enqueued_key, run_tick
from crawl_pipeline.state.store import LEASE_KEY
from crawl_pipeline_tests.support.processes import free_port
from crawl_pipeline_tests.support.samples import START, article, page, pages, write_list

URL = page()["url"]


def minutes_ago(minutes):
    return datetime.now(UTC).replace(microsecond=0) - timedelta(minutes=minutes)


def explain(cli, url=URL):
    assert url in cli("explain", url).stdout
    return json.loads(cli("explain", url, "--json").stdout)


@pytest.mark.parametrize(
    ("age", "variables", "status"),
    [
        (9, {}, 0),
        (11, {}, 1),
        (-60, {}, 1),
        (14, {"TICK_MINUTES": 5}, 0),
        (16, {"TICK_MINUTES": 5}, 1),
        (3, {"HEALTH_MAX_AGE_MINUTES": 2}, 1),
    ],
)
def test_status_is_a_health_probe(cli, env, age, variables, status):
    env(**variables)
    run_tick(write_list([page()]), now=minutes_ago(age))
    assert cli("status").exit_code == cli("status", "--json").exit_code == status


def test_only_a_whole_successful_tick_is_a_heartbeat(cli, pubsub):
    write_list([page()])
    cli("tick", "--dry-run")
    cli("tick", "--surface", "US")
    pubsub.fail_when(lambda number: True)
    cli("tick", "--force")
    assert json.loads(cli("status", "--json").stdout)["last_tick"] is None
    cli("tick")
    assert cli("status").exit_code == 0


def test_a_store_that_cannot_be_read_is_itself_the_problem(cli, env):
    write_list([page()])
    env(REDIS_URL=f"redis://127.0.0.1:{free_port()}", JOB_SINK="outbox")
    result = cli("status", "--json")
    answer = json.loads(result.stdout)
    assert (result.exit_code, answer["healthy"]) == (1, False)
    assert answer["error"] in answer["problems"][0]["message"]
    assert answer["error"] in cli("status").stderr


def test_doctor_shows_why_no_tick_has_succeeded_yet(cli, pubsub):
    write_list([page()])
    pubsub.fail_when(lambda number: True)
    cli("tick")
    checks = {
        check["name"]: check for check in json.loads(cli("doctor", "--json").stdout)["checks"]
    }
    assert checks["last_tick"]["status"] == "warning"
    assert "PermissionDenied" in str(checks["last_tick"])


def test_status_shows_what_is_due_and_who_holds_the_lease(cli, redis, pubsub):
    for count, age in ((1, 30), (2, 21), (3, 15)):
        run_tick({"pages": pages(count)}, now=minutes_ago(age))
    write_list(pages(4))
    redis.client.set(LEASE_KEY, "run abc")
    counts = json.loads(cli("status", "--json").stdout)["counts"]["pages"]
    assert (counts["listed"], counts["due"], counts["overdue"]) == (4, 3, 1)
    assert "held by run abc" in cli("status").stdout


def test_explain_gives_the_marker_the_rule_and_the_next_time(cli, rules):
    rules('[[rule]]\nname = "slow"\nrefresh_minutes = 90')
    run_tick(write_list([page()], [article(URL)]), now=(sent := minutes_ago(30)))
    result = explain(cli)
    assert result["marker_key"] == page_enqueued_key(URL)
    assert (result["state"], result["rule"], result["interval_minutes"]) == ("waiting", "slow", 90)
    assert datetime.fromisoformat(result["last_enqueued"]) == sent
    assert datetime.fromisoformat(result["next_due"]) == sent + timedelta(minutes=90, seconds=-30)
    assert [(e["kind"], e["state"]) for e in result["also"]] == [("live_article", "due")]


def test_explain_knows_when_a_pause_ends(cli, rules):
    write_list([page()])
    rules(pause := '[[rule]]\nname = "stop"\npause = true\n')
    assert (explain(cli)["state"], explain(cli)["next_due"]) == ("paused", None)
    end = minutes_ago(-60).replace(second=0)
    rules(f'{pause}timezone = "UTC"\nbetween = ["{minutes_ago(60):%H:%M}", "{end:%H:%M}"]')
    assert datetime.fromisoformat(explain(cli)["next_due"]) == end


@pytest.mark.parametrize(
    ("variables", "state"),
    [({"PACING": "even"}, "deferred"), ({"PUBLISHER_PAGE_LIMIT": 1}, "excluded")],
)
def test_explain_says_why_a_due_page_waits(cli, env, variables, state):
    env(**variables)
    write_list(pages(2))
    assert {explain(cli, entry["url"])["state"] for entry in pages(2)} == {"due", state}


@pytest.mark.parametrize("url", ["http://www.a.example/news/", "https://a.exampel/news"])
def test_explain_offers_near_matches(cli, url):
    write_list([page(), page("https://other.example/sport")])
    result = explain(cli, url)
    assert (result["listed"], result["near_matches"]) == (False, [URL])


def test_explain_and_status_follow_the_tolerance(cli, env):
    env(DUE_TOLERANCE_SECONDS=300)
    run_tick({"pages": [page()]}, now=minutes_ago(16))
    run_tick({"pages": [page("later")]}, now=(sent := minutes_ago(5)))
    write_list([page(), page("later")])
    assert explain(cli)["state"] == "due"
    assert datetime.fromisoformat(explain(cli, "later")["next_due"]) == sent + timedelta(minutes=15)
    assert json.loads(cli("status", "--json").stdout)["counts"]["pages"]["due"] == 1


def test_status_shows_the_last_tick_and_the_lease_while_the_list_is_broken(cli, redis, pubsub):
    run_tick(write_list([page()]))
    redis.client.set(LEASE_KEY, "run abc")
    write_list([{}])
    result = cli("status", "--json")
    report = json.loads(result.stdout)
    assert (report["last_tick"]["pages"], report["lease_holder"]) == (1, "run abc")
    assert (result.exit_code, "pages[0].url" in report["error"]) == (2, True)
    assert "held by run abc" in cli("status").stdout


def test_a_run_for_one_url_says_why_it_sent_nothing(cli):
    run_tick(write_list([page()]), now=(sent := minutes_ago(5)))
    (note,) = json.loads(cli("tick", "--json", "--url", URL).stdout)["notes"]
    for words in (
        "has not passed",
        f"{sent + timedelta(minutes=20, seconds=-30):%H:%M:%S}",
        "With force",
    ):
        assert words in note


def test_explain_promises_no_job_while_ticks_have_stopped(cli):
    run_tick(write_list([page()]), now=START)
    answer, _, problem = cli("explain", page()["url"]).stdout.partition("PROBLEM. ")
    assert "It is due, but ticks are failing or have stopped" in answer
    assert "The next tick sends it" not in answer
    assert problem.startswith("No tick has succeeded")


def test_explain_does_not_blame_healthy_ticks_for_a_refused_resend(cli, pubsub):
    write_list([page()])
    cli("tick")
    pubsub.fail_when(lambda _: True)
    assert (cli("tick", "--force").exit_code, cli("tick").exit_code) == (1, 0)
    answer = cli("explain", page()["url"]).stdout
    assert "the last attempt to send failed" in answer
    assert "ticks are failing" not in answer
