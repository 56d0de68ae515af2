"""What a release has stored or offered must keep working. Add to this file; never edit it away."""

import inspect
import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import click
import dagster as dg
import pytest

import crawl_pipeline
from crawl_pipeline import definitions, load_publisher_list, page_enqueued_key, run_tick
from crawl_pipeline.cli import main
from crawl_pipeline.features import Settings
from crawl_pipeline.planning.cadence import Cadences
from crawl_pipeline.settings import load
from crawl_pipeline.sources.list_file import load_list
from crawl_pipeline.sources.rules_file import load_rules
from crawl_pipeline.state import sqlite_store
from crawl_pipeline_tests.support.samples import (
    MINUTE,
    START_MS,
    article,
    at,
    outbox,
    page,
    write_list,
)

# Written by the first release itself.
VERSION_1 = Path(__file__).parent / "released/version_1"

SQLITE_VERSION_1 = """
CREATE TABLE entries (key TEXT PRIMARY KEY, value TEXT NOT NULL, expires_at_ms INTEGER NOT NULL)
WITHOUT ROWID;
PRAGMA user_version = 1;
"""


def test_local_state_of_version_1_opens_whole(cli, corpus):
    heartbeat = {"at_ms": START_MS, "run_id": "abc", "pages": 4, "live_articles": 1}
    corpus_list = {
        "source": "0" * 64,
        "read_at_ms": START_MS,
        "live_articles": [article()],
        "skipped": 0,
        "skipped_named": [],
    }
    entries = {
        page_enqueued_key(page()["url"]): str(START_MS),
        "crawl-pipeline:heartbeat": json.dumps(heartbeat),
        "crawl-pipeline:corpus": json.dumps(corpus_list),
    }
    Path(".crawl-pipeline").mkdir()
    with closing(sqlite3.connect(".crawl-pipeline/markers.sqlite3")) as db, db:
        db.executescript(SQLITE_VERSION_1)
        db.executemany("INSERT INTO entries VALUES (?, ?, 9e15)", entries.items())

    publishers = write_list([page()])
    assert json.loads(cli("status", "--json").stdout)["last_tick"]["run_id"] == "abc"
    corpus.faults = [(403, {})]
    assert run_tick(publishers, now=at(1)).pages == 0
    assert outbox("crawl-article")[0]["corpus_item"] == article()["corpus_item"]


@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_what_the_first_release_wrote_opens_whole(store, request, cli, corpus, env, monkeypatch):
    shutil.copy(VERSION_1 / "publishers.json", ".")
    env(CADENCE_RULES_PATH=VERSION_1 / "rules.toml")
    if store == "sqlite":
        Path(".crawl-pipeline/outbox").mkdir(parents=True)
        shutil.copy(VERSION_1 / "markers.sqlite3", ".crawl-pipeline")
        shutil.copy(VERSION_1 / "crawl-article-discovery.jsonl", ".crawl-pipeline/outbox")
        # Its entries would have expired.
        monkeypatch.setattr(sqlite_store, "system_clock", lambda: START_MS)
    else:
        request.getfixturevalue("pubsub")
        values = json.loads((VERSION_1 / "redis.json").read_text())
        request.getfixturevalue("redis").client.mset(values)

    last_tick = json.loads(cli("status", "--json").stdout)["last_tick"]
    assert (last_tick["at"], last_tick["pages"]) == ("2026-01-31T08:15:00.123Z", 2)
    corpus.faults = [(403, {})] * 9
    publishers = load_publisher_list("publishers.json")
    ticks = [run_tick(publishers, now=at(minute)) for minute in (1, 14, 15, 20)]
    assert [(t.pages, t.live_articles) for t in ticks] == [(0, 0), (0, 0), (0, 1), (2, 0)]
    if store == "sqlite":
        assert len(outbox()) == 4


def test_the_first_releases_rules_mean_the_same():
    settings = load(Settings, {"CADENCE_RULES_PATH": VERSION_1 / "rules.toml"})
    pages = load_list(VERSION_1 / "publishers.json").items["pages"]
    cadences = Cadences(pages, 20 * MINUTE, load_rules(settings.plan)).at(START_MS)
    assert [(cadence.interval_ms, cadence.rule) for cadence in cadences] == [
        (20 * MINUTE, None),
        (60.5 * MINUTE, "german nights"),
        (None, "stop"),
    ]


