from contextlib import closing

import pytest

from crawl_pipeline.features import Settings
from crawl_pipeline.features.learning.budget import Budget
from crawl_pipeline.features.learning.feature import Learning
from crawl_pipeline.features.learning.intervals import read_estimates
from crawl_pipeline.features.protocol import RunAccess
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.settings import load
from crawl_pipeline.state import open_store
from crawl_pipeline.tick.load import load_inputs
from crawl_pipeline_tests.support.news import ms
from crawl_pipeline_tests.support.samples import page, write_list


def propose(planner, store, settings, now_ms):
    """Learning's part in a tick: the run's findings, with the intervals beside it."""
    feature, run = Learning(settings), RunAccess(store, lambda: now_ms)
    findings = run.findings
    findings.warnings += feature.warnings(planner, now_ms)
    findings.intervals_ms = feature.propose_intervals(planner, now_ms, 0, run)
    return findings


class Scheduler:
    """The parts of a tick that learning meets, for these sites and the present settings."""

    def __init__(self, sites, stack):
        write_list([page(site.url) for site in sites])
        inputs = load_inputs(load(Settings))
        self.planner = Planner(inputs.items["pages"], inputs.policy("pages"))
        self.store = stack.enter_context(closing(open_store(inputs.settings.store)))
        self.parts = self.planner, self.store, inputs.settings.learning

    def at(self, minute):
        return propose(*self.parts, ms(minute))

    def estimates(self, minute):
        planner, store, settings = self.parts
        budget = Budget(planner, settings, ms(minute))
        return read_estimates(budget, planner.items, store, ms(minute))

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
