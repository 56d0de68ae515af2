from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest

from crawl_pipeline import run_tick
from crawl_pipeline.definitions import build_definitions, defs
from crawl_pipeline.state.ledger import breakdown_key
from crawl_pipeline_tests.support.jobs import crawl_tick, prune_history
from crawl_pipeline_tests.support.runs import add_run, evaluate, with_config
from crawl_pipeline_tests.support.samples import START, outbox, page, write_list

LIST = [page("a", "US/news", "GB/news"), page("b", "US/news")]
SPEND = dg.AssetKey("crawl_spend")


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as in_memory:
        yield in_memory


def rows_of(table):
    return [tuple(row.data[c.name] for c in table.schema.columns) for row in table.records]


def materialize(instance, first, last=None):
    """Return each day's metadata, with tables as rows."""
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


def test_a_backfill_gives_each_day_its_own_figures_and_an_unknown_day_none(instance, env):
    env(PRICE_PER_1000=1_500)
    run_tick(write_list(LIST), now=START)
    days = materialize(instance, "2026-01-30", "2026-01-31")
    assert days["2026-01-30"].keys() == {"day"}
    assert "no record" in days["2026-01-30"]["day"]
    day = days["2026-01-31"]
    assert (day["jobs"], day["cost"]) == (2, 3.0)
    assert day["by_surface"] == [("US", "1.5", "2.25"), ("GB", "0.5", "0.75")]
    assert ("split equally" in day["note"], "cap" in day, len(outbox())) == (True, False, 2)


def test_today_so_far_has_the_cap_and_yesterdays_table(instance, env):
    now = datetime.now(UTC)
    run_tick(write_list(LIST), now=now - timedelta(days=1))
    env(MAX_JOBS_PER_DAY=10_000)
    crawl_tick.execute_in_process(instance=instance)
    (today,) = materialize(instance, now.date()).values()
    assert (today["jobs"], today["cap"], "cost" in today) == (2, 10_000, False)
    assert today["day"].endswith("so far")
    assert today["yesterday_by_surface"] == [("US", "1.5", ""), ("GB", "0.5", "")]


def test_a_day_that_redis_has_lost_keeps_its_record(instance, redis, pubsub, env):
    today = datetime.now(UTC).date()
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


def test_a_new_price_replaces_a_days_record(instance, env):
    run_tick(write_list(LIST), now=START)
    materialize(instance, "2026-01-31")
    env(PRICE_PER_1000=1_000)
    assert materialize(instance, "2026-01-31")["2026-01-31"]["cost"] == 2


def test_the_schedule_records_the_day_that_has_ended(instance):
    definitions = build_definitions(prefix="prod", settings={})
    (request,) = evaluate(
        definitions.resolve_schedule_def("prod_record_spend_schedule"),
        instance,
        scheduled_execution_time=datetime(2026, 3, 1, 0, 10, tzinfo=UTC),
        repository_def=definitions.get_repository_def(),
    ).run_requests
    assert request.partition_key == "2026-02-28"


def test_the_spend_is_kept_as_long_as_the_ledger(instance, env):
    env(HISTORY_KEEP_HOURS=1e-9, HISTORY_KEEP_FAILED_HOURS=1e-9)
    run_tick(write_list(LIST), now=START)
    materialize(instance, "2026-01-31")
    tags = defs.resolve_job_def("record_spend").tags
    kept, gone = (
        add_run(instance, "record_spend", created=datetime.now(UTC) - timedelta(days), tags=tags)
        for days in (399, 401)
    )
    prune_history.execute_in_process(instance=instance)
    assert len(instance.fetch_materializations(SPEND, 9).records) == 1
    assert (instance.has_run(kept.run_id), instance.has_run(gone.run_id)) == (True, False)


def test_another_owners_ledger_is_not_recorded(instance, env):
    run_tick(write_list(LIST), now=START)
    env(ENVIRONMENT="dev")
    with pytest.raises(dg.Failure, match="belongs to"):
        materialize(instance, "2026-01-31")
