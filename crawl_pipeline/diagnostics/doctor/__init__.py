"""Every check of a set-up, in order. None of them publishes, creates or stores anything."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing

from crawl_pipeline.contracts.items import Items
from crawl_pipeline.diagnostics.doctor.checks import Check, failed, failed_with, unchecked
from crawl_pipeline.diagnostics.doctor.corpus import check_corpus
from crawl_pipeline.diagnostics.doctor.inputs import Inputs
from crawl_pipeline.diagnostics.doctor.local import check_outbox, check_sqlite
from crawl_pipeline.diagnostics.doctor.redis_rights import check_rights
from crawl_pipeline.diagnostics.doctor.redis_server import check_reachable, check_servers
from crawl_pipeline.diagnostics.doctor.settings import (
    Reading,
    check_monitoring,
    check_settings,
    check_topic_names,
)
from crawl_pipeline.diagnostics.doctor.stored_state import check_stored_state
from crawl_pipeline.settings import Settings, read_variables
from crawl_pipeline.settings.redis import RedisSettings
from crawl_pipeline.state import open_store
from crawl_pipeline.state.redis_store import RedisStore
from crawl_pipeline.support.errors import ExpectedError, SettingsError

# The variables that each part depends on, by how their names start.
_SINK = ("PROJECT_ID", "PUBSUB_", "JOB_SINK")
_TOPICS = (*_SINK, "ENVIRONMENT", "CRAWL_ARTICLE_")
_INTERVALS = ("PAGE_", "MIN_PAGE_", "MAX_PAGE_", "LIVE_", "TICK_", "DUE_", "PUBLISHER_")


def examine() -> Iterator[Check]:
    try:
        reading = Reading(read_variables())
    except SettingsError as error:
        yield failed_with("settings", error)
        yield unchecked("services", "any setting may be in that file. Fix it first.")
        return
    settings, inputs = reading.settings, Inputs(reading.settings)

    def part(name: str, checks: Iterable[Check], *depends_on: str) -> Iterable[Check]:
        # With a default in place of a bad value, we would check a service that nobody named.
        return [_skipped(name)] if reading.doubts(*depends_on) else _guarded(name, checks)

    yield from check_settings(reading)
    if not reading.doubts(*_TOPICS):
        yield from check_topic_names(settings)
    yield from part("settings.monitoring", check_monitoring(settings))
    yield from part("rules", inputs.check_rules(), "CADENCE_RULES_PATH")
    yield from part("list", inputs.check_list(), "PUBLISHERS_PATH")
    if not reading.doubts(*_INTERVALS):
        yield from part("settings.intervals", inputs.check_intervals())
    if settings.page_intervals == "learnt":
        yield from part("budget", inputs.check_budget(), *_INTERVALS)
    yield from part("store", _check_store(reading, inputs.items), "CRAWL_PIPELINE_HOME")
    yield from part("queue", _check_queues(settings), *_TOPICS, "CRAWL_PIPELINE_HOME")
    if settings.corpus_api_jwk_json:
        yield from part("corpus.key", check_corpus(settings), "CORPUS_", "ENVIRONMENT")


def _check_store(reading: Reading, items: Items | None) -> Iterator[Check]:
    settings = reading.settings
    # Where jobs go decides which keys, or which file, hold their markers.
    knows_keys = not reading.doubts(*_SINK)
    if not reading.accepts(RedisSettings) or not (knows_keys or settings.redis_address):
        yield _skipped("store")
        return
    with closing(open_store(settings)) as store:
        if not isinstance(store, RedisStore):
            answers = yield from _guarded("sqlite", check_sqlite(store, settings))
        elif answers := (yield from _guarded("redis.reachable", check_reachable(store, settings))):
            rights = check_rights(store, settings) if knows_keys else [_skipped("redis.rights")]
            yield from _guarded("redis.rights", rights)
            yield from _guarded("redis", check_servers(store, items))
        if answers and knows_keys:
            yield from check_stored_state(store, settings, items)
        else:
            yield _skipped("workers")


def _skipped(name: str) -> Check:
    return unchecked(name, "it depends on what failed above. Fix that first.")


def _check_queues(settings: Settings) -> Iterator[Check]:
    if settings.uses_outbox:
        yield from _guarded("outbox", check_outbox(settings))
    if not settings.uses_outbox or settings.discoveries_path(settings.project):
        from crawl_pipeline.diagnostics.doctor.pubsub import check_pubsub

        yield from _guarded("pubsub", check_pubsub(settings))


def _guarded(name: str, checks: Iterable[Check]) -> Generator[Check, None, bool]:
    """Turn whatever stops a part into its last check. Return whether none of them failed."""
    has_passed = True
    try:
        for check in checks:
            has_passed = has_passed and check.status != "failed"
            yield check
    except ExpectedError as error:
        yield failed_with(name, error)
    except Exception as error:
        # The text is left out: it may hold a secret.
        remedy = "Run `crawl-pipeline tick --dry-run` to learn more."
        yield failed(name, f"The check stopped with {type(error).__name__}. {remedy}")
    else:
        return has_passed
    return False
