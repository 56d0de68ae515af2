"""The one place that puts a report's warnings, notes and checks together."""

from crawl_pipeline.contracts.items import KINDS, NOUNS, Kind
from crawl_pipeline.planning.decisions import Verdict
from crawl_pipeline.sources.rule_conflicts import tick_warnings
from crawl_pipeline.state.pause import Pause
from crawl_pipeline.support.clock import duration, timestamp
from crawl_pipeline.support.wording import counted, printable, quoted
from crawl_pipeline.tick.isolation import isolated
from crawl_pipeline.tick.plan import TickPlan
from crawl_pipeline.tick.publish import Delivery
from crawl_pipeline.tick.spending import Today

MAX_SHRINK = 0.2
# A short list may double without costing much.
MIN_GROWTH = 500
_MAX_NAMED = 5
_STOPS = {
    Verdict.PAUSED: ("paused by the rule", "pause rule"),
    Verdict.BLOCKED: ("stopped by the block", "block"),
}


def input_warnings(plan: TickPlan) -> list[str]:
    """Find what is legal in the list, the rules and the settings, and yet probably not meant."""
    inputs = plan.inputs
    found = [*map(str, inputs.loaded.warnings), *inputs.interval_warnings(plan.planned_at_ms)]
    found += tick_warnings(inputs.items["pages"], inputs.policy("pages"), plan.planned_at_ms)
    if inputs.article_source and inputs.loaded.items["live_articles"]:
        found.append(
            f"The list's live_articles are ignored. {inputs.article_source.title} replaces them."
        )
    for feature in inputs.features:
        with isolated(feature, plan.context):
            found += feature.warnings(inputs.pages, plan.planned_at_ms)
    return found


def warnings(plan: TickPlan, delivery: Delivery, ledger_warning: str | None) -> list[str]:
    stop = plan.pause or delivery.stopped
    found = [str(stop) if stop else None, ledger_warning]
    found += [_size_change(plan), *plan.context.warnings, *(_cap_effect(plan, k) for k in plan.cap)]
    for kind, decided in plan.decisions.items():
        if bad := decided.bad_markers:
            urls = ", ".join(printable(decided.items[index].url) for index in bad[:_MAX_NAMED])
            found.append(
                f"{counted(len(bad), NOUNS[kind])} had a marker that is not a time, or lies too "
                f"far ahead, and counted as due: {urls}"
            )
        # In an ordinary tick a stop is routine. Someone who asked for these needs to be told.
        for verdict, (how, noun) in _STOPS.items() if plan.options.kind != "scheduled" else ():
            if rules := decided.by_rule(verdict):
                names = ", ".join(quoted(name) for name, _ in rules.most_common(_MAX_NAMED))
                found.append(
                    f"{counted(rules.total(), NOUNS[kind])} not sent: {how} {names}. "
                    f"A {noun} holds for force and backfills too."
                )
    if plan.options.selection.only_live_articles and not plan.listed["live_articles"]:
        found.append("There are no live articles to send.")
    if resent := delivery.resends.jobs.total():
        found.append(
            f"{counted(resent, 'job')} may have arrived twice: Pub/Sub answered with an error, "
            "and they were sent again."
        )
    return list(dict.fromkeys(filter(None, found)))


def notes(plan: TickPlan, today: Today | None) -> list[str]:
    found = [*plan.context.notes, *_why_named_urls_wait(plan)]
    if plan.found_nothing_stored:
        found.append(
            "Found no markers and no heartbeat: this is a first run, or the store lost its data."
        )
    if today and today.is_pro_rata:
        found.append(
            f"Today's cap is {counted(today.cap or 0, 'job')}, pro rata: the ledger is new, so a "
            "cap covers only the part of its day or month since the first record."
        )
    return found


def checks(plan: TickPlan, pause: Pause | None) -> dict[str, str | None]:
    found = {"list_size": _size_change(plan), "on_time": _lateness(plan)}
    found["not_paused"] = str(pause) if pause else None
    if plan.cap:
        found["within_cap"] = " ".join(filter(None, (_cap_effect(plan, k) for k in KINDS))) or None
    return found | plan.context.checks


def _cap_effect(plan: TickPlan, kind: Kind) -> str | None:
    demand, room, (minimum_ms, factor) = plan.cap[kind]
    if demand <= room:
        return None
    if not room:
        return (
            f"The cap stops {NOUNS[kind]}s until midnight UTC: the rest of today would send "
            f"{counted(demand, 'job')}, and there is no room. `crawl-pipeline spend` shows what "
            "used it. To send more, raise MAX_JOBS_PER_DAY or MAX_JOBS_PER_MONTH."
        )
    message = (
        f"The cap slows {NOUNS[kind]}s by {1 - room / demand:.0%}: the rest of today would send "
        f"{counted(demand, 'job')}, and there is room for {room:,}."
    )
    if minimum_ms:
        message += f" The default interval is {duration(minimum_ms * factor)} for now."
    if factor > 1 and plan.decisions[kind].policy.rules:
        message += f" Even the fastest rules' intervals are {factor:.3g} times as long."
    return message


def _size_change(plan: TickPlan) -> str | None:
    sizes, changes = plan.list_sizes, []
    (_, most), (_, pages) = sizes.largest_pages[0], sizes.largest_pages[-1]
    if most - pages > most * MAX_SHRINK:
        changes.append(f"shrunk from {most:,} to {counted(pages, 'page')}")
    for kind, smallest in sizes.smallest.items():
        (_, least), (_, now) = smallest[0], smallest[-1]
        if now > 2 * least and now - least >= MIN_GROWTH:
            changes.append(f"grown from {least:,} to {counted(now, NOUNS[kind])}")
    if not changes:
        return None
    return (
        f"The list has {' and '.join(changes)} within the last hour. If that was not meant, "
        "restore it: `crawl-pipeline diff OLD NEW` shows what changed. If it was, this clears "
        "within an hour."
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
    for kind, decided in plan.decisions.items() if plan.options.selection.urls else ():
        unsent = [
            i
            for i, verdict in zip(decided.items, decided.verdicts, strict=True)
            if verdict != Verdict.DUE
        ]
        for item in unsent[:_MAX_NAMED]:
            decision = decided.of(item)
            line = f"{printable(item.url)} was not sent. {decision.reason}"
            due = plan.next_due(item, kind)
            if due and due.due_ms > decided.now_ms:
                wait = duration(due.due_ms - decided.now_ms)
                line += f" It is next due at {timestamp(due.due_ms)}, in {wait}."
                line += f" That is an estimate: {due.caveat}." if due.caveat else ""
            if decision.verdict not in (*_STOPS, Verdict.CAPPED) and not plan.pause:
                line += " With force, it is sent now."
            lines.append(line)
    return lines
