import logging

import pytest

from crawl_pipeline.definitions import build_definitions
from crawl_pipeline_tests.support.samples import page, pages, write_list


class Queue:
    def __init__(self, on_publish):
        self.on_publish = on_publish

    def publish(self, kind, jobs):
        self.on_publish()

    def close(self):
        pass


def tick(instance, on_publish=lambda: None):
    defs = build_definitions(resources={"queues": Queue(on_publish)})
    job = defs.resolve_job_def("crawl_tick")
    return job.execute_in_process(instance=instance, raise_on_error=False)


def sent(instance):
    return instance.get_runs(limit=1)[0].tags["sent"]


@pytest.mark.parametrize(
    ("is_refused", "at_the_end"), [(False, "3 pages"), (True, "1 page may have arrived")]
)
def test_a_run_that_died_while_publishing_would_not_claim_to_have_sent_nothing(
    instance, is_refused, at_the_end
):
    write_list(pages(3))
    meanwhile = []

    def on_publish():
        meanwhile.append(sent(instance))
        if is_refused:
            raise ConnectionError

    tick(instance, on_publish)
    assert (set(meanwhile), sent(instance)) == ({"unknown"}, at_the_end)


def test_warnings_stand_between_the_notes_and_the_last_line(instance):
    write_list([page() | {"interval_minutes": 20}], unknown_key=1)
    entries = instance.all_logs(tick(instance).run_id)
    levels = [logging.getLevelName(e.level) for e in entries if not e.is_dagster_event]
    assert levels == ["INFO", "WARNING", "INFO"]
