from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg
import pytest

from crawl_pipeline import run_tick
from crawl_pipeline.definitions import build_definitions, defs
from crawl_pipeline.orchestration.metadata import table
from crawl_pipeline.orchestration.scope import Scope
from crawl_pipeline.orchestration.spend import spend_asset
from crawl_pipeline.state.ledger import Ledger, breakdown_key
from crawl_pipeline.support.clock import fixed_clock
from crawl_pipeline_tests.support.jobs import crawl_tick
from crawl_pipeline_tests.support.runs import evaluate, with_config
from crawl_pipeline_tests.support.samples import START, outbox, page, write_list
from crawl_pipeline_tests.support.spending import opened_store

LIST = [page("a", "US/news", "GB/news"), page("b", "US/news")]
SPEND = dg.AssetKey("crawl_spend")
DAY = timedelta(days=1)


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as in_memory:
        yield in_memory


@pytest.fixture
def set_clock(monkeypatch):
    """Call it to set the time that the asset sees."""
    backends = Scope.backends

    def set_to(moment):
        def backends_at(*arguments):
            opened = backends(*arguments)
            opened.clock = fixed_clock(moment)
            return opened

        monkeypatch.setattr(Scope, "backends", backends_at)

    return set_to


@pytest.fixture
def hourly_run(instance, set_clock):
    def run(moment):
        set_clock(moment)
        return materialize(instance, moment.date())

    return run


def rows_of(table):
    return [tuple(row.data[c.name] for c in table.schema.columns) for row in table.records]


def materialize(instance, first, last=None):
    """Return each day's metadata in the order written, with tables as rows."""
    tags = {
        "dagster/asset_partition_range_start": str(first),
        "dagster/asset_partition_range_end": str(last or first),
    }
    result = defs.resolve_job_def("record_spend").execute_in_process(instance=instance, tags=tags)
    return {
        event.partition: {
            name: rows_of(v) if "surface" in name else v.value
            for name, v in event.materialization.metadata.items()
        }
        for event in result.get_asset_materialization_events()
    }


def record_as_0_2_0_did(instance, day, jobs, cost):
    metadata = {"day": day, "jobs": jobs, "cost": cost}
    metadata["by_surface"] = table(("surface", "jobs", "cost"), [("US", f"{jobs:,}", cost)])
    metadata["note"] = "A page on several surfaces is split equally between them."
    event = dg.AssetMaterialization(SPEND, partition=day[:10], metadata=metadata)
    instance.report_runless_asset_event(event)


def test_a_backfill_gives_each_day_its_own_figures_and_an_unknown_day_none(instance, env):
    env(PRICE_PER_1000=1_500)
    run_tick(write_list(LIST), now=START)
    days = materialize(instance, "2026-01-30", "2026-01-31")
    assert days["2026-01-30"].keys() == {"day", "note"}
    assert "no record" in days["2026-01-30"]["note"]
    day = days["2026-01-31"]
    assert (day["jobs"], day["cost"], day["price_per_1000"]) == (2, 3.0, 1_500)
    assert day["by_surface"] == [("US", "1.5", "2.25"), ("GB", "0.5", "0.75")]
    assert ("split equally" in day["note"], "cap" in day, len(outbox())) == (True, False, 2)


def test_today_so_far_has_the_cap_and_yesterdays_table(instance, env):
    now = datetime.now(UTC)
    run_tick(write_list(LIST), now=now - timedelta(days=1))
    env(MAX_JOBS_PER_DAY=10_000)
    crawl_tick.execute_in_process(instance=instance)
    today = materialize(instance, now.date())[str(now.date())]
    assert (today["jobs"], today["cap"], "cost" in today) == (2, 10_000, False)
    assert today["day"].endswith("so far")
    assert today["yesterday_by_surface"] == [("US", "1.5", ""), ("GB", "0.5", "")]


def test_a_day_that_redis_has_lost_keeps_its_record(instance, redis, pubsub, set_clock):
    set_clock(now := datetime.now(UTC))
    today = now.date()
    write_list(LIST)
    crawl_tick.execute_in_process(instance=instance)
    recorded = materialize(instance, today)
    redis.client.flushall()
    assert materialize(instance, today) == recorded

    # The restore brings back the total, but not its surfaces.
    crawl_tick.execute_in_process(with_config(url="a", force=True), instance)
    (day,) = materialize(instance, today).values()
    assert (day["jobs"], day["unattributed"]) == (3, 2)
    redis.client.delete(breakdown_key(today))
    assert materialize(instance, today) == {str(today): day}


