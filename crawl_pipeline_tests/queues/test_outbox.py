from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

from crawl_pipeline import ServiceError, run_tick
from crawl_pipeline.queues.follow_outbox import follow
from crawl_pipeline.queues.outbox import Outbox, bound_outbox
from crawl_pipeline.settings import load
from crawl_pipeline.settings.groups import QueueSettings
from crawl_pipeline_tests.support.samples import outbox, page

FILE = Path(".crawl-pipeline/outbox/crawl-article-discovery.jsonl")


def append(*jobs):
    Outbox(load(QueueSettings)).publish("pages", jobs, nullcontext)


def test_a_job_stays_one_line_whatever_its_text():
    entry = page('https://a.example/\n"\\\u2028\u2029\x85é', "US/\r🙂")
    run_tick({"pages": [entry]})
    assert outbox() == [entry]


def test_half_a_line_left_by_a_crash_is_dropped():
    append(b"1")
    FILE.write_bytes(FILE.read_bytes() + b'{"url": "' + b"x" * 9_000)
    append(b"2")
    assert outbox() == [1, 2]


def test_a_job_that_cannot_be_written_is_not_marked():
    FILE.mkdir(parents=True)
    with pytest.raises(ServiceError, match="outbox failed to write"):
        run_tick({"pages": [page()]})
    FILE.rmdir()
    assert run_tick({"pages": [page()]}).pages == 1


def test_a_file_in_place_of_the_folder_is_named():
    FILE.parent.parent.mkdir()
    FILE.parent.touch()
    with pytest.raises(ServiceError, match="outbox is a file, and must be a folder"):
        run_tick({"pages": [page()]})


@pytest.mark.parametrize("free_bytes", [10**9, 0])
def test_bounding_keeps_the_newest_whole_lines_and_needs_no_room(monkeypatch, free_bytes):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=free_bytes))
    append(*(str(n).encode() for n in range(100, 200)))
    assert bound_outbox(FILE.parent, 400) == 0
    assert bound_outbox(FILE.parent, 10) == 392
    assert FILE.with_suffix(".jsonl.1").read_text() == "198\n199\n"
    assert outbox() == []


def test_a_watcher_sees_each_new_job_once_across_pruning():
    append(b"old")
    with follow(load(QueueSettings)) as jobs:
        append(b"1")
        assert next(jobs) == ("pages", b"1")
        append(b"2")
        bound_outbox(FILE.parent, 2)
        append(b"3")
        assert [next(jobs)[1] for _ in range(2)] == [b"2", b"3"]
