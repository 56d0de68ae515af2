"""Each page's interval and problem at a tick, worked out from the stored summaries."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from crawl_pipeline.features.learning.allocation import NO_WEIGHT, Allocation
from crawl_pipeline.features.learning.budget import Budget
from crawl_pipeline.features.learning.history import LONG_GAP_MINUTES
from crawl_pipeline.features.learning.rates import DAY_MINUTES, Floats
from crawl_pipeline.features.learning.summary import (
    OUTAGE_MINUTES,
    EventSpan,
    Flag,
    Summaries,
    read_event_span,
    read_summaries,
)
from crawl_pipeline.planning.items import Item
from crawl_pipeline.planning.policy import USUAL_LATENESS_MS
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import HOUR_MS, MINUTE_MS, duration, timestamp
from crawl_pipeline.support.wording import counted

# In order of precedence, since a page is reported with only one.
PROBLEMS = {
    "no_links": "no links",
    "changing_links": "links that change at every fetch",
    "nothing_new": "nothing new for a week",
    "fell": "far fewer articles than usual",
}
_NO_LINKS_MINUTES = 12 * 60
_DEAD_MINUTES = 3 * DAY_MINUTES
# Some pages of a long list are always broken, and a check that always fails would be ignored.
_MAX_SHARE_WITH_PROBLEMS = 0.05
_CHECK_EVENTS = (
    "Check the workers, and the job learn_yields or whatever calls record_discoveries. If sending "
    "has only just resumed, this clears with the next events."
)


def read_estimates(
    budget: Budget, pages: Sequence[Item], store: StateStore, now_ms: int
) -> "PageEstimates":
    span = read_event_span(store)
    estimates = PageEstimates(budget, read_summaries(store, pages), span, now_ms)
    if span and (throttled := budget.throttled_pages):
        markers = store.read([pages[index].key for index in throttled])
        estimates.throttled_markers = dict(zip(throttled, markers, strict=True))
    if span and estimates.silence:
        sent_ms = [ms for ms in store.read([page.key for page in pages]) if ms and ms <= now_ms]
        # The last jobs may have been for broken pages, which send no events.
        estimates.is_idle = bool(sent_ms) and max(sent_ms) <= span.last * MINUTE_MS + HOUR_MS
    return estimates


@dataclass
class PageEstimates:
    """What is known of the pages at `now_ms`, and the intervals and problems that follow."""

    budget: Budget
    summaries: Summaries
    event_span: EventSpan | None
    now_ms: int
    # Events stopped because jobs did, as under a pause or a cap. The workers are not at fault.
    is_idle: bool = False
    # The markers of the pages that are under a throttle, by their index.
    throttled_markers: dict[int, float | None] = field(default_factory=dict)

    @cached_property
    def silence(self) -> str | None:
        """Return a message if events have stopped for too long.

        Time in which the rules stop every page does not count.
        """
        if self.event_span is None:
            return None
        budget, last_ms = self.budget, self.event_span.last * MINUTE_MS
        silence_ms = self.now_ms - last_ms
        usual_ms = max(budget.even_interval_ms, budget.longest_gap_ms)
        excess_ms = silence_ms - max(OUTAGE_MINUTES * MINUTE_MS, 2 * usual_ms)
        if excess_ms > 0 and excess_ms > budget.all_stopped_ms(last_ms, self.now_ms):
            return f"no event has come for {duration(silence_ms)}, since {timestamp(last_ms)}"
        return None

    @cached_property
    def outage(self) -> str | None:
        """Return why the learnt rates cannot be trusted, or None if they can."""
        if self.event_span is None or not self.summaries.found.any():
            return "no events are recorded for these pages, or their record is damaged"
        return self.silence

    @cached_property
    def problems(self) -> dict[str, NDArray[np.bool_]]:
        """The pages with each problem. A page that is never sent has none."""
        budget, summaries = self.budget, self.summaries
        jobs = budget.jobs_per_page(budget.even_interval_ms)
        longest_ms = max(budget.longest_interval_ms, budget.policy.longest_interval_ms)
        # A page sends no events while its own pause rules apply, so add that time to the limit.
        # Time in which the whole list is stopped is already left out of the minutes without links.
        own_pause_minutes = (budget.stopped_share - budget.all_stopped_share) * DAY_MINUTES
        limit_minutes = max(_NO_LINKS_MINUTES, 2 * longest_ms / MINUTE_MS) + own_pause_minutes
        # If a page is fetched only a few times a day, all its links may really be new each time.
        is_frequent = jobs > DAY_MINUTES / LONG_GAP_MINUTES
        candidates = {
            "no_links": (self._minutes_without_links > limit_minutes)
            & ~self._awaits_its_turn(jobs),
            "changing_links": summaries.have(Flag.CHANGING_LINKS) & is_frequent,
            "nothing_new": summaries.have(Flag.NOTHING_NEW),
            "fell": summaries.have(Flag.FELL),
        }
        problems, remaining = {}, jobs > 0
        for name in PROBLEMS:
            problems[name] = remaining & candidates[name]
            remaining &= ~candidates[name]
        return problems

    @cached_property
    def dead(self) -> NDArray[np.bool_]:
        """The pages that have shown no links for three days. They get the longest interval."""
        limit_minutes = _DEAD_MINUTES * (1 - self.budget.all_stopped_share)
        is_overdue = self._minutes_without_links >= limit_minutes
        return self.problems["no_links"] & is_overdue & (not self.outage)

    @cached_property
    def learnt(self) -> NDArray[np.bool_]:
        """The pages that have an interval of their own. The others have the even interval."""
        unclear = self.summaries.have(Flag.CHANGING_LINKS) | self.problems["no_links"]
        has_rates = self.summaries.have(Flag.OBSERVED_FOR_A_DAY) & ~unclear & (not self.outage)
        # The budget already counts a throttled page at its lower rate. If that page were in the
        # allocation too, other pages would be given jobs that the budget does not have.
        return (has_rates | self.dead) & ~self.budget.slowed_by_throttles

    @cached_property
    def allocation(self) -> Allocation:
        codes = self.summaries.records["codes"].copy()
        codes[self.dead] = NO_WEIGHT
        return Allocation(self.budget, codes, self.learnt)

    def ticks(self, now_ms: int) -> NDArray[np.int64]:
        return self.budget.in_whole_ticks(self.allocation.ticks_at(now_ms), now_ms)

    def intervals_ms(self, now_ms: int) -> list[int]:
        policy, ticks = self.budget.policy, self.ticks(now_ms)
        # Shorten each interval slightly, so that a late run does not push a page to the next tick.
        early_ms = max(0, USUAL_LATENESS_MS - policy.tolerance_ms % policy.tick_ms)
        may_be_early = self.learnt & (ticks > self.budget.fewest_ticks)
        exact_ms = self.budget.for_planner(ticks)
        intervals: list[int] = np.where(may_be_early, exact_ms - early_ms, exact_ms).tolist()
        return intervals

    def warnings(self) -> Iterator[str]:
        if self.outage and len(self.learnt):
            advice = "That is because no page jobs were sent." if self.is_idle else _CHECK_EVENTS
            yield f"Every page has the even interval: {self.outage}. {advice}"
        elif damaged := self.summaries.damaged:
            yield (
                f"The learnt rates of {counted(damaged, 'page')} are damaged, or of another "
                "version. Each has the even interval until its next events are recorded."
            )

    def yield_fault(self) -> str | None:
        """Return why the check `pages_yield` fails, if it does."""
        if self.outage and len(self.learnt) and not self.is_idle:
            return f"Yields are unknown: {self.outage}. {_CHECK_EVENTS}"
        return self.describe_problems(allowed=_MAX_SHARE_WITH_PROBLEMS * len(self.learnt))

    def describe_problems(self, allowed: float = 0) -> str | None:
        """Sum up the pages with a problem, if there are more than `allowed`."""
        counts = {name: int(pages.sum()) for name, pages in self.problems.items()}
        if sum(counts.values()) <= allowed:
            return None
        kinds = ", ".join(f"{n:,} with {PROBLEMS[name]}" for name, n in counts.items() if n)
        return (
            f"Problems on {sum(counts.values()):,} of {counted(len(self.learnt), 'page')}: "
            f"{kinds}. `crawl-pipeline yields` names them: fix or remove them."
        )

    def _awaits_its_turn(self, jobs_per_day: Floats) -> NDArray[np.bool_]:
        """The pages whose throttle may be the reason that they have shown no links.

        Live articles take turns too, so a page can be sent less often than forecast. So also check
        in its marker whether it has been sent since its last event.
        """
        last_fetch, awaits = self.summaries.records["last_fetch"], np.zeros(len(jobs_per_day), bool)
        for index, sent_ms in self.throttled_markers.items():
            was_sent_since = (sent_ms or 0) > int(last_fetch[index]) * MINUTE_MS + HOUR_MS
            turns = self._minutes_without_links[index] / DAY_MINUTES * jobs_per_day[index]
            awaits[index] = not was_sent_since or turns < 2
        return awaits

    @cached_property
    def _minutes_without_links(self) -> NDArray[np.int64]:
        """Count only the time in which other pages had events, so that an outage blames no page."""
        last_fetch = self.summaries.records["last_fetch"].astype(np.int64)
        return (self.event_span or EventSpan(since=0, last=0)).minutes_after(last_fetch)
