"""What a release has stored or offered must keep working. Add to this file; never edit it away."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import crawl_pipeline
from crawl_pipeline import page_enqueued_key, run_tick
from crawl_pipeline_tests.support.samples import START_MS, article, at, outbox, page, write_list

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


def test_the_public_names_are_there():
    released = """
        Author CorpusItem CrawlArticleDiscoveryMessage CrawlArticleMessage LiveArticle Page
        PageContext PublisherList MessageValidationError ServiceError SettingsError
        article_enqueued_key page_enqueued_key load_publisher_list run_tick subscribe
        validate_crawl_article_discovery_message validate_crawl_article_message
        validate_live_article validate_publisher_list
    """
    assert {n for n in crawl_pipeline.__all__ if getattr(crawl_pipeline, n)} == set(
        released.split()
    )


def test_importing_the_package_needs_only_the_standard_library():
    root = str(Path(crawl_pipeline.__file__).parents[1])
    script = "import crawl_pipeline; print(crawl_pipeline.validate_publisher_list({'pages': []}))"
    printed = subprocess.check_output([sys.executable, "-S", "-c", script], cwd=root, text=True)
    assert printed == "{'pages': [], 'live_articles': []}\n"
