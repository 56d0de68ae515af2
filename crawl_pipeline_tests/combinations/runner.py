"""Plays a scenario through the real tick, a real store and the test's Pub/Sub server."""

import json
import pickle
import random
import signal
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import grpc
from click.testing import CliRunner

from crawl_pipeline import (
    ServiceError,
    article_enqueued_key,
    page_enqueued_key,
    record_discoveries,
    run_tick,
)
from crawl_pipeline.cli import main
from crawl_pipeline.features import Settings
from crawl_pipeline.features.findings import Findings
from crawl_pipeline.settings import load
from crawl_pipeline.state.store import LEASE_KEY
from crawl_pipeline.support.clock import fixed_clock
from crawl_pipeline.tick.backends import backends_for_run
from crawl_pipeline.tick.load import load_inputs
from crawl_pipeline.tick.options import RunOptions
from crawl_pipeline.tick.run import carry_out, plan_tick
from crawl_pipeline_tests.combinations.scenario import BLOCKED_HOST, LONGER_LIST, Event
from crawl_pipeline_tests.support.pubsub_server import ARTICLES, PAGES
from crawl_pipeline_tests.support.samples import MINUTE, write_list
from crawl_pipeline_tests.support.workers import Workers

TOPICS = {"pages": PAGES, "live_articles": ARTICLES}
TOPIC_FAULTS = {"pages": Event.PAGE_TOPIC_FAILS, "live_articles": Event.ARTICLE_TOPIC_FAILS}
_LEARN_EVERY = timedelta(hours=2)
_TICK_SCRIPT = """
import pickle, sys
from crawl_pipeline import run_tick
run_tick("publishers.json", **pickle.load(sys.stdin.buffer))
"""


@dataclass(frozen=True)
class Run:
    """What was seen of one run from the outside."""

    tick: int
    now: datetime
    events: set[Event]
    failed: bool
    # A run is killed only once a page's job arrives, so one that sends no page survives.
    was_killed: bool
    # For each queue, the URLs that the server received.
    received: dict[str, list[str]]
    # For each URL, when a worker last took it up before this run.
    fetched_ms: dict[str, float]


def epoch_ms(moment):
    return round(moment.timestamp() * 1_000)


