"""Adding the workers' discovery events to each page's stored history."""

import logging
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache

from crawl_pipeline.contracts.keys import page_enqueued_key
from crawl_pipeline.contracts.messages import validate_article_discovery_event
from crawl_pipeline.contracts.problems import MessageValidationError
from crawl_pipeline.features.learning.history import History
from crawl_pipeline.features.learning.links import fingerprint
from crawl_pipeline.features.learning.summary import (
    EVENT_SPAN_KEY,
    extended,
    page_key,
    read_event_span,
)
from crawl_pipeline.settings import Settings, load
from crawl_pipeline.state import open_store
from crawl_pipeline.state.lease import Lease
from crawl_pipeline.state.store import MARKER_LIFETIME_MS, StateStore
from crawl_pipeline.support.clock import MINUTE_MS, Clock, fixed_clock, system_clock
from crawl_pipeline.support.errors import ServiceError
from crawl_pipeline.support.wording import counted, quoted

logger = logging.getLogger(__name__)

LEASE_KEY = "crawl-pipeline:learning-lease"
# So many events are held, at about ten bytes each, and may come in any order.
MAX_HELD_EVENTS = 10_000_000
# An event from far ahead would make all that follow it look late.
_MAX_MINUTES_AHEAD = 60
# Few enough that a tick never waits long for SQLite.
_PAGES_A_WRITE = 200


@dataclass
class DiscoveryCounts:
    """Each event was recorded, was bad, or was older than what its page has counted already."""

    recorded: int = 0
    bad: int = 0
    late: int = 0
    warnings: list[str] = field(default_factory=list)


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
    with closing(open_store(load(Settings, settings))) as store:
        recorder = Recorder(store, clock)
        for event in events:
            recorder.add(event)
        recorder.save()
    counts = recorder.counts()
    for warning in counts.warnings:
        logger.warning("%s", warning)
    return counts


class Recorder:
    """Gathers events by page and fetch. Nothing is sure to be stored until `save` returns."""

    def __init__(self, store: StateStore, clock: Clock = system_clock, name: str = "learn") -> None:
        self._store, self._clock, self._name = store, clock, name
        self._fetches: dict[str, dict[int, array[int]]] = defaultdict(dict)
        self._held = self._recorded = self._bad = self._late = self._damaged = 0
        self._first_problem = ""
        # Events repeat these, once for each context or link.
        self._fingerprint = lru_cache(100_000)(fingerprint)
        self._key = lru_cache(100_000)(page_enqueued_key)
        self._minute = lru_cache(100_000)(self._checked_minute)

    def add(self, value: object, place: str = "") -> None:
        try:
            event = validate_article_discovery_event(value)
            minute = self._minute(event["crawled_at"])
        except MessageValidationError as error:
            self.skip(error, place)
            return
        fetches = self._fetches[self._key(event["source_url"])]
        if minute not in fetches:
            fetches[minute] = array("Q")
        fetches[minute].append(self._fingerprint(event["url"]))
        self._held += 1
        if self._held >= MAX_HELD_EVENTS:
            self.save()

    def skip(self, problem: object, place: str = "") -> None:
        self._bad += 1
        self._first_problem = self._first_problem or f"{place}{': ' if place else ''}{problem}"

    def save(self, on_part_done: Callable[[float], object] = float) -> None:
        if not self._fetches:
            return
        keys = list(self._fetches)
        # Histories are read and then written, so two learners take turns.
        with closing(Lease(self._store, self._name, key=LEASE_KEY)) as lease:
            lease.acquire()
            for start in range(0, len(keys), _PAGES_A_WRITE):
                values = self._updated(keys[start : start + _PAGES_A_WRITE])
                self._require_room(sum(map(len, values.values())))
                lease.confirm()
                self._store.put_many(values, MARKER_LIFETIME_MS)
                on_part_done(start / len(keys))
            event_span = extended(
                read_event_span(self._store), set().union(*self._fetches.values())
            )
            self._store.put_many({EVENT_SPAN_KEY: event_span.encode()}, MARKER_LIFETIME_MS)
        self._fetches.clear()
        self._held = 0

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

    def _updated(self, keys: list[str]) -> dict[str, bytes]:
        values = {}
        stored = self._store.get_many([page_key("links", key) for key in keys])
        for key, data in zip(keys, stored, strict=True):
            history = History() if data is None else History.decode(data)
            self._damaged += history is None
            history = history or History()
            for minute, links in sorted(self._fetches[key].items()):
                if history.add(minute, links):
                    self._recorded += len(links)
                else:
                    self._late += len(links)
            values[page_key("links", key)] = history.encode()
            values[page_key("rates", key)] = history.summary()
        return values
