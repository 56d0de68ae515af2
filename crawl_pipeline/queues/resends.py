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
        self._allowed = 0
        self._lock = threading.Lock()

    def allow(self, jobs: int) -> bool:
        with self._lock:
            if is_allowed := self._allowed + jobs <= MAX_RESENT_JOBS:
                self._allowed += jobs
            return is_allowed

    def count(self, kind: Kind, jobs: int) -> None:
        """Call this as they go, since the lease, a pause or the cap may still stop them."""
        with self._lock:
            self.jobs[kind] += jobs
