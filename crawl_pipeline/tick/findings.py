"""What a report has to say in words: its warnings, notes and checks."""

from collections import Counter

from crawl_pipeline.contracts.items import NOUNS
from crawl_pipeline.planning.decisions import Verdict
from crawl_pipeline.planning.planner import next_due_ms
from crawl_pipeline.support.clock import duration, timestamp
from crawl_pipeline.support.wording import counted, printable, quoted
from crawl_pipeline.tick.plan import TickPlan
from crawl_pipeline.tick.publish import Delivery

MAX_SHRINK = 0.2
_MAX_NAMED = 5
_STOPS = {
    Verdict.PAUSED: ("paused by the rule", "pause"),
    Verdict.BLOCKED: ("stopped by the block", "block"),
}


def warnings(plan: TickPlan, delivery: Delivery | None) -> list[str]:
    found = [
        *plan.inputs.warnings,
        _shrink(plan),
        *plan.live_articles.warnings,
        *plan.aids.warnings,
    ]
    for kind, decided in plan.decisions.items():
        if bad := decided.bad_markers:
            urls = ", ".join(printable(decided.items[index].url) for index in bad[:_MAX_NAMED])
            found.append(
                f"{counted(len(bad), NOUNS[kind])} had a marker that is not a time, or lies too "
                f"far ahead, and counted as due: {urls}"
            )
        # In an ordinary tick a stop is routine. Someone who asked for these needs to be told.
        for verdict, (how, noun) in _STOPS.items() if plan.options.is_by_hand else ():
            if rules := decided.by_rule(verdict):
                names = ", ".join(quoted(name) for name, _ in rules.most_common(_MAX_NAMED))
                found.append(
                    f"{counted(rules.total(), NOUNS[kind])} not sent: {how} {names}. "
                    f"A {noun} holds for force and backfills too."
                )
    if plan.options.selection.only_live_articles and not plan.live_articles.items:
        found.append("There are no live articles to send.")
    if delivery and (resent := delivery.resends.jobs.total()):
        found.append(
            f"{counted(resent, 'job')} may have arrived twice: Pub/Sub answered with an error, "
            "and they were sent again."
        )
    return list(filter(None, found))


def notes(plan: TickPlan) -> list[str]:
    return [*map(str, plan.inputs.loaded.notes), *plan.aids.notes, *_why_named_urls_wait(plan)]


def checks(plan: TickPlan) -> dict[str, str | None]:
    found = {"list_size": _shrink(plan), "on_time": _lateness(plan)}
    if plan.inputs.corpus:
        found["corpus_fresh"] = plan.live_articles.stale
    return found | plan.aids.checks


def stopped(plan: TickPlan, verdict: Verdict) -> Counter[str]:
    return sum((decided.by_rule(verdict) for decided in plan.decisions.values()), Counter())


def _shrink(plan: TickPlan) -> str | None:
    sizes = plan.list_sizes
    (_, most), (_, pages) = sizes[0], sizes[-1]
    if most - pages <= most * MAX_SHRINK:
        return None
    return (
        f"The list has shrunk from {most:,} to {counted(pages, 'page')} within the last hour. "
        "If that was not meant, restore it: `crawl-pipeline diff OLD NEW` shows what went."
    )


def _lateness(plan: TickPlan) -> str | None:
    if not (overdue := sum(decided.overdue for decided in plan.decisions.values())):
        return None
    late = duration(max(decided.late_ms for decided in plan.decisions.values()))
    return (
        f"{counted(overdue, 'item')} had been due for more than two ticks, one for {late}. After "
        "an outage or a burst this passes within an interval. If it lasts, look for skipped or "
        "failed runs."
    )


def _why_named_urls_wait(plan: TickPlan) -> list[str]:
    lines = []
    for kind, decided in plan.decisions.items() if plan.options.selection.url else ():
        unsent = [
            i
            for i, verdict in zip(decided.items, decided.verdicts, strict=True)
            if verdict != Verdict.DUE
        ]
        for item in unsent[:_MAX_NAMED]:
            decision = decided.of(item)
            line = f"{printable(item.url)} was not sent. {decision.reason}"
            due_ms = next_due_ms(item, decision, plan.inputs.policy(kind), decided.now_ms)
            if due_ms is not None and due_ms > decided.now_ms:
                wait = duration(due_ms - decided.now_ms)
                line += f" It is next due at {timestamp(due_ms)}, in {wait}."
            if decision.verdict not in _STOPS:
                line += " With force, it is sent now."
            lines.append(line)
    return lines
