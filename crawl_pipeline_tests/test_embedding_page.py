"""Runs the code of docs/embedding.md."""

import re
from pathlib import Path

import dagster as dg
import yaml

from crawl_pipeline_tests.support.samples import PROJECT_ROOT, page, write_list


def blocks(language):
    text = (PROJECT_ROOT / "docs/embedding.md").read_text()
    return re.findall(rf"(?s)```{language}\n(.*?)```", text)


def test_each_environment_of_the_first_example_sends_to_its_own_topic(env, redis, pubsub):
    server = f"redis://127.0.0.1:{redis.port}"
    env(STAGE_REDIS_URL=f"{server}/1", PROD_REDIS_URL=f"{server}/2")
    names = {}
    # The one change: a test may reach no Pub/Sub but its own.
    emulator = f'"PUBSUB_EMULATOR_HOST": "{pubsub.address}", "PROJECT_ID"'
    example = blocks("python")[0]
    assert '"PROJECT_ID"' in example
    exec(example.replace('"PROJECT_ID"', emulator), names)
    dg.Definitions.validate_loadable(names["defs"])
    for name in ("stage", "prod"):
        write_list([page()])
        Path("publishers.json").rename(f"{name}.json")
        result = names["defs"].resolve_job_def(f"{name}_crawl_tick").execute_in_process()
        assert result.success
        topic = f"projects/news-crawler/topics/{name}-crawl-article-discovery"
        assert pubsub.jobs(topic) == [page()]


def test_the_example_of_a_test_passes(tmp_path):
    names = {}
    exec(blocks("python")[1], names)
    names["test_a_page_goes_out_once"](tmp_path)


def test_the_limit_is_the_shipped_one():
    shipped = yaml.safe_load((PROJECT_ROOT / "dagster.yaml").read_text())
    assert yaml.safe_load(blocks("yaml")[-1]) == {"concurrency": shipped["concurrency"]}
