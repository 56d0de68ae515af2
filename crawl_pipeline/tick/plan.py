"""Planning: choose the items that a run looks at, read their markers, and decide on each."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from crawl_pipeline.contracts.items import KINDS, Kind
from crawl_pipeline.features.findings import Findings
from crawl_pipeline.features.protocol import RunAccess
from crawl_pipeline.planning.allowance import Allowance
from crawl_pipeline.planning.cap import CapEffect
from crawl_pipeline.planning.decide import Advice, ItemRequest, Snapshot, decide
from crawl_pipeline.planning.decisions import Decisions, Verdict
from crawl_pipeline.planning.items import Item, Items
from crawl_pipeline.planning.next_due import NextDue, next_due
from crawl_pipeline.planning.selection import select, unmatched
from crawl_pipeline.queues import OwnQueue
from crawl_pipeline.state.last_tick import MarkerCount, MarkerLoss
from crawl_pipeline.support.clock import parse_time, timestamp
from crawl_pipeline.support.errors import ServiceError
from crawl_pipeline.support.wording import counted
from crawl_pipeline.tick.backends import Backends
from crawl_pipeline.tick.list_size import ListSizes, list_sizes
from crawl_pipeline.tick.load import Inputs
from crawl_pipeline.tick.lost_markers import latest_loss, loss_warning, markers_found
from crawl_pipeline.tick.migration import copy_outbox_markers
from crawl_pipeline.tick.options import RunOptions
from crawl_pipeline.tick.spending import NoRoomError, PausedError
from crawl_pipeline.tick.stored import StoredRecords


@dataclass(frozen=True)
class TickPlan:
    """What a run decided, with the inputs and records that it decided from."""

    inputs: Inputs
    options: RunOptions
    stored: StoredRecords
    # The list's pages and the current live articles, before any filter.
    listed: Items
    found_markers: dict[Kind, MarkerCount]
    marker_loss: MarkerLoss | None
    decisions: dict[Kind, Decisions]
    cap: dict[Kind, CapEffect]

    @property
    def planned_at_ms(self) -> int:
        return self.decisions["pages"].now_ms

    @cached_property
    def list_sizes(self) -> ListSizes:
        current: dict[Kind, int] = {
            "pages": len(self.inputs.loaded.items["pages"]),
            "live_articles": len(self.listed["live_articles"]),
        }
        return list_sizes(self.stored.last_tick, current, self.planned_at_ms)

    @property
    def marker_loss_warning(self) -> str | None:
        interval_ms = self.decisions["pages"].policy.interval_ms
        return loss_warning(self.marker_loss, self.planned_at_ms, interval_ms)

    def next_due(self, item: Item, kind: Kind) -> NextDue | None:
        """Return None if no tick will ever send the item, or if a pause has no end."""
        decided, pause = self.decisions[kind], self.stored.pause
        if pause:
            if pause.until is None:
                return None
            decided = replace(decided, now_ms=parse_time(pause.until))
        return next_due(item, decided, self.cap.get(kind))


def refuse_resend_during_pause(options: RunOptions, stored: StoredRecords) -> None:
    if stored.pause and options.is_resend and not options.dry_run:
        raise PausedError(stored.pause, "A forced run or a backfill sends nothing during a pause.")


def list_items(
    inputs: Inputs,
    options: RunOptions,
    stored: StoredRecords,
    backends: Backends,
    findings: Findings,
) -> Items:
    """Return the list's pages and the current live articles. Raise if a filter matches nothing."""
    run = _access(options, stored, backends, findings)
    selection, listed = options.selection, inputs.items
    if inputs.article_source and selection.includes_live_articles:
        listed = {**listed, "live_articles": inputs.article_source.live_articles(run)}
    elif inputs.throttles(run.clock()):
        # The run sends no live article, but one of them may have had a throttle's last job.
        listed = inputs.stored_items(run.store)
    if error := unmatched(listed, selection):
        # If the live articles could not be read, that is why nothing matches.
        raise ServiceError(findings.errors[0]) if findings.errors else error
    return listed


