"""A request that failed may have arrived all the same, so sending it again can cost money."""

import threading
from collections import Counter

from crawl_pipeline.contracts.items import Kind

# So a batch is sent at most three times. Google's random pauses could spend them all in a blip.
PAUSES_SECONDS = (0.5, 4.0)
MAX_RESENT_JOBS = 1_000


class Resends:
    """What one tick has sent again. Threads may share it."""

    def __init__(self) -> None:
        self.jobs: Counter[Kind] = Counter()
        self._turn = threading.Lock()

    def allow(self, kind: Kind, jobs: int) -> bool:
        with self._turn:
            if is_allowed := self.jobs.total() + jobs <= MAX_RESENT_JOBS:
                self.jobs[kind] += jobs
            return is_allowed
