"""Each surface keeps its own list through failures and empty replies."""

import json
import threading
from contextlib import closing
from hashlib import sha256
from types import SimpleNamespace

import pytest

from crawl_pipeline import ServiceError, run_tick
from crawl_pipeline.features import Settings
from crawl_pipeline.features.corpus import api as corpus_api
from crawl_pipeline.features.corpus.cache import current_live_articles, stored_live_articles
from crawl_pipeline.features.corpus.record import CORPUS_KEY
from crawl_pipeline.features.protocol import RunAccess
from crawl_pipeline.settings import load
from crawl_pipeline.state import open_store
from crawl_pipeline_tests.features.corpus.test_corpus import LIST, approved, section, sent
from crawl_pipeline_tests.support.samples import START_MS, article, at, outbox

REFUSED = (403, b"")


@pytest.fixture(autouse=True)
def two_surfaces(corpus, env):
    env(CORPUS_SCHEDULED_SURFACE_GUIDS="US,DE")
    corpus.sections = {"US": [section(approved("us"))], "DE": [section(approved("de"))]}


@pytest.fixture
def store():
    with closing(open_store(load(Settings).store)) as opened:
        yield opened


@pytest.fixture
def read(store):
    api = corpus_api.CorpusApi(load(Settings).corpus)

    def read_at(minute):
        run = RunAccess(store, lambda: START_MS + minute * 60_000)
        return SimpleNamespace(
            items=current_live_articles(api, run, 900_000),
            warnings=run.findings.warnings,
            failure=" ".join(run.findings.errors) or None,
            stale=run.findings.checks["corpus_fresh"],
            skipped=run.findings.skipped_live_articles,
        )

    return read_at


def urls(live):
    return {item.url for item in live.items}


def store_version_1(store):
    source = json.dumps([load(Settings).corpus.corpus_api_endpoint, ["US", "DE"]])
    record = {
        "source": sha256(source.encode()).hexdigest(),
        "read_at_ms": START_MS,
        "live_articles": [article("old-us"), article("old-de")],
        "skipped": 12,
        "skipped_named": [f"item {n}" for n in range(10)],
    }
    store.put(CORPUS_KEY, json.dumps(record))


def test_a_failing_surface_keeps_its_list_while_the_others_move_on(corpus, read):
    assert read(0).stale is None
    corpus.broken["DE"] = REFUSED
    corpus.sections["US"] = [section(approved("us-2"))]
    live = read(20)
    assert (urls(live), live.failure) == ({"us-2", "de"}, None)
    assert "still go out for DE: the last good list is 20 minutes old" in live.warnings[0]
    assert live.warnings[0] in live.stale

    corpus.asked_for.clear()
    corpus.broken.clear()
    assert (read(21).stale, corpus.asked_for) == (None, ["DE"])


def test_a_surface_with_no_list_fails_the_run_after_the_others_went_out(corpus):
    corpus.broken["DE"] = REFUSED
    with pytest.raises(ServiceError, match="no live articles for DE: there is no earlier list"):
        run_tick(LIST)
    assert sent() == ["us"]


def test_each_list_has_its_own_24_hours(corpus, read):
    read(0)
    corpus.broken["DE"] = REFUSED
    live = read(25 * 60)
    assert urls(live) == {"us"}
    assert "for DE: the last good list is 25 hours old" in str(live.failure)
    assert str(live.failure) in live.stale


@pytest.mark.slow
def test_a_silent_surface_does_not_cost_the_others(corpus, read, monkeypatch, stack):
    monkeypatch.setattr(corpus_api, "DEADLINE_SECONDS", 1.5)
    stack.callback((released := threading.Event()).set)
    corpus.broken["US"] = lambda: released.wait() and REFUSED
    live = read(0)
    assert urls(live) == {"de"}
    assert "no answer within" in str(live.failure)


def test_an_outage_of_all_surfaces_is_one_warning(corpus, read):
    read(0)
    corpus.broken = {"US": REFUSED, "DE": REFUSED}
    (warning,) = read(20).warnings
    assert "for US, DE:" in warning