def test_the_first_run_after_midnight_completes_yesterday_and_then_shows_it_with_today(
    hourly_run, env
):
    env(PRICE_PER_1000=1_500)
    run_tick(write_list(LIST), now=START)
    assert hourly_run(START)["2026-01-31"]["day"] == "2026-01-31, so far"
    run_tick(write_list(LIST), now=START + timedelta(hours=1))
    after_midnight = datetime(2026, 2, 1, 0, 5, tzinfo=UTC)
    run_tick(write_list(LIST), now=after_midnight)

    yesterday, today = hourly_run(after_midnight).values()
    assert (yesterday["day"], yesterday["jobs"], "as_of" in yesterday) == ("2026-01-31", 4, False)
    assert (today["day"], today["as_of"], today["jobs"]) == ("2026-02-01, so far", "00:05 UTC", 2)
    assert today["yesterday"] == "2026-01-31: 4 jobs, cost 6.00"
    later = hourly_run(after_midnight + timedelta(hours=1))
    assert later == {"2026-02-01": today | {"as_of": "01:05 UTC"}}


def test_days_that_the_schedule_missed_are_completed_however_long_it_was_down(hourly_run):
    run_tick(write_list(LIST), now=START)
    hourly_run(START)
    run_tick(write_list(LIST), now=START + 90 * DAY)
    days = [day["day"] for day in hourly_run(START + 100 * DAY).values()]
    assert days == ["2026-01-31", "2026-05-01", "2026-05-11, so far"]


def test_a_tick_that_ends_after_its_day_was_completed_is_added_by_the_next_run(hourly_run):
    run_tick(write_list(LIST), now=START)
    hourly_run(START + DAY)
    run_tick(write_list(LIST), now=START + timedelta(hours=1))
    assert hourly_run(START + DAY)["2026-01-31"]["jobs"] == 4


def test_a_day_that_redis_lost_before_it_ended_stays_unfinished_and_can_take_a_price(
    hourly_run, redis, pubsub, env
):
    run_tick(write_list(LIST), now=START)
    as_of = hourly_run(START)["2026-01-31"]["as_of"]
    redis.client.flushall()
    (today,) = hourly_run(START + DAY).values()
    assert today["yesterday"] == "2026-01-31, so far: 2 jobs"
    env(PRICE_PER_1000=1_500)
    day = hourly_run(START + DAY)["2026-01-31"]
    assert (day["as_of"], day["cost"], "PRICE_PER_1000" in day["note"]) == (as_of, 3, False)
    assert day["by_surface"] == [("US", "1.5", "2.25"), ("GB", "0.5", "0.75")]


def test_today_is_written_last_when_an_old_day_is_materialized_by_hand(instance, set_clock):
    run_tick(write_list(LIST), now=START)
    set_clock(START + 2 * DAY)
    materialize(instance, "2026-01-29", "2026-01-30")
    records = instance.fetch_materializations(SPEND, 9, ascending=True).records
    days = [record.partition_key for record in records]
    assert days == ["2026-01-31", "2026-01-29", "2026-01-30", "2026-02-02"]


@pytest.mark.parametrize("new_price", [3_000, None])
def test_a_day_that_has_ended_keeps_its_price_and_today_follows_the_setting(
    instance, hourly_run, env, new_price
):
    env(PRICE_PER_1000=1_500)
    for moment in (START, START + DAY):
        run_tick(write_list(LIST), now=moment)
        hourly_run(moment)
    env(PRICE_PER_1000=new_price)
    ended, today = materialize(instance, "2026-01-31").values()
    assert (ended["cost"], ended["price_per_1000"]) == (3, 1_500)
    assert (today.get("cost"), today.get("price_per_1000")) == (new_price and 6, new_price)
    assert today["yesterday"] == "2026-01-31: 2 jobs, cost 3.00"
    assert today["yesterday_by_surface"] == ended["by_surface"]


