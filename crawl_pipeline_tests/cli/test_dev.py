import socket

import pytest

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
