import json
from collections import Counter

import dagster as dg
import pytest
from dagster._core.execution.backfill import BulkActionStatus, PartitionBackfill

from crawl_pipeline.orchestration.backfill import CUTOFF_TAG, pin_cutoff_ms
from crawl_pipeline_tests.support.jobs import crawl_backfill, crawl_tick
from crawl_pipeline_tests.support.runs import add_run, log_lines, with_config
from crawl_pipeline_tests.support.samples import (
    MINUTE,
    START,
    START_MS,
    article,
    at,
    outbox,
    page,
    write_list,
)

BOTH = page("https://both.example", "US/news", "GB/news")
PAGES = [BOTH, page("us", "US/news"), page("gb", "GB/news"), page("de", "DE/news")]
OF_BACKFILL = {"dagster/backfill": "first"}


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as in_memory:
        yield in_memory


@pytest.fixture
def backfill(instance):
    """Run a partition, after a tick has sent everything once."""
    write_list(PAGES, [article()])
    crawl_tick.execute_in_process(instance=instance)

    def run(key, tags=None):
        result = crawl_backfill.execute_in_process(instance=instance, partition_key=key, tags=tags)
        return result.output_for_node("publish_jobs")

    return run


def store_backfill(instance, backfill_id, created):
    status = BulkActionStatus.COMPLETED_SUCCESS
    backfill = PartitionBackfill(
        backfill_id, status, False, {}, created.timestamp(), partition_names=[]
    )
    instance.add_backfill(backfill)


def test_ticks_keep_the_partitions_in_step_with_the_list(instance, backfill):
    assert set(instance.get_dynamic_partitions("crawl_surfaces")) == {
        "US",
        "GB",
        "DE",
        "live_articles",
    }
    write_list([BOTH, page("fr", "FR/news")])
    crawl_tick.execute_in_process(instance=instance)
    assert set(instance.get_dynamic_partitions("crawl_surfaces")) == {
        "US",
        "GB",
        "FR",
        "live_articles",
    }


@pytest.mark.slow
def test_a_page_on_two_surfaces_goes_once_whole_and_a_repeat_sends_nothing(backfill, env):
    env(PACING="even")
    for key in ("US", "GB", "US"):
        backfill(key, OF_BACKFILL)
    assert outbox()[4:] == [BOTH, page("us", "US/news"), page("gb", "GB/news")]
    assert len(outbox("crawl-article")) == 1


def test_a_partition_launched_by_hand_sends_each_time_and_is_no_heartbeat(backfill, cli):
    last_tick = json.loads(cli("status", "--json").stdout)["last_tick"]["run_id"]
    for key in ("DE", "DE", "live_articles"):
        backfill(key)
    assert Counter(job["url"] for job in outbox())["de"] == 3
    assert len(outbox("crawl-article")) == 2
    assert json.loads(cli("status", "--json").stdout)["last_tick"]["run_id"] == last_tick


def test_a_pause_holds_for_a_backfill_and_it_says_so(backfill, rules):
    rules('[[rule]]\nname = "stop"\nhosts = ["both.example"]\npause = true')
    report = backfill("US")
    assert report.sample["pages"] == ["us"]
    assert '1 page not sent: paused by the rule "stop"' in report.warnings[0]


def test_no_live_articles_is_a_warning_so_that_backfilling_everything_succeeds(backfill):
    write_list(PAGES)
    assert backfill("live_articles").warnings == ["There are no live articles to send."]


def test_the_cutoff_is_the_root_backfills_time(instance):
    store_backfill(instance, "first", START)
    store_backfill(instance, "second", at(60))
    again = {"dagster/backfill": "second", "dagster/root_backfill_id": "first"}
    for tags in (OF_BACKFILL, again):
        assert pin_cutoff_ms(instance, add_run(instance, "crawl_backfill", tags=tags)) == START_MS


def test_before_the_backfill_is_stored_the_cutoff_is_its_earliest_run(instance):
    runs = [add_run(instance, "crawl_backfill", created=at(n), tags=OF_BACKFILL) for n in (1, 2)]
    assert pin_cutoff_ms(instance, runs[1]) == START_MS + MINUTE


@pytest.mark.parametrize("parent_started", [True, False])
@pytest.mark.parametrize(("tags", "minutes"), [(OF_BACKFILL, 0), ({}, 5)])
def test_a_late_retry_finds_the_first_cutoff(instance, tags, minutes, parent_started):
    store_backfill(instance, "first", START)
    retry = root = add_run(instance, "crawl_backfill", created=at(5), tags=tags)
    if parent_started:
        pin_cutoff_ms(instance, root)
    for _ in range(2):
        retry = add_run(
            instance, "crawl_backfill", root_run_id=root.run_id, parent_run_id=retry.run_id
        )
    assert pin_cutoff_ms(instance, retry) == START_MS + minutes * MINUTE


