"""The planner and the hold against simulated workers, on a quarter of production's list."""

import random
from itertools import pairwise

import pytest

from crawl_pipeline.contracts.publisher_list import check_list
from crawl_pipeline.features.watching.activity import observe
from crawl_pipeline.features.watching.health import assess
from crawl_pipeline.features.watching.hold import items_to_hold
from crawl_pipeline.planning.decisions import Verdict
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.planning.policy import Policy
from crawl_pipeline_tests.support.samples import MINUTE, START_MS, realistic_pages
from crawl_pipeline_tests.support.workers import Workers

PAGES = check_list({"pages": realistic_pages(850)}).as_items()["pages"]

both_pacings = pytest.mark.parametrize("paced", [False, True])


class Crawl:
    def __init__(self, workers, paced, pages=PAGES, tick=1, hold=True):
        self.workers, self.pages, self.tick_ms, self.hold = workers, pages, tick * MINUTE, hold
        self.planner = Planner(pages, Policy(20 * MINUTE, self.tick_ms, paced=paced))
        self.markers, self.now_ms, self.rng = [None] * len(pages), START_MS, random.Random(1)
        self.sent = self.held = self.longest_queue = 0

    def activity(self, now_ms):
        times = [self.workers.keys.get(page.url) for page in self.pages]
        return observe(self.planner.decide(self.markers, now_ms, among=()), times)

    def run(self, minutes):
        """Return the state after each tick, and count what was sent and held."""
        self.sent, self.held, states = 0, 0, []
        for _ in range(minutes * MINUTE // self.tick_ms):
            now_ms = self.now_ms + self.rng.randint(2_000, 9_000)
            self.workers.work(self.now_ms, now_ms)
            held = items_to_hold(self.activity(now_ms)) if self.hold else set()
            decided = self.planner.decide(
                self.markers, now_ms, since_last_tick_ms=self.tick_ms, held=held
            )
            for index in decided.sending_order:
                self.markers[index] = now_ms
            self.workers.receive([page.url for page in decided.send], now_ms)
            if not self.hold:
                states.append(assess(self.activity(now_ms))["state"])
            self.sent += len(decided.sending_order)
            self.held += decided.count(Verdict.HELD)
            self.longest_queue = max(self.longest_queue, len(self.workers.queue))
            self.now_ms += self.tick_ms
            self.workers.work(now_ms, self.now_ms)
        return states


@both_pacings
@pytest.mark.parametrize(("down_at", "is_purged"), [(42, True), (55, False)])
def test_an_outage_queues_little_and_the_crawl_resumes_by_itself(paced, down_at, is_purged):
    crawl = Crawl(workers := Workers(per_minute=100), paced)
    crawl.run(down_at)
    workers.is_up = False
    crawl.run(180)
    assert crawl.sent <= 7_500 / 4
    workers.is_up, back_ms = True, crawl.now_ms
    if is_purged:
        workers.queue.clear()
    crawl.run(40)
    assert min(workers.keys.values()) >= back_ms


@both_pacings
@pytest.mark.parametrize(
    "habits", [{"drop_share": 1 / 3}, {"window_minutes": 19, "waits": (0.1, 12)}, {}]
)
def test_nothing_is_held_from_workers_that_keep_up_whatever_they_drop(paced, habits):
    crawl = Crawl(workers := Workers(**habits), paced, PAGES[:600])
    crawl.run(150)
    assert crawl.held == 0
    assert (workers.dropped > crawl.sent / 5) == bool(habits)


@both_pacings
@pytest.mark.parametrize("tick", [1, 5])
def test_at_half_the_capacity_the_queue_is_bounded_and_no_page_starves(paced, tick):
    crawl = Crawl(workers := Workers(per_minute=7.5), paced, PAGES[:300], tick)
    crawl.run(480)
    assert crawl.longest_queue < 2 * 300
    for page in crawl.pages:
        moments = [START_MS, *workers.fetches[page.url], crawl.now_ms]
        assert max(b - a for a, b in pairwise(moments)) <= 80 * MINUTE
    assert assess(crawl.activity(crawl.now_ms))["state"] == "behind"


@both_pacings
@pytest.mark.parametrize("habits", [{"in_order": False}, {"waits": (0, 10)}])
def test_at_half_the_capacity_a_queue_that_is_out_of_order_is_bounded_too(paced, habits):
    crawl = Crawl(Workers(per_minute=5, **habits), paced, PAGES[:200])
    crawl.run(600)
    assert crawl.longest_queue < 2 * 200


@both_pacings
def test_the_state_follows_the_workers_at_every_tick(paced):
    crawl = Crawl(workers := Workers(waits=(0.5, 4)), paced, PAGES[:400], hold=False)
    assert set(crawl.run(70)[2:]) == {"ok"}
    workers.is_up = False
    assert set(crawl.run(100)[25:]) == {"stalled"}
    workers.is_up, workers.drop_share = True, 1 / 3
    workers.queue.clear()
    crawl.run(45)
    assert set(crawl.run(45)) == {"dropping"}
    workers.drop_share = 0
    assert set(crawl.run(70)[45:]) == {"ok"}
