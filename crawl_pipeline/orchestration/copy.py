"""The copy of a store's records in Dagster's own database, which deleting runs leaves alone."""

import json
from hashlib import sha256

import dagster as dg

from crawl_pipeline.orchestration.dagster_internals import read_values, write_values
from crawl_pipeline.state.copy import COPIED
from crawl_pipeline.state.owner import RunClaim
from crawl_pipeline.state.store import StateStore


class DagsterCopy:
    """Each combination of prefix, owner and store has its own."""

    def __init__(
        self, instance: dg.DagsterInstance, prefix: str | None, claim: RunClaim, store: StateStore
    ) -> None:
        self._instance = instance
        names = json.dumps([prefix, claim.environment, claim.queue, store.identity])
        self._folder = f"crawl_pipeline/copy/{sha256(names.encode()).hexdigest()[:32]}/"

    def read(self) -> dict[str, str]:
        values = read_values(self._instance, {self._folder + model.key for model in COPIED})
        return {key.removeprefix(self._folder): value for key, value in values.items()}

    def write(self, records: dict[str, str]) -> None:
        write_values(self._instance, {self._folder + key: v for key, v in records.items()})
