"""The ledger against what Pub/Sub received, the hard limit of a cap, and the pause."""

import json
import time
from contextlib import closing, nullcontext, suppress
from datetime import UTC, datetime

import grpc
import pytest

from crawl_pipeline import ServiceError, run_tick
from crawl_pipeline.definitions import build_definitions
from crawl_pipeline.features import Settings
from crawl_pipeline.features.findings import Findings
from crawl_pipeline.queues import connection
from crawl_pipeline.settings import load
from crawl_pipeline.state.ledger import LEDGER_KEY
from crawl_pipeline.state.stops import change_pause, new_stop
from crawl_pipeline.support.clock import DAY_MS, system_clock
from crawl_pipeline.tick.backends import backends_for_run
from crawl_pipeline.tick.load import load_inputs
from crawl_pipeline.tick.options import RunOptions
from crawl_pipeline.tick.run import carry_out, plan_tick
from crawl_pipeline_tests.support.jobs import crawl_backfill
from crawl_pipeline_tests.support.processes import free_port, started_cli, wait_for
from crawl_pipeline_tests.support.samples import (
    START_MS,
    article,
    at,
    outbox,
    page,
    pages,
    write_list,
)
from crawl_pipeline_tests.support.spending import opened_store, spent, start_ledger

DOCUMENTED_ACL = (
    "~page:* ~article:* ~crawl-pipeline:* +mget +exists +get +set +del +pexpire +eval +info"
)
ALL_BUT_WRITING_THE_LEDGER = "%R~* ~*:enqueued:* ~crawl-pipeline:lease ~crawl-pipeline:[^l]*"


@pytest.fixture(autouse=True)
def no_waits_between_resends(monkeypatch):
    monkeypatch.setattr("crawl_pipeline.queues.pubsub.DELAYS_SECONDS", (0, 0))


@pytest.fixture(params=["sqlite", "redis", "cluster"])
def each_store(request, env):
    """Redis is used under the ACL that the docs give."""
    if request.param != "sqlite":
        found = request.getfixturevalue(request.param)
        servers, rights = [found], DOCUMENTED_ACL
        if request.param == "cluster":
            servers, rights = found, f"{rights} +cluster|slots +command +asking"
        for server in servers:
            server.client.execute_command(f"ACL SETUSER crawler reset on >hunter2 {rights}")
        env(REDIS_URL=servers[0].url.replace("//", "//crawler:hunter2@"))


def received(pubsub):
    return sum(len(request.messages) for request in pubsub.requests)


def lose_replies(pubsub, condition):
    pubsub.after = lambda n, call: condition(n) and call.abort(grpc.StatusCode.UNAVAILABLE, "lost")


def tick(clock=lambda: START_MS, **options):
    settings = load(Settings)
    with closing(backends_for_run(settings, clock=clock)) as backends:
        findings = Findings()
        plan = plan_tick(load_inputs(settings), RunOptions(**options), backends, findings)
        return carry_out(plan, backends, findings)


def pause():
    with opened_store() as store:
        change_pause(store, new_stop("on-call", START_MS, "a bad deploy"))


@pytest.mark.slow
def test_every_breakdown_adds_up_to_what_was_received(each_store, pubsub, cli):
    shared = page("https://www.a.example/", "US/news", "US/food", "GB/news", "CA/news")
    write_list([shared, page("https://b.example/")], [article()])
    cli("tick")
    cli("tick", "--dry-run", "--force")
    cli("tick", "--force", "--surface", "GB")
    crawl_backfill.execute_in_process(tags={"dagster/partition": "live_articles"})
    assert spent()["jobs"] == received(pubsub) == 5
    assert spent("queue")["rows"] == {"pages": 3, "live_articles": 2}
    assert spent("run")["rows"] == {"scheduled": 3, "manual": 1, "backfill": 1}
    assert spent("host")["rows"] == {"a.example": 4, "b.example": 1}
    assert spent("surface")["rows"] == pytest.approx(
        {"US": 5 / 3, "GB": 2 / 3, "CA": 2 / 3, "live_articles": 2}
    )


