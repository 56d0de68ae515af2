"""Tags that tell runs apart in the UI's list: what kind each was, and what it sent."""

import dagster as dg

from crawl_pipeline.contracts.items import NOUNS
from crawl_pipeline.orchestration.dagster_internals import count_for_partition, tag_run
from crawl_pipeline.orchestration.scope import WRITER_TAG
from crawl_pipeline.support.wording import counted
from crawl_pipeline.tick.report import Report

KIND_TAG = "kind"
SENT_TAG = "sent"


def kind_of(run: dg.DagsterRun) -> str | None:
    """Read it from the config, since a run can fail before the op that takes the config.

    None for a run that is no tick or backfill.
    """
    if WRITER_TAG not in run.tags:
        return None
    config = run.run_config
    for key in ("ops", "compute_due_items", "config"):
        found = config.get(key)
        config = found if isinstance(found, dict) else {}
    if config.get("dry_run"):
        return "dry run"
    if run.job_name.endswith("crawl_backfill"):
        return "backfill"
    is_filtered = any(config.get(name) is not None for name in ("surface", "topic", "url"))
    words = ["forced"] * bool(config.get("force")) + ["filtered"] * is_filtered
    return ", ".join(words) or "tick"


def is_real(run: dg.DagsterRun) -> bool:
    return kind_of(run) not in (None, "dry run")


def is_unfiltered_tick(run: dg.DagsterRun) -> bool:
    return kind_of(run) in ("tick", "forced")


def tag_start(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    # Both at once: a retry, or a copy in the Launchpad, comes with another run's tags.
    tag_run(instance, run.run_id, {KIND_TAG: str(kind_of(run)), SENT_TAG: "nothing"})
    count_for_partition(instance, run, is_real(run))


def tag_sending(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    """This stays on a run that is cancelled or killed before it has counted."""
    tag_run(instance, run.run_id, {SENT_TAG: "unknown"})


def tag_outcome(instance: dg.DagsterInstance, run: dg.DagsterRun, report: Report) -> None:
    sent = [counted(of.published, NOUNS[k]) for k, of in report.counts.items() if of.published]
    tag_run(instance, run.run_id, {SENT_TAG: ", ".join(sent) or "nothing"})
