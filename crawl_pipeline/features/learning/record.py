"""Adding the workers' discovery events to each page's stored history."""

import logging
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import TypeVar

from crawl_pipeline.contracts.keys import page_enqueued_key
from crawl_pipeline.contracts.messages import validate_article_discovery_event
from crawl_pipeline.contracts.problems import MessageValidationError
from crawl_pipeline.features import Settings
from crawl_pipeline.features.learning.history import History
from crawl_pipeline.features.learning.links import fingerprint
from crawl_pipeline.features.learning.summary import (
    EVENT_SPAN_KEY,
    extended,
    page_key,
    read_event_span,
)
from crawl_pipeline.settings import load
from crawl_pipeline.state import open_store
from crawl_pipeline.state.lease import Lease
from crawl_pipeline.state.owner import Claim, require_owner
from crawl_pipeline.state.store import MARKER_LIFETIME_MS, StateStore
from crawl_pipeline.support.clock import MINUTE_MS, Clock, fixed_clock, system_clock
from crawl_pipeline.support.errors import ServiceError
from crawl_pipeline.support.wording import counted, quoted

logger = logging.getLogger(__name__)

LEASE_KEY = "crawl-pipeline:learning-lease"
# Up to this many events are buffered, at about ten bytes each, and may come in any order.
MAX_BUFFERED_EVENTS = 10_000_000
# A buffered fetch takes a few hundred bytes, however few events it has.
MAX_BUFFERED_FETCHES = 1_000_000
# An event dated in the future would make all later events of its page look late.
_MAX_MINUTES_AHEAD = 60
# Keep each write small, so that a tick never waits long for SQLite.
_PAGES_PER_WRITE = 200
_MAX_CACHED_CHARACTERS = 300

T = TypeVar("T")


@dataclass
class DiscoveryCounts:
    """How many events were recorded, were bad, or were older than their page's stored history."""

    recorded: int = 0
    bad: int = 0
    late: int = 0
    warnings: list[str] = field(default_factory=list)


@contextmanager
def own_store(settings: Settings) -> Iterator[StateStore]:
    """Open the store for events, unless the settings name another owner."""
    settings.check_services(needs_pubsub=False)
    with closing(open_store(settings.store)) as store:
        require_owner(store, Claim.of_command(settings.queue))
        yield store


def record_discoveries(
    events: Iterable[object],
    *,
    now: datetime | None = None,
    settings: Mapping[str, object] | None = None,
) -> DiscoveryCounts:
    """Learn each page's rates from `article-discoveries` events. Bad ones are counted and skipped.

    `now` and `settings` are as in `run_tick`. Raises SettingsError or ServiceError, and the same
    events may then be given again.
    """
    clock = system_clock if now is None else fixed_clock(now)
    with own_store(load(Settings, settings)) as store:
        recorder = Recorder(store, clock)
        for event in events:
            recorder.add(event)
        recorder.save()
    counts = recorder.counts()
    for warning in counts.warnings:
        logger.warning("%s", warning)
    return counts


def cached_if_short(function: Callable[[str], T]) -> Callable[[str], T]:
    """Cache a function of text. A cache keeps its arguments in memory, so long ones bypass it."""
    cached = lru_cache(100_000)(function)
    return lambda text: cached(text) if len(text) <= _MAX_CACHED_CHARACTERS else function(text)


class Recorder:
    """Buffers events by page and fetch. They are only certain to be stored once `save` returns."""

    def __init__(self, store: StateStore, clock: Clock = system_clock, name: str = "learn") -> None:
        self._store, self._clock, self._name = store, clock, name
        self._fetches: dict[str, dict[int, array[int]]] = defaultdict(dict)
        self._buffered_events = self._buffered_fetches = 0
        self._recorded = self._bad = self._late = self._damaged = 0
        self._first_problem = ""
        # The marker keys of the pages that had a valid event.
        self.page_keys: set[str] = set()
        # The same URLs and times recur in many events.
        self._fingerprint = cached_if_short(fingerprint)
        self._key = cached_if_short(page_enqueued_key)
        self._minute = cached_if_short(self._checked_minute)

    def add(self, value: object, place: str = "") -> None:
        try:
            event = validate_article_discovery_event(value)
            minute = self._minute(event["crawled_at"])
        except MessageValidationError as error:
            self.skip(error, place)
            return
        key = self._key(event["source_url"])
        self.page_keys.add(key)
        fetches = self._fetches[key]
        if minute not in fetches:
            fetches[minute] = array("Q")
            self._buffered_fetches += 1
        fetches[minute].append(self._fingerprint(event["url"]))
        self._buffered_events += 1
        if (
            self._buffered_events >= MAX_BUFFERED_EVENTS
            or self._buffered_fetches >= MAX_BUFFERED_FETCHES
        ):
            self.save()

    def skip(self, problem: object, place: str = "") -> None:
        self._bad += 1
        if not self._first_problem:
            self._first_problem = f"{place}: {problem}" if place else str(problem)

    def save(self, on_progress: Callable[[float], object] = lambda _: None) -> None:
        if not self._fetches:
            return
        keys = list(self._fetches)
        # Histories are read and then written, so only one learner may write at a time.
        with closing(Lease(self._store, self._name, key=LEASE_KEY)) as lease:
            lease.acquire()
            for start in range(0, len(keys), _PAGES_PER_WRITE):
                values = self._updated_histories(keys[start : start + _PAGES_PER_WRITE])
                self._require_room(sum(map(len, values.values())))
                lease.confirm()
                self._store.put_many(values, MARKER_LIFETIME_MS)
                on_progress(start / len(keys))
            span = extended(read_event_span(self._store), set().union(*self._fetches.values()))
            self._store.put(EVENT_SPAN_KEY, span.model_dump_json())
        self._fetches.clear()
        self._buffered_events = self._buffered_fetches = 0

    def counts(self) -> DiscoveryCounts:
        warnings = []
        if self._bad:
            warnings.append(
                f"Skipped {counted(self._bad, 'bad event')}. The first: {self._first_problem}"
            )
        if self._damaged:
            warnings.append(
                f"Learning starts again for {counted(self._damaged, 'page')} whose history was "
                "damaged, or written by another version."
            )
        return DiscoveryCounts(self._recorded, self._bad, self._late, warnings)

    def _require_room(self, size_bytes: int) -> None:
        if not self._store.has_spare_room(size_bytes):
            raise ServiceError(
                f"Learning stopped writing to {self._store.description}, to keep the rest of its "
                "maxmemory free for ticks. Give it more memory, or check that the events are for "
                "your pages: each distinct source_url takes up to 8 KB for 30 days."
            )

    def _checked_minute(self, crawled_at: str) -> int:
        minute = int(datetime.fromisoformat(crawled_at).timestamp() // 60)
        if not 0 < minute <= self._clock() // MINUTE_MS + _MAX_MINUTES_AHEAD:
            when = "in the future" if minute > 0 else "too far in the past"
            raise MessageValidationError(f"crawled_at: {quoted(crawled_at)} is {when}")
        return minute

    def _updated_histories(self, keys: list[str]) -> dict[str, bytes]:
        values = {}
        stored = self._store.get_many([page_key("links", key) for key in keys])
        for key, data in zip(keys, stored, strict=True):
            history = History() if data is None else History.decode(data)
            if history is None:
                self._damaged += 1
                history = History()
            for minute, links in sorted(self._fetches[key].items()):
                if history.add(minute, links):
                    self._recorded += len(links)
                else:
                    self._late += len(links)
            values[page_key("links", key)] = history.encode()
            values[page_key("rates", key)] = history.summary()
        return values
