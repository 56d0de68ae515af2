"""Real publication times, played through the real learner and planner on a virtual clock."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crawl_pipeline.contracts.keys import page_enqueued_key
from crawl_pipeline.features.learning.budget import Budget
from crawl_pipeline.features.learning.feature import Learning
from crawl_pipeline.features.learning.history import History
from crawl_pipeline.features.learning.intervals import PageEstimates
from crawl_pipeline.features.learning.links import fingerprint
from crawl_pipeline.features.learning.replay_trace import Trace
from crawl_pipeline.features.learning.settings import LearningSettings
from crawl_pipeline.features.learning.summary import EventSpan, Summaries, extended
from crawl_pipeline.planning.decide import Advice, ItemRequest, Snapshot, decide
from crawl_pipeline.planning.items import Item
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.sources.policy import policy_for
from crawl_pipeline.support.clock import DAY_MS, HOUR_MS, MINUTE_MS, timestamp

WARM_UP_DAYS = 7
LINKS_ON_A_PAGE = 50
_NUTCH_ON_NEWS, _NUTCH_ON_NONE = 0.8, 1.4


class Fixed:
    """The fixed interval, and the base of the other strategies, which see only fetched links."""

    def __init__(self, budget: Budget, pages: int) -> None:
        pass

    def intervals_ms(self, now_ms: int) -> list[int] | None:
        return None

    def fetched(self, page: int, now_ms: int, links: list[int]) -> None:
        pass


class Nutch(Fixed):
    """Apache Nutch's rule: shorten the interval after news, and lengthen it after none."""

    def __init__(self, budget: Budget, pages: int) -> None:
        self._floor_ms = budget.fewest_ticks * budget.policy.tick_ms
        self._ceiling_ms = budget.longest_interval_ms
        self._intervals_ms = [budget.even_interval_ms] * pages
        self._shown: list[list[int]] = [[]] * pages

    def intervals_ms(self, now_ms: int) -> list[int]:
        return self._intervals_ms.copy()

    def fetched(self, page: int, now_ms: int, links: list[int]) -> None:
        factor = _NUTCH_ON_NONE if links == self._shown[page] else _NUTCH_ON_NEWS
        interval_ms = round(self._intervals_ms[page] * factor)
        self._intervals_ms[page] = min(max(interval_ms, self._floor_ms), self._ceiling_ms)
        self._shown[page] = links


class Learnt(Fixed):
    """The real learner, in memory. For speed, it updates the summaries only once an hour."""

    def __init__(self, budget: Budget, pages: int) -> None:
        self._budget = budget
        self._histories = [History() for _ in range(pages)]
        self._summaries: list[bytes | None] = [None] * pages
        self._last_fetches: dict[int, int] = {}
        self._event_span: EventSpan | None = None
        self._estimates: PageEstimates | None = None

    def intervals_ms(self, now_ms: int) -> list[int]:
        if self._estimates is None or now_ms % HOUR_MS == 0:
            for page in self._last_fetches:
                self._summaries[page] = self._histories[page].summary()
            if self._last_fetches:
                self._event_span = extended(self._event_span, self._last_fetches.values())
            self._last_fetches.clear()
            self._estimates = PageEstimates(
                self._budget, Summaries(self._summaries), self._event_span, now_ms
            )
        return self._estimates.intervals_ms(now_ms)

    def fetched(self, page: int, now_ms: int, links: list[int]) -> None:
        self._last_fetches[page] = minute = now_ms // MINUTE_MS
        self._histories[page].add(minute, links)
        # No event comes late in a replay, so count the fetch at once.
        self._histories[page].count_up_to(minute)


STRATEGIES = {"fixed": Fixed, "nutch": Nutch, "learnt": Learnt}


