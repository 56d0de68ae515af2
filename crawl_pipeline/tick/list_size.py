"""Noticing a list that shrinks or grows sharply within an hour.

The largest and smallest sizes are a sliding maximum and minimum. The first entry of each history
is the extreme, later ones take its place as it ages out, and the last is the present size.
"""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from crawl_pipeline.contracts.items import KINDS, NOUNS, Kind
from crawl_pipeline.state.last_tick import LastTick, SizeHistory
from crawl_pipeline.support.clock import HOUR_MS
from crawl_pipeline.support.wording import counted

MAX_SHRINK = 0.2
# Growth by fewer items than this is ignored, since a short list may double without costing much.
MIN_GROWTH = 500
_MAX_ENTRIES = 120


@dataclass(frozen=True)
class ListSizes:
    current: Mapping[Kind, int]
    largest_pages: SizeHistory
    smallest: dict[Kind, SizeHistory]

    @property
    def problem(self) -> str | None:
        changes = []
        most, pages = _extreme(self.largest_pages), self.current["pages"]
        if most - pages > most * MAX_SHRINK:
            changes.append(f"shrunk from {most:,} to {counted(pages, 'page')}")
        for kind, size in self.current.items():
            least = _extreme(self.smallest[kind])
            if size > 2 * least and size - least >= MIN_GROWTH:
                changes.append(f"grown from {least:,} to {counted(size, NOUNS[kind])}")
        if not changes:
            return None
        return (
            f"The list has {' and '.join(changes)} within the last hour. If that was not meant, "
            "restore it: `crawl-pipeline diff OLD NEW` shows what changed. If it was, this clears "
            "within an hour."
        )


def list_sizes(last: LastTick, current: Mapping[Kind, int], now_ms: int) -> ListSizes:
    def added(earlier: SizeHistory, size: int, beats: Callable[[int, int], bool]) -> SizeHistory:
        kept = [(ms, n) for ms, n in earlier if beats(n, size) and abs(now_ms - ms) <= HOUR_MS]
        return [*kept[:_MAX_ENTRIES], (now_ms, size)]

    smallest = {kind: last.smallest_sizes.get(kind, []) for kind in KINDS}
    if last.list_sizes and current["pages"] <= _extreme(last.list_sizes):
        # Restoring a list that was cut short is not growth, so forget the dip.
        largest_at_ms, _ = last.list_sizes[0]
        smallest["pages"] = [(ms, n) for ms, n in smallest["pages"] if ms < largest_at_ms]
    return ListSizes(
        current,
        added(last.list_sizes, current["pages"], operator.gt),
        {kind: added(smallest[kind], current[kind], operator.lt) for kind in KINDS},
    )


def _extreme(history: SizeHistory) -> int:
    _, size = history[0]
    return size
