import pytest

from crawl_pipeline import run_tick
from crawl_pipeline.diagnostics.simulation import play_ticks
from crawl_pipeline.features import Settings
from crawl_pipeline.settings import load
from crawl_pipeline.support.clock import to_datetime
from crawl_pipeline.tick.load import load_inputs
from crawl_pipeline_tests.support.pubsub_server import ARTICLES
from crawl_pipeline_tests.support.samples import (
    MINUTE,
    START_MS,
    article,
    realistic_pages,
    write_list,
)

RULES = """
[[rule]]
name = "morning pause"
topics = ["food"]
between = ["09:30", "09:50"]
timezone = "Europe/Berlin"
pause = true

[[rule]]
name = "slow"
surfaces = ["NEW_TAB_DE_DE", "NEW_TAB_EN_US"]
refresh_minutes = 27.5
"""


@pytest.mark.slow
@pytest.mark.parametrize(("pacing", "cap"), [("off", None), ("even", None), ("even", 23_000)])
def test_the_simulator_agrees_job_for_job_with_real_ticks(redis, pubsub, env, rules, pacing, cap):
    env(PACING=pacing, PAGE_REFRESH_MINUTES=10, MAX_JOBS_PER_DAY=cap)
    rules(RULES)
    publishers = write_list(
        realistic_pages(200), [article(f"https://a.example/{n}") for n in range(5)]
    )
    inputs = load_inputs(load(Settings))
    times = range(START_MS, START_MS + 70 * MINUTE, MINUTE)
    simulated = play_ticks(inputs, times)
    total = 0
    for now_ms, tick in zip(times, simulated, strict=True):
        expected = [inputs.items[sent.kind][i].url for sent in tick for i in sent.indexes]
        pubsub.requests.clear()
        run_tick(publishers, now=to_datetime(now_ms))
        assert pubsub.urls() + pubsub.urls(ARTICLES) == expected
        total += len(expected)
    assert total > (800 if cap else 1_000)
