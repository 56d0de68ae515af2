"""The planner and the hold against simulated workers, on a quarter of production's list."""

import random
from collections import defaultdict
from itertools import pairwise
from urllib.parse import urlsplit

import pytest

from crawl_pipeline.features.watching.activity import WorkerKeys, observe
from crawl_pipeline.features.watching.health import assess
from crawl_pipeline.features.watching.hold import items_to_hold
from crawl_pipeline.planning.decisions import Verdict
from crawl_pipeline.planning.planner import DueQuery, Planner
from crawl_pipeline.planning.policy import Policy
from crawl_pipeline.planning.rules import Rule
from crawl_pipeline_tests.support.planning import decide_one
from crawl_pipeline_tests.support.samples import MINUTE, START_MS, listed_items, realistic_pages
from crawl_pipeline_tests.support.workers import Workers

PAGES = listed_items({"pages": realistic_pages(850)})["pages"]

both_pacings = pytest.mark.parametrize("paced", [False, True])


class Crawl:
    def __init__(self, workers, paced, pages=PAGES, tick=1, hold=True, interval=20):
        self.workers, self.pages, self.tick_ms, self.hold = workers, pages, tick * MINUTE, hold
        rules = (Rule("all pages", interval * MINUTE),) if interval != 20 else ()
        self.planner = Planner(pages, Policy(20 * MINUTE, self.tick_ms, paced=paced, rules=rules))
        self.markers, self.now_ms, self.rng = [None] * len(pages), START_MS, random.Random(1)
        self.sent = self.held = self.longest_queue = 0
        self.sends = defaultdict(list)

    def activity(self, now_ms):
        times = [self.workers.keys.get(page.url) for page in self.pages]
        return observe(self.planner.find_due(self.markers, DueQuery(now_ms), ()), WorkerKeys(times))

    def run(self, minutes):
        """Return the state after each tick, and count what was sent and held."""
        self.sent, self.held, states = 0, 0, []
        for _ in range(minutes * MINUTE // self.tick_ms):
            now_ms = self.now_ms + self.rng.randint(2_000, 9_000)
            self.workers.work(self.now_ms, now_ms)
            held = items_to_hold(self.activity(now_ms)) if self.hold else set()
            decided = decide_one(
                self.planner, self.markers, now_ms, since_last_tick_ms=self.tick_ms, held=held
            )
            for index in decided.sending_order:
                self.markers[index] = now_ms
                self.sends[self.pages[index].url].append(now_ms)
            self.workers.receive([page.url for page in decided.items_to_send], now_ms)
            if not self.hold:
                states.append(assess(self.activity(now_ms))["state"])
            self.sent += len(decided.sending_order)
            self.held += decided.count(Verdict.HELD)
            self.longest_queue = max(self.longest_queue, len(self.workers.queue))
            self.now_ms += self.tick_ms
            self.workers.work(now_ms, self.now_ms)
        return states


@pytest.mark.slow
@both_pacings
@pytest.mark.parametrize(("down_at", "is_purged"), [(42, True), (55, False)])
def test_an_outage_queues_little_and_the_crawl_resumes_by_itself(paced, down_at, is_purged):
    crawl = Crawl(workers := Workers(per_minute=100), paced)
    crawl.run(down_at)
    workers.is_up = False
    crawl.run(180)
    # The rest of one round, a second after six intervals, and the probes. Unheld, it is nine.
    assert crawl.sent <= 2 * len(PAGES) + 100
    workers.is_up, back_ms = True, crawl.now_ms
    if is_purged:
        workers.queue.clear()
    crawl.run(40)
    assert min(workers.keys.values()) >= back_ms


@both_pacings
@pytest.mark.parametrize(
    "dropped",
    [PAGES[:5], PAGES[45:50], PAGES[:45]],
    ids=["the first pages", "the last pages", "the largest host"],
)
def test_probes_get_past_pages_that_workers_always_drop(paced, dropped):
    workers = Workers(always_dropped={page.url for page in dropped})
    crawl = Crawl(workers, paced, PAGES[:50], tick=5)
    crawl.run(40)
    workers.is_up = False
    crawl.run(40)
    workers.is_up, back_ms = True, crawl.now_ms
    workers.queue.clear()
    # This ends before the six intervals after which holding would have ended anyway.
    crawl.run(55)
    assert len(workers.keys) == 50 - len(dropped)
    assert min(workers.keys.values()) >= back_ms


def test_probes_take_turns_over_hosts_and_pages():
    crawl = Crawl(workers := Workers(), False, PAGES[:120])
    crawl.run(20)
    workers.is_up = False
    crawl.run(100)
    probes = [url for _, url in sorted((ms, u) for u, of in crawl.sends.items() for ms in of[2:])]
    hosts = {urlsplit(page.url).hostname for page in crawl.pages}
    assert {urlsplit(url).hostname for url in probes[: len(hosts)]} == hosts
    on_one_host = [url for url in probes if "paper0." in url]
    assert len(set(on_one_host)) == len(on_one_host) > 1


@pytest.mark.parametrize(("interval", "tick"), [(20, 1), (20, 5), (2, 1), (60, 5)])
@pytest.mark.parametrize("fault", [{"is_up": False}, {"clock_error_minutes": -600}])
def test_nothing_is_held_for_more_than_six_of_its_intervals(interval, tick, fault):
    crawl = Crawl(workers := Workers(window_minutes=1), False, PAGES[:200], tick, interval=interval)
    crawl.run(max(interval, 5))
    vars(workers).update(fault)
    crawl.run(14 * interval)
    gaps = [b - a for times in crawl.sends.values() for a, b in pairwise([*times, crawl.now_ms])]
    # Ticks start up to nine seconds late.
    assert 5 * interval * MINUTE < max(gaps) <= 6 * interval * MINUTE + 9_000


def test_a_fetch_for_the_previous_job_of_a_fast_page_is_not_taken_for_the_next():
    workers = Workers(waits=(0.1, 0.5), window_minutes=0.25)
    crawl = Crawl(workers, False, PAGES[:50], interval=0.8)
    crawl.run(30)
    assert (crawl.held, crawl.sent) == (0, 30 * 50)


@both_pacings
@pytest.mark.parametrize(
    "habits", [{"drop_share": 1 / 3}, {"window_minutes": 19, "waits": (0.1, 12)}, {}]
)
def test_nothing_is_held_from_workers_that_keep_up_whatever_they_drop(paced, habits):
    crawl = Crawl(workers := Workers(**habits), paced, PAGES[:600])
    crawl.run(150)
    assert crawl.held == 0
    assert (workers.dropped > crawl.sent / 5) == bool(habits)


@pytest.mark.slow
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


@pytest.mark.slow
@both_pacings
@pytest.mark.parametrize("habits", [{"in_order": False}, {"waits": (0, 10)}])
def test_at_half_the_capacity_a_queue_that_is_out_of_order_is_bounded_too(paced, habits):
    crawl = Crawl(Workers(per_minute=5, **habits), paced, PAGES[:200])
    crawl.run(600)
    assert crawl.longest_queue < 2 * 200


@pytest.mark.slow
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


def test_a_throttled_item_is_not_chosen_to_probe_silent_workers():
    pages = [PAGES[0], PAGES[-1]]
    throttle = Rule("slow", None, urls=frozenset([pages[0].url]), gap_ms=600 * MINUTE)
    planner = Planner(pages, Policy(20 * MINUTE, MINUTE, throttles=(throttle,)))
    due = planner.find_due([START_MS - 40 * MINUTE, START_MS - 30 * MINUTE], DueQuery(START_MS))
    activity = observe(due, WorkerKeys([START_MS - 60 * MINUTE] * 2))
    assert items_to_hold(activity) == {pages[0]}
