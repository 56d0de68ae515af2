import json
import os
from pathlib import Path
from types import SimpleNamespace

import dagster as dg
import pytest
import yaml

from crawl_pipeline import SettingsError
from crawl_pipeline.components import CrawlScheduler
from crawl_pipeline_tests.support.samples import outbox, pages, write_list
from crawl_pipeline_tests.support.spending import start_ledger


def component_defs(root=".", **attributes):
    component = CrawlScheduler.resolve_from_dict({"prefix": "prod", **attributes})
    assert "hunter2" not in repr(component)
    return component.build_defs(SimpleNamespace(project_root=Path(root)))


def tick(settings):
    write_list(pages(3))
    return component_defs(settings=settings).resolve_job_def("prod_crawl_tick").execute_in_process()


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


@pytest.mark.parametrize(
    ("line", "variable", "refusal"),
    [
        ("MAX_JOBS_PER_DAY: 171.000", None, "MAX_JOBS_PER_DAY must be a whole number.*in quotes"),
        ("PUBLISHER_PAGE_LIMIT: 1.000", None, "PUBLISHER_PAGE_LIMIT must be a whole.*in quotes"),
        ("MAX_JOBS_PER_DAY: '171.000'", None, '="171.000": must be a whole number'),
        ("MAX_JOBS_PER_DAY: '{{ env.X }}'", "171.000", '="171.000": must be a whole number'),
        ("MAX_JOBS_PER_DAY: '{{ env.X }}'", "", 'MAX_JOBS_PER_DAY takes "X", which is not set'),
        ("MAX_JOBS_PER_DAY: \"{{ env('X') }}\"", " ", 'MAX_JOBS_PER_DAY takes "X"'),
        ("ENVIRONMENT: crawl-{{ env.X }}", None, 'ENVIRONMENT takes "X", which is not set'),
        ("ENVIRONMENT: \"{{ 'crawl-' ~ env.X }}\"", None, 'ENVIRONMENT takes "X"'),
        ("CORPUS_SCHEDULED_SURFACE_GUIDS: [A, '{{ env.X }}']", None, 'GUIDS takes "X"'),
        ("ENVIRONMENT: no", None, "ENVIRONMENT must be text.*in quotes"),
        ("MAX_JOBS_PER_DAY: []", None, "MAX_JOBS_PER_DAY is an empty list"),
        ("REDIS_URL: 'redis://:{%hunter2@a'", None, "REDIS_URL is not a valid template"),
    ],
)
def test_a_value_that_would_be_misread_fails_the_run(env, line, variable, refusal):
    env(X=variable)
    with pytest.raises(dg.Failure, match=refusal) as raised:
        tick(yaml.safe_load(line))
    assert (outbox(), "hunter2" in str(raised.value)) == ([], False)


@pytest.mark.parametrize(
    ("value", "variable", "cap"),
    [
        ("171,000", None, 171_000),
        (171_000, None, 171_000),
        ("{{ env.X }}", "171,000", 171_000),
        ("{{ env('X', '') }}", "", None),
        ("{{ env('X', '') }}", None, None),
        ("{{ env('X', 500) }}", "", 500),
        ("{{ env.X or 500 }}", None, 500),
        ("{{ env.X | default(500) }}", None, 500),
    ],
)
def test_a_cap_is_read_as_in_an_env_file(env, value, variable, cap):
    start_ledger(0)
    env(X=variable)
    result = tick({"MAX_JOBS_PER_DAY": value, "PAGE_REFRESH_MINUTES": 7.5})
    assert result.output_for_node("publish_jobs").today.cap == cap


def test_a_list_of_surfaces_asks_for_each(corpus):
    variables = {name: os.environ[name] for name in ("CORPUS_API_ENDPOINT", "CORPUS_API_JWK_JSON")}
    assert tick(variables | {"CORPUS_SCHEDULED_SURFACE_GUIDS": ["A", "B"]}).success
    assert sorted(corpus.asked_for) == ["A", "B"]


@pytest.mark.parametrize("attributes", [{}, {"settings": {"PUBLISHERS_PATH": "publishers.json"}}])
def test_paths_start_from_the_projects_root(tmp_path, monkeypatch, attributes):
    write_list(pages(3))
    Path("below").mkdir()
    monkeypatch.chdir("below")
    job = component_defs(tmp_path, **attributes).resolve_job_def("prod_crawl_tick")
    assert job.execute_in_process().success
    monkeypatch.chdir(tmp_path)
    assert (len(outbox()), list(Path("below").iterdir())) == (3, [])


def test_from_a_subfolder_the_env_of_the_projects_root_still_holds(tmp_path, monkeypatch):
    write_list(pages(3))
    Path(".env").write_text("PUBLISHER_PAGE_LIMIT=1")
    Path("below").mkdir()
    monkeypatch.chdir("below")
    result = component_defs(tmp_path).resolve_job_def("prod_crawl_tick").execute_in_process()
    assert result.output_for_node("publish_jobs").counts["pages"].published == 1


@pytest.mark.parametrize("attribute", ["env_file", "prefix"])
@pytest.mark.parametrize(
    ("value", "refusal"),
    [("a_{{ env.UNSET }}", 'takes "UNSET"'), ("{{ env('UNSET', '') }}", "is empty")],
)
def test_an_attribute_with_an_unset_variable_is_refused(attribute, value, refusal):
    with pytest.raises(SettingsError, match=f"{attribute} {refusal}"):
        component_defs(**{attribute: value})
