"""The last step: what a run did. Its size does not grow with the list."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

from crawl_pipeline.contracts.items import KINDS, NOUNS, Item, Kind
from crawl_pipeline.planning.decisions import Verdict
from crawl_pipeline.support.clock import SECOND_MS
from crawl_pipeline.support.errors import ServiceError
from crawl_pipeline.support.wording import counted, printable, quoted
from crawl_pipeline.tick.backends import Backends
from crawl_pipeline.tick.plan import TickPlan
from crawl_pipeline.tick.publish import Delivery

SAMPLE_URLS = 10
MAX_GROUPS = 50
_MAX_NAMED = 5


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


@dataclass(frozen=True)
class Report:
    run_id: str | None
    dry_run: bool
    selection: str
    list_path: str | None
    list_sha256: str | None
    markers: str
    queue: str
    counts: dict[Kind, Counts]
    by_surface: dict[str, int]
    by_topic: dict[str, int]
    sample: dict[Kind, list[str]]
    seconds: dict[str, float]
    warnings: list[str]
    error: str | None

    def as_json(self) -> dict[str, Any]:
        return {kind: self.counts[kind].published for kind in KINDS} | asdict(self)


def build_report(plan: TickPlan, backends: Backends, delivery: Delivery | None = None) -> Report:
    """With no delivery, the breakdowns and the sample are of what the plan would send."""
    inputs = plan.inputs
    sent = delivery.acknowledged if delivery else {k: of.send for k, of in plan.decisions.items()}
    by_surface, by_topic = pages_by_surface_and_topic(sent["pages"])
    return Report(
        run_id=backends.run_id,
        dry_run=plan.options.dry_run,
        selection=str(plan.options.selection),
        list_path=inputs.loaded.path,
        list_sha256=inputs.loaded.digest,
        markers=backends.store.description,
        queue=backends.describe_queue(),
        counts={kind: _counts(plan, delivery, kind) for kind in KINDS},
        by_surface=by_surface,
        by_topic=by_topic,
        sample={kind: [printable(i.url) for i in sent[kind][:SAMPLE_URLS]] for kind in KINDS},
        seconds={step: round(seconds, 3) for step, seconds in plan.seconds.items()},
        warnings=[*inputs.warnings, *plan.live_articles.warnings, *_plan_warnings(plan)],
        error=_error(plan, delivery),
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


def _counts(plan: TickPlan, delivery: Delivery | None, kind: Kind) -> Counts:
    decided = plan.decisions[kind]
    published = len(delivery.acknowledged[kind]) if delivery else 0
    return Counts(
        listed=len(plan.inputs.items["pages"] if kind == "pages" else plan.live_articles.items),
        selected=len(decided.items),
        due=decided.due,
        published=published,
        failed=len(decided.sending_order) - published if delivery else 0,
        deferred=decided.count(Verdict.DEFERRED),
        paused=decided.count(Verdict.PAUSED),
        bad_markers=len(decided.bad_markers),
        skipped=0 if kind == "pages" else plan.live_articles.skipped,
        late_seconds=round(decided.late_ms / SECOND_MS, 1),
    )


def _plan_warnings(plan: TickPlan) -> list[str]:
    warnings = []
    for kind, decided in plan.decisions.items():
        if bad := decided.bad_markers:
            urls = ", ".join(printable(decided.items[index].url) for index in bad[:_MAX_NAMED])
            warnings.append(
                f"{counted(len(bad), NOUNS[kind])} had a marker that is not a time, or lies too "
                f"far ahead, and counted as due: {urls}"
            )
    paused = plan.decisions["pages"].by_rule(Verdict.PAUSED)
    # In an ordinary tick a pause is routine. Someone who asked for these pages needs to be told.
    if paused and (plan.options.force or not plan.options.is_whole_tick):
        rules = ", ".join(quoted(name) for name, _ in paused.most_common(_MAX_NAMED))
        warnings.append(
            f"{counted(paused.total(), 'page')} not sent: paused by the rule {rules}. "
            "A pause holds for force and backfills too."
        )
    if plan.options.selection.only_live_articles and not plan.live_articles.items:
        warnings.append("There are no live articles to send.")
    return warnings


def _error(plan: TickPlan, delivery: Delivery | None) -> str | None:
    failures: list[ServiceError | str | None] = [plan.live_articles.failure]
    if delivery and delivery.failure:
        sent = sum(map(len, delivery.acknowledged.values()))
        unsent = sum(len(of.sending_order) for of in plan.decisions.values()) - sent
        outcome = f"{counted(sent, 'job')} sent and {unsent:,} unsent."
        if unsent:
            again = (
                "Run this again to send" if plan.options.resend_before_ms else "The next tick sends"
            )
            outcome += f" {again} the rest."
        if delivery.unmarked:
            outcome += f" {delivery.unmarked:,} could not be marked, and will be sent again."
        failures += [delivery.failure, outcome]
    return "\n".join(str(failure) for failure in failures if failure) or None
