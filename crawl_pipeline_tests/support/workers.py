"""Workers on a virtual clock: a queue, waits that vary, and a window."""

import random
from bisect import bisect
from collections import defaultdict

from crawl_pipeline_tests.support.samples import MINUTE


class Workers:
    """They write their key when they take a job up. A dropped job leaves no trace."""

    def __init__(
        self, per_minute=10**6, waits=(0.1, 2), window_minutes=10, drop_share=0, in_order=True
    ):
        self.per_minute, self.waits, self.is_up = per_minute, waits, True
        self.window_ms, self.drop_share = window_minutes * MINUTE, drop_share
        self.queue, self.keys, self.fetches, self.dropped = [], {}, defaultdict(list), 0
        self.in_order = in_order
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
            is_early = moment - self.keys.get(url, 0) < self.window_ms
            if is_early or self._rng.random() < self.drop_share:
                self.dropped += 1
            else:
                free_ms = moment + MINUTE / self.per_minute
                self.keys[url] = round(moment)
                self.fetches[url].append(moment)
        self.queue = sorted(self.queue[done:])
