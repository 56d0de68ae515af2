"""The second step: choose the items that a run looks at, and decide on each."""

from dataclasses import dataclass, field, replace

from crawl_pipeline.contracts.items import Item, Items, Kind
from crawl_pipeline.features.protocol import RunContext, RunKind
from crawl_pipeline.planning.cap import CapEffect, fit_to_cap
from crawl_pipeline.planning.decisions import Decisions, Verdict
from crawl_pipeline.planning.next_due import NextDue, next_due
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.planning.policy import NO_SLOWDOWN, Slowdown
from crawl_pipeline.planning.selection import EVERYTHING, Selection, select, unmatched
from crawl_pipeline.state.heartbeat import Heartbeat, ListSizes, last_tick_of_each_queue
from crawl_pipeline.state.pause import Pause
from crawl_pipeline.support.clock import parse_time
from crawl_pipeline.support.errors import ServiceError
from crawl_pipeline.support.wording import counted
from crawl_pipeline.tick.backends import Backends, Markers
from crawl_pipeline.tick.isolation import isolated
from crawl_pipeline.tick.load import TickInputs


@dataclass(frozen=True)
class RunOptions:
    selection: Selection = EVERYTHING
    dry_run: bool = False
    force: bool = False
    backfill_cutoff_ms: float | None = None
    may_call_services: bool = True

    @property
    def kind(self) -> RunKind:
        if self.is_backfill:
            return "backfill"
        return "manual" if self.force or self.selection != EVERYTHING else "scheduled"

    @property
    def is_whole_tick(self) -> bool:
        """Only such a run shows that the scheduler is doing its job."""
        return self.selection == EVERYTHING and not self.dry_run and not self.is_backfill

    @property
    def is_backfill(self) -> bool:
        return self.backfill_cutoff_ms is not None

    @property
    def resend_before_ms(self) -> float | None:
        """If set, the run ignores intervals, and sends all that was not sent since then."""
        return float("inf") if self.force else self.backfill_cutoff_ms


# What a tick would do now, from what is stored alone.
LOOK_ONLY = RunOptions(dry_run=True, may_call_services=False)


@dataclass(frozen=True)
class TickPlan:
    inputs: TickInputs
    options: RunOptions
    # The list's pages and the current live articles, before any filter.
    listed: Items
    decisions: dict[Kind, Decisions]
    cap: dict[Kind, CapEffect]
    context: RunContext
    last_tick: Heartbeat | None
    seconds: dict[str, float]
    pause: Pause | None
    # Used when there is no heartbeat, if the caller keeps a copy of its sizes.
    recovered_sizes: ListSizes = field(default_factory=ListSizes)

    @property
    def planned_at_ms(self) -> int:
        return self.decisions["pages"].now_ms

    @property
    def found_nothing_stored(self) -> bool:
        is_unmarked = (of.markers.count(None) == len(of.items) for of in self.decisions.values())
        return self.last_tick is None and self.options.kind == "scheduled" and all(is_unmarked)

    @property
    def list_sizes(self) -> ListSizes:
        """The list's sizes in the last hour, with the present one."""
        sizes: dict[Kind, int] = {
            "pages": len(self.inputs.loaded.items["pages"]),
            "live_articles": len(self.listed["live_articles"]),
        }
        earlier = self.last_tick.list_sizes if self.last_tick else self.recovered_sizes
        return earlier.adding(sizes, self.planned_at_ms)

    def next_due(self, item: Item, kind: Kind) -> NextDue | None:
        """Return None if no tick will send the item, or none before `resume`."""
        decided = self.decisions[kind]
        if self.pause:
            if self.pause.until is None:
                return None
            decided = replace(decided, now_ms=parse_time(self.pause.until))
        return next_due(item, decided, self.cap.get(kind))


def choose_items(
    inputs: TickInputs, selection: Selection, context: RunContext
) -> tuple[Items, Items]:
    """Return all the items, and those that the filters leave."""
    listed = inputs.items
    if inputs.article_source and selection.includes_live_articles:
        listed = {**listed, "live_articles": inputs.article_source.live_articles(context)}
    if error := unmatched(listed, selection):
        # If the live articles could not be read, that is why nothing matches.
        raise ServiceError(context.errors[0]) if context.errors else error
    return listed, select(listed, selection)


def decide_paused(
    selected: Items, inputs: TickInputs, options: RunOptions, backends: Backends, pause: Pause
) -> dict[Kind, Decisions]:
    """Nothing is sent. No feature is asked, so that none mistakes the silence for a fault."""
    if options.resend_before_ms is not None and not options.dry_run:
        raise ServiceError(f"{pause} A forced run or a backfill sends nothing during a pause.")
    due = _find_due(selected, inputs, options, backends)
    return {kind: found.limited_to(0, Verdict.STOPPED) for kind, found in due.items()}


