"""Which scheduler a store belongs to. Two that shared one would take each other's jobs."""

from dataclasses import dataclass
from typing import Self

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

    def merged_with(self, other: Self) -> Self:
        """Only an adoption replaces an owner. Finding the store empty after a loss does not."""
        return max(self, other, key=Owner._precedence)

    def _precedence(self) -> tuple[bool, int, str]:
        """The latest adoption wins, or else the first owner."""
        seniority = self.since_ms if self.is_adopted else -self.since_ms
        return self.is_adopted, seniority, self.model_dump_json()

    def __str__(self) -> str:
        return str(Claim(self.environment, self.queue))


@dataclass(frozen=True)
class Claim:
    """The owner that some settings name. A run names both parts. None is a part not given."""

    environment: str | None
    # If it ends in a slash, it is only the project's part of a topic's path.
    queue: str | None

    @classmethod
    def of_command(cls, settings: QueueSettings) -> Self:
        if settings.uses_outbox:
            return cls(settings.environment, None)
        if settings.environment or settings.crawl_article_discovery_topic:
            return cls(settings.environment, settings.topic("pages"))
        return cls(None, f"projects/{settings.pubsub.project}/")

    def fits(self, owner: Owner) -> bool:
        if self.environment not in (None, owner.environment):
            return False
        if self.queue and self.queue.endswith("/"):
            return owner.queue.startswith(self.queue)
        return self.queue in (None, owner.queue)

    def __str__(self) -> str:
        parts = []
        if self.environment is not None:
            parts.append(f"ENVIRONMENT={self.environment or '(unset)'}")
        if self.queue is not None:
            parts.append(self.queue)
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
            f"{store.description} belongs to {owner}, but these settings name {claim}. Give each "
            "scheduler its own Redis database, or in local mode its own CRAWL_PIPELINE_HOME. If "
            "this is the same scheduler with a new name, run `crawl-pipeline tick --adopt` once, "
            "or set adopt in the Launchpad."
        )


def take_ownership(store: StateStore, claim: Claim, now_ms: int, *, adopt: bool) -> None:
    """Record the claim if the store has no owner, or if it is adopted. The caller has the lease."""
    owner = read_owner(store)
    if owner and not adopt:
        check_claim(claim, owner, store)
        return
    new_owner = Owner(
        environment=claim.environment or "",
        queue=claim.queue or "",
        since_ms=after(owner.since_ms if owner else 0, now_ms),
        is_adopted=adopt,
    )
    Owner.update(store, lambda _: new_owner)
