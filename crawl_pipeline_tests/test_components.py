import json
import os

import dagster as dg
import pytest

from crawl_pipeline.components import CrawlScheduler
from crawl_pipeline_tests.support.samples import outbox, pages, write_list


def tick(settings):
    write_list(pages(3))
    component = CrawlScheduler.resolve_from_dict({"prefix": "prod", "settings": settings})
    assert "hunter2" not in repr(component)
    definitions = component.build_defs(None)
    return definitions.resolve_job_def("prod_crawl_tick").execute_in_process()


def test_a_limit_whose_variable_is_unset_fails_the_run():
    with pytest.raises(dg.Failure, match="MAX_JOBS_PER_DAY has no value"):
        tick({"MAX_JOBS_PER_DAY": None})
    assert outbox() == []


def test_a_key_that_the_template_has_parsed_is_still_read(corpus):
    variables = {name: os.environ[name] for name in ("CORPUS_API_ENDPOINT", "CORPUS_API_JWK_JSON")}
    key = json.loads(variables["CORPUS_API_JWK_JSON"]) | {"note": "hunter2"}
    assert tick(variables | {"CORPUS_API_JWK_JSON": key}).success
    assert corpus.asked_for
