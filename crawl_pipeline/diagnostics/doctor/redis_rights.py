"""Checks that Redis's ACL allows each command that a tick needs, without changing any key.

Redis checks the ACL, and whether it is read-only, before it parses a command's arguments. So we
send writes with an invalid expiry: they are refused like real ones, and are never carried out.
"""

from collections import defaultdict
from collections.abc import Generator, Mapping
from typing import Any

from redis import RedisCluster
from redis.exceptions import NoPermissionError, ResponseError

from crawl_pipeline.features import Settings, inspectors
from crawl_pipeline.state.copy import COPIED
from crawl_pipeline.state.ledger import LEDGER_KEY
from crawl_pipeline.state.redis_store import RedisStore
from crawl_pipeline.state.store import LEASE_KEY
from crawl_pipeline.support.checks import Check, failed, ok

# The commands that are sent for each key, or for each pattern that ends in a star.
Needs = Mapping[str, tuple[str, ...]]

_LEASE = ("EVAL", "MGET", "SET", "PEXPIRE")
_RECORD = ("GET", "EVAL", "MGET", "SET")
_HARMLESS_ARGUMENTS = {"SET": ("", "PX", "never"), "PEXPIRE": ("never",)}


def check_rights(store: RedisStore, settings: Settings) -> Generator[Check, None, None]:
    values = ("GET", "SET") if settings.store.redis_cluster else ("EXISTS", *_RECORD)
    needs = {"page:enqueued:*": values, "article:enqueued:*": values, LEASE_KEY: _LEASE}
    for key in (*(model.key for model in COPIED), f"{LEDGER_KEY}:*"):
        needs[key] = _RECORD
    by_check = {"redis.rights": ("a tick", needs)}
    for feature in inspectors(settings):
        for name, patterns in feature.redis_keys().items():
            _, needs = by_check.setdefault(name, (feature.title.lower(), {}))
            needs |= {key: _LEASE if key.endswith("lease") else values for key in patterns}
    for name, (who, needs) in by_check.items():
        yield _check(name, who, store, needs)


def _check(name: str, who: str, store: RedisStore, needs: Needs) -> Check:
    # The commands that were refused, by the ACL rule that would grant them.
    refused = defaultdict(set)
    with store.connected() as client:
        for pattern, commands in needs.items():
            for key in _keys_like(store.prefix + pattern, client):
                for command in commands:
                    if refusal := _refusal(client, command, key):
                        is_of_key = "key" in refusal.rpartition("permissions")[2]
                        rule = f"~{store.prefix}{pattern}" if is_of_key else f"+{command.lower()}"
                        refused[rule].add(command)
    if not refused:
        return ok(name, f"It grants all that {who} needs.")
    denied = ", ".join(
        "/".join(sorted(commands)) + (f" on {rule[1:]}" if rule[0] == "~" else "")
        for rule, commands in refused.items()
    )
    where = " on every node" if isinstance(client, RedisCluster) else ""
    return failed(
        name,
        f"Its ACL denies {denied}, which {who} needs. Give the user{where}: {' '.join(refused)}",
    )


def _keys_like(pattern: str, client: Any) -> list[str]:
    """Each node of a cluster has an ACL of its own, so find a key on each."""
    if not pattern.endswith("*"):
        return [pattern]
    keys = (f"{pattern[:-1]}{number:064x}" for number in range(1_000))
    if not isinstance(client, RedisCluster):
        return [next(keys)]
    return list({client.get_node_from_key(key).name: key for key in keys}.values())


def _refusal(client: Any, command: str, key: str) -> str | None:
    try:
        if command == "EVAL":
            client.eval("return 1", 1, key)
        else:
            client.execute_command(command, key, *_HARMLESS_ARGUMENTS.get(command, ()))
    except NoPermissionError as error:
        return str(error)
    except ResponseError as error:
        if "not an integer" not in str(error) and "WRONGTYPE" not in str(error):
            raise
    return None
