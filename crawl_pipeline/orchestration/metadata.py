"""A report as the UI shows it. Users' text goes into plain text and tables, never Markdown."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import dagster as dg

from crawl_pipeline.contracts.items import KINDS
from crawl_pipeline.planning.decisions import Verdict
from crawl_pipeline.tick.load import Inputs
from crawl_pipeline.tick.plan import TickPlan
from crawl_pipeline.tick.report import MAX_GROUPS, Report


def of_inputs(inputs: Inputs) -> dict[str, Any]:
    return {
        "list_path": dg.MetadataValue.text(inputs.loaded.path or ""),
        "list_sha256": inputs.loaded.digest,
        **{f"{kind}_listed": len(inputs.items[kind]) for kind in KINDS},
        "cadence_rules": sum(not rule.is_throttle for rule in inputs.rules),
        "load_seconds": round(inputs.load_seconds, 3),
    }


def of_plan(plan: TickPlan, store: str) -> dict[str, Any]:
    shown: dict[str, Any] = {"selection": str(plan.options.selection), "markers": store}
    for kind, decided in plan.decisions.items():
        shown[f"{kind}_due"] = decided.due
        shown[f"{kind}_deferred"] = decided.count(Verdict.DEFERRED)
        if decided.policy.throttles:
            shown[f"{kind}_throttled"] = decided.count(Verdict.THROTTLED)
        shown[f"{kind}_bad_markers"] = len(decided.bad_markers)
    return shown | {"pages_paused": plan.decisions["pages"].count(Verdict.PAUSE_RULE)}


def of_outcome(report: Report) -> dict[str, Any]:
    counts = [asdict(report.counts[kind]) for kind in KINDS]
    names = [name for name, number in counts[0].items() if number is not None]
    verb = "would publish" if report.dry_run else "published"
    tables = {
        "counts": table(
            ("count", *KINDS), [(name, *(of[name] for of in counts)) for name in names]
        ),
        "by_surface": table(("surface", f"pages {verb}"), list(report.by_surface.items())),
        "today_by_surface": table(("surface", "jobs today (UTC)"), _todays_rows(report)),
        "by_topic": table(("topic", f"pages {verb}"), list(report.by_topic.items())),
        "sample": table(("url",), [(url,) for kind in KINDS for url in report.sample[kind]]),
        "seconds": table(("step", "seconds"), list(report.seconds.items())),
        "by_block": table(("block", "stopped"), list((report.by_block or {}).items())),
        "warnings": table(("warning",), [(warning,) for warning in report.warnings]),
    }
    return {
        # The order matters. The UI shows only the first rows, and opens a run on the last of those,
        # so the most useful numbers go there.
        "dry_run": report.dry_run,
        **_numbers(report, "failed", "published"),
        "summary": report.summary,
        **({"paused": str(report.paused)} if report.paused else {}),
        **({"today": str(report.today)} if report.today else {}),
        **{name: value for name, value in tables.items() if value.records},
        **{name: dg.MetadataValue.json(section) for name, section in report.sections.items()},
        "markers": report.markers,
        "queue": report.queue,
    }


def _todays_rows(report: Report) -> list[tuple[str, str]]:
    rows = list(report.today.by_surface.items()) if report.today else []
    if rest := rows[MAX_GROUPS:]:
        rows[MAX_GROUPS:] = [(f"({len(rest):,} others)", sum(jobs for _, jobs in rest))]
    # A page on several surfaces is shared among them, so a row may have a fraction.
    return [(name, f"{round(jobs, 2):,.12g}") for name, jobs in rows]


def _numbers(report: Report, *names: str) -> Mapping[str, int]:
    return {f"{k}_{name}": getattr(report.counts[k], name) for name in names for k in KINDS}


def table(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> dg.TableMetadataValue:
    return dg.MetadataValue.table(
        [dg.TableRecord(dict(zip(columns, map(str, row), strict=True))) for row in rows],
        dg.TableSchema([dg.TableColumn(name) for name in columns]),
    )