def test_resends_are_counted_and_shown_as_never_acknowledged(each_store, pubsub):
    lose_replies(pubsub, lambda number: number in (1, 3))
    run_tick({"pages": pages(501)})
    assert (received(pubsub), spent()["rows"]) == (1_002, {"pages": 1_002})
    assert spent()["unacknowledged"] == 501


@pytest.mark.parametrize(
    "code",
    [
        "NOT_FOUND",
        "PERMISSION_DENIED",
        "UNAUTHENTICATED",
        "INVALID_ARGUMENT",
        "RESOURCE_EXHAUSTED",
        "FAILED_PRECONDITION",
    ],
)
def test_a_refused_attempt_is_not_counted(pubsub, code):
    pubsub.fail_when(lambda number: number > 1, grpc.StatusCode[code])
    with pytest.raises(ServiceError):
        run_tick({"pages": pages(1_000)})
    assert (received(pubsub), spent()["jobs"], spent()["unacknowledged"]) == (1, 1, 0)


def test_an_attempt_with_no_connection_is_not_counted(env, monkeypatch):
    monkeypatch.setattr(connection, "DEADLINE_SECONDS", 0.3)
    env(PUBSUB_EMULATOR_HOST=f"127.0.0.1:{free_port()}")
    with pytest.raises(ServiceError, match="no connection could be made"):
        run_tick({"pages": pages(100)}, now=at())
    assert spent("day")["rows"] == {"2026-01-31": 0}


def test_an_attempt_with_no_access_token_is_not_counted(pubsub, monkeypatch):
    def revoked_key(_context, _callback):
        raise RuntimeError("invalid_grant")

    credentials = grpc.composite_channel_credentials(
        grpc.local_channel_credentials(), grpc.metadata_call_credentials(revoked_key)
    )
    channel = grpc.secure_channel(pubsub.secure_address, credentials)
    monkeypatch.setattr(grpc, "insecure_channel", lambda *_: channel)
    write_list(pages(10))
    report = tick()
    assert "invalid_grant" in report.error
    assert spent()["jobs"] == received(pubsub) == report.counts["pages"].maybe_repeated == 0


@pytest.mark.slow
def test_an_attempt_with_no_answer_is_counted(pubsub, monkeypatch):
    monkeypatch.setattr(connection, "DEADLINE_SECONDS", 2)
    pubsub.stall_when(lambda _: True)
    with pytest.raises(ServiceError):
        run_tick({"pages": pages(100)})
    assert spent()["jobs"] == spent()["unacknowledged"] == received(pubsub) == 1


def test_calls_of_a_users_own_queue_are_counted_even_if_they_fail(redis, tmp_path):
    class FailsOnLargeBatches:
        def publish(self, kind, jobs):
            if len(jobs) > 50:
                raise TimeoutError

        def close(self):
            pass

    write_list(pages(150))
    defs = build_definitions(resources={"queues": FailsOnLargeBatches()})
    assert not defs.resolve_job_def("crawl_tick").execute_in_process(raise_on_error=False).success
    assert (spent()["jobs"], spent()["unacknowledged"]) == (150, 149)


@pytest.mark.slow
def test_after_a_kill_the_total_is_never_low_and_the_rest_is_unattributed(redis, pubsub):
    write_list(pages(6_000))
    pubsub.stall_when(lambda number: number > 4)
    with started_cli("tick") as process:
        wait_for(lambda: len(pubsub.requests) == 6)
        process.kill()
    assert received(pubsub) <= spent()["jobs"] <= received(pubsub) + 1_000
    assert spent("surface")["rows"] == {"unattributed": spent()["jobs"]}


