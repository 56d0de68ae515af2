"""The report: what a run did. Its size does not grow with the list."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

from crawl_pipeline.contracts.items import KINDS, NOUNS, Kind
from crawl_pipeline.features.findings import Findings
from crawl_pipeline.features.protocol import DeclaredCheck
from crawl_pipeline.planning.decisions import Verdict
from crawl_pipeline.planning.items import Item
from crawl_pipeline.state.last_tick import HealthProblem, LastTick
from crawl_pipeline.state.stops import Pause
from crawl_pipeline.support.wording import counted, printable
from crawl_pipeline.tick import messages
from crawl_pipeline.tick.backends import Backends
from crawl_pipeline.tick.figures import Counts, Figures
from crawl_pipeline.tick.health import declared_checks, list_problems
from crawl_pipeline.tick.plan import TickPlan
from crawl_pipeline.tick.publish import Delivery
from crawl_pipeline.tick.spending import PausedError, Today

SAMPLE_URLS = 10
MAX_GROUPS = 50


@dataclass(frozen=True)
class Report:
    run_id: str | None
    dry_run: bool
    selection: str
    list_path: str | None
    list_sha256: str | None
    # The description of the store that holds the markers.
    markers: str
    queue: str
    paused: Pause | None
    # It includes this run's jobs. None if the ledger cannot be read.
    today: Today | None
    counts: dict[Kind, Counts]
    by_surface: dict[str, int]
    by_topic: dict[str, int]
    sample: dict[Kind, list[str]]
    seconds: dict[str, float]
    by_block: dict[str, int] | None
    # What the features add, by the key that it has in JSON.
    sections: dict[str, Any]
    notes: list[str]
    warnings: list[str]
    failures: dict[Kind, str]
    error: str | None
    declared_checks: dict[str, DeclaredCheck]
    # The scheduler's health as this run leaves it.
    problems: list[HealthProblem]

    @property
    def checks(self) -> dict[str, str | None]:
        """For each check, what is wrong and what to do, or None if it passed."""
        checks = {}
        for name in self.declared_checks:
            messages = dict.fromkeys(p.message for p in self.problems if p.check == name)
            checks[name] = "\n".join(messages) or None
        return checks

    @property
    def summary(self) -> str:
        pages, articles = (
            counted(of.planned if self.dry_run else of.published, NOUNS[kind])
            for kind, of in self.counts.items()
        )
        return f"{'Would publish' if self.dry_run else 'Published'} {pages} and {articles}"

    def as_json(self) -> dict[str, Any]:
        fields = asdict(self)
        del fields["sections"], fields["declared_checks"], fields["problems"]
        fields["paused"] = self.paused.as_json() if self.paused else None
        fields["checks"] = self.checks
        # Leave the key out if there are no blocks.
        if self.by_block is None:
            del fields["by_block"]
        fields["counts"] = {kind: counts.as_json() for kind, counts in self.counts.items()}
        return {kind: self.counts[kind].published for kind in KINDS} | fields | self.sections


def build_report(
    plan: TickPlan,
    delivery: Delivery,
    figures: Figures,
    last_tick: LastTick,
    backends: Backends,
    findings: Findings,
) -> Report:
    """In a dry run, the breakdowns and the sample are of what the plan would send."""
    inputs, sent = plan.inputs, delivery.acknowledged
    if plan.options.dry_run:
        sent = {kind: decided.items_to_send for kind, decided in plan.decisions.items()}
    by_surface, by_topic = pages_by_surface_and_topic(sent["pages"])
    pause = (
        delivery.stopped.pause if isinstance(delivery.stopped, PausedError) else plan.stored.pause
    )
    blocked = (decided.by_rule(Verdict.BLOCKED) for decided in plan.decisions.values())
    max_age_minutes = inputs.settings.plan.max_tick_age_minutes
    return Report(
        run_id=backends.run_id,
        dry_run=plan.options.dry_run,
        selection=str(plan.options.selection),
        list_path=inputs.loaded.path,
        list_sha256=inputs.loaded.digest,
        markers=backends.store.description,
        queue=backends.queue.description,
        paused=pause,
        today=figures.today,
        counts=figures.counts,
        by_surface=by_surface,
        by_topic=by_topic,
        sample={kind: [printable(i.url) for i in sent[kind][:SAMPLE_URLS]] for kind in KINDS},
        seconds=figures.seconds,
        by_block=_largest(sum(blocked, Counter())) if inputs.has_blocks else None,
        sections=findings.sections,
        notes=messages.notes(plan, figures.today, findings),
        warnings=messages.warnings(plan, delivery, findings, backends.meter.warning),
        failures={kind: str(error) for kind, error in delivery.failures.items()},
        error=_error(plan, delivery, findings),
        declared_checks=declared_checks(inputs.features, inputs.settings.spend.has_cap),
        problems=list_problems(last_tick, pause, backends.clock(), max_age_minutes),
    )


def pages_by_surface_and_topic(pages: list[Item]) -> tuple[dict[str, int], dict[str, int]]:
    """Count a page once under each of its surfaces, and once under each of its topics."""
    by_surface: Counter[str] = Counter()
    by_topic: Counter[str] = Counter()
    for context_set, number in Counter(page.context_set for page in pages).items():
        by_surface.update({surface: number for surface, _ in context_set.pairs})
        by_topic.update({topic: number for _, topic in context_set.pairs})
    return _largest(by_surface), _largest(by_topic)


def _largest(groups: Counter[str]) -> dict[str, int]:
    largest = {printable(name): number for name, number in groups.most_common(MAX_GROUPS)}
    if others := len(groups) - len(largest):
        largest[f"({others:,} others)"] = groups.total() - sum(largest.values())
    return largest


def _error(plan: TickPlan, delivery: Delivery, findings: Findings) -> str | None:
    failures: list[str] = [*findings.errors]
    causes = [*delivery.failures.values()]
    # An ordinary tick that a pause or a cap stops part way has not failed. A forced run or a
    # backfill has, since someone asked for all of its jobs.
    if delivery.stopped and plan.options.is_resend:
        causes.append(delivery.stopped)
    if causes:
        sent = sum(map(len, delivery.acknowledged.values()))
        unsent = sum(len(of.sending_order) for of in plan.decisions.values()) - sent
        outcome = f"{counted(sent, 'job')} sent and {unsent:,} unsent."
        if maybe_arrived := delivery.maybe_arrived.total():
            outcome += f" Of those, {maybe_arrived:,} may have arrived, and so count as spent."
        if plan.options.force and not sent:
            outcome += " Once that is fixed, force it again."
        elif unsent and plan.options.force:
            outcome += " Forcing it again sends every job, including those already sent."
        elif unsent and not plan.options.is_backfill:
            outcome += " The next tick sends the rest."
        if unmarked := delivery.unmarked.total():
            outcome += f" {unmarked:,} could not be marked, and will be sent again."
        failures += [*dict.fromkeys(map(str, causes)), outcome]
    return "\n".join(failures) or None
