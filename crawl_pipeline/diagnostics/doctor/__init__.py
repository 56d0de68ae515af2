"""Every check of a set-up, in order. None of them publishes, creates or stores anything.

Each step is a generator. It yields its checks, so that they are printed as they finish, and it may
return what later steps need, such as the list or the store.
"""

from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from typing import TypeVar

from crawl_pipeline.contracts.items import Items
from crawl_pipeline.diagnostics.doctor.inputs import check_list, check_rules
from crawl_pipeline.diagnostics.doctor.local import check_outbox, check_sqlite
from crawl_pipeline.diagnostics.doctor.redis_rights import check_rights
from crawl_pipeline.diagnostics.doctor.redis_server import check_reachable, check_servers
from crawl_pipeline.diagnostics.doctor.settings import check_settings, check_topic_names
from crawl_pipeline.diagnostics.doctor.stored_state import check_stored_state
from crawl_pipeline.features import ForecastSettings, Settings, all_features, enabled_features
from crawl_pipeline.features.protocol import DoctorContext, Feature, RunContext
from crawl_pipeline.settings import load_usable, read_variables
from crawl_pipeline.settings.redis import RedisSettings
from crawl_pipeline.state import open_store
from crawl_pipeline.state.redis_store import RedisStore
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.checks import Check, failed_with, guarded, skipped, unchecked, warning
from crawl_pipeline.support.clock import system_clock
from crawl_pipeline.support.errors import ServiceError, SettingsError

# A check is skipped if a variable that it depends on is bad. Otherwise the default would be
# used, and we would check a service that the user did not configure.
_SINK = {"PROJECT_ID", "PUBSUB_EMULATOR_HOST", "JOB_SINK"}
_TOPICS = {*_SINK, "ENVIRONMENT", "CRAWL_ARTICLE_TOPIC", "CRAWL_ARTICLE_DISCOVERY_TOPIC"}
_INTERVALS = {name.upper() for name in ForecastSettings.model_fields}
_REDIS = {name.upper() for name in RedisSettings.model_fields}

Result = TypeVar("Result")


def examine() -> Iterator[Check]:
    try:
        variables = read_variables()
    except SettingsError as error:
        yield failed_with("settings", error)
        yield unchecked("services", "any setting may be in that file. Fix it first.")
        return
    settings, faults = load_usable(Settings, variables)
    # Validate Redis's settings alone too: pydantic skips cross-field checks if any field is bad.
    redis_faults = load_usable(RedisSettings, variables)[1]
    bad = frozenset(name for fault in faults + redis_faults for name in fault.variables)
    enabled = enabled_features(settings)
    features = all_features(settings, enabled)

    yield from check_settings(variables, faults)
    if not bad & _TOPICS:
        yield from check_topic_names(settings)
    rules = yield from _unless(bad & {"CADENCE_RULES_PATH"}, "rules", check_rules(settings))
    list_checks = check_list(settings, enabled, rules or ())
    inputs = yield from _unless(bad & {"PUBLISHERS_PATH"}, "list", list_checks)
    items, pages = inputs.items if inputs else None, None
    if inputs and not bad & _INTERVALS:
        for text in inputs.interval_warnings(system_clock()):
            yield warning("settings.intervals", text)
        pages = None if rules is None else inputs.pages

    with ExitStack() as stack:
        # Where jobs go decides which keys, or which file, hold their markers.
        is_sink_known = not bad & _SINK
        is_store_unknown = bad & {*_REDIS, "CRAWL_PIPELINE_HOME"} or not (
            is_sink_known or settings.redis_address
        )
        store_checks = _check_store(stack, settings, features, items, is_sink_known)
        store = yield from _unless(is_store_unknown, "store", store_checks)
        if store:
            yield from check_stored_state(store, settings, items)
        queue_checks = _check_queues(settings, features)
        yield from _unless(bad & {*_TOPICS, "CRAWL_PIPELINE_HOME"}, "queue", queue_checks)

        if store and inputs and inputs.article_source:
            stored_only = RunContext(store, system_clock, may_write=False, may_call_services=False)
            # An earlier check has already reported a store that cannot be read.
            with suppress(ServiceError):
                items = {
                    **inputs.items,
                    "live_articles": inputs.article_source.live_articles(stored_only),
                }
        for feature in features:
            yield from feature.doctor(DoctorContext(store, items, pages, system_clock(), bad))


def _unless(
    is_skipped: object, name: str, checks: Generator[Check, None, Result]
) -> Generator[Check, None, Result | None]:
    if is_skipped:
        yield skipped(name)
        return None
    result: Result | None = yield from guarded(name, checks)
    return result


def _check_store(
    stack: ExitStack,
    settings: Settings,
    features: Sequence[Feature],
    items: Items | None,
    is_sink_known: bool,
) -> Generator[Check, None, StateStore | None]:
    """Return the store, or None if later checks cannot read it."""
    store = stack.enter_context(closing(open_store(settings)))
    if not isinstance(store, RedisStore):
        is_usable = yield from guarded("sqlite", check_sqlite(store, settings))
    elif is_usable := (yield from guarded("redis.reachable", check_reachable(store, settings))):
        rights_checks = check_rights(store, settings, features)
        yield from _unless(not is_sink_known, "redis.rights", rights_checks)
        yield from guarded("redis", check_servers(store, items))
    return store if is_usable and is_sink_known else None


def _check_queues(settings: Settings, features: Sequence[Feature]) -> Generator[Check, None, None]:
    if settings.uses_outbox:
        yield from guarded("outbox", check_outbox(settings))
    pulled = [each for feature in features for each in feature.subscriptions(settings.project)]
    if pulled or not settings.uses_outbox:
        from crawl_pipeline.diagnostics.doctor.pubsub import check_pubsub

        yield from guarded("pubsub", check_pubsub(settings, pulled))
