"""The one place that puts a report's warnings and notes together."""

from crawl_pipeline.contracts.items import NOUNS, Kind
from crawl_pipeline.features.findings import Findings
from crawl_pipeline.planning.decisions import Decisions, Verdict
from crawl_pipeline.planning.items import Item
from crawl_pipeline.sources.rule_conflicts import tick_warnings
from crawl_pipeline.support.clock import duration, timestamp
from crawl_pipeline.support.wording import counted, printable, quoted
from crawl_pipeline.tick.plan import TickPlan
from crawl_pipeline.tick.publish import Delivery
from crawl_pipeline.tick.record import cap_problems
from crawl_pipeline.tick.spending import Today

_MAX_NAMED = 5
_STOPS = {
    Verdict.PAUSE_RULE: "paused by the rule {}. A pause rule holds for force and backfills too.",
    Verdict.BLOCKED: "stopped by the block {}. A block holds for force and backfills too.",
    Verdict.THROTTLED: "throttled by {}. A throttle holds for force and backfills too. Each goes "
    "in its turn, once it is due.",
}


def add_input_warnings(plan: TickPlan, findings: Findings) -> None:
    """Warn of what is legal in the list, the rules and the settings, and yet probably not meant."""
    inputs = plan.inputs
    found = [*inputs.settings.warnings, *map(str, inputs.loaded.warnings)]
    found += tick_warnings(inputs.items["pages"], inputs.policy("pages"), plan.planned_at_ms)
    if inputs.article_source and inputs.loaded.items["live_articles"]:
        found.append(
            f"The list's live_articles are ignored. {inputs.article_source.title} replaces them."
        )
    for monitor in inputs.monitors:
        with findings.isolating(monitor):
            found += monitor.warnings(inputs.pages, plan.planned_at_ms)
    # These repeat on every tick. They go first, since the UI shows only the end of a run's log.
    findings.warnings[:0] = found


def warnings(
    plan: TickPlan, delivery: Delivery, findings: Findings, ledger_warning: str | None
) -> list[str]:
    stop = plan.stored.pause or delivery.stopped
    found = [str(stop) if stop else None]
    found += [plan.marker_loss_warning, ledger_warning, plan.list_sizes.problem]
    found += findings.warnings
    found += [problem.message for problem in cap_problems(plan) if problem.severity != "warning"]
    for kind, decided in plan.decisions.items():
        found.append(_bad_markers(kind, decided))
        # In an ordinary tick, items that a block or a pause rule stops are routine. Someone who
        # asked for them by hand needs to be told.
        if plan.options.kind != "scheduled":
            found += _stopped_items(kind, decided)
    if plan.options.selection.only_live_articles and not plan.listed["live_articles"]:
        found.append("There are no live articles to send.")
    if resent := delivery.resends.jobs.total():
        found.append(
            f"{counted(resent, 'job')} may have arrived twice: Pub/Sub answered with an error, "
            "and they were sent again."
        )
    return list(dict.fromkeys(filter(None, found)))


def notes(plan: TickPlan, today: Today | None, findings: Findings) -> list[str]:
    found = list(findings.notes)
    # A cap that only slows a queue is doing what it was set to do.
    found += [problem.message for problem in cap_problems(plan) if problem.severity == "warning"]
    if plan.options.selection.urls:
        found += _why_named_urls_wait(plan)
    if plan.options.is_backfill:
        found += _sent_since_cutoff(plan)
    has_no_markers = all(not any(decided.markers) for decided in plan.decisions.values())
    is_first = plan.stored.last_tick.at_ms is None and plan.options.kind == "scheduled"
    if is_first and has_no_markers:
        found.append(
            "Found no markers and no earlier tick: this is a first run, or the store lost its data."
        )
    if today and today.is_pro_rata:
        found.append(
            f"Today's cap is {counted(today.cap or 0, 'job')}, pro rata: the ledger is new, so a "
            "cap covers only the part of its day or month since the first record."
        )
    return found


def _bad_markers(kind: Kind, decided: Decisions) -> str | None:
    if not (bad := decided.bad_markers):
        return None
    urls = ", ".join(printable(decided.items[index].url) for index in bad[:_MAX_NAMED])
    return (
        f"{counted(len(bad), NOUNS[kind])} had a marker that is not a time, or lies too far "
        f"ahead, and counted as due: {urls}"
    )


def _stopped_items(kind: Kind, decided: Decisions) -> list[str]:
    lines = []
    for verdict, text in _STOPS.items():
        if rules := decided.by_rule(verdict):
            names = ", ".join(quoted(name) for name, _ in rules.most_common(_MAX_NAMED))
            lines.append(f"{counted(rules.total(), NOUNS[kind])} not sent: {text.format(names)}")
    return lines


def _sent_since_cutoff(plan: TickPlan) -> list[str]:
    cutoff = timestamp(plan.options.backfill_cutoff_ms or 0)
    return [
        f"{counted(sent, NOUNS[kind])} not sent again: a tick or another partition has sent "
        f"each since this backfill was created, at {cutoff}. A new backfill would send them."
        for kind, decided in plan.decisions.items()
        if (sent := decided.count(Verdict.WAITING))
    ]


def _why_named_urls_wait(plan: TickPlan) -> list[str]:
    lines = []
    for kind, decided in plan.decisions.items():
        verdicts = zip(decided.items, decided.verdicts, strict=True)
        unsent = [item for item, verdict in verdicts if verdict != Verdict.DUE]
        lines += [_why_it_waits(item, kind, plan) for item in unsent[:_MAX_NAMED]]
    return lines


def _why_it_waits(item: Item, kind: Kind, plan: TickPlan) -> str:
    decision, due = plan.decisions[kind].of(item), plan.next_due(item, kind)
    line = f"{printable(item.url)} was not sent. {decision.reason}"
    if due and due.due_ms > plan.planned_at_ms:
        wait = duration(due.due_ms - plan.planned_at_ms)
        line += f" It is next due at {timestamp(due.due_ms)}, in {wait}."
        if due.caveat:
            line += f" That is an estimate: {due.caveat}."
    if decision.verdict not in (*_STOPS, Verdict.CAPPED) and not plan.stored.pause:
        decided = plan.decisions[kind]
        if decided.items.index(item) in decided.throttles:
            line += " With force, it is sent if its throttle's gap has passed."
        else:
            line += " With force, it is sent now."
    return line