def decide_resend(
    selected: Items,
    inputs: TickInputs,
    options: RunOptions,
    backends: Backends,
    context: RunContext,
) -> dict[Kind, Decisions]:
    """A forced run or a backfill ignores intervals. Under a cap, it sends all its jobs or none."""
    due, allowance = _find_due(selected, inputs, options, backends), backends.meter.allowance()
    jobs = sum(found.due for found in due.values())
    if allowance is None or jobs <= allowance.left:
        return due
    refusal = (
        f"This run needs {counted(jobs, 'job')}, and only {allowance.left:,} are left of today's "
        f"{'pro rata ' * allowance.is_pro_rata}cap of {allowance.cap:,}, so it sends nothing. "
        "Narrow it, wait for the next UTC day, or raise MAX_JOBS_PER_DAY or MAX_JOBS_PER_MONTH."
    )
    if not options.dry_run:
        raise ServiceError(refusal)
    context.warnings.append(refusal)
    return {kind: found.limited_to(0) for kind, found in due.items()}


def _find_due(
    selected: Items, inputs: TickInputs, options: RunOptions, backends: Backends
) -> dict[Kind, Decisions]:
    if options.force:
        markers: Markers = {kind: [None] * len(items) for kind, items in selected.items()}
    else:
        markers = backends.read_markers(selected)
    now_ms, before_ms = backends.clock(), options.resend_before_ms
    return {
        k: inputs.planner(k, selected).find_due(markers[k], now_ms, before_ms) for k in selected
    }


def decide(
    listed: Items,
    selected: Items,
    inputs: TickInputs,
    backends: Backends,
    context: RunContext,
    last_tick: Heartbeat | None,
) -> tuple[dict[Kind, Decisions], dict[Kind, CapEffect]]:
    """Read the markers, choose intervals, find what is due, hold, pace, and keep to the cap."""
    allowance = backends.meter.allowance()
    # A cap, a budget and a queue are shared by the whole list, whatever the filters.
    is_shared = allowance or inputs.proposer or any(f.reads_decisions for f in inputs.features)
    items = listed if is_shared else selected
    planners = {kind: inputs.planner(kind, items) for kind in items}
    markers, now_ms = backends.read_markers(items), backends.clock()

    cap, slowdowns = {}, dict.fromkeys(items, NO_SLOWDOWN)
    if allowance:
        cap = fit_to_cap(allowance, planners, markers, now_ms, _mean_ms(inputs, now_ms, context))
        slowdowns = {kind: effect.slowdown for kind, effect in cap.items()}
    proposals = {"pages": _proposals(inputs, now_ms, slowdowns["pages"], context)}

    due = {
        kind: planner.find_due(
            markers[kind], now_ms, intervals_ms=proposals.get(kind), slowdown=slowdowns[kind]
        )
        for kind, planner in planners.items()
    }
    held = _held(inputs, due, context)

    last_ms = last_tick_of_each_queue(backends.store, last_tick, inputs.policy("pages").paced)
    decisions = {}
    for kind, found in due.items():
        planner, since_ms = planners[kind], now_ms - last_ms[kind] if kind in last_ms else None
        if len(selected[kind]) < len(found.items):
            found, planner = found.only(selected[kind]), Planner(selected[kind], planner.policy)
        decided = planner.pace(found.holding(held), since_ms)
        decisions[kind] = _within_cap(decided, cap[kind], since_ms) if cap else decided
    return decisions, cap


def _mean_ms(inputs: TickInputs, now_ms: int, context: RunContext) -> int | None:
    if feature := inputs.proposer:
        with isolated(feature, context):
            return feature.mean_interval_ms(inputs.pages, now_ms)
    return None


def _proposals(
    inputs: TickInputs, now_ms: int, slowdown: Slowdown, context: RunContext
) -> list[int] | None:
    if feature := inputs.proposer:
        with isolated(feature, context):
            return feature.propose_intervals(inputs.pages, now_ms, slowdown.minimum_ms, context)
    return None


def _held(inputs: TickInputs, due: dict[Kind, Decisions], context: RunContext) -> set[Item]:
    held: set[Item] = set()
    for feature in inputs.features:
        with isolated(feature, context):
            held |= feature.items_to_hold(due, context)
    return held


def _within_cap(decided: Decisions, effect: CapEffect, since_ms: float | None) -> Decisions:
    if effect.demand > effect.room:
        # The cap moves intervals from tick to tick, so only missed ticks make an item late.
        decided = replace(decided, max_late_ms=max(0, (since_ms or 0) - decided.policy.tick_ms))
    return decided.limited_to(effect.room)