@dataclass
class Replay:
    """Each source is a page that shows its latest articles. No rules apply to it."""

    trace: Trace
    settings: LearningSettings

    def __post_init__(self) -> None:
        urls = [f"https://source{page}.example/" for page in range(len(self.trace.times_ms))]
        pages = [Item(url, page_enqueued_key(url)) for url in urls]
        bounds_ms = Learning(self.settings).bounds_ms
        self._planner = Planner(pages, policy_for("pages", self.settings.plan, (), bounds_ms))
        start_ms, self._end_ms = self.trace.start_ms, self.trace.end_ms
        self.budget = Budget(self._planner, self.settings, start_ms)
        days = (self._end_ms - start_ms) // DAY_MS
        self.warm_up_days = WARM_UP_DAYS if days > WARM_UP_DAYS else days // 2
        self._from_ms = start_ms + self.warm_up_days * DAY_MS
        # Keep ticking past the trace's end, until the last article has been found.
        policy = self._planner.policy
        longest_ms = max(self.budget.longest_interval_ms, policy.interval_ms)
        self.ticks_ms = range(start_ms, self._end_ms + 2 * longest_ms + HOUR_MS, policy.tick_ms)
        # Before its first article, a page is full of older ones.
        most = max(map(len, self.trace.times_ms)) + LINKS_ON_A_PAGE
        self._links = [fingerprint(f"https://source.example/{number}") for number in range(most)]

    def run(self, on_day: Callable[[], object]) -> dict[str, Any]:
        articles = self._measured(np.concatenate(self.trace.times_ms))
        return {
            "start": timestamp(self._from_ms),
            "days": round((self._end_ms - self._from_ms) / DAY_MS, 1),
            "warm_up_days": self.warm_up_days,
            "sources": len(self.trace.times_ms),
            "articles": len(articles),
            "articles_by_hour": self._by_hour(articles),
            "budget_per_day": self.budget.jobs_per_day,
            **{name: self._figures(self.play(kind, on_day)) for name, kind in STRATEGIES.items()},
        }

    def play(self, kind: type[Fixed], on_day: Callable[[], object]) -> list[list[int]]:
        """Return the times at which each page is fetched."""
        planner = self._planner
        strategy = kind(self.budget, len(planner.items))
        markers: list[float | None] = [None] * len(planner.items)
        fetches: list[list[int]] = [[] for _ in markers]

        def advice_at(now_ms: int) -> Advice:
            return Advice(propose=lambda _: strategy.intervals_ms(now_ms))

        for now_ms in self.ticks_ms:
            state = Snapshot(now_ms, {"pages": markers}, {"pages": now_ms - self.ticks_ms.step})
            plan = decide({"pages": planner}, state, ItemRequest(), advice_at(now_ms))
            for page in plan.decisions["pages"].sending_order:
                markers[page] = now_ms
                fetches[page].append(now_ms)
                published = bisect_right(self.trace.times_ms[page], now_ms)
                strategy.fetched(page, now_ms, self._links[published : published + LINKS_ON_A_PAGE])
            if now_ms % DAY_MS == 0:
                on_day()
        return fetches

    def _figures(self, fetches: list[list[int]]) -> dict[str, Any]:
        delays_by_page, missed = [], 0
        for published, fetched in zip(self.trace.times_ms, fetches, strict=True):
            articles, fetched_ms = self._measured(np.array(published)), np.array(fetched)
            finding_fetch = np.searchsorted(fetched_ms, articles)
            delays_by_page.append((fetched_ms[finding_fetch] - articles) / MINUTE_MS)
            missed += int((np.bincount(finding_fetch) - LINKS_ON_A_PAGE).clip(0).sum())
        delays, sent = np.concatenate(delays_by_page), self._measured(np.concatenate(fetches))
        per_page_and_minute = len(sent) / len(fetches) / (self._end_ms - self._from_ms) * MINUTE_MS
        return {
            "fetches": len(sent),
            "fetches_per_day": round(len(sent) * DAY_MS / (self._end_ms - self._from_ms)),
            "busiest_day": int(np.bincount((sent - self._from_ms) // DAY_MS, minlength=1).max()),
            "mean_delay_minutes": round(float(delays.mean()), 2),
            "p95_delay_minutes": round(float(np.percentile(delays, 95)), 2),
            "longest_delay_minutes": round(float(delays.max()), 2),
            "missed_articles": missed,
            # A fixed interval with the same mean delay would be twice as long as that delay.
            "fetches_relative_to_fixed": round(per_page_and_minute * 2 * float(delays.mean()), 3),
            "fetches_by_hour": self._by_hour(sent),
        }

    def _measured(self, times_ms: NDArray[np.int64]) -> NDArray[np.int64]:
        return times_ms[(times_ms >= self._from_ms) & (times_ms < self._end_ms)]

    def _by_hour(self, times_ms: NDArray[np.int64]) -> list[int]:
        counts: list[int] = np.bincount(times_ms // HOUR_MS % 24, minlength=24).tolist()
        return counts
