"""The numbers of a run. Features read them, and then they go into the report."""

from dataclasses import asdict, dataclass
from typing import Any

from crawl_pipeline.contracts.items import KINDS, Kind
from crawl_pipeline.features.findings import Findings
from crawl_pipeline.planning.decisions import Verdict
from crawl_pipeline.support.clock import SECOND_MS
from crawl_pipeline.tick.plan import TickPlan
from crawl_pipeline.tick.publish import Delivery
from crawl_pipeline.tick.spending import Today


@dataclass(frozen=True)
class Counts:
    listed: int
    selected: int
    due: int
    published: int
    failed: int
    deferred: int
    paused: int
    bad_markers: int
    skipped: int
    late_seconds: float
    overdue: int
    maybe_repeated: int
    # Those of the failed jobs that were sent, and neither acknowledged nor refused.
    maybe_arrived: int
    # None unless holding, a block, a throttle or a cap is in use.
    held: int | None
    blocked: int | None
    throttled: int | None
    capped: int | None
    # Due and unsent, because sending was paused or ran into the cap part way. Otherwise None.
    stopped: int | None

    @property
    def planned(self) -> int:
        kept_back = self.held, self.throttled, self.capped, self.stopped
        return self.due - self.deferred - sum(filter(None, kept_back))

    def as_json(self) -> dict[str, float]:
        """Leave out the counts of features that are off."""
        return {name: number for name, number in asdict(self).items() if number is not None}


@dataclass(frozen=True)
class Figures:
    dry_run: bool
    counts: dict[Kind, Counts]
    # It includes this run's jobs. None if the ledger cannot be read.
    today: Today | None
    seconds: dict[str, float]

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"counts": {kind: of.as_json() for kind, of in self.counts.items()}}


def count_figures(
    plan: TickPlan, delivery: Delivery, today: Today | None, findings: Findings
) -> Figures:
    return Figures(
        dry_run=plan.options.dry_run,
        counts={kind: _counts(plan, delivery, kind, findings) for kind in KINDS},
        today=today,
        seconds={step: round(seconds, 3) for step, seconds in findings.seconds.items()},
    )


def _counts(plan: TickPlan, delivery: Delivery, kind: Kind, findings: Findings) -> Counts:
    decided = plan.decisions[kind]
    published = len(delivery.acknowledged[kind])
    unsent = len(decided.sending_order) - published
    stopped = decided.count(Verdict.SENDING_PAUSED) if plan.stored.pause else None
    if delivery.stopped:
        stopped = 0 if kind in delivery.failures else unsent
    may_hold = any(watcher.may_hold for watcher in plan.inputs.watchers)
    return Counts(
        listed=len(plan.listed[kind]),
        selected=len(decided.items),
        due=decided.due,
        published=published,
        failed=unsent if kind in delivery.failures else 0,
        deferred=decided.count(Verdict.DEFERRED),
        paused=decided.count(Verdict.PAUSE_RULE),
        bad_markers=len(decided.bad_markers),
        skipped=0 if kind == "pages" else findings.skipped_live_articles,
        late_seconds=round(decided.late_ms / SECOND_MS, 1),
        overdue=decided.overdue,
        maybe_repeated=delivery.resends.jobs[kind],
        maybe_arrived=delivery.maybe_arrived[kind],
        held=decided.count(Verdict.HELD) if may_hold else None,
        capped=decided.count(Verdict.CAPPED) if plan.inputs.settings.spend.has_cap else None,
        stopped=stopped,
        blocked=decided.count(Verdict.BLOCKED) if plan.inputs.has_blocks else None,
        throttled=decided.count(Verdict.THROTTLED) if decided.policy.throttles else None,
    )
