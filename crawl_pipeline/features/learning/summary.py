"""What a tick reads of learning: a small summary of each page, and when events last came."""

import struct
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError

from crawl_pipeline.features.learning.rates import SLOTS, Floats
from crawl_pipeline.planning.items import Item
from crawl_pipeline.state.store import StateStore

FORMAT_VERSION = 1
EVENT_SPAN_KEY = "crawl-pipeline:learning"
# A longer time with no events from any page is an outage.
OUTAGE_MINUTES = 3 * 60

# This many spans reach back three days, however often the list is paused.
_MAX_EARLIER_SPANS = 24
_HASH_LENGTH = 64
_Minute = Annotated[int, Field(ge=0, lt=2**32 - 1)]

# A rate is stored as one byte, in steps of 9%.
_STEPS_PER_DOUBLING = 8
RATE_OF_CODE = 2 ** ((np.arange(256) - 128) / _STEPS_PER_DOUBLING)
_CODE_ENDS = np.sqrt(RATE_OF_CODE[:-1] * RATE_OF_CODE[1:])

# Times are minutes since the epoch. A figure that is not known yet is NaN.
_RECORD = np.dtype(
    [
        ("version", "<u2"),
        ("flags", "<u2"),
        ("last_fetch", "<u4"),
        ("fetches_per_day", "<f4"),
        ("new_per_day", "<f4"),
        ("usual_per_day", "<f4"),
        ("codes", "u1", SLOTS),
        ("checksum", "<u4"),
    ]
)


class Flag(IntEnum):
    OBSERVED_FOR_A_DAY = 1
    CHANGING_LINKS = 2
    NOTHING_NEW = 4
    FELL = 8


def page_key(name: str, marker_key: str) -> str:
    return f"page:{name}:{marker_key[-_HASH_LENGTH:]}"


def encode_summary(flags: int, last_fetch: int, figures: Sequence[float], rates: Floats) -> bytes:
    """`figures` are the fetches, new articles and usual articles per day."""
    codes = _CODE_ENDS.searchsorted(rates).astype(np.uint8)
    data = struct.pack("<HHI3f", FORMAT_VERSION, flags, last_fetch, *figures) + codes.tobytes()
    return data + struct.pack("<I", sum(struct.unpack(f"<{len(data) // 4}I", data)) % 2**32)


class Summaries:
    """An array with one record for each page. A missing or damaged record is all zeros."""

    def __init__(self, stored: Sequence[bytes | None]) -> None:
        size, blank = _RECORD.itemsize, bytes(_RECORD.itemsize)
        data = bytearray().join([v if v and len(v) == size else blank for v in stored])
        self.records = records = np.frombuffer(data, _RECORD)
        words = records.view("<u4").reshape(len(records), size // 4)
        is_intact = records["checksum"] == words[:, :-1].sum(axis=1, dtype=np.uint32)
        self.found: NDArray[np.bool_] = is_intact & (records["version"] == FORMAT_VERSION)
        records[~self.found] = np.zeros((), _RECORD)
        self.damaged = len(stored) - stored.count(None) - int(self.found.sum())

    def have(self, flag: Flag) -> NDArray[np.bool_]:
        flagged: NDArray[np.bool_] = self.records["flags"] & int(flag) != 0
        return flagged


def read_summaries(store: StateStore, pages: Sequence[Item]) -> Summaries:
    return Summaries(store.get_many([page_key("rates", page.key) for page in pages]))


class EventSpan(BaseModel, frozen=True, defer_build=True):
    """Events have come without an outage from the minute `since` to the minute `last`."""

    version: Literal[1] = 1
    since: _Minute
    last: _Minute
    # The spans before this one, oldest first. A nightly pause starts a new span every day.
    earlier: list[tuple[_Minute, _Minute]] = Field(default_factory=list)

    @property
    def spans(self) -> list[tuple[int, int]]:
        return [*self.earlier, (self.since, self.last)]

    def minutes_after(self, minutes: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return for how long events have come since each of these times, leaving out outages."""
        total = np.zeros_like(minutes)
        for since, last in self.spans:
            total += last - minutes.clip(since, last)
        return total


def extended(event_span: EventSpan | None, minutes: Iterable[int]) -> EventSpan:
    """Add the minutes of new events to the span. After an outage, a new span starts."""
    stored = event_span.spans if event_span else []
    spans: list[tuple[int, int]] = []
    for since, last in sorted([*stored, *((minute, minute) for minute in minutes)]):
        if spans and since - spans[-1][1] <= OUTAGE_MINUTES:
            spans[-1] = spans[-1][0], max(last, spans[-1][1])
        else:
            spans.append((since, last))
    since, last = spans.pop()
    return EventSpan(since=since, last=last, earlier=spans[-_MAX_EARLIER_SPANS:])


def read_event_span(store: StateStore) -> EventSpan | None:
    """Treat a damaged record as missing, since the next events will replace it."""
    try:
        event_span = EventSpan.model_validate_json(store.get(EVENT_SPAN_KEY) or "")
    except ValidationError:
        return None
    return event_span if all(since <= last for since, last in event_span.spans) else None
