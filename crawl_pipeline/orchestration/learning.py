"""The job `learn_yields`. It has a lease of its own, and no tick waits for it."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import dagster as dg

from crawl_pipeline.features import Settings
from crawl_pipeline.features.learning.intervals import PROBLEMS
from crawl_pipeline.features.learning.yields import yields_report
from crawl_pipeline.orchestration.failures import guarded
from crawl_pipeline.orchestration.jobs import JobSpec
from crawl_pipeline.orchestration.schedules import default_status
from crawl_pipeline.orchestration.scope import Scope
from crawl_pipeline.state.owner import require_owner
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import system_clock
from crawl_pipeline.support.errors import ExpectedError
from crawl_pipeline.support.wording import counted
from crawl_pipeline.tick.load import load_inputs

EVERY_MINUTES = 5
# A run is over before the next is due, so runs never pile up in the slots that ticks need.
PULL_SECONDS, MAX_RUN_SECONDS = 150, 280
_ROWS_SHOWN = 25


def learning_definitions(
    scope: Scope, is_dev: bool
) -> tuple[dg.JobDefinition, dg.ScheduleDefinition]:
    description = "Learns from the workers' events how much each page publishes, and when."
    job = JobSpec("learn_yields", description, record_yields, MAX_RUN_SECONDS).build(scope)
    return job, dg.ScheduleDefinition(
        name=scope.name("learn_yields_schedule"),
        description=f"Takes in the workers' events every {EVERY_MINUTES} minutes.",
        job=job,
        # It starts at minute 2, so that it falls between the ticks of a scheduler that runs every
        # five minutes.
        cron_schedule=f"2-59/{EVERY_MINUTES} * * * *",
        execution_timezone="UTC",
        tags={"dagster/priority": "-1"},
        default_status=default_status(is_dev),
    )


@dg.op(description="Stores and then acks the waiting events, and shows what the pages yield.")
def record_yields(
    context: dg.OpExecutionContext, scope: dg.ResourceParam[Scope]
) -> Iterator[dg.Output[None]]:
    from crawl_pipeline.features.learning.subscription import record_backlog

    with closing(backends := guarded(context, scope.backends)):
        settings, store, run_id = backends.settings, backends.store, context.run.run_id
        guarded(context, lambda: require_owner(store, backends.claim))
        counts = guarded(context, lambda: record_backlog(settings, store, run_id, PULL_SECONDS))
        try:
            yields, warnings = _yields(settings, store)
        except ExpectedError as error:
            yields, warnings = {}, [f"The events are stored, but yields cannot be shown: {error}"]
    shown = {"recorded": counts.recorded, "bad": counts.bad, "late": counts.late, **yields}
    yield dg.Output(None, metadata=shown)
    # Log after the output and its tables, since the UI opens a run at the end of its log.
    for warning in counts.warnings + warnings:
        context.log.warning(warning)
    context.log.info(f"Recorded {counted(counts.recorded, 'event')}")


def _yields(settings: Settings, store: StateStore) -> tuple[dict[str, Any], list[str]]:
    inputs = load_inputs(settings)
    report = yields_report(inputs.pages, store, settings.learning, system_clock())
    tables = {
        "costliest_pages": report["pages"],
        "costliest_hosts": report["hosts"],
        **{name: [p for p in report["pages"] if p["problem"] == name] for name in PROBLEMS},
    }
    metadata = {name: figure for name, figure in report["total"].items() if figure is not None}
    for name, total in report["problems"].items():
        metadata[f"{name}_pages"] = total["pages"]
        metadata[f"{name}_fetches_per_day"] = total["fetches_per_day"]
    metadata |= {name: _table(rows) for name, rows in tables.items() if rows}
    return metadata, report["warnings"]


def _table(rows: Sequence[dict[str, Any]]) -> dg.TableMetadataValue:
    columns = [
        next(iter(rows[0])),
        "fetches_per_day",
        "new_articles_per_day",
        "fetches_per_article",
    ]
    return dg.MetadataValue.table(
        [dg.TableRecord({name: row[name] for name in columns}) for row in rows[:_ROWS_SHOWN]],
        dg.TableSchema([dg.TableColumn(name) for name in columns]),
    )
