"""The copy of a scheduler's records in Dagster's own database, which deleting runs leaves alone."""

import json
from collections.abc import Mapping, Sequence
from hashlib import sha256

import dagster as dg

from crawl_pipeline.orchestration.dagster_internals import read_values, write_values
from crawl_pipeline.state.copy import COPIED, merged
from crawl_pipeline.state.owner import RunClaim
from crawl_pipeline.state.records import Record
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.errors import ServiceError

_FOLDER = "crawl_pipeline/copy"


class DagsterCopy:
    """There is one for each prefix, key prefix and owner. Redis's address plays no part."""

    def __init__(
        self, instance: dg.DagsterInstance, prefix: str | None, claim: RunClaim, store: StateStore
    ) -> None:
        self._instance = instance
        name = [prefix, claim.environment, claim.queue]
        scheduler = _digest([*name, claim.is_emulator, store.namespace])
        # On MySQL only the first 64 characters of a key are unique, so keep them that short.
        self._keys = {m.key: f"{_FOLDER}/{m.key.partition(':')[2]}/{scheduler}" for m in COPIED}
        # 0.2.0 kept a copy for each Redis address. We still read that copy, but never write it.
        at_address = _digest([*name, store.address])
        self._released_keys = {m.key: f"{_FOLDER}/{at_address}/{m.key}" for m in COPIED}
        self._all_keys = {*self._keys.values(), *self._released_keys.values()}

    def read(self) -> list[Record]:
        return self._records(self._values())

    def save(self, records: Sequence[Record]) -> None:
        try:
            values = self._values()
        except Exception as error:
            raise _not_saved(records, error) from None
        copied = self._records(values)
        unsaved, cause = [], None
        for key in dict.fromkeys(record.key for record in records):
            (record,) = merged(each for each in (*copied, *records) if each.key == key)
            text = record.model_dump_json()
            try:
                if text != values.get(self._keys[key]):
                    write_values(self._instance, {self._keys[key]: text})
            except Exception as error:
                # One record that is too large must not keep the others out of the copy.
                unsaved.append(record)
                cause = error
        if cause:
            raise _not_saved(unsaved, cause)

    def discard(self) -> None:
        write_values(self._instance, dict.fromkeys(self._values(), ""))

    def _values(self) -> Mapping[str, str]:
        return read_values(self._instance, self._all_keys)

    def _records(self, values: Mapping[str, str]) -> list[Record]:
        parsed = (
            model.parse(values.get(keys[model.key]))
            for keys in (self._keys, self._released_keys)
            for model in COPIED
        )
        return merged(filter(None, parsed))


def _digest(names: list[object]) -> str:
    return sha256(json.dumps(names).encode()).hexdigest()[:32]


def _not_saved(records: Sequence[Record], cause: Exception) -> ServiceError:
    titles = ", ".join(dict.fromkeys(record.title for record in records))
    # Only the type is shown, since the text of a database's error may quote its password.
    return ServiceError(
        f"Dagster's copy of {titles} could not be saved ({type(cause).__name__}), "
        "so a Redis that loses data would not be restored in full. Check Dagster's database. On "
        "MySQL a value holds 65,535 bytes, so put long-lived blocks in the rules file."
    )
