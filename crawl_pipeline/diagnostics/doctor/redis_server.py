"""Does Redis answer, and will it keep the markers? On a cluster, every primary is asked."""

from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from redis.exceptions import NoPermissionError, ResponseError

from crawl_pipeline.planning.items import Items
from crawl_pipeline.settings.store import StoreSettings
from crawl_pipeline.state.redis_store import RedisStore, is_nearly_full
from crawl_pipeline.support.checks import Check, failed, ok, unchecked, warning
from crawl_pipeline.support.clock import SECOND_MS, duration, system_clock
from crawl_pipeline.support.errors import AccessDeniedError, ServiceError
from crawl_pipeline.support.wording import counted, printable

MAX_CLOCK_SKEW_MS = 5 * SECOND_MS
_MARKER_BYTES = 200

Facts = dict[str, Any]


def check_reachable(store: RedisStore, settings: StoreSettings) -> Generator[Check, None, bool]:
    name = "redis.reachable"
    try:
        with store.connected() as client:
            for server in store.servers(client):
                # A refusal also shows that it is reachable, and a tick does not need PING.
                with suppress(NoPermissionError):
                    server.ping()
    except ServiceError as error:
        needed = "+cluster|slots +command" if settings.redis_cluster else "+select"
        # If the ACL denies CLUSTER SLOTS, redis-py may report that the server is not a cluster.
        may_be_denied = isinstance(error, AccessDeniedError) or settings.redis_cluster
        remedy = f" With an ACL, connecting needs {needed}" if may_be_denied else ""
        yield failed(name, f"{error}{remedy}")
        return False
    yield ok(name, f"{store.description} answers.")
    return True


def check_servers(store: RedisStore, items: Items | None) -> Iterator[Check]:
    listed = sum(map(len, items.values())) if items else 0
    with store.connected() as client:
        facts = [_facts(server) for server in store.servers(client)]
    judges: dict[str, Callable[[str, Facts], Check]] = {
        "redis.eviction": _eviction,
        "redis.persistence": _persistence,
        "redis.room": partial(_room, listed * _MARKER_BYTES // len(facts)),
        "redis.clock": _clock,
    }
    for name, judge in judges.items():
        checks = [_judged(name, judge, each) for each in facts]
        worst = min(checks, key=lambda check: ("failed", "warning", "ok").index(check.status))
        place = f"On {facts[checks.index(worst)]['address']}: " if len(set(checks)) > 1 else ""
        yield worst if worst.status == "ok" else Check(name, worst.status, place + worst.message)


def _facts(server: Any) -> Facts:
    """Collect the server's INFO, CONFIG and TIME. An ACL or a proxy may refuse any of them."""
    facts = {"address": "{host}:{port}".format(**server.get_connection_kwargs())}
    with suppress(ResponseError):
        facts |= server.config_get("save")
    before_ms = system_clock()
    with suppress(ResponseError):
        facts |= server.info()
    if "server_time_usec" not in facts:
        with suppress(ResponseError):
            facts["server_time_usec"] = server.time()[0] * 1_000_000
    return facts | {"asked_between_ms": (before_ms, system_clock())}


def _judged(name: str, judge: Callable[[str, Facts], Check], facts: Facts) -> Check:
    try:
        return judge(name, facts)
    except KeyError:
        return unchecked(name, "Redis did not report this. Allow +info, or ask its provider.")


def _eviction(name: str, facts: Facts) -> Check:
    policy = facts["maxmemory_policy"]
    found = f"The eviction policy is {printable(policy)}."
    if policy.startswith("allkeys"):
        return warning(
            name,
            f"{found} It may evict even a pause or a block before a run has copied it. Use a "
            "volatile policy, which evicts only the keys that expire.",
        )
    if evicted := facts.get("evicted_keys"):
        return warning(
            name, f"{found} It has evicted {counted(evicted, 'key')}. Give it more memory."
        )
    return ok(name, found)


def _persistence(name: str, facts: Facts) -> Check:
    if "err" in (facts.get("rdb_last_bgsave_status"), facts.get("aof_last_write_status")):
        return warning(name, "Its last write to disk failed. Look at its log and its disk.")
    if facts["aof_enabled"]:
        return ok(name, "It keeps an append-only file.")
    if facts.get("save"):
        return ok(name, "It saves snapshots.")
    if replicas := facts.get("connected_slaves"):
        return ok(name, f"It has {counted(replicas, 'replica')}.")
    if "save" not in facts:
        return unchecked(
            name,
            "it has no append-only file and no replica, and does not say whether it saves "
            "snapshots. Allow +config|get, or ask its provider.",
        )
    return warning(
        name,
        "It saves nothing and has no replica, so a restart loses the markers, and the spend by "
        "host and surface. Turn on appendonly, snapshots or replication.",
    )


def _room(list_bytes: int, name: str, facts: Facts) -> Check:
    used, limit = facts["used_memory"], facts["maxmemory"]
    if not limit:
        return ok(name, f"It uses {used / 1e6:,.1f} MB, and has no maxmemory.")
    usage = f"It uses {used / 1e6:,.1f} of {limit / 1e6:,.1f} MB"
    if is_nearly_full(facts):
        return failed(name, f"{usage}, so a tick refuses to start. Give it more memory.")
    if limit - used < max(list_bytes, limit / 10):
        lack = "the list's markers need" if limit - used < list_bytes else "a tenth"
        return warning(name, f"{usage}: less is free than {lack}. Give it more memory.")
    return ok(name, f"{usage}.")


def _clock(name: str, facts: Facts) -> Check:
    theirs_ms, (before_ms, after_ms) = facts["server_time_usec"] / 1000, facts["asked_between_ms"]
    # Compare with the whole span of the request, so that a slow reply does not look like skew.
    ahead_ms = theirs_ms - min(max(theirs_ms, before_ms), after_ms)
    if abs(ahead_ms) <= MAX_CLOCK_SKEW_MS:
        return ok(name, f"Its clock is within {duration(MAX_CLOCK_SKEW_MS)} of ours.")
    return warning(
        name,
        f"Its clock is {duration(abs(ahead_ms))} {'ahead of' if ahead_ms > 0 else 'behind'} ours. "
        "If ours is wrong, so are the times in the markers. Run NTP on both.",
    )
