"""What a run adds to the record of the last tick."""

from typing import Any

from crawl_pipeline.contracts.items import KINDS, NOUNS, Kind
from crawl_pipeline.features.findings import Findings
from crawl_pipeline.planning.cap import CapEffect
from crawl_pipeline.planning.decisions import Decisions
from crawl_pipeline.state.last_tick import HealthProblem, LastTick, MarkerCount
from crawl_pipeline.state.records import after
from crawl_pipeline.support.clock import duration, timestamp
from crawl_pipeline.support.errors import ServiceError
from crawl_pipeline.support.wording import counted
from crawl_pipeline.tick.backends import Backends
from crawl_pipeline.tick.health import NEXT_TICK_SENDS, cannot_send, on_queues
from crawl_pipeline.tick.lost_markers import markers_left
from crawl_pipeline.tick.plan import TickPlan
from crawl_pipeline.tick.publish import Delivery

_CAP_REMEDY = (
    "`crawl-pipeline spend` shows what used it. To send more, raise MAX_JOBS_PER_DAY or "
    "MAX_JOBS_PER_MONTH."
)


def record_run(
    plan: TickPlan, delivery: Delivery, backends: Backends, findings: Findings
) -> LastTick:
    """Return the record as this run leaves it, or as a dry run would if it were real."""

    def change(last: LastTick) -> LastTick:
        return _record_after(last, plan, delivery, backends, findings)

    if not plan.options.dry_run:
        try:
            return LastTick.change(backends.store, change)
        except ServiceError as error:
            if not delivery.failures:
                findings.errors.append(f"{error}\nEvery job was sent and marked.")
    return change(plan.stored.last_tick)


def _record_after(
    last: LastTick, plan: TickPlan, delivery: Delivery, backends: Backends, findings: Findings
) -> LastTick:
    """Any run updates the queues' errors. Only an unfiltered tick updates the other fields."""
    last = _with_queue_errors(last, plan, delivery)
    changes: dict[str, Any] = {}
    if plan.options.covers_everything:
        changes |= {
            "problems": _problems(plan, delivery, findings)
            + _problems_not_looked_at(last, plan, findings),
            "planned_at_ms": after(last.planned_at_ms, plan.planned_at_ms),
            "served_at_ms": last.served_at_ms | _served(plan, delivery, findings),
            "list_sizes": plan.list_sizes.largest_pages,
            "smallest_sizes": plan.list_sizes.smallest,
            "marker_counts": {kind: _marker_count(kind, plan, delivery) for kind in KINDS},
            "marker_loss": plan.marker_loss,
            "is_restored": False,
        }
        if not delivery.failures and not findings.errors:
            changes |= {kind: len(delivery.acknowledged[kind]) for kind in KINDS}
            changes |= {"at_ms": backends.clock(), "run_id": backends.run_id}
    return last.model_copy(update=changes)


def cap_problems(plan: TickPlan) -> list[HealthProblem]:
    problems = []
    for kind, effect in plan.cap.items():
        if effect.stopped_until_ms is not None:
            message = (
                f"The cap is used up, and stops {NOUNS[kind]}s until "
                f"{timestamp(effect.stopped_until_ms)}. {_CAP_REMEDY}"
            )
            problems += on_queues("within_cap", message, [kind], "standstill")
        elif effect.is_slowed:
            message = _slowing(kind, effect, plan.decisions[kind])
            problems += on_queues("within_cap", message, [kind], "warning")
    return problems


def with_own_cap(problems: list[HealthProblem], plan: TickPlan) -> list[HealthProblem]:
    """Replace the stored result of `within_cap` with that of the command's own cap, if any.

    This lets an operator preview a new cap with `status`.
    """
    if not plan.inputs.settings.spend.has_cap or plan.stored.pause:
        return problems
    return [problem for problem in problems if problem.check != "within_cap"] + cap_problems(plan)


def _marker_count(kind: Kind, plan: TickPlan, delivery: Delivery) -> MarkerCount:
    left = markers_left(plan.decisions[kind], delivery.acknowledged[kind]) - delivery.unmarked[kind]
    return MarkerCount(list_digest=plan.found_markers[kind].list_digest, markers=left)


