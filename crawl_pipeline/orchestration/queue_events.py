"""What a run records on the two queues: figures for the plots, and the results of the checks."""

from collections.abc import Iterator

import dagster as dg

from crawl_pipeline.contracts.items import KINDS, Kind
from crawl_pipeline.orchestration.assets import check_keys, evaluation, queue_key
from crawl_pipeline.orchestration.blocks_table import blocks_table
from crawl_pipeline.orchestration.scope import Scope
from crawl_pipeline.tick.plan import TickPlan
from crawl_pipeline.tick.report import Report

_PLOTTED = ("published", "late_seconds", "deferred", "failed")


def outcome_events(scope: Scope, plan: TickPlan, report: Report) -> Iterator[object]:
    """Yield each queue's figures and checks.

    A run with nothing due records them too, so that a queue stays fresh between bursts and its
    plots show 0.
    """
    blocks = blocks_table(plan.inputs.rules, plan.stored.blocks, plan.planned_at_ms)
    for kind in KINDS:
        # An observation keeps a failure in the plots, and does not make the queue fresh.
        event = dg.AssetObservation if kind in report.failures else dg.AssetMaterialization
        # The blocks come first, since the page shows only a few rows without scrolling.
        first = {"blocks": blocks} if kind == "pages" and blocks else {}
        yield event(queue_key(scope, kind), metadata={**first, **_plotted(report, kind)})
        # A materialization hides the earlier results, so every run repeats those that still stand.
        names = [name for name, check in report.declared_checks.items() if kind in check.kinds]
        for key in check_keys(scope, names, kind):
            yield evaluation(scope, key, report.problems)


def _plotted(report: Report, kind: Kind) -> dict[str, float]:
    figures = {name: getattr(report.counts[kind], name) for name in _PLOTTED}
    if today := report.today:
        figures |= {"jobs_today": today.by_queue[kind], "jobs_today_both_queues": today.jobs}
        # A run that was killed, or a Redis that was restored, leaves a total with no breakdown.
        figures["jobs_today_unknown_queue"] = max(0, today.jobs - sum(today.by_queue.values()))
        if today.cap is not None:
            figures["cap_today"] = today.cap
    return figures
