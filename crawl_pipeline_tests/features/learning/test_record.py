import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from crawl_pipeline import MessageValidationError, ServiceError, SettingsError, run_tick
from crawl_pipeline.contracts.messages import validate_article_discovery_event
from crawl_pipeline.features import Settings
from crawl_pipeline.features.learning import record
from crawl_pipeline.features.learning.history import History
from crawl_pipeline.features.learning.record import record_discoveries
from crawl_pipeline.features.learning.summary import EventSpan, Summaries, extended
from crawl_pipeline.settings import load
from crawl_pipeline.state import open_store
from crawl_pipeline.state.lease import Lease
from crawl_pipeline_tests.support.news import DAY, HOUR, Site, event, stored, watch, when
from crawl_pipeline_tests.support.samples import page, pages, write_list

SITE = Site("a", range(30, 30 * DAY, HOUR))
EVENT = event(SITE.url, "https://a.example/story", 0)


def new_per_day(site=SITE):
    return Summaries([stored(site)]).records[0]["new_per_day"]


def test_the_validator_keeps_options_and_leaves_out_nulls_and_unknown_fields():
    options = {"headline": "", "authors": [{"name": "News desk"}], "language": "de"}
    given = EVENT | options | {"summary": None, "other": 1}
    assert validate_article_discovery_event(given) == EVENT | options


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("url", " "),
        ("source_url", None),
        ("surface_id", 3),
        ("crawled_at", "yesterday"),
        ("crawled_at", "2025-03-03T00:00:00"),
        *(("page_position", value) for value in ("3", True, -1, 1.5, float("nan"))),
        ("headline", 3),
        ("authors", "News desk"),
    ],
)
def test_the_validator_names_the_bad_field(field, value):
    with pytest.raises(MessageValidationError, match=f"^{field}: "):
        validate_article_discovery_event(EVENT | {field: value})


def test_bad_events_are_counted_and_skipped(caplog):
    bad = [None, "text", {}, EVENT | {"crawled_at": "0001-01-01T00:00:00+01:00"}]
    from_the_future = event(SITE.url, "https://a.example/story", 2 * DAY)
    events = [*bad, from_the_future, *SITE.events(0, HOUR)]
    counts = record_discoveries(iter(events), now=when(HOUR))
    assert (counts.recorded, counts.bad, counts.late) == (24, 5, 0)
    assert "Skipped 5 bad events. The first: message: must be an object" in caplog.text
    assert new_per_day() == 24


@pytest.mark.parametrize("nulls", [{}, {"topic": None, "page_position": None}])
def test_events_with_no_topic_or_position_are_learnt_from(nulls):
    required = ("url", "source_url", "crawled_at", "surface_id")
    events = [{name: each[name] for name in required} | nulls for each in SITE.events(0, HOUR)]
    counts = record_discoveries(events, now=when(HOUR))
    assert (counts.recorded, counts.bad, new_per_day()) == (24, 0, 24)


def test_no_events_touch_no_store(tmp_path):
    assert record_discoveries([]).recorded == 0
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sqlite", "redis", "cluster"])
def test_a_link_counts_once_across_contexts_calls_and_repeats(kind, request, env):
    if kind != "sqlite":
        request.getfixturevalue(kind)
        env(JOB_SINK="outbox")
    events = SITE.events(*range(0, 6 * HOUR + 1, HOUR))
    events = [each | {"surface_id": surface} for each in events for surface in ("US", "CA")]
    for start in range(0, len(events), 50):
        record_discoveries(reversed(events[start : start + 60]))
    assert new_per_day() == 24
    before = stored(SITE), stored(SITE, "links")
    assert record_discoveries(events).late > 0
    assert (stored(SITE), stored(SITE, "links")) == before


def test_a_page_takes_under_8_kb_and_all_its_keys_expire(redis):
    site = Site("a", size=1_000, link=lambda n, minute: f"{minute}/{n}?t={minute}{n}")
    record_discoveries(
        site.events(*range(0, 50, 10)), settings={"REDIS_URL": redis.url, "JOB_SINK": "outbox"}
    )
    keys = redis.client.keys()
    assert len(keys) == 3
    assert sum(map(redis.client.memory_usage, keys)) < 8_000
    assert all(0 < redis.client.ttl(key) <= 30 * 86_400 for key in keys)


