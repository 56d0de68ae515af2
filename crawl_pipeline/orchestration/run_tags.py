"""Tags that tell runs apart in the UI's list: what kind each was, and what it sent."""

import re
from collections.abc import Mapping

import dagster as dg

from crawl_pipeline.contracts.items import NOUNS, Kind
from crawl_pipeline.orchestration.dagster_internals import count_for_partition, tag_run
from crawl_pipeline.orchestration.scope import WRITER_TAG, Scope
from crawl_pipeline.support.wording import counted
from crawl_pipeline.tick.report import Report

KIND_TAG = "kind"
SENT_TAG = "sent"
BACKFILL_SENT_TAG = "backfill_sent"
BACKFILL_TAG = "dagster/backfill"


def config_at(run: dg.DagsterRun, *path: str) -> Mapping[str, object]:
    config: Mapping[str, object] = run.run_config
    for key in path:
        found = config.get(key)
        config = found if isinstance(found, dict) else {}
    return config


def kind_of(run: dg.DagsterRun) -> str | None:
    """Return the tag `kind`, or None for a run that is neither a tick nor a backfill."""
    if WRITER_TAG not in run.tags:
        return None
    # Read the run's config, because a run can fail before the op that takes it.
    config = config_at(run, "ops", "compute_due_items", "config")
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
    # Overwrite both, because a re-executed run starts with its parent's tags.
    tag_run(instance, run.run_id, {KIND_TAG: str(kind_of(run)), SENT_TAG: "nothing"})
    count_for_partition(instance, run, is_real(run))


def tag_sending(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    """This stays on a run that is cancelled or killed before it has counted."""
    tag_run(instance, run.run_id, {SENT_TAG: "unknown"})


def tag_outcome(instance: dg.DagsterInstance, run: dg.DagsterRun, report: Report) -> None:
    sent = {kind: counts.published for kind, counts in report.counts.items()}
    tag_run(instance, run.run_id, {SENT_TAG: _in_words(sent)})


def tag_backfill_total(instance: dg.DagsterInstance, run: dg.DagsterRun) -> str | None:
    """Show on each run of this run's backfill what they have sent together, and return that."""
    if not (backfill_id := run.tags.get(BACKFILL_TAG)):
        return None
    records = instance.get_run_records(dg.RunsFilter(tags={BACKFILL_TAG: backfill_id}))
    started = [record.dagster_run for record in records if record.start_time]
    tags = " ".join(each.tags.get(SENT_TAG, "") for each in started).replace(",", "")
    sent = {k: sum(map(int, re.findall(rf"(\d+) {noun}", tags))) for k, noun in NOUNS.items()}
    total = ("at least " if "unknown" in tags else "") + _in_words(sent)
    for each in started:
        if each.tags.get(BACKFILL_SENT_TAG) != total:
            tag_run(instance, each.run_id, {BACKFILL_SENT_TAG: total})
    return total


def reset_inherited_counts(instance: dg.DagsterInstance, scope: Scope) -> None:
    """Correct re-executed runs that ended in the queue. Dagster cannot remove a run's tag."""
    ended = [dg.DagsterRunStatus.CANCELED, dg.DagsterRunStatus.FAILURE]
    ours = dg.RunsFilter(tags=scope.tag(WRITER_TAG), statuses=ended)
    for record in instance.get_run_records(ours, limit=100):
        run = record.dagster_run
        if not record.start_time and run.tags.get(SENT_TAG, "nothing") != "nothing":
            tag_run(instance, run.run_id, {SENT_TAG: "nothing"})


def _in_words(sent: Mapping[Kind, int]) -> str:
    return ", ".join(counted(jobs, NOUNS[kind]) for kind, jobs in sent.items() if jobs) or "nothing"
