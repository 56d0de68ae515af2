"""The real planner and cap on a virtual clock."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache, partial
from itertools import chain, islice
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from crawl_pipeline.contracts.items import KINDS, ContextSet, Kind, shared_by_surface
from crawl_pipeline.planning.addresses import site_of
from crawl_pipeline.planning.cadence import Cadence, Cadences
from crawl_pipeline.planning.decide import Advice, ItemRequest, Snapshot, decide
from crawl_pipeline.planning.decisions import Decisions
from crawl_pipeline.planning.items import Item
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.planning.rules import Rule
from crawl_pipeline.support.clock import DAY_MS, HOUR_MS, MINUTE_MS, duration, to_date
from crawl_pipeline.tick.load import Inputs
from crawl_pipeline.tick.spending import caps_of

Name = TypeVar("Name")
_WITHOUT_RULE: dict[Kind, str] = {"pages": "(no rule)", "live_articles": "(live articles)"}


class Sent(NamedTuple):
    """What one tick sends of one kind."""

    kind: Kind
    indexes: NDArray[np.intp]
    # The time since each item's last job, which is 0 for its first.
    waited_ms: NDArray[np.float64]
    cadences: Sequence[Cadence]


def caveats(inputs: Inputs, start_ms: int) -> Iterator[str]:
    if source := inputs.article_source:
        yield f"Live articles are left out. {source.title} supplies them."
    if proposer := inputs.proposer:
        even = duration(proposer.mean_interval_ms(inputs.pages, start_ms))
        yield (
            f"What was learnt is not read, so pages have the even interval of {even}. "
            "--replay shows what learning gains."
        )
    yield from inputs.settings.learning.warnings
    for monitor in inputs.monitors:
        yield from monitor.warnings(inputs.pages, start_ms)


def passing_rules(inputs: Inputs, times_ms: range, days: int) -> list[Rule]:
    """Return the dated rules that affect these ticks, and would not hold for all of `days`."""
    start_ms, end_ms = times_ms.start, times_ms.stop
    if inputs.settings.spend.has_cap:
        # The cap saves room for a rule that starts later in the UTC day.
        end_ms = (times_ms[-1] // DAY_MS + 1) * DAY_MS
    horizon_ms = max(end_ms, start_ms + days * DAY_MS)
    passing = [
        rule
        for rule in inputs.rules
        if (rule.from_ms or 0) < end_ms
        and not rule.has_ended(start_ms)
        and any(start_ms < ms < horizon_ms for ms in rule.dates_ms)
    ]
    if not passing:
        return []
    idle = Cadences([*chain(*inputs.items.values())], 0, passing).unmatched_rules()
    return [rule for rule in passing if rule not in idle]


class _VirtualQueue:
    """One queue's markers. A copy in an array quickly finds the few items that may be due."""

    def __init__(self, planner: Planner) -> None:
        self.markers: list[float | None] = [None] * len(planner.items)
        self._tolerance_ms = planner.policy.tolerance_ms
        self._sent_ms = np.full(len(planner.items), -np.inf)
        self._cadences: Sequence[Cadence] | None = None

    def candidates(self, cadences: Sequence[Cadence], now_ms: int) -> list[int]:
        if cadences is not self._cadences:
            self._cadences = cadences
            self._intervals_ms = np.array([cadence.interval_ms or np.nan for cadence in cadences])
        is_due = self._sent_ms + self._intervals_ms <= now_ms + self._tolerance_ms
        indexes: list[int] = np.flatnonzero(is_due).tolist()
        return indexes

    def send(self, kind: Kind, decided: Decisions) -> Sent:
        markers, marker = self.markers, float(decided.now_ms)
        for index in decided.sending_order:
            markers[index] = marker
        indexes = np.array(decided.sending_order, np.intp)
        waited_ms = marker - self._sent_ms[indexes]
        waited_ms[np.isinf(waited_ms)] = 0
        self._sent_ms[indexes] = marker
        return Sent(kind, indexes, waited_ms, decided.cadences)


