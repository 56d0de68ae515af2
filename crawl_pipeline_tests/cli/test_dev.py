import socket

import dagster as dg
import pytest

from crawl_pipeline import run_tick
from crawl_pipeline_tests.support.processes import free_port
from crawl_pipeline_tests.support.samples import outbox, page, write_list


@pytest.mark.parametrize(
    ("variables", "entries", "words"),
    [
        ({"TICK_MINUTES": 7}, [page()], "TICK_MINUTES"),
        ({}, [{}], "pages[0].url"),
        ({}, [page()], "--port"),
    ],
)
def test_dev_stops_before_any_tick_if_it_cannot_work(cli, env, variables, entries, words):
    env(**variables)
    write_list(entries)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("dev", "--port", str(taken.getsockname()[1]))
    assert (result.exit_code, outbox()) == (2, [])
    assert words in result.stderr


@pytest.fixture
def start_dev(cli, monkeypatch):
    """Run `dev` up to the point where it starts Dagster's own processes."""
    serve = "crawl_pipeline.orchestration.instance.dev_server.serve"
    monkeypatch.setattr(serve, lambda _settings, _port, on_ready: on_ready())
    write_list([page()])
    return lambda: cli("dev", "--port", str(free_port()))


@pytest.mark.history
@pytest.mark.parametrize(("environment", "jobs"), [(None, 1), ("dev", None)])
def test_dev_records_todays_spend_at_start_up(start_dev, env, environment, jobs):
    env(ENVIRONMENT=environment)
    assert start_dev().stderr == ""
    with dg.DagsterInstance.from_config(".crawl-pipeline") as instance:
        event = instance.get_latest_materialization_event(dg.AssetKey("crawl_spend"))
    shown = {name: entry.value for name, entry in event.asset_materialization.metadata.items()}
    assert (shown["day"].endswith("so far"), shown.get("jobs")) == (True, jobs)


def test_dev_starts_even_if_the_spend_cannot_be_recorded(start_dev, env):
    run_tick(write_list([page()]))
    env(ENVIRONMENT="dev")
    result = start_dev()
    assert (result.exit_code, "The UI is at" in result.stdout) == (0, True)
    assert result.stderr.startswith("Warning: today's spend was not recorded: ")
    assert "belongs to" in result.stderr
