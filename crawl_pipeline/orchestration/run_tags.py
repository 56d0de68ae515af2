"""Tags that tell runs apart in the UI's list: what kind each was, and what it sent."""

from collections.abc import Mapping
from typing import Any

import dagster as dg

from crawl_pipeline.contracts.items import NOUNS
from crawl_pipeline.orchestration.dagster_internals import PARTITION_TAG, partition_tags, tag_run
from crawl_pipeline.orchestration.scope import WRITER_TAG, Scope
from crawl_pipeline.planning.selection import Selection
from crawl_pipeline.support.wording import counted
from crawl_pipeline.tick.options import RunOptions
from crawl_pipeline.tick.report import Report
from crawl_pipeline.tick.spending import NoRoomError, PausedError

KIND_TAG = "kind"
SENT_TAG = "sent"
FILTERS = ("surface", "topic", "url")

_PAUSED = "nothing (paused)"
_CAP_USED_UP = "nothing (cap used up)"


def config_at(run: dg.DagsterRun, *path: str) -> Mapping[str, Any]:
    config: Mapping[str, Any] = run.run_config
    for key in path:
        found = config.get(key)
        config = found if isinstance(found, dict) else {}
    return config


def requested_options(run: dg.DagsterRun) -> RunOptions:
    """Read the options from the run itself, since it can fail before the op that takes them."""
    config = config_at(run, "ops", "compute_due_items", "config")
    # An empty list must not read as no filter. Like "", it matches nothing.
    filters = ["" if config.get(name) == [] else config.get(name) for name in FILTERS]
    return RunOptions(
        Selection.of(*filters),
        dry_run=bool(config.get("dry_run")),
        force=bool(config.get("force")),
        is_backfill=run.job_name.endswith("crawl_backfill"),
        adopt=bool(config.get("adopt")),
        discard_copy=bool(config.get("discard_copy")),
    )


def partition_of(run: dg.DagsterRun) -> str | None:
    """A run copied with "Open in Launchpad" has its partition only in its config."""
    copied = config_at(run, "resources", "partition", "config").get("key")
    return run.tags.get(PARTITION_TAG) or copied


def may_send(run: dg.DagsterRun) -> bool:
    """Whether it is a tick or a backfill that may send jobs."""
    return WRITER_TAG in run.tags and not requested_options(run).dry_run


def tag_start(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    # Overwrite both, because a re-executed run starts with its parent's tags.
    tags = {KIND_TAG: requested_options(run).label, SENT_TAG: "nothing"}
    if partition := partition_of(run):
        tags |= partition_tags(run, partition, counts=may_send(run))
    tag_run(instance, run.run_id, tags)


def tag_sending(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    """Set `sent` to unknown. It stays so if the run is cancelled or killed while it sends."""
    tag_run(instance, run.run_id, {SENT_TAG: "unknown"})


def tag_outcome(instance: dg.DagsterInstance, run: dg.DagsterRun, report: Report) -> None:
    tag_run(instance, run.run_id, {SENT_TAG: _sent_in_words(report)})


def tag_refusal(instance: dg.DagsterInstance, run: dg.DagsterRun, error: Exception) -> None:
    """Name the cause, if a pause or a cap has refused a forced run or a backfill."""
    if isinstance(error, PausedError):
        tag_run(instance, run.run_id, {SENT_TAG: _PAUSED})
    elif isinstance(error, NoRoomError):
        sent = "nothing (cap too low)" if error.jobs_left else _CAP_USED_UP
        tag_run(instance, run.run_id, {SENT_TAG: sent})


def reset_inherited_counts(instance: dg.DagsterInstance, scope: Scope) -> None:
    """Correct the tag `sent` of re-executed runs that ended before they started.

    Such a run inherits its parent's tag, and Dagster has no way to remove one.
    """
    ended = [dg.DagsterRunStatus.CANCELED, dg.DagsterRunStatus.FAILURE]
    ours = dg.RunsFilter(tags=scope.tag(WRITER_TAG), statuses=ended)
    for record in instance.get_run_records(ours, limit=100):
        run = record.dagster_run
        if not record.start_time and run.tags.get(SENT_TAG, "nothing") != "nothing":
            tag_run(instance, run.run_id, {SENT_TAG: "nothing"})


def _sent_in_words(report: Report) -> str:
    sent = [counted(of.published, NOUNS[k]) for k, of in report.counts.items() if of.published]
    sent += [
        f"{counted(of.maybe_arrived, NOUNS[kind])} may have arrived"
        for kind, of in report.counts.items()
        if of.maybe_arrived
    ]
    if sent:
        return ", ".join(sent)
    if report.paused:
        return _PAUSED
    # Follow the check `within_cap`, so that the list of runs and the Catalog give one answer.
    if any(counts.capped for counts in report.counts.values()):
        of_cap = [problem for problem in report.problems if problem.check == "within_cap"]
        is_used_up = any(problem.severity == "standstill" for problem in of_cap)
        return _CAP_USED_UP if is_used_up else "nothing (slowed by the cap)"
    return "nothing"
