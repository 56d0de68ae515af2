"""What schedulers and workers have left in the store, from a sample of the list."""

import math
from collections.abc import Callable, Iterator, Sequence

from crawl_pipeline.contracts.items import KINDS, Item, Items
from crawl_pipeline.diagnostics.doctor.checks import Check, failed_with, ok, unchecked, warning
from crawl_pipeline.features.corpus.cache import stored_live_articles
from crawl_pipeline.features.watching.activity import KEY_PREFIXES, read_taken_up, times_only
from crawl_pipeline.settings import Settings
from crawl_pipeline.state.heartbeat import read_heartbeat
from crawl_pipeline.state.lease import lease_holder
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import HOUR_MS, duration, minutes_to_ms, system_clock
from crawl_pipeline.support.errors import ServiceError
from crawl_pipeline.support.wording import counted

SAMPLE_SIZE = 1_000


def check_stored_state(
    store: StateStore, settings: Settings, items: Items | None
) -> Iterator[Check]:
    yield _looked_up("last_tick", _last_tick, store, settings)
    if items is None:
        yield unchecked("workers", "the sample comes from the list. Fix that first.")
    else:
        yield _looked_up("markers", _markers, store, settings, items)
        yield _looked_up("workers", _workers, store, settings, items)


def _looked_up(name: str, look: Callable[..., Check], *arguments: object) -> Check:
    try:
        return look(name, *arguments)
    except ServiceError as error:
        if "ACL" not in str(error):
            return failed_with(name, error)
    if name != "workers":
        return unchecked(name, "the ACL denies it. See redis.rights.")
    patterns = " ".join(f"~{prefix}*" for kind in KINDS for prefix in KEY_PREFIXES[kind])
    return unchecked(name, f"the ACL hides their keys, which WORKER_WATCH reads. Allow {patterns}")


def _last_tick(name: str, store: StateStore, settings: Settings) -> Check:
    heartbeat, holder = read_heartbeat(store), lease_holder(store)
    lease = f" The lease is held by {holder}." if holder else ""
    if heartbeat is None:
        return ok(name, f"No tick has succeeded here yet.{lease}")
    age_ms = abs(system_clock() - heartbeat.at_ms)
    found = f"It succeeded {duration(age_ms)} ago.{lease}"
    if age_ms <= minutes_to_ms(settings.max_tick_age_minutes):
        return ok(name, found)
    return warning(name, f"{found} Check that the daemon and crawl_tick_schedule are running.")


def _markers(name: str, store: StateStore, settings: Settings, items: Items) -> Check:
    keys = [item.key for kind in KINDS for item in _sample(items[kind])]
    marked = len(keys) - store.read(keys).count(None)
    found = f"Found for {marked:,} of {counted(len(keys), 'sampled item')}."
    if not marked and settings.pacing == "off":
        found += " The next tick sends the whole list at once. PACING=even would spread it."
    return ok(name, found)


def _workers(name: str, store: StateStore, settings: Settings, items: Items) -> Check:
    if settings.corpus_api_jwk_json:
        items = {**items, "live_articles": stored_live_articles(store)}
    values = [ms for kind in KINDS for ms in read_taken_up(store, kind, _sample(items[kind]))]
    now_ms, sampled = system_clock(), counted(len(values), "sampled item")
    if times := [ms for ms in times_only(values, now_ms) if ms is not None]:
        quiet_ms = max(0, now_ms - max(times))
        seen = f"Seen on {len(times):,} of {sampled}, last {duration(quiet_ms)} ago."
        if quiet_ms <= max(HOUR_MS, 2 * minutes_to_ms(settings.page_refresh_minutes)):
            return ok(name, seen)
        return warning(name, f"{seen} If jobs went out since, check that they run and accept them.")
    if invalid_keys := len(values) - values.count(None):
        return warning(
            name,
            f"Not seen: the keys of {invalid_keys:,} of {sampled} hold no time in epoch "
            "milliseconds. Check what writes them, and its clock.",
        )
    if settings.uses_outbox or not settings.redis_address:
        reason = "jobs go to the outbox" if settings.uses_outbox else "there is no Redis"
        return ok(name, f"Not seen, as expected: {reason}.")
    return warning(
        name,
        f"Not seen on any of {sampled}. If they have had jobs, check that they use this Redis "
        "database, and accept the jobs: the earlier generation needs LEGACY_JOB_FIELDS=true.",
    )


def _sample(items: Sequence[Item]) -> Sequence[Item]:
    return items[:: math.ceil(len(items) / SAMPLE_SIZE) or 1]