def play_ticks(inputs: Inputs, times_ms: range) -> Iterator[list[Sent]]:
    """Yield what is sent at each time, starting with no markers and a new ledger."""
    planners = {kind: inputs.planner(kind) for kind in KINDS}
    queues = {kind: _VirtualQueue(planner) for kind, planner in planners.items()}
    markers = {kind: queue.markers for kind, queue in queues.items()}
    caps, proposer = caps_of(inputs.settings.spend), inputs.proposer
    ledger: Counter[date] = Counter()
    served_at_ms: dict[Kind, int] = {}

    @lru_cache(1)
    def proposals_for(hour: int, min_mean_ms: int) -> list[int] | None:
        if proposer is None:
            return None
        return proposer.propose_intervals(inputs.pages, hour * HOUR_MS, min_mean_ms, None)

    def tick_at(now_ms: int) -> list[Sent]:
        allowance = caps.allowance(ledger, times_ms.start, now_ms)
        plan = decide(
            planners,
            Snapshot(now_ms, markers, served_at_ms, allowance),
            ItemRequest(
                candidates=lambda kind, cadences: queues[kind].candidates(cadences, now_ms)
            ),
            Advice(
                inputs.proposed_ms(now_ms),
                partial(proposals_for, now_ms // HOUR_MS),
            ),
        )
        tick = [queues[kind].send(kind, decided) for kind, decided in plan.decisions.items()]
        ledger[to_date(now_ms)] += sum(len(sent.indexes) for sent in tick)
        served_at_ms.update(dict.fromkeys(KINDS, now_ms))
        return tick

    return map(tick_at, times_ms)


class SurfaceTotals(NamedTuple):
    """The jobs of some items, and the waits between them.

    A page that is on several surfaces is divided between them.
    """

    jobs: float
    waits: float
    waited_ms: float

    @property
    def mean_wait_ms(self) -> float | None:
        return self.waited_ms / self.waits if self.waits else None


@dataclass
class Outcome:
    """The totals of a simulation."""

    tick_ms: int
    jobs_per_tick: list[int] = field(default_factory=list)
    jobs_by_rule: Counter[str] = field(default_factory=Counter)
    # As in the ledger, live articles have a row of their own.
    by_surface: dict[str, SurfaceTotals] = field(default_factory=dict)
    longest_wait_ms: float = 0
    peak_host: str | None = None
    peak_host_jobs: int = 0
    # The highest daily cap in the span, if a cap is set.
    cap_per_day: int | None = None

    @property
    def jobs_per_minute(self) -> list[int]:
        idle = [0] * (self.tick_ms // MINUTE_MS - 1)
        return [jobs for in_tick in self.jobs_per_tick for jobs in (in_tick, *idle)]

    @property
    def mean_wait_ms(self) -> float | None:
        waits = sum(row.waits for row in self.by_surface.values())
        return sum(row.waited_ms for row in self.by_surface.values()) / waits if waits else None

    @property
    def days(self) -> float:
        return len(self.jobs_per_tick) * self.tick_ms / DAY_MS

    @property
    def outruns_cap(self) -> bool:
        """Whether the span is busier than the cap would let a whole day be."""
        cap = self.cap_per_day
        return cap is not None and sum(self.jobs_per_tick) > cap * self.days

    def per_day(self, jobs: float) -> float:
        """Scale some of the span's jobs to a day, which never has more than the cap."""
        if self.outruns_cap:
            return jobs * (self.cap_per_day or 0) / sum(self.jobs_per_tick)
        return jobs / self.days


def simulate(
    inputs: Inputs, times_ms: range, on_tick: Callable[[], None], warm_up_ticks: int = 0
) -> Outcome:
    """The first `warm_up_ticks` of `times_ms` are played, and left out of the totals."""
    outcome, items = Outcome(times_ms.step), inputs.items
    if inputs.settings.spend.has_cap:
        caps = caps_of(inputs.settings.spend)
        days = range(times_ms[warm_up_ticks] // DAY_MS, times_ms[-1] // DAY_MS + 1)
        outcome.cap_per_day = max(caps.typical_day(day * DAY_MS) or 0 for day in days)
    hosts: dict[str, int] = {}
    host_numbers = {k: _numbered((site_of(i.url) for i in items[k]), hosts) for k in KINDS}
    names = [rule.name for rule in inputs.rules if rule.is_cadence_rule]
    rules = {name: number for number, name in enumerate(names)}
    outcome.jobs_by_rule.update(dict.fromkeys(rules, 0))
    # Each item's rule, which is looked up again only when the cadences change.
    rule_numbers: dict[Kind, NDArray[np.intp]] = {}
    last_cadences: dict[Kind, Sequence[Cadence]] = {}
    item_jobs = {kind: np.zeros(len(items[kind])) for kind in KINDS}
    item_waited_ms = {kind: np.zeros(len(items[kind])) for kind in KINDS}
    item_waits = {kind: np.zeros(len(items[kind])) for kind in KINDS}
    ticks = play_ticks(inputs, times_ms)
    for _ in islice(ticks, warm_up_ticks):
        on_tick()
    for tick in ticks:
        outcome.jobs_per_tick.append(sum(len(sent.indexes) for sent in tick))
        for sent in tick:
            kind, indexes, cadences = sent.kind, sent.indexes, sent.cadences
            if not len(indexes):
                continue
            if cadences is not last_cadences.get(kind):
                set_by = (cadence.rule or _WITHOUT_RULE[kind] for cadence in cadences)
                rule_numbers[kind], last_cadences[kind] = _numbered(set_by, rules), cadences
            by_rule = zip(rules, np.bincount(rule_numbers[kind][indexes]).tolist(), strict=False)
            outcome.jobs_by_rule.update({name: jobs for name, jobs in by_rule if jobs})
            item_jobs[kind][indexes] += 1
            item_waits[kind][indexes] += sent.waited_ms > 0
            item_waited_ms[kind][indexes] += sent.waited_ms
            outcome.longest_wait_ms = max(outcome.longest_wait_ms, float(sent.waited_ms.max()))
        by_host = np.bincount(np.concatenate([host_numbers[s.kind][s.indexes] for s in tick]))
        if by_host.max(initial=0) > outcome.peak_host_jobs:
            outcome.peak_host = [*hosts][by_host.argmax()]
            outcome.peak_host_jobs = int(by_host.max())
        on_tick()
    for kind in KINDS:
        totals = item_jobs[kind], item_waits[kind], item_waited_ms[kind]
        outcome.by_surface |= _by_surface(items[kind], totals)
    return outcome


def _by_surface(
    items: list[Item], totals: Sequence[NDArray[np.float64]]
) -> dict[str, SurfaceTotals]:
    """`totals` has an array for each field of SurfaceTotals, with a number for each item."""
    sets: dict[ContextSet, int] = {}
    numbers = _numbered((item.context_set for item in items), sets)
    columns = [
        shared_by_surface(dict(zip(sets, np.bincount(numbers, column).tolist(), strict=True)))
        for column in totals
    ]
    return {name: SurfaceTotals(*(column[name] for column in columns)) for name in columns[0]}


def _numbered(names: Iterable[Name], numbers: dict[Name, int]) -> NDArray[np.intp]:
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], np.intp)