def make_plan(
    inputs: Inputs,
    options: RunOptions,
    stored: StoredRecords,
    listed: Items,
    backends: Backends,
    findings: Findings,
) -> TickPlan:
    store, last, pause = backends.store, stored.last_tick, stored.pause
    run = _access(options, stored, backends, findings)
    # Only the first tick of a set with its own queues may have markers to migrate.
    if not last.served_at_ms and isinstance(backends.queue, OwnQueue):
        copy_outbox_markers(listed, backends, run)

    # Read the markers of the whole list, even in a filtered run. The cap, learning's budget and the
    # throttles are shared by all items.
    planners = {kind: inputs.planner(kind, listed) for kind in KINDS}
    markers = {kind: store.read([item.key for item in listed[kind]]) for kind in KINDS}
    now_ms = backends.clock()
    found = {kind: markers_found(listed[kind], markers[kind]) for kind in KINDS}
    loss = latest_loss(last, listed, found, now_ms, planners["pages"].policy.interval_ms)
    snapshot = Snapshot(
        now_ms,
        markers,
        served_at_ms=last.served_at_ms,
        allowance=None if pause else backends.meter.allowance(),
        is_paused=bool(pause),
        markers_lost_at_ms=loss.at_ms if loss and loss.is_many else None,
        failed_at_ms={kind: attempts.latest_ms for kind, attempts in last.failed_attempts.items()},
    )
    request = ItemRequest(select(listed, options.selection), options.resend_before_ms)
    decided = decide(planners, snapshot, request, _advice(inputs, now_ms, run))
    if snapshot.allowance and options.is_resend:
        _require_room(decided.decisions, snapshot.allowance, run)
    return TickPlan(inputs, options, stored, listed, found, loss, decided.decisions, decided.cap)


def _access(
    options: RunOptions, stored: StoredRecords, backends: Backends, findings: Findings
) -> RunAccess:
    # A paused tick needs nothing from other services, so their faults must not fail it.
    may_call = options.may_call_services and not stored.pause
    return RunAccess(backends.store, backends.clock, findings, not options.dry_run, may_call)


def _advice(inputs: Inputs, now_ms: int, run: RunAccess) -> Advice:
    """Ask the features. One that fails is left out, with a warning."""
    proposer, mean_ms = inputs.proposer, None
    if proposer and inputs.settings.spend.has_cap:
        with run.findings.isolating(proposer):
            mean_ms = proposer.mean_interval_ms(inputs.pages, now_ms)

    def propose(min_mean_ms: int) -> list[int] | None:
        if proposer:
            with run.findings.isolating(proposer):
                return proposer.propose_intervals(inputs.pages, now_ms, min_mean_ms, run)
        return None

    def hold(due: Mapping[Kind, Decisions]) -> set[Item]:
        held: set[Item] = set()
        for watcher in inputs.watchers:
            with run.findings.isolating(watcher):
                held |= watcher.watch(due, run)
        return held

    return Advice(mean_ms, propose, hold)


def _require_room(
    decisions: Mapping[Kind, Decisions], allowance: Allowance, run: RunAccess
) -> None:
    """Under a cap, a forced run or a backfill sends all its jobs or none."""
    jobs = sum(decided.count(Verdict.CAPPED) for decided in decisions.values())
    if not jobs:
        return
    noun = "pro rata cap" if allowance.is_pro_rata else "cap"
    refusal = (
        f"This run needs {counted(jobs, 'job')}, and only {allowance.left:,} are left of today's "
        f"{noun} of {allowance.cap:,}, so it sends nothing. Narrow it, wait until "
        f"{timestamp(allowance.renews_ms)}, or raise MAX_JOBS_PER_DAY or MAX_JOBS_PER_MONTH."
    )
    if run.may_write:
        raise NoRoomError(refusal, allowance.left)
    run.findings.warnings.append(refusal)
