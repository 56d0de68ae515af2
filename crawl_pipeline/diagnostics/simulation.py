"""The real planner on a virtual clock."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from crawl_pipeline.contracts.items import Item, Items, Kind
from crawl_pipeline.planning.addresses import host_of
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.settings.groups import PlanSettings
from crawl_pipeline.sources.rules_file import load_rules
from crawl_pipeline.support.clock import DAY_MS, MINUTE_MS
from crawl_pipeline.tick.load import policy_for

_WITHOUT_RULE: dict[Kind, str] = {"pages": "(no rule)", "live_articles": "(live articles)"}


class Sent(NamedTuple):
    item: Item
    rule: str
    waited_ms: float | None


def planners_for(items: Items, settings: PlanSettings) -> dict[Kind, Planner]:
    rules = load_rules(settings)
    return {kind: Planner(items[kind], policy_for(kind, settings, rules)) for kind in items}


def replay(planners: Mapping[Kind, Planner], times_ms: range) -> Iterator[list[Sent]]:
    """Yield what is sent at each time, starting with no markers."""
    markers: dict[Kind, list[float | None]] = {
        kind: [None] * len(planner.items) for kind, planner in planners.items()
    }
    for now_ms in times_ms:
        sent = []
        for kind, planner in planners.items():
            decided = planner.decide(markers[kind], now_ms)
            for index in decided.sending_order:
                previous, markers[kind][index] = markers[kind][index], now_ms
                waited_ms = None if previous is None else now_ms - previous
                rule = decided.cadences[index].rule or _WITHOUT_RULE[kind]
                sent.append(Sent(decided.items[index], rule, waited_ms))
        yield sent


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
    planners: Mapping[Kind, Planner], times_ms: range, on_tick: Callable[[], None] = lambda: None
) -> Outcome:
    hosts = {item: host_of(item.url) for planner in planners.values() for item in planner.items}
    outcome = Outcome(times_ms.step)
    outcome.jobs_by_rule.update({r.name: 0 for p in planners.values() for r in p.policy.rules})
    for sent in replay(planners, times_ms):
        outcome.jobs_per_tick.append(len(sent))
        outcome.jobs_by_rule.update(job.rule for job in sent)
        outcome.waits_ms.update(job.waited_ms for job in sent if job.waited_ms is not None)
        for host, jobs in Counter(hosts[job.item] for job in sent).most_common(1):
            if jobs > outcome.peak_host_jobs:
                outcome.peak_host, outcome.peak_host_jobs = host, jobs
        on_tick()
    return outcome
