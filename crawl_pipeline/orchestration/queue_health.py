"""The latest results of a queue's checks, kept in the metadata of the queue's own events.

Dagster has no public way to read a check's result, and it hides every result that is older than
the asset's last materialization. So each event repeats the results, for the next one to read.
"""

import time
from dataclasses import asdict, dataclass, field
from typing import Any, cast

import dagster as dg

_KEY = "health"

# For each check: what is wrong and what to do, or None if it passed.
Problems = dict[str, str | None]


@dataclass(frozen=True)
class QueueHealth:
    problems: Problems = field(default_factory=dict)
    # When the last unfiltered tick ended, whether it succeeded or not, in epoch seconds.
    tick_at: float = field(default_factory=time.time)
    # A copy of those in the heartbeat, so that `list_size` still fails if the store loses its data.
    list_sizes: dict[str, Any] = field(default_factory=dict)

    @property
    def failing(self) -> Problems:
        return {name: problem for name, problem in self.problems.items() if problem}

    def as_metadata(self) -> dict[str, Any]:
        return {_KEY: dg.MetadataValue.json(asdict(self))}


def read_health(instance: dg.DagsterInstance, queue: dg.AssetKey) -> QueueHealth:
    records = [
        *instance.fetch_materializations(queue, limit=1).records,
        *instance.fetch_observations(queue, limit=1).records,
    ]
    if not records:
        return QueueHealth()
    latest = max(records, key=lambda record: record.storage_id)
    event = latest.asset_materialization or latest.asset_observation
    if event and (stored := event.metadata.get(_KEY)):
        return QueueHealth(**cast(dict[str, Any], stored.value))
    return QueueHealth(tick_at=latest.timestamp)
