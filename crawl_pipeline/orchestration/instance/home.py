"""Dagster's home folder, where run history lives."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import dagster as dg
from filelock import FileLock
from sqlalchemy.exc import SQLAlchemyError
from yaml import YAMLError

from crawl_pipeline.orchestration.dagster_internals import instance_at, unlink_events_of
from crawl_pipeline.orchestration.instance.disk import full_disk_error
from crawl_pipeline.orchestration.instance.pruning import expired_runs, prune_outbox, prune_runs
from crawl_pipeline.orchestration.scope import Scope
from crawl_pipeline.settings.groups import HistorySettings
from crawl_pipeline.support.errors import ServiceError, SettingsError


def dagster_home(settings: HistorySettings) -> Path:
    return settings.dagster_home or settings.crawl_pipeline_home


def open_instance(settings: HistorySettings) -> dg.DagsterInstance:
    """Open the run history, first giving a home with no `dagster.yaml` the shipped one."""
    home = dagster_home(settings)
    try:
        home.mkdir(parents=True, exist_ok=True)
        # Without a lock, two first runs would both try to create the tables.
        with FileLock(home / "setup.lock", timeout=60):
            if not any(home.glob("dagster.y*ml")):
                shipped = files("crawl_pipeline.orchestration") / "dagster.yaml"
                (home / "dagster.yaml").write_bytes(shipped.read_bytes())
            instance = instance_at(home)
            instance.get_run_records(limit=1)
    except OSError as error:
        if full := full_disk_error(home):
            raise full from None
        variable = "DAGSTER_HOME" if settings.dagster_home else "CRAWL_PIPELINE_HOME"
        raise SettingsError(f"{variable}: cannot use {home}: {error.strerror or error}") from None
    except dg.DagsterInvalidConfigError as error:
        raise SettingsError(f"{home / 'dagster.yaml'}: {error}") from None
    except YAMLError:
        raise SettingsError(f"{home / 'dagster.yaml'} is not valid YAML") from None
    except Exception as error:
        # Each kind of storage has errors of its own, whose text may quote a password.
        raise full_disk_error(home) or ServiceError(
            f"Dagster's run history in {home} cannot be opened ({type(error).__name__}). "
            "Check its database, and the storage in dagster.yaml."
        ) from None
    return instance


def open_instance_with_room(settings: HistorySettings) -> dg.DagsterInstance:
    """Open the run history, and prune it first if the disk is full.

    When ticks run from the command line, there may be no daemon to run `prune_history`.
    """
    home = dagster_home(settings)
    if full_disk_error(home):
        prune_home(settings)
        if error := full_disk_error(home):
            raise error
    return open_instance(settings)


def prune_home(settings: HistorySettings) -> dict[str, int]:
    """Prune like the job `prune_history`, but record no run, so that it works on a full disk."""
    home = dagster_home(settings)
    with history_errors(home):
        if full_disk_error(home):
            # This leaves the hourly runs of `record_spend` for `prune_runs`, since only an open
            # instance can tell which of them hold a day's latest record.
            unlink_events_of(home, expired_runs(Scope(), settings))
        freed = prune_outbox(settings)
        with open_instance(settings) as instance:
            deleted = prune_runs(instance, Scope(), settings)
    return {"runs_deleted": deleted, "outbox_bytes_freed": freed}


@contextmanager
def history_errors(home: Path, consequence: str = "") -> Iterator[None]:
    try:
        yield
    except (SQLAlchemyError, sqlite3.Error, OSError) as error:
        cause = full_disk_error(home) or (
            f"Dagster's run history in {home} cannot be written ({type(error).__name__}). "
            "Check its disk or database."
        )
        raise ServiceError(f"{cause}\n{consequence}".strip()) from None
