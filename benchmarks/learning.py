"""Measure how fast events are taken in, and what learnt intervals add to a tick."""

import json
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from statistics import median

import click
import numpy as np

from benchmarks.rig import Rig, open_rig
from crawl_pipeline import page_enqueued_key, record_discoveries
from crawl_pipeline.features import Settings
from crawl_pipeline.features.findings import Findings
from crawl_pipeline.features.learning.links import MAX_KNOWN_LINKS
from crawl_pipeline.features.learning.summary import (
    EVENT_SPAN_KEY,
    EventSpan,
    Flag,
    encode_summary,
    page_key,
)
from crawl_pipeline.settings import load
from crawl_pipeline.state import open_store
from crawl_pipeline.support.clock import DAY_MS, MINUTE_MS, system_clock
from crawl_pipeline.support.collector import collector_paused
from crawl_pipeline.tick.backends import backends_for_run
from crawl_pipeline.tick.load import load_inputs
from crawl_pipeline.tick.options import RunOptions
from crawl_pipeline.tick.run import carry_out, plan_tick
from crawl_pipeline_tests.support.news import event
from crawl_pipeline_tests.support.samples import realistic_pages

_LINKS_A_PAGE = 30
_PAGES_WITH_EVENTS = 850


@click.command(help=__doc__)
@click.option("--rounds", type=click.IntRange(1), default=5, show_default=True)
@click.option("--quick", is_flag=True, help="Leave out 340,000 pages.")
def main(rounds: int, quick: bool) -> None:
    with open_rig() as rig:
        local = {"CRAWL_PIPELINE_HOME": rig.folder / "home"}
        served = local | {"REDIS_URL": rig.redis.url, "PUBSUB_EMULATOR_HOST": rig.pubsub.address}
        for name, variables in (("Redis", served), ("SQLite", local)):
            rate = _events_a_second(variables, rounds)
            _print(f"events a second, {name}", f"{rate:,.0f}", "at least 20,000", rate >= 20_000)
        for pages in (3_399,) if quick else (3_399, 340_000):
            fixed, learnt = _idle_tick_seconds(rig, served, pages, rounds)
            figure = f"{learnt / fixed:.2f} ({learnt:.3f} s / {fixed:.3f} s)"
            _print(f"{pages:,} pages, learnt / fixed", figure, "at most 2", learnt <= 2 * fixed)


def _print(name: str, figure: str, target: str, is_met: bool) -> None:
    print(f"{name:32} {figure:>26}  {target}: {'met' if is_met else 'MISSED'}", flush=True)


def _events_a_second(variables: Mapping[str, object], rounds: int) -> float:
    """Return how many events `record_discoveries` stores in a second.

    Each call gets as many events as production sends in five minutes. The pages' histories are
    filled first, as they would be after some time in production.
    """
    pages = realistic_pages(_PAGES_WITH_EVENTS)

    def fetch(minute: int, first: int, links: int) -> Iterator[dict[str, object]]:
        for page in pages:
            for context in page["contexts"][: None if links == _LINKS_A_PAGE else 1]:
                for number in range(first, first + links):
                    yield event(page["url"], f"{page['url']}/story-{number}", minute, **context)

    for step in range(2):
        record_discoveries(
            fetch(step, -step * MAX_KNOWN_LINKS // 2, MAX_KNOWN_LINKS // 2), settings=variables
        )
    rates = []
    for step in range(10, 16 + rounds):
        events = list(fetch(step * 20, MAX_KNOWN_LINKS + step, _LINKS_A_PAGE))
        started = time.perf_counter()
        if record_discoveries(events, settings=variables).recorded != len(events):
            sys.exit("Not every event was recorded")
        rates.append(len(events) / (time.perf_counter() - started))
    return median(rates[-rounds:])


def _idle_tick_seconds(
    rig: Rig, variables: Mapping[str, object], count: int, rounds: int
) -> tuple[float, float]:
    """Time the steps that the job's ops call, with fixed and learnt intervals in turn."""
    pages, path = realistic_pages(count), rig.folder / "publishers.json"
    path.write_text(json.dumps({"pages": pages}, indent=2))
    rig.redis.client.flushall()
    now_ms = system_clock()
    _store_state([page_enqueued_key(page["url"]) for page in pages], variables, now_ms)
    del pages

    def tick(intervals: str) -> float:
        started = time.perf_counter()
        with collector_paused():
            own = {"PUBLISHERS_PATH": path, "PAGE_INTERVALS": intervals}
            inputs = load_inputs(load(Settings, {**variables, **own}))
        with closing(backends_for_run(inputs.settings, clock=lambda: now_ms)) as backends:
            findings = Findings()
            plan = plan_tick(inputs, RunOptions(), backends, findings)
            report = carry_out(plan, backends, findings)
        seconds = time.perf_counter() - started
        distinct = len({cadence.interval_ms for cadence in plan.decisions["pages"].cadences})
        used = "learnt" if distinct > 1 else "fixed"
        if report.warnings or report.counts["pages"].due or used != intervals:
            sys.exit(f"The {intervals} tick gave an unexpected result: {report.warnings}")
        return seconds

    # Warm up, so that imports are not timed.
    tick("learnt")
    fixed, learnt = zip(*[(tick("fixed"), tick("learnt")) for _ in range(rounds)], strict=True)
    return median(fixed), median(learnt)


def _store_state(keys: list[str], variables: Mapping[str, object], now_ms: int) -> None:
    rng, minute = np.random.default_rng(0), now_ms // MINUTE_MS
    summaries = [
        encode_summary(Flag.OBSERVED_FOR_A_DAY, minute, (72, 25, 25), rng.lognormal(mean, 1, 48))
        for mean in rng.normal(-1, 1.5, 1_000)
    ]
    with closing(open_store(load(Settings, variables).store)) as store:
        store.put(EVENT_SPAN_KEY, EventSpan(since=minute, last=minute).model_dump_json())
        for start in range(0, len(keys), len(summaries)):
            part = keys[start : start + len(summaries)]
            store.mark(part, now_ms)
            rates_keys = (page_key("rates", key) for key in part)
            store.put_many(dict(zip(rates_keys, summaries, strict=False)), DAY_MS)


if __name__ == "__main__":
    main()
