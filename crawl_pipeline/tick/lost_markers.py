"""Noticing that the store has lost markers, by counting those that each tick leaves."""

from collections.abc import Sequence

from crawl_pipeline.contracts.items import Item
from crawl_pipeline.planning.decisions import Decisions
from crawl_pipeline.state.last_tick import Incident, LastTick, MarkerCount
from crawl_pipeline.state.store import MARKER_LIFETIME_MS
from crawl_pipeline.support.clock import DAY_MS, timestamp
from crawl_pipeline.support.wording import counted

# Fewer than this may be an operator who deleted a marker to send its page. On a short list the
# limit is a tenth of the markers, and at least two.
_MANY = 10


def list_digest(pages: Sequence[Item]) -> int:
    """Return a number that changes with the set of pages, and not with their order."""
    return sum(int(page.key[-8:], 16) for page in pages)


def markers_left(decided: Decisions, marked_now: Sequence[Item]) -> int:
    """Count the markers that the next tick should find. One that is about to expire is left out."""
    oldest_ms, sent = decided.now_ms - MARKER_LIFETIME_MS + DAY_MS, set(marked_now)
    older = zip(decided.items, decided.markers, strict=True)
    return len(sent) + sum(1 for item, ms in older if ms and ms > oldest_ms and item not in sent)


def latest_loss(
    last: LastTick, found: MarkerCount, now_ms: int, interval_ms: int
) -> Incident | None:
    """Return the loss that this tick finds, or else the last one that was recorded."""
    left = last.marker_count
    # After an edit, a page with no marker may simply be new.
    if left is None or left.list_digest != found.list_digest:
        return last.markers_lost
    lost = left.markers - found.markers
    if is_recent(last.markers_lost, now_ms, interval_ms):
        # A short list loses its markers a few at a time.
        limit = 1.0
    else:
        limit = max(2, min(_MANY, left.markers / 10))
    if lost < limit:
        return last.markers_lost
    return Incident(
        at_ms=now_ms,
        message=f"At {timestamp(now_ms)} the store had lost {counted(lost, 'page marker')}. The "
        "likely cause is a full Redis that evicts keys, or else a restart or a failover. For one "
        "interval, each item with no marker waits for a tick of its own, so that the bill holds. "
        "If this recurs, give Redis more memory: `crawl-pipeline doctor` shows its policy.",
    )


def is_recent(incident: Incident | None, now_ms: int, span_ms: int) -> bool:
    return incident is not None and abs(now_ms - incident.at_ms) < span_ms