def test_a_url_in_two_surfaces_has_the_fresh_details(corpus):
    corpus.sections["US"] = corpus.sections["DE"]
    run_tick(LIST, now=at(0))
    corpus.broken["US"] = REFUSED
    corpus.sections["DE"] = [section(approved("de", title="Corrected"))]
    run_tick(LIST, now=at(20))
    assert [job["corpus_item"]["title"] for job in outbox("crawl-article")][1:] == ["Corrected"]


@pytest.mark.parametrize(
    "empty",
    [[], [section()], [section(approved("de"), status="EXPIRED")], [section(None)]],
    ids=["no section", "no item", "nothing live", "all malformed"],
)
def test_a_list_is_kept_for_an_hour_after_it_turns_empty(corpus, read, store, empty):
    read(0)
    corpus.sections["DE"] = empty
    for minute, left in [(30, "60 minutes"), (31, "59 minutes"), (89, "60 s")]:
        live = read(minute)
        assert urls(live) == {"us", "de"}
        assert f"empty for DE. The last good list still goes out for {left}" in live.stale
    live = read(90)
    assert (urls(live), live.failure) == ({"us"}, None)
    assert "DE: the Corpus API's list has been empty" in live.warnings[0]
    assert [item.url for item in stored_live_articles(store)] == ["us"]


def test_items_that_return_end_the_warning_and_restart_the_hour(corpus, read):
    for minute, sections in enumerate([corpus.sections["DE"], []] * 2):
        corpus.sections["DE"] = sections
        live = read(minute * 50)
        assert (urls(live), live.stale is None) == ({"us", "de"}, bool(sections))


def test_a_failure_does_not_prolong_the_hour(corpus, read):
    read(0)
    corpus.sections["DE"] = []
    read(15)
    corpus.broken["DE"] = REFUSED
    assert [urls(read(minute)) for minute in (74, 75)] == [{"us", "de"}, {"us"}]


def test_an_empty_reply_does_not_revive_a_list_past_its_limit(corpus, read):
    read(0)
    corpus.sections["DE"] = []
    assert urls(read(25 * 60)) == {"us"}


def test_a_surface_that_never_had_an_item_is_warned_of_on_every_tick(corpus, read):
    del corpus.sections["DE"]
    for minute in (0, 1, 200):
        live = read(minute)
        assert (urls(live), live.failure) == ({"us"}, None)
        assert "never had an item for DE. A mistyped" in live.warnings[0]


def test_a_surface_that_is_taken_out_stops_at_once(env, store):
    run_tick(LIST, now=at(0))
    env(CORPUS_SCHEDULED_SURFACE_GUIDS="US")
    run_tick(LIST, now=at(1))
    assert [item.url for item in stored_live_articles(store)] == ["us"]


def test_a_malformed_item_in_two_surfaces_counts_once(corpus, read):
    for sections in corpus.sections.values():
        sections.append(section(*(approved(f"bad-{n}", title=None) for n in range(15))))
    assert read(0).skipped == 15


def test_a_damaged_list_costs_only_its_own_surface(corpus, read, store):
    read(0)
    record = json.loads(store.get(CORPUS_KEY))
    record["surfaces"]["US"]["read_at_ms"] = 10**400
    store.put(CORPUS_KEY, json.dumps(record))
    assert (urls(read(1)), corpus.asked_for[2:]) == ({"us", "de"}, ["US"])


def test_a_fresh_record_of_version_1_is_used_whole_with_no_read(corpus, read, store):
    store_version_1(store)
    live = read(1)
    assert (urls(live), live.skipped, live.stale) == ({"old-us", "old-de"}, 12, None)
    assert (corpus.asked_for, len(stored_live_articles(store))) == ([], 2)


def test_a_record_of_version_1_stands_in_until_every_surface_has_its_own(corpus, read, store):
    store_version_1(store)
    corpus.broken["DE"] = REFUSED
    for minute in (20, 21, 23 * 60):
        live = read(minute)
        assert (urls(live), live.failure) == ({"us", "old-us", "old-de"}, None)
    assert "25 hours old" in str(read(25 * 60).failure)
    corpus.broken.clear()
    assert urls(read(25 * 60 + 1)) == {"us", "de"}


def test_a_record_of_version_1_outlasts_an_empty_reply_by_an_hour(corpus, read, store):
    store_version_1(store)
    corpus.sections.clear()
    assert [len(read(minute).items) for minute in (20, 79, 80)] == [2, 2, 0]
