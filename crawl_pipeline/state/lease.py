"""A lock with an expiry. It keeps two ticks from reading the same markers and both sending."""

import logging
import os
import socket
import threading
import time
import uuid

from crawl_pipeline.state.store import LEASE_KEY, StateStore
from crawl_pipeline.support.clock import SECOND_MS
from crawl_pipeline.support.errors import ServiceError
from crawl_pipeline.support.wording import printable

logger = logging.getLogger(__name__)

# Wait longer than a lease lasts, so that a crashed run's lease expires while the next tick waits.
LIFETIME_SECONDS = 25.0
WAIT_SECONDS = 45.0
RENEWALS_PER_LIFETIME = 5
_POLL_SECONDS = 0.1


def lease_holder(store: StateStore, key: str = LEASE_KEY) -> str | None:
    token = store.get(key)
    return token and printable(token)


class Lease:
    """It renews itself in the background from `acquire` until `close`.

    Ticks share one key. Learning has a lease of its own, under another key.
    """

    def __init__(self, store: StateStore, run_id: str | None = None, key: str = LEASE_KEY) -> None:
        self._store = store
        self._key = key
        self._work, caller = ("tick", "run_tick") if key == LEASE_KEY else ("run", "a run")
        self._lifetime_ms = round(LIFETIME_SECONDS * SECOND_MS)
        # The token is also shown in messages, as the holder's name.
        self._token = (
            f"{f'run {run_id}' if run_id else caller} "
            f"(process {os.getpid()} on {socket.gethostname()}, lease {uuid.uuid4().hex[:12]})"
        )
        self._closing = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewed, name="lease", daemon=True)

    def acquire(self) -> None:
        give_up_at = time.monotonic() + WAIT_SECONDS
        while not self._store.take_lease(self._token, self._lifetime_ms, self._key):
            if time.monotonic() >= give_up_at:
                holder = lease_holder(self._store, self._key)
                raise ServiceError(
                    f"Waited {WAIT_SECONDS:g} s for the lease in {self._store.description}, held "
                    f"by {holder or f'a {self._work} that has just ended'}. "
                    f"Nothing was published. Let that {self._work} finish, or stop it."
                )
            time.sleep(_POLL_SECONDS)
        self._renewer.start()

    @property
    def was_acquired(self) -> bool:
        return self._renewer.ident is not None

    def confirm(self) -> None:
        """Raise if the lease was lost. Ask the store, as this process may have been suspended."""
        if not self._store.renew_lease(self._token, self._lifetime_ms, self._key):
            holder = lease_holder(self._store, self._key)
            raise ServiceError(
                f"This {self._work} lost its lease in {self._store.description} (holder now: "
                f"{holder or 'nobody, so it expired or was evicted'}), and stopped so as to "
                "repeat nothing."
            )

    def close(self) -> None:
        if not self.was_acquired or self._closing.is_set():
            return
        self._closing.set()
        try:
            self._store.renew_lease(self._token, 0, self._key)
        except ServiceError as error:
            logger.warning("The lease was not released, and will expire: %s", error)
        self._renewer.join()

    def _keep_renewed(self) -> None:
        while not self._closing.wait(self._lifetime_ms / SECOND_MS / RENEWALS_PER_LIFETIME):
            try:
                if not self._store.renew_lease(self._token, self._lifetime_ms, self._key):
                    return
            except ServiceError as error:
                logger.warning("The lease was not renewed, and is tried again: %s", error)
