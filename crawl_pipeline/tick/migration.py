"""Moving the markers of a set with its own queues, which an earlier release stored elsewhere.

It kept them where the outbox keeps its own: under the key prefix `outbox:`.
"""

import math
from contextlib import closing, suppress

from crawl_pipeline.features.protocol import RunAccess
from crawl_pipeline.planning.items import Items
from crawl_pipeline.state import open_store
from crawl_pipeline.state.ledger import LEDGER_KEY
from crawl_pipeline.state.store import MARKER_LIFETIME_MS
from crawl_pipeline.support.errors import AccessDeniedError
from crawl_pipeline.support.wording import counted
from crawl_pipeline.tick.backends import Backends


def copy_outbox_markers(items: Items, backends: Backends, run: RunAccess) -> None:
    """Copy each old marker that is later than the current one. A dry run only warns of them."""
    store, keys = backends.store, [item.key for of in items.values() for item in of]
    earlier: list[float | None] = []
    old = open_store(backends.settings.store.model_copy(update={"job_sink": "outbox"}))
    # If the ACL denies those keys, no earlier release could have written them either.
    with closing(old), suppress(AccessDeniedError):
        # That release had no ledger. So markers with a ledger beside them come from a trial with
        # the outbox, whose jobs reached no worker, and are not copied.
        if old.address != store.address and old.get(LEDGER_KEY) is None:
            earlier = old.read(keys)
    if not any(earlier):
        return
    latest_ms = backends.clock() + MARKER_LIFETIME_MS
    newer = {
        key: b"%d" % marker
        for key, marker, plain in zip(keys, earlier, store.read(keys), strict=True)
        if marker and 0 < marker < latest_ms and (not plain or math.isnan(plain) or plain < marker)
    }
    if newer and run.may_write:
        store.put_many(newer, MARKER_LIFETIME_MS)
        run.findings.notes.append(f"Copied {counted(len(newer), 'marker')} from {old.description}.")
    elif newer:
        run.findings.warnings.append(
            f"A real tick will first copy {counted(len(newer), 'marker')} from {old.description}, "
            "so it may send less than this shows."
        )
