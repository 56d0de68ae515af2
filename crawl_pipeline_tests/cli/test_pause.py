import json
from pathlib import Path

from crawl_pipeline import run_tick
from crawl_pipeline.definitions import build_definitions
from crawl_pipeline.state.last_tick import LastTick
from crawl_pipeline.state.ledger import LEDGER_KEY
from crawl_pipeline.state.store import LEASE_KEY
from crawl_pipeline_tests.support.samples import at, page, pages, write_list
from crawl_pipeline_tests.support.spending import delete_key, opened_store


def test_status_explain_and_doctor_say_who_paused_when_and_why(cli):
    run_tick(write_list([page()]))
    assert json.loads(cli("status", "--json").stdout)["paused"] is None
    result = cli("pause", "--reason", "a bad deploy\x1b[2J", "--until", "2999-01-01T01:00+01:00")
    assert (result.exit_code, result.stderr, "markers.sqlite3" in result.stdout) == (0, "", True)

    paused = json.loads(cli("status", "--json").stdout)["paused"]
    assert paused["until"] == "2999-01-01T00:00:00.000Z"
    sentence = rf"paused by {paused['by']} at {paused['at']} (a bad deploy\x1b[2J)"
    assert sentence in cli("status").stdout.splitlines()[0]
    assert cli("status").output.count(sentence) == 1
    assert sentence in cli("explain", page()["url"]).stdout.splitlines()[0]
    assert sentence in " ".join(cli("doctor").stdout.split())

    assert cli("resume").stdout.splitlines()[0].endswith(f". It was {sentence}.")
    assert cli("resume").stdout.startswith("Sending was not paused.")


def test_a_pause_needs_no_list_no_lease_and_no_other_setting(cli, redis, env):
    Path("publishers.json").write_text("{")
    redis.client.set(LEASE_KEY, "a tick")
    env(PACING="sideways", PAGE_REFRESH_MINUTES="soon", MAX_JOBS_PER_DAY="few")
    env(PROJECT_ID="my project", GOOGLE_APPLICATION_CREDENTIALS="gs://keys/crawler.json")
    assert 'MAX_JOBS_PER_DAY="few"' in cli("spend").stderr
    assert [cli(command).exit_code for command in ("spend", "resume", "pause")] == [0, 0, 0]
    assert redis.client.pttl("crawl-pipeline:pause") == -1


def test_a_pause_stops_an_embedded_set_with_its_own_queues(cli, redis):
    class Queue(list):
        def publish(self, kind, jobs):
            self.extend(jobs)

        def close(self):
            pass

    write_list(pages(3))
    job = build_definitions(resources={"queues": (queue := Queue())}).resolve_job_def("crawl_tick")
    assert f"Redis at 127.0.0.1:{redis.port}" in cli("pause").stdout
    assert (job.execute_in_process().success, queue) == (True, [])
    cli("resume")
    job.execute_in_process()
    assert len(queue) == json.loads(cli("spend", "--json").stdout)["jobs"] == 3


def test_a_store_that_no_tick_uses_is_warned_of(cli):
    assert "ledger: There is none yet" in cli("doctor").stdout
    for command in ("spend", "pause", "resume"):
        assert "No tick has used SQLite at" in cli(command).stderr
    run_tick({"pages": [page()]}, now=at())
    assert "The last successful tick in SQLite at" in cli("pause").stderr
    with opened_store() as store:
        delete_key(store, LastTick.key)
    assert "no record of a successful tick in SQLite at" in cli("pause").stderr


def test_a_pause_that_cannot_be_stored_fails(cli, redis):
    redis.client.config_set("maxmemory", 1)
    result = cli("pause")
    assert (result.exit_code, result.stdout) == (1, "")


def test_a_pause_is_shown_whatever_else_is_on_or_broken(cli, env):
    env(PAGE_INTERVALS="learnt", WORKER_WATCH="hold", PACING="even", MAX_JOBS_PER_DAY=100)
    write_list([page()])
    with opened_store() as store:
        store.put(LEDGER_KEY, "damaged")
    cli("pause")
    assert (cli("tick").exit_code, cli("status").exit_code) == (0, 0)
    assert "not before sending is resumed" in cli("explain", page()["url"]).stdout
    checks = {c["name"]: c["status"] for c in json.loads(cli("doctor", "--json").stdout)["checks"]}
    assert (checks["pause"], checks["ledger"]) == ("warning", "failed")
    Path("publishers.json").write_text("{")
    assert cli("status").stdout.startswith("PAUSED")
