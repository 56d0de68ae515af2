"""A scenario: a list, settings, rules, workers and faults. Spans of time are in minutes."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta
from enum import Enum, auto

from crawl_pipeline_tests.support.samples import article, page

DEFAULT_TOLERANCE_SECONDS = 30


@dataclass(frozen=True)
class Rule:
    """A `[[rule]]` of the rules file. With no `refresh_minutes` it is a pause rule."""

    refresh_minutes: int | None = None
    surfaces: tuple[str, ...] = ()
    topics: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    between: tuple[time, time] | None = None
    timezone: str = "UTC"
    # The keys `from` and `until`.
    dates: tuple[datetime, datetime] | None = None

    def as_toml(self, name):
        keys = {"name": name, "surfaces": self.surfaces, "topics": self.topics, "hosts": self.hosts}
        keys |= {"refresh_minutes": self.refresh_minutes, "pause": not self.refresh_minutes}
        if self.between:
            keys |= {"between": [f"{t:%H:%M}" for t in self.between], "timezone": self.timezone}
        if self.dates:
            keys |= dict(zip(("from", "until"), self.dates, strict=True))
        return _table("rule", keys)


@dataclass(frozen=True)
class Block:
    hosts: tuple[str, ...] = ()
    urls: tuple[str, ...] = ()
    until: datetime | None = None

    def as_toml(self, name):
        return _table("block", {"name": name, **vars(self)})


@dataclass(frozen=True)
class Throttle:
    gap_minutes: int
    hosts: tuple[str, ...] = ()
    urls: tuple[str, ...] = ()
    until: datetime | None = None

    def as_toml(self, name):
        return _table("throttle", {"name": name, **vars(self)})


def _table(kind, keys):
    values = {
        key: value.isoformat() if isinstance(value, datetime) else json.dumps(value)
        for key, value in keys.items()
        if value
    }
    return f"[[{kind}]]\n" + "".join(f"{key} = {value}\n" for key, value in values.items())


class Event(Enum):
    """Something that happens during a tick."""

    NO_TICK = auto()
    PAGE_TOPIC_FAILS = auto()
    ARTICLE_TOPIC_FAILS = auto()
    STORE_IS_FULL = auto()
    # The first request arrives, its reply does not, and the scheduler resends it.
    ONE_REPLY_IS_LOST = auto()
    # Every request arrives, and is answered with an error that is not worth a resend.
    ALL_REPLIES_ARE_LOST = auto()
    # The tick's process gets SIGKILL as its first page jobs arrive.
    KILLED = auto()
    # A forced run takes the place of the tick.
    FORCED = auto()
    PAUSED = auto()
    WORKERS_ARE_DOWN = auto()
    QUEUES_ARE_PURGED = auto()
    # Redis evicts every marker before the tick.
    MARKERS_ARE_LOST = auto()
    # Pub/Sub refuses every request, as it does when billing is off.
    QUEUES_REFUSE = auto()
    # The list also has the scenario's `flood` of live articles, or its `wrong_pages`.
    FLOOD = auto()
    WRONG_LIST = auto()
    # The command `block` keeps BLOCKED_HOST in the store.
    HOST_IS_BLOCKED = auto()


BLOCKED_HOST = "host1.example"
LONGER_LIST = {Event.FLOOD, Event.WRONG_LIST}


@dataclass(frozen=True)
class Scenario:
    pages: list[dict]
    ticks: int
    live_articles: list[dict] = field(default_factory=list)
    start: datetime = datetime(2026, 3, 2, tzinfo=UTC)
    tick_minutes: int = 5
    # Each tick starts up to this many seconds late.
    lateness_seconds: int = 0
    # With the default, neither it nor the workers' window is set.
    tolerance_seconds: int = DEFAULT_TOLERANCE_SECONDS
    page_minutes: int = 20
    article_minutes: int = 15
    paced: bool = False
    rules: tuple[Rule, ...] = ()
    blocks: tuple[Block, ...] = ()
    throttles: tuple[Throttle, ...] = ()
    # Page jobs a day. Intervals are learnt if it is set.
    budget: int | None = None
    cap_per_day: int | None = None
    cap_per_month: int | None = None
    watch: str = "off"
    # Arguments for the simulated workers of both queues.
    workers: dict = field(default_factory=dict)
    article_keys_expire: bool = False
    store: str = "redis"
    # Each event, with the ticks during which it happens.
    events: tuple[tuple[Event, range], ...] = ()

    @property
    def has_cap(self):
        return bool(self.cap_per_day or self.cap_per_month)

    @property
    def has_defaults(self):
        return self.tolerance_seconds == DEFAULT_TOLERANCE_SECONDS

    @property
    def flood(self):
        return [article(f"https://flood.example/{n}") for n in range(4 * len(self.pages))]

    @property
    def wrong_pages(self):
        numbers = range(20 * len(self.pages))
        return [page(f"https://wrong{n % 50}.example/{n}", "FR/news") for n in numbers]

    def __str__(self):
        shown = {name: len(v) if isinstance(v, list) else v for name, v in vars(self).items()}
        del shown["rules"], shown["blocks"], shown["throttles"]
        lines = [f"{name}={value}" for name, value in shown.items() if value]
        return f"{', '.join(lines)}\n{self.rules_file()}"

    def time_of(self, tick):
        return self.start + timedelta(minutes=tick * self.tick_minutes)

    def events_at(self, tick):
        return {event for event, ticks in self.events if tick in ticks}

    def ticks_with(self, event):
        return [tick for tick in range(self.ticks) if event in self.events_at(tick)]

    def rules_file(self):
        entries = enumerate((*self.rules, *self.blocks, *self.throttles))
        return "# Rules\n" + "".join(entry.as_toml(f"number {n}") for n, entry in entries)

    def settings(self):
        return {
            "TICK_MINUTES": self.tick_minutes,
            "DUE_TOLERANCE_SECONDS": None if self.has_defaults else self.tolerance_seconds,
            "PAGE_REFRESH_MINUTES": self.page_minutes,
            "LIVE_ARTICLE_REFRESH_MINUTES": self.article_minutes,
            "PACING": "even" if self.paced else "off",
            "PAGE_INTERVALS": "learnt" if self.budget else "fixed",
            "PAGE_JOBS_PER_DAY": self.budget,
            "MAX_JOBS_PER_DAY": self.cap_per_day,
            "MAX_JOBS_PER_MONTH": self.cap_per_month,
            "WORKER_WATCH": self.watch,
            "WORKER_WINDOW_PERCENT": None if self.has_defaults else 50,
        }
