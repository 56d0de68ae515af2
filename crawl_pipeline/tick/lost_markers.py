"""Noticing that the store has lost markers, by counting those that each tick leaves."""

from collections.abc import Mapping, Sequence

from crawl_pipeline.contracts.items import Kind
from crawl_pipeline.planning.decisions import Decisions
from crawl_pipeline.planning.items import Item, Items
from crawl_pipeline.state.last_tick import LastTick, MarkerCount, MarkerLoss
from crawl_pipeline.state.store import MARKER_LIFETIME_MS
from crawl_pipeline.support.clock import DAY_MS, timestamp
from crawl_pipeline.support.wording import counted

# Fewer than this may be an operator who deleted a marker to send its page. On a short list the
# limit is a tenth of the markers, and at least two.
_MANY = 10


def markers_found(items: Sequence[Item], markers: Sequence[float | None]) -> MarkerCount:
    digest = sum(int(item.key[-8:], 16) for item in items)
    return MarkerCount(list_digest=digest, markers=len(items) - markers.count(None))


def markers_left(decided: Decisions, marked_now: Sequence[Item]) -> int:
    """Count the markers that the next tick should find. One that is about to expire is left out."""
    oldest_ms, sent = decided.now_ms - MARKER_LIFETIME_MS + DAY_MS, set(marked_now)
    older = zip(decided.items, decided.markers, strict=True)
    return len(sent) + sum(1 for item, ms in older if ms and ms > oldest_ms and item not in sent)


def latest_loss(
    last: LastTick,
    listed: Items,
    found: Mapping[Kind, MarkerCount],
    now_ms: int,
    interval_ms: int,
) -> MarkerLoss | None:
    """Return the loss that this tick finds, or else the last one that was recorded."""
    lost = total = 0
    for kind, left in last.marker_counts.items():
        # After an edit, an item with no marker may simply be new, unless the store has lost data.
        if last.is_restored or left.list_digest == found[kind].list_digest:
            expected = min(left.markers, len(listed[kind]))
            lost += max(0, expected - found[kind].markers)
            total += left.markers
    earlier = last.marker_loss
    if not lost:
        return earlier
    # A Redis at its limit evicts a few keys at a time, so losses that follow each other add up.
    if earlier and abs(now_ms - earlier.at_ms) < 2 * interval_ms:
        lost += earlier.markers
    return MarkerLoss(at_ms=now_ms, markers=lost, is_many=lost >= max(2, min(_MANY, total / 10)))


def loss_warning(loss: MarkerLoss | None, now_ms: int, interval_ms: int) -> str | None:
    if not loss or not loss.is_many or abs(now_ms - loss.at_ms) >= interval_ms:
        return None
    return (
        f"By {timestamp(loss.at_ms)} the store had lost {counted(loss.markers, 'marker')}. The "
        "likely cause is a full Redis that evicts keys, or else a restart or a failover. Items "
        "with no marker are spread over the next interval, so that they do not all go at once. "
        "If this recurs, give Redis more memory: `crawl-pipeline doctor` shows its policy."
    )