def test_an_inherited_cutoff_serves_a_retry_of_a_pruned_run_but_no_new_run(instance):
    copied = {"created": START, "tags": {CUTOFF_TAG: "7"}}
    retry = add_run(instance, "crawl_backfill", root_run_id="gone", parent_run_id="gone", **copied)
    assert pin_cutoff_ms(instance, retry) == 7
    assert pin_cutoff_ms(instance, add_run(instance, "crawl_backfill", **copied)) == START_MS


def test_a_backfill_counts_its_jobs_but_is_not_timed_as_a_tick(backfill, request):
    statsd = request.getfixturevalue("statsd")
    backfill("US")
    backfill("DE")
    received = [line.partition("|")[0] for line in statsd(6)]
    sent, today = "crawl.tick.enqueued:", "crawl.spend.jobs_today:"
    assert received == [f"{sent}2", f"{sent}0", f"{today}7", f"{sent}1", f"{sent}0", f"{today}8"]


def test_choosing_a_partition_lays_nothing_over_the_ops_config():
    assert "ops" not in crawl_backfill.get_run_config_for_partition_key("US")


def test_a_dry_run_completes_no_partition_and_a_real_copy_of_it_does(instance, backfill):
    def completed():
        of_job = dg.RunsFilter(tags={"dagster/partition_set": "crawl_backfill_partition_set"})
        return [data.partition for data in instance.get_run_partition_data(of_job)]

    dry = crawl_backfill.execute_in_process(with_config(dry_run=True), instance, "US")
    assert completed() == []
    last_line = log_lines(instance, dry)[-1]
    assert last_line.startswith("Would publish 2 pages")
    assert all("tick Completed" in text for text in (last_line, crawl_backfill.description))

    real = backfill("US", instance.get_run_by_id(dry.run_id).tags)
    tags = instance.get_run_by_id(real.run_id).tags
    assert (completed(), tags["kind"], tags["sent"]) == (["US"], "backfill", "2 pages")


def test_a_copy_of_a_runs_config_keeps_its_partition_unless_another_is_chosen(instance, backfill):
    config = instance.get_run_by_id(backfill("DE").run_id).run_config
    for chosen, partition, urls in [(None, "DE", ["de"]), ("US", "US", [BOTH["url"], "us"])]:
        result = crawl_backfill.execute_in_process(config, instance, chosen)
        assert result.output_for_node("publish_jobs").sample["pages"] == urls
        assert instance.get_run_by_id(result.run_id).tags["dagster/partition"] == partition


def test_a_failed_partition_that_is_copied_into_the_launchpad_counts_as_completed(
    instance, backfill
):
    config = crawl_backfill.get_run_config_for_partition_key("DE")
    tags = {"dagster/partition": "DE", "dagster/partition_set": "crawl_backfill_partition_set"}
    add_run(instance, "crawl_backfill", "FAILURE", tags=tags)
    crawl_backfill.execute_in_process(config, instance)
    of_job = dg.RunsFilter(tags={"dagster/partition_set": "crawl_backfill_partition_set"})
    (latest,) = instance.get_run_partition_data(of_job)
    assert (latest.partition, latest.status.value) == ("DE", "SUCCESS")


def test_a_backfill_says_that_its_pages_have_gone_out_since_it_was_created(backfill):
    first, again = backfill("US", OF_BACKFILL), backfill("US", OF_BACKFILL)
    assert (first.notes, again.counts["pages"].published) == ([], 0)
    assert "2 pages not sent again: a tick or another partition has sent" in again.notes[0]


@pytest.mark.parametrize("fault", ["Pub/Sub", "pause", "list"])
def test_a_failed_partition_says_how_to_finish_it(instance, pubsub, backfill, cli, fault):
    if fault == "Pub/Sub":
        pubsub.fail_when(lambda _: True)
    elif fault == "pause":
        cli("pause")
    else:
        write_list([{"url": "a"}])
    with pytest.raises(dg.Failure, match='To finish this backfill, use "Re-execute"'):
        backfill("US", OF_BACKFILL)


def test_a_backfill_sends_one_item_of_a_throttle_in_all_its_partitions(backfill, rules):
    rules('[[throttle]]\nname = "slow"\nhosts = ["slow.example"]\ngap_minutes = 60')
    write_list([page(f"https://slow.example/{n}", ["US/news", "GB/news"][n % 2]) for n in range(6)])
    counts = [backfill(key, OF_BACKFILL).counts["pages"] for key in ("US", "GB")]
    assert [(of.published, of.throttled) for of in counts] == [(1, 2), (0, 3)]
