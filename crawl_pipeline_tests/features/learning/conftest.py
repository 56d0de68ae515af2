from contextlib import closing

import pytest

from crawl_pipeline.features.learning.intervals import learnt_intervals, read_estimates
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.settings import Settings, load
from crawl_pipeline.state import open_store
from crawl_pipeline.tick.load import load_inputs
from crawl_pipeline_tests.support.news import ms
from crawl_pipeline_tests.support.samples import page, write_list


class Scheduler:
    """The parts of a tick that learning meets, for these sites and the present settings."""

    def __init__(self, sites, stack):
        write_list([page(site.url) for site in sites])
        inputs = load_inputs(load(Settings))
        self.planner = Planner(inputs.items["pages"], inputs.policy("pages"))
        self.store = stack.enter_context(closing(open_store(inputs.settings)))
        self.parts = self.planner, self.store, inputs.settings

    def at(self, minute):
        return learnt_intervals(*self.parts, ms(minute))

    def estimates(self, minute):
        return read_estimates(*self.parts, ms(minute))

    def minutes(self, minute):
        return self.estimates(minute).ticks(ms(minute)).tolist()


@pytest.fixture
def scheduler(env, stack):
    env(PAGE_INTERVALS="learnt")
    return lambda *sites: Scheduler(sites, stack)


@pytest.fixture
def redis_client(redis, env):
    env(JOB_SINK="outbox")
    return redis.client