def _with_queue_errors(last: LastTick, plan: TickPlan, delivery: Delivery) -> LastTick:
    """A queue's failure stands until that queue acknowledges a job, or has nothing listed."""
    errors, remedies = dict(last.queue_errors), dict(last.queue_remedies)
    attempts = {} if plan.stored.pause else dict(last.failed_attempts)
    for kind in KINDS:
        # A run with a filter may not have looked for live articles.
        is_empty = plan.options.covers_everything and not plan.listed[kind]
        if delivery.acknowledged[kind] or is_empty:
            for of_queue in (errors, remedies, attempts):
                of_queue.pop(kind, None)
    for kind, error in delivery.failures.items():
        errors[kind], remedies[kind] = str(error), _remedy(plan, delivery.maybe_arrived[kind])
    last = last.model_copy(
        update={"queue_errors": errors, "queue_remedies": remedies, "failed_attempts": attempts}
    )
    if plan.options.covers_everything:
        return last.with_failed_attempt(delivery.failures, plan.planned_at_ms)
    return last


def _remedy(plan: TickPlan, maybe_arrived: int) -> str:
    if not plan.options.is_resend:
        return NEXT_TICK_SENDS
    again = "force it again" if plan.options.force else "re-execute the backfill"
    remedy = f"Once that is fixed, {again}: a tick sends only what is due."
    if maybe_arrived:
        return f"{counted(maybe_arrived, 'job')} may have arrived all the same. {remedy}"
    return remedy


def _served(plan: TickPlan, delivery: Delivery, findings: Findings) -> dict[Kind, int]:
    # A paused tick is healthy, but does not count as having served a queue. Pacing then treats the
    # pause as an outage, and avoids a burst after it.
    if plan.stored.pause:
        return {}
    failed = set(delivery.failures)
    if findings.errors:
        failed.add("live_articles")
    return {kind: plan.planned_at_ms for kind in KINDS if kind not in failed}


def _problems(plan: TickPlan, delivery: Delivery, findings: Findings) -> list[HealthProblem]:
    problems = on_queues("list_size", plan.list_sizes.problem, ["pages"])
    problems += on_queues("store_intact", plan.marker_loss_warning, ["pages"])
    for kind, decided in plan.decisions.items():
        if kind in delivery.failures:
            problems += cannot_send([kind])
        elif not decided.capped_due_at:
            problems += on_queues("on_time", _lateness(decided), [kind])
    for feature in plan.inputs.features:
        for name, check in feature.checks.items():
            problems += on_queues(name, findings.checks.get(name), check.kinds)
    return problems + cap_problems(plan)


def _problems_not_looked_at(
    last: LastTick, plan: TickPlan, findings: Findings
) -> list[HealthProblem]:
    """A forced or paused run asks neither the cap nor the features, so their last results stand."""
    if not plan.options.force and not plan.stored.pause:
        return []
    names = {name for feature in plan.inputs.features for name in feature.checks}
    if plan.inputs.settings.spend.has_cap:
        names.add("within_cap")
    unasked = names - findings.checks.keys()
    return [problem for problem in last.problems if problem.check in unasked]


def _lateness(decided: Decisions) -> str | None:
    if not decided.overdue:
        return None
    return (
        f"{counted(decided.overdue, 'item')} had been due for more than two ticks, one for "
        f"{duration(decided.late_ms)}. After an outage or a burst this passes within an interval. "
        "If it lasts, look for skipped or failed runs."
    )


def _slowing(kind: Kind, effect: CapEffect, decided: Decisions) -> str:
    demand = f"the rest of today would send {counted(effect.demand, 'job')}"
    if not effect.room:
        return f"The cap stops {NOUNS[kind]}s until midnight UTC: {demand}. {_CAP_REMEDY}"
    # Rounding must not say 100% while there is room, nor 0% while it slows.
    percent = min(99, max(1, round(100 * (1 - effect.room / effect.demand))))
    message = (
        f"The cap slows {NOUNS[kind]}s by {percent}%: {demand}, and there is room for "
        f"{effect.room:,}."
    )
    slowdown = effect.slowdown
    if slowdown.minimum_ms:
        interval = duration(slowdown.minimum_ms * slowdown.factor)
        message += f" The default interval is {interval} for now."
    if slowdown.factor > 1 and decided.policy.rules:
        message += f" Even the fastest rules' intervals are {slowdown.factor:.3g} times as long."
    return message