class Runner:
    def __init__(self, scenario, redis, pubsub):
        self.scenario, self.redis, self.pubsub = scenario, redis, pubsub
        write_list(scenario.pages, scenario.live_articles)
        Path("rules.toml").write_text(scenario.rules_file())
        self.settings = scenario.settings() | {
            "CADENCE_RULES_PATH": "rules.toml",
            "PUBSUB_EMULATOR_HOST": pubsub.address,
            "REDIS_URL": redis.url if scenario.store == "redis" else None,
        }
        self.workers = {
            "pages": Workers(window_minutes=scenario.page_minutes / 4, **scenario.workers),
            "live_articles": Workers(
                window_minutes=scenario.article_minutes * (0.8 if scenario.has_defaults else 0.5),
                keys_expire=scenario.article_keys_expire,
                **scenario.workers,
            ),
        }
        pubsub.may_create_topics = False
        self._rng = random.Random(1)
        self._now = self._learnt_at = scenario.start
        self._worker_keys, self._events = {}, set()

    def play(self):
        if self.scenario.budget:
            self._learn_from_earlier_days()
        runs = []
        for tick in range(self.scenario.ticks):
            lateness = timedelta(seconds=self._rng.randint(0, self.scenario.lateness_seconds))
            events = self.scenario.events_at(tick)
            self._advance_to(self.scenario.time_of(tick) + lateness)
            self._inject(events)
            if Event.NO_TICK not in events:
                runs.append(self._run(tick, events))
        return runs

    def command(self, *arguments):
        """Run a command with the scenario's settings, and return what it prints."""
        env = {name: None if v is None else str(v) for name, v in self.settings.items()}
        handler = signal.getsignal(signal.SIGTERM)
        result = CliRunner().invoke(
            main, list(map(str, arguments)), env=env, catch_exceptions=False
        )
        signal.signal(signal.SIGTERM, handler)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.stdout

    def _inject(self, events):
        changed, self._events = self._events ^ events, events
        if Event.PAUSED in changed:
            self.command("pause" if Event.PAUSED in events else "resume")
        if Event.HOST_IS_BLOCKED in changed:
            self.command("block" if Event.HOST_IS_BLOCKED in events else "unblock", BLOCKED_HOST)
        if changed & LONGER_LIST:
            scenario = self.scenario
            write_list(
                scenario.pages + (scenario.wrong_pages if Event.WRONG_LIST in events else []),
                scenario.live_articles + (scenario.flood if Event.FLOOD in events else []),
            )
        if Event.MARKERS_ARE_LOST in events and (keys := self.redis.client.keys("*:enqueued:*")):
            self.redis.client.delete(*keys)
        self.pubsub.fail_when(
            lambda _: Event.QUEUES_REFUSE in events, grpc.StatusCode.FAILED_PRECONDITION
        )
        for workers in self.workers.values():
            workers.is_up = Event.WORKERS_ARE_DOWN not in events
            if Event.QUEUES_ARE_PURGED in events:
                workers.queue.clear()
        self.pubsub.topics = {TOPICS[kind] for kind in TOPICS if TOPIC_FAULTS[kind] not in events}

        def lose_reply(_, context):
            if Event.ALL_REPLIES_ARE_LOST in events:
                context.abort(grpc.StatusCode.DATA_LOSS, "injected")
            if Event.ONE_REPLY_IS_LOST in events and len(self.pubsub.requests) == 1:
                context.abort(grpc.StatusCode.UNAVAILABLE, "injected")

        self.pubsub.after = lose_reply

    def _run(self, tick, events):
        self.pubsub.requests.clear()
        if Event.STORE_IS_FULL in events:
            self.redis.client.config_set("maxmemory", 1)
        was_killed = False
        if Event.FORCED in events:
            succeeded = self._force()
        elif Event.KILLED in events and Event.STORE_IS_FULL not in events:
            status = self._tick_until_killed()
            succeeded, was_killed = status == 0, status == -signal.SIGKILL
        else:
            succeeded = self._tick()
        if Event.STORE_IS_FULL in events:
            self.redis.client.config_set("maxmemory", 0)
        received = {kind: self.pubsub.urls(topic) for kind, topic in TOPICS.items()}
        fetched_ms = {}
        for kind, workers in self.workers.items():
            workers.receive(received[kind], epoch_ms(self._now))
            fetched_ms |= {url: times[-1] for url, times in workers.fetches.items()}
        return Run(tick, self._now, events, not succeeded, was_killed, received, fetched_ms)

    def _tick(self):
        try:
            run_tick("publishers.json", now=self._now, settings=self.settings)
        except ServiceError:
            return False
        return True

    def _force(self):
        """The command `tick --force` takes no virtual time, so this calls its steps."""
        inputs = load_inputs(load(Settings, self.settings))
        try:
            with closing(
                backends_for_run(inputs.settings, clock=fixed_clock(self._now))
            ) as backends:
                findings = Findings()
                plan = plan_tick(inputs, RunOptions(force=True), backends, findings)
                return not carry_out(plan, backends, findings).error
        except ServiceError:
            return False

    def _tick_until_killed(self):
        def kill(*_):
            if self.pubsub.urls(PAGES):
                process.kill()
                process.wait()

        self.pubsub.after = kill
        with subprocess.Popen(
            [sys.executable, "-c", _TICK_SCRIPT], stdin=subprocess.PIPE
        ) as process:
            process.communicate(pickle.dumps({"now": self._now, "settings": self.settings}))
        # The lease would expire before the next tick, but it does so by the real clock.
        with closing(backends_for_run(load(Settings, self.settings))) as backends:
            if token := backends.store.get(LEASE_KEY):
                backends.store.renew_lease(token, 0)
        return process.returncode

    def _advance_to(self, now):
        for workers in self.workers.values():
            workers.work(epoch_ms(self._now), epoch_ms(now))
        self._now = now
        if self.scenario.watch != "off":
            self._write_worker_keys()
        if self.scenario.budget and now - self._learnt_at >= _LEARN_EVERY:
            since_ms, self._learnt_at = epoch_ms(self._learnt_at), now
            fetches = self.workers["pages"].fetches
            self._learn({url: [ms for ms in of if ms >= since_ms] for url, of in fetches.items()})

    def _write_worker_keys(self):
        """Redis expires keys by the real clock, so those that have expired are deleted here."""
        name = "extracted" if self.scenario.article_keys_expire else "fetch"
        keys = {
            key_of(url).replace("enqueued", name): ms
            for kind, key_of, name in (
                ("pages", page_enqueued_key, "fetch"),
                ("live_articles", article_enqueued_key, name),
            )
            for url, ms in self.workers[kind].keys.items()
        }
        if changed := dict(keys.items() - self._worker_keys.items()):
            self.redis.client.mset(changed)
        if expired := self._worker_keys.keys() - keys.keys():
            self.redis.client.delete(*expired)
        self._worker_keys = keys

    def _learn_from_earlier_days(self):
        times = [epoch_ms(self._now - timedelta(hours=hours)) for hours in range(30, -1, -3)]
        self._learn({entry["url"]: times for entry in self.scenario.pages})

    def _learn(self, fetches):
        events = (
            event
            for number, entry in enumerate(self.scenario.pages)
            for fetched_ms in fetches.get(entry["url"], ())
            for event in self._discoveries(entry["url"], number, fetched_ms)
        )
        record_discoveries(events, now=self._now, settings=self.settings)

    def _discoveries(self, url, number, fetched_ms):
        """A page shows its last four articles. It publishes one every 2, 8 or 32 hours."""
        latest = int(fetched_ms // (120 * 4 ** (number % 3) * MINUTE))
        crawled_at = datetime.fromtimestamp(fetched_ms / 1_000, self._now.tzinfo).isoformat()
        for position in range(4):
            yield {
                "url": f"{url}/story/{latest - position}",
                "source_url": url,
                "crawled_at": crawled_at,
                "surface_id": "US",
                "topic": "news",
                "page_position": position + 1,
            }
