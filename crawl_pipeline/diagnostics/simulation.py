"""The real planner on a virtual clock."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crawl_pipeline.contracts.items import Kind
from crawl_pipeline.planning.addresses import site_of
from crawl_pipeline.planning.cadence import Cadence
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.support.clock import DAY_MS, MINUTE_MS
from crawl_pipeline.tick.load import ListInputs

_WITHOUT_RULE: dict[Kind, str] = {"pages": "(no rule)", "live_articles": "(live articles)"}


class Sent(NamedTuple):
    """What one tick sends of one kind. An item's first job has no wait."""

    kind: Kind
    indexes: NDArray[np.intp]
    waited_ms: NDArray[np.float64]
    cadences: Sequence[Cadence]


def caveats(inputs: ListInputs, start_ms: int) -> Iterator[str]:
    for feature in inputs.features:
        yield from filter(None, [feature.forecast_caveat(inputs.pages, start_ms)])
        yield from feature.warnings(inputs.pages, start_ms)


class _VirtualMarkers:
    """Asks the planner only about items whose interval has run out: the others are waiting."""

    def __init__(self, planner: Planner, intervals_ms: Sequence[int] | None) -> None:
        self._planner, self._own_intervals = planner, intervals_ms
        self._markers: list[float | None] = [None] * len(planner.items)
        self._sent_ms = np.zeros(len(planner.items))
        self._cadences: Sequence[Cadence] | None = None
        self._last_tick_ms: int | None = None

    def tick(self, kind: Kind, now_ms: int) -> Sent:
        cadences = self._planner.cadences_at(now_ms, self._own_intervals)
        if cadences is not self._cadences:
            self._cadences = cadences
            self._intervals_ms = np.array([cadence.interval_ms or np.inf for cadence in cadences])
        ends_ms = self._sent_ms + self._intervals_ms
        order = self._planner.decide(
            self._markers,
            now_ms,
            since_last_tick_ms=self._last_tick_ms and now_ms - self._last_tick_ms,
            intervals_ms=self._own_intervals,
            among=np.flatnonzero(ends_ms <= now_ms + self._planner.policy.tolerance_ms).tolist(),
        ).sending_order
        markers, marker = self._markers, float(now_ms)
        for index in order:
            markers[index] = marker
        indexes = np.array(order, np.intp)
        waited_ms = now_ms - self._sent_ms[indexes]
        waited_ms = waited_ms[waited_ms != now_ms]
        self._sent_ms[indexes] = self._last_tick_ms = now_ms
        return Sent(kind, indexes, waited_ms, cadences)


def replay(
    planners: Mapping[Kind, Planner],
    times_ms: range,
    page_intervals_ms: Sequence[int] | None = None,
) -> Iterator[list[Sent]]:
    """Yield what is sent at each time, starting with no markers."""
    markers = {
        kind: _VirtualMarkers(planner, page_intervals_ms if kind == "pages" else None)
        for kind, planner in planners.items()
    }
    for now_ms in times_ms:
        yield [of.tick(kind, now_ms) for kind, of in markers.items()]


@dataclass
class Outcome:
    """The totals of a simulation."""

    tick_ms: int
    jobs_per_tick: list[int] = field(default_factory=list)
    jobs_by_rule: Counter[str] = field(default_factory=Counter)
    waits_ms: Counter[float] = field(default_factory=Counter)
    peak_host: str | None = None
    peak_host_jobs: int = 0

    @property
    def jobs_per_minute(self) -> list[int]:
        idle = [0] * (self.tick_ms // MINUTE_MS - 1)
        return [jobs for in_tick in self.jobs_per_tick for jobs in (in_tick, *idle)]

    @property
    def mean_wait_ms(self) -> float | None:
        total_ms = sum(wait_ms * times for wait_ms, times in self.waits_ms.items())
        return total_ms / self.waits_ms.total() if self.waits_ms else None

    def per_day(self, jobs: int) -> int:
        return round(jobs * DAY_MS / (len(self.jobs_per_tick) * self.tick_ms))


def simulate(
    planners: Mapping[Kind, Planner],
    times_ms: range,
    on_tick: Callable[[], None] = lambda: None,
    page_intervals_ms: Sequence[int] | None = None,
) -> Outcome:
    outcome = Outcome(times_ms.step)
    hosts: dict[str, int] = {}
    host_numbers = {
        k: _numbered((site_of(i.url) for i in p.items), hosts) for k, p in planners.items()
    }
    names = [rule.name for rule in planners["pages"].policy.rules if not rule.is_block]
    rules = {name: number for number, name in enumerate(names)}
    outcome.jobs_by_rule.update(dict.fromkeys(rules, 0))
    rule_numbers: dict[Kind, tuple[Sequence[Cadence], NDArray[np.intp]]] = {}
    for tick in replay(planners, times_ms, page_intervals_ms):
        outcome.jobs_per_tick.append(sum(len(sent.indexes) for sent in tick))
        for kind, indexes, waited_ms, cadences in tick:
            if kind not in rule_numbers or rule_numbers[kind][0] is not cadences:
                set_by = (cadence.rule or _WITHOUT_RULE[kind] for cadence in cadences)
                rule_numbers[kind] = cadences, _numbered(set_by, rules)
            by_rule = zip(rules, np.bincount(rule_numbers[kind][1][indexes]).tolist(), strict=False)
            outcome.jobs_by_rule.update({name: jobs for name, jobs in by_rule if jobs})
            waits, times = np.unique(waited_ms, return_counts=True)
            outcome.waits_ms.update(dict(zip(waits.tolist(), times.tolist(), strict=True)))
        by_host = np.bincount(np.concatenate([host_numbers[s.kind][s.indexes] for s in tick]))
        if by_host.max(initial=0) > outcome.peak_host_jobs:
            outcome.peak_host, outcome.peak_host_jobs = (
                [*hosts][by_host.argmax()],
                int(by_host.max()),
            )
        on_tick()
    return outcome


def _numbered(names: Iterable[str], numbers: dict[str, int]) -> NDArray[np.intp]:
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], np.intp)
