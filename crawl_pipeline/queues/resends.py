"""A request that failed may have arrived all the same, so sending it again can cost money."""

import threading
from collections import Counter

from crawl_pipeline.contracts.items import Kind

# The waits before the two resends of a batch. They are fixed, because Google's random backoff could
# use up both resends within one short outage.
DELAYS_SECONDS = (0.5, 4.0)
MAX_RESENT_JOBS = 1_000


class Resends:
    """Counts and limits the jobs that one run sends again. Threads may share it."""

    def __init__(self) -> None:
        self.jobs: Counter[Kind] = Counter()
        self._lock = threading.Lock()

    def allow(self, kind: Kind, jobs: int) -> bool:
        with self._lock:
            if is_allowed := self.jobs.total() + jobs <= MAX_RESENT_JOBS:
                self.jobs[kind] += jobs
            return is_allowed
