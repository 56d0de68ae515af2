"""Dagster's home folder, where run history lives."""

from importlib.resources import files
from pathlib import Path

import dagster as dg
from filelock import FileLock
from yaml import YAMLError

from crawl_pipeline.orchestration.dagster_internals import instance_at
from crawl_pipeline.settings.groups import HistorySettings
from crawl_pipeline.support.errors import ServiceError, SettingsError


def dagster_home(settings: HistorySettings) -> Path:
    return settings.dagster_home or settings.crawl_pipeline_home


def open_instance(settings: HistorySettings) -> dg.DagsterInstance:
    """Open the run history, first giving a home with no `dagster.yaml` the shipped one."""
    home = dagster_home(settings)
    try:
        home.mkdir(parents=True, exist_ok=True)
        # Two first runs at once would trip over each other's half-made tables.
        with FileLock(home / "setup.lock", timeout=60):
            if not any(home.glob("dagster.y*ml")):
                shipped = files("crawl_pipeline.orchestration") / "dagster.yaml"
                (home / "dagster.yaml").write_bytes(shipped.read_bytes())
            instance = instance_at(home)
            instance.get_run_records(limit=1)
    except OSError as error:
        variable = "DAGSTER_HOME" if settings.dagster_home else "CRAWL_PIPELINE_HOME"
        raise SettingsError(f"{variable}: cannot use {home}: {error.strerror or error}") from None
    except dg.DagsterInvalidConfigError as error:
        raise SettingsError(f"{home / 'dagster.yaml'}: {error}") from None
    except YAMLError:
        raise SettingsError(f"{home / 'dagster.yaml'} is not valid YAML") from None
    except Exception as error:
        # Each kind of storage has errors of its own, whose text may quote a password.
        raise ServiceError(
            f"Dagster's run history in {home} cannot be opened ({type(error).__name__}). "
            "Check its database, and the storage in dagster.yaml."
        ) from None
    return instance
