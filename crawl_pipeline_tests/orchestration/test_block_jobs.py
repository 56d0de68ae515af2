import dagster as dg
import pytest

from crawl_pipeline.definitions import defs
from crawl_pipeline_tests.support.runs import log_lines
from crawl_pipeline_tests.support.samples import article, page, write_list

QUEUE = dg.AssetKey("crawl_article_discovery")


@pytest.fixture
def instance():
    write_list(
        [page("https://www.a.example/"), page("https://a.example/x"), page("https://b.example/x")],
        [article("https://a.example/story")],
    )
    with dg.DagsterInstance.ephemeral() as in_memory:
        yield in_memory


@pytest.fixture
def run(instance):
    def run_job(name, op=None, **config):
        run_config = {"ops": {op: {"config": config}}} if op else None
        job = defs.resolve_job_def(name)
        return job.execute_in_process(run_config, instance, raise_on_error=False)

    return run_job


def rows(metadata):
    return [tuple(record.data.values()) for record in metadata["blocks"].records]


def observed(instance):
    return instance.fetch_observations(QUEUE, 1).records[0].asset_observation.metadata


def test_a_block_is_copied_at_once_and_so_is_its_lifting(instance, run, redis, pubsub):
    blocked = run("block_publisher", "block", targets=["https://www.a.example/"], by="the desk")
    assert log_lines(instance, blocked)[-1] == "www.a.example stops 3 listed items."
    redis.client.flushall()
    run("crawl_tick")
    assert pubsub.urls() == ["https://b.example/x"]

    stale = redis.client.get("crawl-pipeline:blocks")
    lifted = run("unblock_publisher", "unblock", targets=["www.a.example"], by="the night shift")
    *_, who, how_many = log_lines(instance, lifted)
    assert "as asked by the night shift. It was blocked by the desk" in who
    assert how_many == "The block on www.a.example had stopped 3 listed items."
    redis.client.set("crawl-pipeline:blocks", stale)
    run("crawl_tick")
    assert len(pubsub.urls()) == 3


def test_the_pages_queue_shows_the_blocks_in_force(instance, run, rules):
    ended = '[[block]]\nname = "old"\nhosts = ["c.example"]\nuntil = 2020-01-01T00:00:00Z\n'
    rules(ended + '[[block]]\nname = "a lawsuit"\nhosts = ["b.example"]')
    config = {"by": "the desk", "reason": "they asked", "until": "2999-01-01T00:00Z"}
    run("block_publisher", "block", targets=["a.example"], **config)
    wanted = [
        ("a.example", "the desk", "they asked", "2999-01-01T00:00:00.000Z"),
        ("b.example", "the rules file", "a lawsuit", "no end"),
    ]
    assert rows(observed(instance)) == wanted
    run("crawl_tick")
    (latest,) = instance.fetch_materializations(QUEUE, 1).records
    assert rows(latest.asset_materialization.metadata) == wanted
    rules(ended)
    run("unblock_publisher", "unblock", targets=["a.example"])
    assert observed(instance)["blocks"].value == "none"


def test_a_block_holds_with_a_broken_list(instance, run):
    write_list([{"url": "a"}])
    blocked = run("block_publisher", "block", targets=["a.example"], **{"for": "2 weeks"})
    assert "The block holds" in log_lines(instance, blocked, "WARNING")[-1]
    assert [target for target, *_ in rows(observed(instance))] == ["a.example"]


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"targets": [""]}, "Set `targets`"),
        ({"targets": ["a.example", "*.b.example"]}, "must be a bare host"),
        ({"targets": ["a.example"], "for": "soon"}, "is not a duration"),
    ],
)
def test_a_bad_config_blocks_nothing(run, config, cause):
    (failure,) = run("block_publisher", "block", **config).get_step_failure_events()
    assert cause in failure.step_failure_data.user_failure_data.description
    assert run("crawl_tick").output_for_node("publish_jobs").by_block is None


def test_resume_logs_who_asked(instance, run):
    run("pause_sending")
    resumed = run("resume_sending", "resume", by="the desk")
    assert log_lines(instance, resumed)[-1].startswith("Resumed, as asked by the desk.")
