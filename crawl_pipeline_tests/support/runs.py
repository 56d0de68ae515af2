"""Run history for a test to start from."""

import uuid
from datetime import UTC, datetime

import dagster as dg


def add_run(instance, job_name, status="SUCCESS", created=None, **fields):
    run = dg.DagsterRun(job_name, str(uuid.uuid4()), status=dg.DagsterRunStatus[status], **fields)
    return instance.run_storage.add_historical_run(run, created or datetime.now(UTC))
