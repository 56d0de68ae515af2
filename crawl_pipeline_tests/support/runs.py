"""Run history for a test to start from."""

import logging
import uuid
from datetime import UTC, datetime, timedelta

import dagster as dg
from dagster._core.events import StepMaterializationData
from dagster._core.remote_origin import (
    RegisteredCodeLocationOrigin,
    RemoteJobOrigin,
    RemoteRepositoryOrigin,
)

# As every tick and backfill of the set with no prefix is tagged.
OURS = {"crawl_pipeline/writes_markers": "true"}
SCHEDULED = OURS | {"dagster/schedule_name": "crawl_tick_schedule"}


def with_config(**config):
    return {"ops": {"compute_due_items": {"config": config}}}


def log_lines(instance, result, level="INFO"):
    """What the ops logged themselves, without Dagster's events."""
    entries = instance.all_logs(result.run_id)
    wanted = logging.getLevelName(level)
    return [e.user_message for e in entries if not e.is_dagster_event and e.level == wanted]


def problems_of(evaluations):
    """Map each (queue, check) to its problem, or None. Only an error shows in the Catalog."""
    problems = {}
    for check in evaluations:
        rows = () if check.passed else check.metadata["problem"].records
        problem = "\n".join(row.data["problem"] for row in rows)
        is_only_slowed = problem.startswith(("The cap slows", "The cap stops"))
        assert check.severity.value == ("WARN" if is_only_slowed else "ERROR")
        problems[check.asset_key.path[0], check.check_name] = problem or None
    return problems


def add_run(instance, job_name, status="SUCCESS", created=None, **fields):
    fields.setdefault("tags", OURS)
    if status == "QUEUED":
        repository = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("here"), "repository")
        fields["remote_job_origin"] = RemoteJobOrigin(repository, job_name)
    run = dg.DagsterRun(job_name, str(uuid.uuid4()), status=dg.DagsterRunStatus[status], **fields)
    return instance.run_storage.add_historical_run(run, created or datetime.now(UTC))


def add_spend_run(instance, days_old, partitions, status="SUCCESS", **fields):
    """Add a run that recorded these days of `crawl_spend`, and return its id."""
    fields = {"job_name": "record_spend", "tags": {"crawl_pipeline/spend": "true"}} | fields
    created = datetime.now(UTC) - timedelta(days_old)
    run = add_run(instance, status=status, created=created, **fields)
    for partition in partitions:
        data = StepMaterializationData(dg.AssetMaterialization("crawl_spend", partition=partition))
        event = dg.DagsterEvent("ASSET_MATERIALIZATION", run.job_name, event_specific_data=data)
        instance.report_dagster_event(event, run.run_id)
    return run.run_id


def evaluate(schedule, instance, **options):
    """A context that is left open restores Dagster's globals whenever it is collected."""
    with dg.build_schedule_context(instance, **options) as context:
        return schedule.evaluate_tick(context)
