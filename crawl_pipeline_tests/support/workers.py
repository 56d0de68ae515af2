"""Simulated workers on a virtual clock: a queue, waits that vary, and a deduplication window."""

import random
from bisect import bisect
from collections import defaultdict
from dataclasses import dataclass

from crawl_pipeline_tests.support.samples import MINUTE


@dataclass
class Workers:
    """They write their key when they take a job up. A dropped job leaves no trace."""

    per_minute: float = 10**6
    # The shortest and the longest time, in minutes, that a job takes to reach an idle worker.
    waits: tuple[float, float] = (0.1, 2)
    window_minutes: float = 10
    drop_share: float = 0
    always_dropped: frozenset[str] = frozenset()
    in_order: bool = True
    # The `article:extracted` key expires when the window ends.
    keys_expire: bool = False
    clock_error_minutes: float = 0
    is_up: bool = True

    def __post_init__(self):
        self.queue, self.keys, self.fetches, self.dropped = [], {}, defaultdict(list), 0
        self._rng = random.Random(1)

    def receive(self, urls, now_ms):
        self.queue += [(now_ms + self._rng.uniform(*self.waits) * MINUTE, url) for url in urls]
        self.queue.sort()

    def work(self, start_ms, end_ms):
        done, free_ms = 0, start_ms
        ready = bisect(self.queue, (start_ms,))
        if not self.in_order:
            self.queue[:ready] = self._rng.sample(self.queue[:ready], ready)
        for ready_ms, url in self.queue if self.is_up else ():
            moment = max(ready_ms, free_ms)
            if moment >= end_ms:
                break
            done += 1
            if self._drops(url, moment):
                self.dropped += 1
            else:
                free_ms = moment + MINUTE / self.per_minute
                self.keys[url] = round(moment + self.clock_error_minutes * MINUTE)
                self.fetches[url].append(moment)
        self.queue = sorted(self.queue[done:])
        if self.keys_expire:
            self.keys = {u: ms for u, ms in self.keys.items() if self._is_in_window(u, end_ms)}

    def _drops(self, url, now_ms):
        return (
            url in self.always_dropped
            or self._is_in_window(url, now_ms)
            or self._rng.random() < self.drop_share
        )

    def _is_in_window(self, url, now_ms):
        return url in self.keys and now_ms - self.fetches[url][-1] < self.window_minutes * MINUTE
