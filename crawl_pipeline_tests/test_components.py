import json
import os

import dagster as dg
import pytest
import yaml

from crawl_pipeline import SettingsError
from crawl_pipeline.components import CrawlScheduler
from crawl_pipeline_tests.support.samples import outbox, pages, write_list


def tick(settings):
    write_list(pages(3))
    component = CrawlScheduler.resolve_from_dict({"prefix": "prod", "settings": settings})
    assert "hunter2" not in repr(component)
    definitions = component.build_defs(None)
    return definitions.resolve_job_def("prod_crawl_tick").execute_in_process()


@pytest.mark.parametrize("name", ["MAX_JOBS_PER_DAY", "REDIS_URL"])
def test_a_setting_whose_variable_is_unset_fails_the_run(name):
    with pytest.raises(dg.Failure, match=f"{name} has no value"):
        tick({name: None})
    assert outbox() == []


def test_a_bare_off_in_yaml_is_read_as_off():
    assert tick(yaml.safe_load("{PACING: off, WORKER_WATCH: off, REDIS_CLUSTER: false}")).success
    assert len(outbox()) == 3


@pytest.mark.parametrize("settings", ["REDIS_URL=redis://:hunter2@a", ["redis://:hunter2@a"]])
def test_settings_that_are_no_mapping_are_refused_unquoted(settings):
    with pytest.raises(SettingsError, match="NAME: value") as raised:
        tick(settings)
    assert "hunter2" not in str(raised.value)


def test_a_key_that_the_template_has_parsed_is_still_read(corpus):
    variables = {name: os.environ[name] for name in ("CORPUS_API_ENDPOINT", "CORPUS_API_JWK_JSON")}
    key = json.loads(variables["CORPUS_API_JWK_JSON"]) | {"note": "hunter2"}
    assert tick(variables | {"CORPUS_API_JWK_JSON": key}).success
    assert corpus.asked_for