def test_a_run_that_crosses_midnight_counts_on_both_days(pubsub):
    midnight_ms = (START_MS // DAY_MS + 1) * DAY_MS
    write_list(pages(300))
    tick(lambda: midnight_ms - (not pubsub.requests))
    assert spent("day")["rows"] == {"2026-01-31": 1, "2026-02-01": 299}
    assert spent("run")["rows"] == {"scheduled": 300}


def test_a_resend_never_passes_the_cap_and_the_stop_does_not_hide_the_error(
    each_store, pubsub, env
):
    env(MAX_JOBS_PER_DAY=700)
    start_ledger(START_MS)
    write_list(pages(501))
    lose_replies(pubsub, lambda number: number > 1)
    report = tick(force=True)
    assert "ServiceUnavailable: lost" in report.error
    assert "ServiceUnavailable: lost" in report.checks["published"]
    assert spent()["jobs"] == received(pubsub) == 501


@pytest.mark.parametrize(
    ("code", "cause", "cost"),
    [
        ("RESOURCE_EXHAUSTED", "quota", 0),
        ("FAILED_PRECONDITION", "billing, the topic's encryption key, and the regions", 0),
        ("UNAVAILABLE", "ServiceUnavailable", 3),
        ("DATA_LOSS", "DataLoss", 1),
    ],
)
def test_a_failing_queue_does_not_use_up_the_cap(pubsub, env, code, cause, cost):
    env(MAX_JOBS_PER_DAY=100_000)
    start_ledger(START_MS)
    listed = {"pages": pages(300), "live_articles": [article(f"a{n}") for n in range(99)]}
    pubsub.fail_when(lambda _: True, grpc.StatusCode[code])
    for minute in range(3):
        with pytest.raises(ServiceError, match=cause):
            run_tick(listed, now=at(minute))
    assert spent()["jobs"] == 3 * 2 * cost
    pubsub.fail_when(lambda _: False)
    assert run_tick(listed, now=at(3)).pages == 300


def test_scheduled_ticks_with_lost_replies_stay_under_the_cap(pubsub, env):
    env(MAX_JOBS_PER_DAY=400, TICK_MINUTES=60)
    start_ledger(START_MS)
    lose_replies(pubsub, lambda number: number % 2)
    for hour in range(15):
        with suppress(ServiceError):
            run_tick({"pages": pages(120)}, now=at(60 * hour))
    assert 240 <= spent()["jobs"] == received(pubsub) <= 400


@pytest.mark.parametrize(
    "options", [{"force": True}, {"is_backfill": True, "backfill_cutoff_ms": START_MS + 1}]
)
def test_a_forced_run_or_backfill_that_does_not_fit_sends_nothing(env, options):
    env(MAX_JOBS_PER_DAY=150)
    start_ledger(START_MS)
    write_list(pages(100))
    tick(force=True)
    figures = "needs 100 jobs, and only 50 are left of today's cap of 150"
    assert figures in " ".join(tick(dry_run=True, **options).warnings)
    with pytest.raises(ServiceError, match=figures):
        tick(**options)
    assert len(outbox()) == spent()["jobs"] == 100


def whole_day(day):
    """Ticks are an hour apart."""
    for hour in range(24):
        run_tick({"pages": pages(300)}, now=datetime(2026, 1, day, hour, tzinfo=UTC))


def test_with_no_ledger_the_cap_is_pro_rata_and_stays_so_all_day(redis, pubsub, env, caplog):
    env(MAX_JOBS_PER_DAY=400, TICK_MINUTES=60)
    for hour in range(18, 24):
        run_tick({"pages": pages(1_000)}, now=datetime(2026, 1, 31, hour, tzinfo=UTC))
    assert spent()["jobs"] == received(pubsub) == 100
    write_list(pages(1))
    assert "pro rata" in " ".join(tick(lambda: START_MS + DAY_MS * 5 // 8).notes)
    assert "pro rata" not in " ".join(tick(lambda: START_MS + DAY_MS).notes)


def test_an_earlier_clock_does_not_move_the_ledgers_start_and_end_pro_rata(env):
    env(MAX_JOBS_PER_DAY=400)
    write_list(pages(1))
    for at_ms in (START_MS, START_MS - 3 * DAY_MS):
        tick(lambda at_ms=at_ms: at_ms)
    assert tick().today.is_pro_rata


@pytest.mark.parametrize(("hours", "rights", "sent"), [(2, "", 0), (0.5, "", 1), (2, "-info", 1)])
def test_with_a_cap_a_clock_an_hour_from_redis_sends_nothing(
    redis, pubsub, env, monkeypatch, hours, rights, sent
):
    env(MAX_JOBS_PER_DAY=10**9)
    redis.client.execute_command(f"ACL SETUSER default {rights}")
    wrong_ns = time.time_ns() + round(hours * 3_600e9)
    monkeypatch.setattr("crawl_pipeline.support.clock.time.time_ns", lambda: wrong_ns)
    with nullcontext() if sent else pytest.raises(ServiceError, match="from that of Redis"):
        run_tick({"pages": pages(1)})
    assert received(pubsub) == sent


def test_a_damaged_breakdown_stops_nothing(redis, pubsub, env, caplog):
    env(MAX_JOBS_PER_DAY=10**9)
    redis.client.set(f"{LEDGER_KEY}:2026-01-31", "[]")
    assert run_tick({"pages": pages(10)}, now=at()).pages == 10
    assert "is damaged" in caplog.text


def test_a_monthly_cap_spreads_what_is_left_over_the_days_that_are_left(env):
    env(MAX_JOBS_PER_MONTH=900, TICK_MINUTES=60)
    start_ledger(START_MS)
    for day in (29, 31):
        whole_day(day)
    assert spent("day")["rows"] == {"2025-12-30": 0, "2026-01-29": 300, "2026-01-31": 600}


def test_a_monthly_cap_starts_on_the_billing_day(env):
    env(MAX_JOBS_PER_MONTH=930, TICK_MINUTES=60, BILLING_DAY=17)
    start_ledger(START_MS - 30 * DAY_MS)
    for day in (16, 17):
        whole_day(day)
    assert list(spent("day")["rows"].values())[1:] == [pytest.approx(930, rel=0.05), 30]


def test_a_clock_that_is_set_back_does_not_spend_the_month_twice(env):
    env(MAX_JOBS_PER_MONTH=900, TICK_MINUTES=60)
    start_ledger(START_MS)
    for day in (30, 29):
        whole_day(day)
    rows = spent("day")["rows"]
    assert (rows["2026-01-29"], rows["2026-01-30"]) == pytest.approx((150, 450), rel=0.05)


@pytest.mark.parametrize("fault", ["damaged", "wrong type", "read-only"])
def test_a_broken_ledger_stops_sending_only_if_a_cap_is_set(redis, pubsub, env, caplog, fault):
    if fault == "damaged":
        redis.client.set(LEDGER_KEY, "[]")
    elif fault == "wrong type":
        redis.client.hset(LEDGER_KEY, "wrong", "type")
    else:
        redis.client.execute_command(f"ACL SETUSER default resetkeys {ALL_BUT_WRITING_THE_LEDGER}")
    env(MAX_JOBS_PER_DAY=10**9)
    with pytest.raises(ServiceError, match="A cap is set and the ledger cannot be used"):
        run_tick({"pages": pages(10)}, now=at())
    assert pubsub.requests == []
    env(MAX_JOBS_PER_DAY=None)
    assert run_tick({"pages": pages(10)}, now=at()).pages == 10
    assert "The ledger cannot be used" in caplog.text


def test_jobs_sent_while_the_ledger_was_unusable_are_added_at_the_end(redis, pubsub):
    def damage_then_repair(number, _call):
        if number == 1:
            redis.client.append(LEDGER_KEY, "!")
        else:
            redis.client.set(LEDGER_KEY, redis.client.get(LEDGER_KEY).rstrip("!"))

    pubsub.after = damage_then_repair
    run_tick({"pages": pages(300)})
    assert spent("day")["jobs"] == sum(json.loads(redis.client.get(LEDGER_KEY))["days"].values())
    assert spent()["rows"] == {"pages": 300}


@pytest.mark.slow
def test_while_paused_a_tick_is_healthy_and_no_run_sends(each_store, pubsub, cli):
    write_list(pages(10), [article()])
    pause()
    for arguments, exit_code in [([], 0), (["--surface", "US"], 0), (["--force"], 1)]:
        result = cli("tick", *arguments)
        assert (result.exit_code, "a bad deploy" in result.output) == (exit_code, True)
    with pytest.raises(ServiceError, match="a bad deploy"):
        tick(system_clock, is_backfill=True, backfill_cutoff_ms=system_clock())
    assert tick(system_clock, dry_run=True).summary == "Would publish 0 pages and 0 live articles"
    assert (pubsub.requests, cli("status").exit_code) == ([], 0)
    cli("resume")
    assert tick(system_clock).summary == "Published 10 pages and 1 live article"


def test_a_paused_tick_is_healthy_whatever_else_is_broken(redis, pubsub, corpus, env, cli):
    env(MAX_JOBS_PER_DAY=100)
    redis.client.set(LEDGER_KEY, "[]")
    corpus.issuer = "https://another.example"
    pause()
    assert run_tick(write_list(pages(10))).pages == 0
    assert (corpus.asked_for, cli("status").exit_code) == ([], 0)


@pytest.mark.parametrize("force", [False, True])
def test_a_pause_stops_a_publishing_tick_within_1000_jobs(each_store, pubsub, force):
    write_list(pages(6_000))
    before = []
    pubsub.after = lambda number, _: number == 2 and (pause(), before.append(received(pubsub)))
    report = tick(force=force)
    assert spent()["jobs"] == report.counts["pages"].published == received(pubsub)
    assert received(pubsub) <= before[0] + 1_000 < 6_000
    assert "a bad deploy" in (report.error if force else report.checks["not_paused"])
    assert (report.paused.by, bool(report.error)) == ("on-call", force)


def test_a_pause_that_cannot_be_read_stops_sending(redis, pubsub):
    readable = "~*:enqueued:* ~crawl-pipeline:[^p]*"
    redis.client.execute_command(f"ACL SETUSER default resetkeys {readable}")
    with pytest.raises(ServiceError, match="ACL denies"):
        run_tick({"pages": pages(10)})
    assert pubsub.requests == []


def test_a_paced_scheduler_catches_up_after_a_pause_as_after_an_outage(env, cli, tmp_path):
    def jobs_after_a_gap(is_paused):
        env(PACING="even", CRAWL_PIPELINE_HOME=tmp_path / str(is_paused))
        for minute in range(3):
            run_tick({"pages": pages(400)}, now=at(minute))
        if is_paused:
            pause()
            for minute in (3, 58, 59):
                run_tick({"pages": pages(400)}, now=at(minute))
            cli("resume")
        return [run_tick({"pages": pages(400)}, now=at(minute)).pages for minute in (60, 61, 62)]

    assert jobs_after_a_gap(is_paused=True) == jobs_after_a_gap(is_paused=False)


def test_a_forced_run_that_fails_does_not_promise_to_send_only_the_rest(pubsub):
    write_list(pages(100))
    pubsub.fail_when(lambda number: number == 2)
    assert "99 unsent. Forcing it again sends every job" in tick(force=True).error
    assert tick(force=True).counts["pages"].published == 100


def test_with_a_cap_an_unwritable_ledger_fails_even_a_tick_with_nothing_due(redis, pubsub, env):
    run_tick({"pages": pages(10)}, now=at())
    redis.client.delete(LEDGER_KEY)
    redis.client.execute_command(f"ACL SETUSER default resetkeys {ALL_BUT_WRITING_THE_LEDGER}")
    env(MAX_JOBS_PER_DAY=10**9)
    with pytest.raises(ServiceError, match="A cap is set and the ledger cannot be used"):
        run_tick({"pages": pages(10)}, now=at(1))