def test_a_price_that_changes_at_midnight_does_not_reach_the_day_before(hourly_run, env):
    env(PRICE_PER_1000=1_500)
    run_tick(write_list(LIST), now=START)
    hourly_run(START)
    run_tick(write_list(LIST), now=START + timedelta(hours=1))
    env(PRICE_PER_1000=3_000)
    assert hourly_run(START + DAY)["2026-01-31"]["cost"] == 6


def test_a_day_with_no_price_takes_the_first_one_that_is_set(instance, env):
    run_tick(write_list(LIST), now=START)
    assert "Set PRICE_PER_1000" in materialize(instance, "2026-01-31")["2026-01-31"]["note"]
    for price in (1_000, 2_000):
        env(PRICE_PER_1000=price)
        assert materialize(instance, "2026-01-31")["2026-01-31"]["cost"] == 2


@pytest.mark.parametrize("price", [1.5, 3, None])
def test_a_record_of_0_2_0_keeps_its_cost(instance, env, price):
    record_as_0_2_0_did(instance, "2026-01-31", 10_197, 15.3)
    env(PRICE_PER_1000=price)
    for _ in range(2):
        day = materialize(instance, "2026-01-31")["2026-01-31"]
        assert (day["jobs"], day["cost"]) == (10_197, 15.3)
        assert day["by_surface"] == [("US", "10,197", "15.3")]
        assert day["price_per_1000"] == (1.5 if price == 1.5 else 1.5004413)


def test_an_unfinished_record_of_0_2_0_is_completed_at_its_own_price(instance, hourly_run, env):
    record_as_0_2_0_did(instance, "2026-01-31, so far", 1, 1.5)
    run_tick(write_list(LIST), now=START)
    env(PRICE_PER_1000=9_000)
    day = hourly_run(START + DAY)["2026-01-31"]
    assert (day["day"], day["jobs"], day["cost"]) == ("2026-01-31", 2, 3)


@pytest.mark.parametrize("days_later", [0, 1])
@pytest.mark.parametrize("last_cap", [None, 9_000_000])
def test_a_day_shows_the_cap_of_its_last_tick_and_not_one_that_was_removed(
    instance, set_clock, env, days_later, last_cap
):
    now = datetime.now(UTC)
    run_tick(write_list(LIST), now=now - DAY)
    env(MAX_JOBS_PER_DAY=5_000)
    crawl_tick.execute_in_process(instance=instance)
    assert materialize(instance, now.date())[str(now.date())]["cap"] == 5_000
    env(MAX_JOBS_PER_DAY=last_cap)
    crawl_tick.execute_in_process(instance=instance)
    set_clock(now + days_later * DAY)
    assert materialize(instance, now.date())[str(now.date())].get("cap") == last_cap


def test_the_schedule_records_today_every_hour(instance):
    definitions = build_definitions(prefix="prod", settings={})
    schedule = definitions.resolve_schedule_def("prod_record_spend_schedule")
    (request,) = evaluate(
        schedule,
        instance,
        scheduled_execution_time=datetime(2026, 3, 1, 0, 5, tzinfo=UTC),
        repository_def=definitions.get_repository_def(),
    ).run_requests
    assert (schedule.cron_schedule, request.partition_key) == ("5 * * * *", "2026-03-01")


def test_a_teams_asset_can_follow_the_spend_in_one_run_and_no_value_is_stored(instance):
    @dg.asset(deps=[SPEND])
    def invoice() -> None: ...

    assets = [spend_asset(Scope()), invoice]
    resources = {"io_manager": dg.FilesystemIOManager(base_dir="values")}
    result = dg.materialize(
        assets, instance=instance, partition_key="2026-01-31", resources=resources
    )
    assert result.asset_materializations_for_node("invoice")
    assert not Path("values").exists()


def test_another_owners_ledger_is_not_recorded(instance, env):
    run_tick(write_list(LIST), now=START)
    env(ENVIRONMENT="dev")
    with pytest.raises(dg.Failure, match="belongs to"):
        materialize(instance, "2026-01-31")


def test_a_batch_that_was_in_flight_and_then_refused_leaves_the_record(hourly_run):
    run_tick(write_list(LIST), now=START)
    for jobs, recorded in ((500, 502), (-500, 2)):
        with opened_store() as store:
            Ledger(store).add(jobs, fixed_clock(START)())
        assert hourly_run(START)[str(START.date())]["jobs"] == recorded
