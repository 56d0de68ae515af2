"""What an earlier release learnt carries over. That release wrote the files in FOLDER itself."""

import json
from base64 import b64decode
from contextlib import closing
from pathlib import Path

import pytest

from crawl_pipeline import page_enqueued_key
from crawl_pipeline.features import Settings
from crawl_pipeline.features.learning.history import History
from crawl_pipeline.features.learning.summary import page_key
from crawl_pipeline.settings import load
from crawl_pipeline.state import open_store
from crawl_pipeline_tests.support.news import DAY, HOUR, Site, watch
from crawl_pipeline_tests.support.samples import page, write_list

FOLDER = Path(__file__).parents[2] / "released/learning_version_1"
# The records hold eight days of hourly fetches of these pages.
SITES = [
    Site("busy", range(7, 30 * DAY, 30)),
    Site("numbered", range(7, 30 * DAY, 2 * HOUR), link=lambda n, minute: f"article.php?id={n}"),
    Site("long", range(7, 30 * DAY, HOUR), size=450),
    Site("stale"),
    Site("fallen", range(7, 5 * DAY, HOUR)),
    Site("session", size=3, link=lambda n, minute: f"{minute}/{n}"),
]


def released_records():
    stored = json.loads((FOLDER / "records.json").read_text())
    return {key: b64decode(value) for key, value in stored.items()}


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_learning_continues_from_the_released_records(kind, request, cli, env):
    if kind == "redis":
        request.getfixturevalue("redis")
        env(JOB_SINK="outbox")
    with closing(open_store(load(Settings).store)) as store:
        store.put_many(released_records(), 60_000)
    write_list([page(site.url) for site in SITES])
    expected = json.loads((FOLDER / "yields.json").read_text())

    def yields():
        return {row["url"]: row for row in json.loads(cli("yields", "--json").stdout)["pages"]}

    assert yields() == expected["day_8"]
    assert watch(SITES, days=9, every=HOUR, start=8 * DAY + HOUR).warnings == []
    rows, session = yields(), SITES[-1].url
    assert rows.pop(session)["problem"] == "changing_links"
    assert expected["day_9"].pop(session)["new_articles_per_day"] == 72
    assert rows == expected["day_9"]


def test_a_released_history_gives_the_summary_that_was_stored_with_it():
    records = released_records()
    # The last page's pending fetches are now counted differently, as its links rotate.
    for key in (page_enqueued_key(site.url) for site in SITES[:-1]):
        history = History.decode(records[page_key("links", key)])
        assert history.pending
        assert History.decode(history.encode()).known == history.known
        summary = records[page_key("rates", key)]
        # Leave out the usual rate and the checksum, which came from unrounded totals.
        assert history.summary()[:16] + history.summary()[20:-4] == summary[:16] + summary[20:-4]
