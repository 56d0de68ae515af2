"""The interval of each page at a tick, from the summaries alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from crawl_pipeline.contracts.items import Item
from crawl_pipeline.features.learning.allocation import Allocation
from crawl_pipeline.features.learning.budget import Budget
from crawl_pipeline.features.learning.summary import (
    OUTAGE_MINUTES,
    EventSpan,
    Flag,
    Summaries,
    read_event_span,
    read_summaries,
)
from crawl_pipeline.planning.policy import USUAL_LATENESS_MS
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import MINUTE_MS, duration, timestamp
from crawl_pipeline.support.wording import counted

PROBLEMS = {
    "no_links": "shows no links",
    "nothing_new": "has shown nothing new for a week",
    "fell": "fell far below its own rate",
}
_NO_LINKS_MINUTES = 12 * 60
# Some pages of a long list are always broken, and a check that always fails tells nothing.
_MAX_SHARE_WITH_PROBLEMS = 0.05
_FEED_IT = "Check the workers, and the job learn_yields or whatever calls record_discoveries."


def read_estimates(
    budget: Budget, pages: Sequence[Item], store: StateStore, now_ms: int
) -> "PageEstimates":
    return PageEstimates(budget, read_summaries(store, pages), read_event_span(store), now_ms)


@dataclass
class PageEstimates:
    """What is known of the pages at `now_ms`, and what follows from it."""

    budget: Budget
    summaries: Summaries
    event_span: EventSpan | None
    now_ms: int

    @cached_property
    def outage(self) -> str | None:
        """Why nothing that was learnt can be trusted, if so."""
        if self.event_span is None or not self.summaries.found.any():
            return "no events are recorded for these pages, or their record is damaged"
        last_ms = self.event_span.last * MINUTE_MS
        patience_ms = max(OUTAGE_MINUTES * MINUTE_MS, 2 * self.budget.even_interval_ms)
        if (silence_ms := self.now_ms - last_ms) > patience_ms:
            return f"no event has come for {duration(silence_ms)}, since {timestamp(last_ms)}"
        return None

    @cached_property
    def problems(self) -> dict[str, NDArray[np.bool_]]:
        """The pages with each problem. None has two, and a page that is never sent has none."""
        budget, summaries = self.budget, self.summaries
        is_sent = budget.scheduled_jobs > 0
        # Measured against the other pages' events, so that an outage names no page.
        since, last = self.event_span or (0, 0)
        silent_minutes = last - np.maximum(since, summaries.records["last_fetch"].astype(int))
        longest_ms = max(
            budget.most_ticks * budget.policy.tick_ms, budget.policy.longest_interval_ms
        )
        patience = max(_NO_LINKS_MINUTES, 2 * longest_ms / MINUTE_MS)
        no_links = silent_minutes > patience + budget.stopped_share * 24 * 60
        nothing_new = summaries.have(Flag.NOTHING_NEW) & ~no_links
        fell = summaries.have(Flag.FELL) & ~no_links & ~nothing_new
        return dict(
            zip(PROBLEMS, (is_sent & p for p in (no_links, nothing_new, fell)), strict=True)
        )

    @cached_property
    def learnt(self) -> NDArray[np.bool_]:
        """The pages that go by their own rates. The others have the even interval."""
        unclear = self.summaries.have(Flag.ALWAYS_CHANGES) | self.problems["no_links"]
        return self.summaries.have(Flag.WATCHED_FOR_A_DAY) & ~unclear & (not self.outage)

    @cached_property
    def allocation(self) -> Allocation:
        return Allocation(self.budget, self.summaries.records["codes"], self.learnt)

    def ticks(self, now_ms: int) -> NDArray[np.int64]:
        return self.budget.in_whole_ticks(self.allocation.ticks_at(now_ms), now_ms)

    def intervals_ms(self, now_ms: int) -> list[int]:
        policy, ticks = self.budget.policy, self.ticks(now_ms)
        # Ending just before its tick, an interval does not slip to the next when a run is late.
        early_ms = max(0, USUAL_LATENESS_MS - policy.tolerance_ms % policy.tick_ms)
        may_be_early = self.learnt & (ticks > self.budget.fewest_ticks)
        intervals: list[int] = (self.budget.for_planner(ticks) - early_ms * may_be_early).tolist()
        return intervals

    def warnings(self) -> list[str]:
        warnings = []
        if self.outage and len(self.learnt):
            warnings.append(f"Every page has the even interval: {self.outage}. {_FEED_IT}")
        elif damaged := self.summaries.damaged:
            warnings.append(
                f"The learnt rates of {counted(damaged, 'page')} are damaged, or of another "
                "version. Each has the even interval until its next events are recorded."
            )
        return warnings

    def yield_fault(self) -> str | None:
        if self.outage and len(self.learnt):
            return f"Yields are unknown: {self.outage}. {_FEED_IT}"
        counts = {name: int(pages.sum()) for name, pages in self.problems.items()}
        if sum(counts.values()) <= _MAX_SHARE_WITH_PROBLEMS * len(self.learnt):
            return None
        return (
            f"Of {counted(len(self.learnt), 'page')}, {counts['no_links']:,} show no links, "
            f"{counts['nothing_new']:,} nothing new for a week, and {counts['fell']:,} fell far "
            "below their rate. `crawl-pipeline yields` names them: fix or remove them."
        )