def test_the_public_names_are_there():
    released = """
        Author CorpusItem CrawlArticleDiscoveryMessage CrawlArticleMessage LiveArticle Page
        PageContext PublisherList MessageValidationError ServiceError SettingsError
        article_enqueued_key page_enqueued_key load_publisher_list run_tick subscribe
        validate_crawl_article_discovery_message validate_crawl_article_message
        validate_live_article validate_publisher_list
        ArticleDiscoveryEvent record_discoveries validate_article_discovery_event
    """
    assert {n for n in crawl_pipeline.__all__ if getattr(crawl_pipeline, n)} == set(
        released.split()
    )
    assert issubclass(crawl_pipeline.MessageValidationError, ValueError)
    assert issubclass(crawl_pipeline.SettingsError, ValueError)
    assert issubclass(crawl_pipeline.ServiceError, RuntimeError)


@pytest.mark.parametrize(
    ("function", "parameters"),
    [
        (run_tick, "publishers now=None settings=None"),
        (load_publisher_list, "path"),
        (crawl_pipeline.record_discoveries, "events now=None settings=None"),
        (crawl_pipeline.subscribe, "subscription handler validate on_error=None max_messages=10"),
        (crawl_pipeline.page_enqueued_key, "url"),
        (crawl_pipeline.validate_publisher_list, "value"),
        (definitions.build_definitions, "settings=None prefix=None resources=None env_file=None"),
    ],
)
def test_functions_keep_their_arguments(function, parameters):
    shown = [
        p.name if p.default is p.empty else f"{p.name}={p.default}"
        for p in inspect.signature(function).parameters.values()
    ]
    assert shown == parameters.split()


def test_dagsters_names_are_there():
    for name in ("crawl_tick", "crawl_backfill", "prune_history", "explain_url", "pause_sending"):
        assert definitions.defs.resolve_job_def(name)
    for name in ("crawl_tick_schedule", "prune_history_schedule"):
        assert definitions.defs.resolve_schedule_def(name)
    assets = {key.to_user_string() for key in definitions.defs.resolve_all_asset_keys()}
    assert assets == {"crawl_article_discovery", "crawl_article", "crawl_spend"}
    config = {"dry_run": True, "force": True, "surface": "US", "topic": "food", "url": "u"}
    for job in map(definitions.defs.resolve_job_def, ("crawl_tick", "crawl_backfill")):
        assert dg.validate_run_config(job, {"ops": {"compute_due_items": {"config": config}}})
        assert job.tags["crawl_pipeline/writes_markers"] == "true"


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("dev", "--port"),
        ("tick", "--dry-run --force --surface --topic --url --json"),
        ("validate", "--strict --json"),
        ("status", "--json"),
        ("explain", "--json"),
        ("tail", "--json"),
        ("doctor", "--json"),
        ("prune", "--json"),
        ("import", "--output --tab --allow-shrink --json"),
        ("diff", "--json --markdown --price-per-1000 --max-removed"),
        ("learn", "--json"),
        ("yields", "--json --csv"),
        ("simulate", "--replay"),
        ("simulate", "--hours --price-per-1000 --page-refresh-minutes --rules --pacing --svg"),
        ("simulate", "--live-article-refresh-minutes --json"),
    ],
)
def test_commands_keep_their_flags(command, flags):
    _, found, _ = main.resolve_command(click.Context(main), [command])
    assert set(flags.split()) <= {flag for p in found.params for flag in p.opts}


def test_settings_keep_their_names():
    released = json.loads((VERSION_1 / "surface.json").read_text())["settings"]
    assert set(released) <= Settings.names()


def key_paths(value, path=""):
    children = value.items() if isinstance(value, dict) else ()
    return {p for k, v in children for p in (f"{path}{k}", *key_paths(v, f"{path}{k}."))}


def test_json_output_keeps_its_keys(cli):
    shutil.copy(VERSION_1 / "publishers.json", ".")
    for call, keys in json.loads((VERSION_1 / "surface.json").read_text())["json"].items():
        assert set(keys.split()) <= key_paths(json.loads(cli(*call.split(), "--json").stdout)), call


def test_importing_the_package_needs_only_the_standard_library():
    root = str(Path(crawl_pipeline.__file__).parents[1])
    script = "import crawl_pipeline; print(crawl_pipeline.validate_publisher_list({'pages': []}))"
    printed = subprocess.check_output([sys.executable, "-S", "-c", script], cwd=root, text=True)
    assert printed == "{'pages': [], 'live_articles': []}\n"
