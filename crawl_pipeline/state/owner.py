"""Which scheduler a store belongs to. Two that shared one would take each other's jobs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

from crawl_pipeline.queues import OWN_QUEUES, Destination
from crawl_pipeline.settings.groups import QueueSettings
from crawl_pipeline.state.records import EpochMs, Record, after
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.wording import printable


class OtherOwnerError(SettingsError):
    """The settings name another scheduler than the one that the store belongs to."""


class Owner(Record, frozen=True):
    key = "crawl-pipeline:owner"
    title = "the owner"

    # Empty if ENVIRONMENT is unset.
    environment: str
    # The path of the pages' Pub/Sub topic, or what takes its place: see `Destination.name`.
    queue: str
    since_ms: EpochMs
    is_adopted: bool
    # None if the queue is not on Pub/Sub. Also None in a record of 0.2.0, which then fits both.
    is_emulator: bool | None = None
    # For an adoption, the `since_ms` of the owner that it replaced.
    replaced_ms: EpochMs | None = None

    @property
    def has_own_queues(self) -> bool:
        return self.queue.startswith(OWN_QUEUES)

    @property
    def project(self) -> str | None:
        """None if the queue is not on Pub/Sub."""
        return self.queue.split("/")[1] if self.queue.startswith("projects/") else None

    def merged_with(self, other: Self) -> Self:
        """Only an adoption replaces an owner. Finding the store empty after a loss does not."""
        return max(self, other, key=Owner._precedence)

    def has_lost(self, merged: Self) -> bool:
        # It is no loss if the copy only adds `is_emulator` to a record of 0.2.0.
        return self != merged.model_copy(update={"is_emulator": None})

    def _precedence(self) -> tuple[bool, int, bool, str]:
        """The latest adoption wins. With none, the first owner does.

        For the same owner, prefer the record that says whether it is on the emulator.
        """
        seniority = self.since_ms if self.is_adopted else -self.since_ms
        return self.is_adopted, seniority, self.is_emulator is not None, self.model_dump_json()

    def __str__(self) -> str:
        return str(RunClaim(self.environment, self.queue, self.is_emulator))


class Claim(ABC):
    """The owner that some settings name."""

    @staticmethod
    def of_command(settings: QueueSettings) -> "Claim":
        return _CommandClaim(
            settings.environment,
            settings.pubsub.project_id,
            settings.crawl_article_discovery_topic,
            uses_emulator=bool(settings.pubsub.pubsub_emulator_host),
        )

    @abstractmethod
    def fits(self, owner: Owner) -> bool: ...

    @abstractmethod
    def remedy(self, owner: Owner) -> str:
        """Say what to do about an owner that does not fit."""


@dataclass(frozen=True)
class RunClaim(Claim):
    """A run compares every part of the owner."""

    environment: str
    queue: str
    is_emulator: bool | None

    @classmethod
    def of(cls, settings: QueueSettings, queue: Destination) -> Self:
        return cls(settings.environment or "", queue.name, queue.is_emulator)

    def fits(self, owner: Owner) -> bool:
        has_same_name = (self.environment, self.queue) == (owner.environment, owner.queue)
        return has_same_name and owner.is_emulator in (None, self.is_emulator)

    def remedy(self, owner: Owner) -> str:
        if self.is_emulator and owner.is_emulator is False:
            return (
                "The emulator would take jobs that are meant for real Pub/Sub. Remove "
                "PUBSUB_EMULATOR_HOST, or give the emulator a Redis database of its own."
            )
        return (
            "Give each scheduler its own Redis database, or in local mode its own "
            "CRAWL_PIPELINE_HOME. If this is the same scheduler with a new name, run "
            "`crawl-pipeline tick --adopt` once, or set adopt in the Launchpad."
        )

    def __str__(self) -> str:
        place = " on the emulator" if self.is_emulator else ""
        name = f"ENVIRONMENT={self.environment or '(unset)'} with {self.queue}{place}"
        return printable(name, limit=600)


@dataclass(frozen=True)
class _CommandClaim(Claim):
    """A command sends nothing, so it compares only the settings that it is given."""

    environment: str | None
    project: str | None
    topic: str | None
    uses_emulator: bool

    def fits(self, owner: Owner) -> bool:
        return not self._corrections(owner)

    def remedy(self, owner: Owner) -> str:
        corrections = printable(" and ".join(self._corrections(owner)), limit=600)
        return (
            f"If you mean that scheduler, run this with {corrections}. If you mean another, give "
            "its REDIS_URL, or in local mode its CRAWL_PIPELINE_HOME."
        )

    def _corrections(self, owner: Owner) -> list[str]:
        """Return each setting that is given and does not fit, as it would have to be."""
        corrections = []
        if self.environment not in (None, owner.environment):
            wanted = f"={owner.environment}" if owner.environment else " unset"
            corrections.append(f"ENVIRONMENT{wanted}")
        if owner.project is None:
            return corrections
        # A topic's whole path names its own project, which need not be PROJECT_ID.
        if self.project not in (None, owner.project) and self.topic != owner.queue:
            corrections.append(f"PROJECT_ID={owner.project}")
        if self.topic not in (None, owner.queue, owner.queue.rpartition("/")[2]):
            corrections.append(f"CRAWL_ARTICLE_DISCOVERY_TOPIC={owner.queue}")
        if self.uses_emulator and owner.is_emulator is False:
            corrections.append("PUBSUB_EMULATOR_HOST unset")
        return corrections

    def __str__(self) -> str:
        given = {
            "ENVIRONMENT": self.environment,
            "PROJECT_ID": self.project,
            "CRAWL_ARTICLE_DISCOVERY_TOPIC": self.topic,
        }
        parts = [f"{name}={value}" for name, value in given.items() if value]
        if self.uses_emulator:
            parts.append("the emulator")
        return printable(" with ".join(parts), limit=600)


def read_owner(store: StateStore) -> Owner | None:
    return Owner.parse(store.get(Owner.key))


def require_owner(store: StateStore, claim: Claim) -> Owner | None:
    """Return the store's owner, if it has one, or raise an OtherOwnerError."""
    owner = read_owner(store)
    check_claim(claim, owner, store)
    return owner


def check_claim(claim: Claim, owner: Owner | None, store: StateStore) -> None:
    if owner and not claim.fits(owner):
        raise OtherOwnerError(
            f"{store.description} belongs to {owner}, but these settings name {claim}. "
            f"{claim.remedy(owner)}"
        )


def take_ownership(store: StateStore, claim: RunClaim, now_ms: int, *, adopt: bool) -> None:
    """Record the claim if the store has no owner, or if it is adopted. The caller has the lease."""
    owner = read_owner(store)
    if owner is None or adopt:
        new_owner = Owner(
            environment=claim.environment,
            queue=claim.queue,
            since_ms=after(owner.since_ms if owner else 0, now_ms),
            is_adopted=adopt,
            is_emulator=claim.is_emulator,
            replaced_ms=owner.since_ms if owner else None,
        )
        Owner.update(store, lambda _: new_owner)
        return
    check_claim(claim, owner, store)
    # 0.2.0 did not record `is_emulator`. Only a run on real Pub/Sub fills it in, because a stray
    # run on the emulator would otherwise lock production out.
    if owner.is_emulator is None and claim.is_emulator is False:
        Owner.update(store, lambda _: owner.model_copy(update={"is_emulator": False}))