def test_redis_alone_is_enough_to_learn_as_a_set_may_have_its_own_queues(redis, cli):
    write_list([page(SITE.url)])
    Path("events.jsonl").write_text(json.dumps(EVENT))
    assert record_discoveries([EVENT]).recorded == 1
    assert cli("learn", "events.jsonl").exit_code == 0
    assert redis.client.keys("page:rates:*")
    assert cli("yields", "--json").exit_code == 0
    assert "Pub/Sub is not" in cli("validate").stderr


@pytest.mark.parametrize("settings", [{"PROJECT_ID": "news"}, {"ENVIRONMENT": "prod"}])
def test_a_deployment_without_redis_does_not_learn_into_a_local_file(settings):
    with pytest.raises(SettingsError, match="REDIS_URL"):
        record_discoveries([EVENT], settings=settings)


def test_a_damaged_history_starts_again_with_a_warning(redis, env):
    env(JOB_SINK="outbox")
    watch([SITE], days=0.5)
    redis.client.set(redis.client.keys("*:links:*")[0], "garbage")
    assert "starts again for 1 page" in watch([SITE], days=1, start=14 * HOUR).warnings[0]
    assert new_per_day() == 24


def test_two_learners_at_once_lose_nothing(monkeypatch):
    # Long between reading and writing, so that without turns they would overlap.
    summary = History.summary
    monkeypatch.setattr(History, "summary", lambda history: time.sleep(0.1) or summary(history))
    events = SITE.events(*range(0, 2 * HOUR, 20))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(record_discoveries, (events[start::3] for start in range(3))))
    together = stored(SITE, "links")
    record_discoveries(events)
    assert stored(SITE, "links") == together


def test_a_learner_does_not_wait_for_the_lease_of_a_tick():
    with closing(open_store(load(Settings).store)) as store, closing(Lease(store)) as lease:
        lease.acquire()
        assert record_discoveries([EVENT]).recorded == 1


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_BUFFERED_EVENTS", 50), ("MAX_BUFFERED_FETCHES", 3)]
)
def test_a_long_stream_is_stored_in_parts(monkeypatch, limit, value):
    monkeypatch.setattr(record, limit, value)

    def events():
        yield from SITE.events(*range(0, 6 * HOUR + 1, HOUR))
        assert stored(SITE)

    assert record_discoveries(events()).recorded == 84
    assert new_per_day() == 24


def limit_memory(client, free_bytes):
    limit = client.info("memory")["used_memory"] + free_bytes
    client.config_set("maxmemory", limit)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["noeviction", "volatile-lru", "cluster"])
def test_learning_stops_while_redis_still_has_room_for_a_tick(kind, request, env):
    env(JOB_SINK="outbox")
    if kind == "cluster":
        client = request.getfixturevalue("cluster")[-1].client
        request.addfinalizer(lambda: client.config_set("maxmemory", 0))
    else:
        client = request.getfixturevalue("redis").client
        client.config_set("maxmemory-policy", kind)
    limit_memory(client, 3_500_000)
    events = (event(f"https://a.example/{n}", "https://a.example/story", 0) for n in range(9_000))
    with pytest.raises(ServiceError, match=r"Learning stopped writing to Redis.*more memory"):
        record_discoveries(events)
    assert client.dbsize() > 0
    assert run_tick({"pages": pages(1_000)}).pages == 1_000
    assert client.info("stats")["evicted_keys"] == 0


def test_learning_goes_on_where_redis_denies_info(redis, env):
    env(JOB_SINK="outbox")
    limit_memory(redis.client, 2_000_000)
    with pytest.raises(ServiceError, match="Learning stopped"):
        record_discoveries([EVENT])
    redis.client.execute_command("ACL SETUSER default -info")
    assert record_discoveries([EVENT]).recorded == 1


def test_a_store_that_is_down_is_a_service_error(redis, env):
    env(JOB_SINK="outbox")
    redis.process.kill()
    with pytest.raises(ServiceError, match="Redis"):
        record_discoveries([EVENT])


@pytest.mark.parametrize(
    ("minutes", "expected"),
    [
        ([1_100], [(1_000, 1_200)]),
        ([1_300], [(1_000, 1_300)]),
        ([9, 2_000, 2_050], [(9, 9), (1_000, 1_200), (2_000, 2_050)]),
        (range(2_000, 100_000, 1_000), [(m, m) for m in range(75_000, 100_000, 1_000)]),
    ],
)
def test_a_new_span_of_events_starts_after_an_outage(minutes, expected):
    assert extended(EventSpan(since=1_000, last=1_200), minutes).spans == expected
