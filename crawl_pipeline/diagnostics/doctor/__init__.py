"""Every check of a set-up, in order. None of them publishes, creates or stores anything.

Each step is a generator. It yields its checks, so that they are printed as they finish, and it may
return what later steps need, such as the list or the store.
"""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, suppress
from typing import TypeVar

from crawl_pipeline.diagnostics.doctor.inputs import check_list, check_rules
from crawl_pipeline.diagnostics.doctor.local import check_outbox, check_sqlite
from crawl_pipeline.diagnostics.doctor.redis_rights import check_rights
from crawl_pipeline.diagnostics.doctor.redis_server import check_reachable, check_servers
from crawl_pipeline.diagnostics.doctor.settings import check_settings, check_topic_names
from crawl_pipeline.diagnostics.doctor.stored_state import check_stored_state
from crawl_pipeline.features import Settings, enabled_features, inspectors
from crawl_pipeline.features.inspection import DoctorInputs
from crawl_pipeline.features.settings import FORECAST_NAMES, NO_QUEUE
from crawl_pipeline.planning.items import Items
from crawl_pipeline.settings import load_usable, read_variables
from crawl_pipeline.settings.fields import Fault
from crawl_pipeline.settings.store import StoreSettings
from crawl_pipeline.state import open_store
from crawl_pipeline.state.owner import read_owner
from crawl_pipeline.state.redis_store import RedisStore
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.checks import Check, failed_with, guarded, ok, skipped, unchecked
from crawl_pipeline.support.clock import system_clock
from crawl_pipeline.support.errors import ServiceError, SettingsError

# A check is skipped if a variable that it depends on is bad. Otherwise the default would be
# used, and we would check a service that the user did not configure.
_SINK = {"PROJECT_ID", "PUBSUB_EMULATOR_HOST", "JOB_SINK"}
_TOPICS = {*_SINK, "ENVIRONMENT", "CRAWL_ARTICLE_TOPIC", "CRAWL_ARTICLE_DISCOVERY_TOPIC"}
_PLACE_OF_STORE = StoreSettings.names() - _SINK

Result = TypeVar("Result")


def examine() -> Iterator[Check]:
    try:
        variables = read_variables()
    except SettingsError as error:
        yield failed_with("settings", error)
        yield unchecked("services", "any setting may be in that file. Fix it first.")
        return
    settings, faults = load_usable(Settings, variables)
    try:
        if not faults:
            settings.check_services(needs_pubsub=False)
    except SettingsError as error:
        faults = [Fault(str(error), ("PROJECT_ID",))]
    bad = frozenset(name for fault in faults for name in fault.variables)

    yield from check_settings(settings, faults)
    if not bad & _TOPICS:
        yield from check_topic_names(settings.queue)
    rules = yield from _unless(bad & {"CADENCE_RULES_PATH"}, "rules", check_rules(settings.plan))
    list_checks = check_list(settings, enabled_features(settings), rules or ())
    inputs = yield from _unless(bad & {"PUBLISHERS_PATH"}, "list", list_checks)
    items = inputs.items if inputs else None
    is_plannable = rules is not None and not bad & FORECAST_NAMES
    pages = inputs.pages if inputs and is_plannable else None

    with ExitStack() as stack:
        # Where jobs go decides which keys, or which file, hold their markers.
        is_sink_known = not bad & _SINK
        is_store_unknown = bad & _PLACE_OF_STORE or not (
            is_sink_known or settings.store.redis_address
        )
        store_checks = _check_store(stack, settings, items, is_sink_known)
        store = yield from _unless(is_store_unknown, "store", store_checks)
        if store and inputs:
            # An earlier check has already reported a store that cannot be read.
            with suppress(ServiceError):
                items = inputs.stored_items(store)
        if store:
            yield from check_stored_state(store, settings, inputs if pages else None)
        queue_checks = _check_queues(settings, store)
        yield from _unless(bad & {*_TOPICS, "CRAWL_PIPELINE_HOME"}, "queue", queue_checks)
        for feature in inspectors(settings):
            yield from feature.doctor(DoctorInputs(store, items, pages, system_clock(), bad))


def _unless(
    is_skipped: object, name: str, checks: Generator[Check, None, Result]
) -> Generator[Check, None, Result | None]:
    if is_skipped:
        yield skipped(name)
        return None
    result: Result | None = yield from guarded(name, checks)
    return result


def _check_store(
    stack: ExitStack, settings: Settings, items: Items | None, is_sink_known: bool
) -> Generator[Check, None, StateStore | None]:
    """Return the store, or None if later checks cannot read it."""
    store = stack.enter_context(closing(open_store(settings.store)))
    if isinstance(store, RedisStore):
        is_usable = yield from guarded("redis.reachable", check_reachable(store, settings.store))
        if is_usable:
            yield from _unless(not is_sink_known, "redis.rights", check_rights(store, settings))
            yield from guarded("redis", check_servers(store, items))
    else:
        is_usable = yield from guarded("sqlite", check_sqlite(store, settings.store))
    return store if is_usable and is_sink_known else None


def _check_queues(settings: Settings, store: StateStore | None) -> Generator[Check, None, None]:
    queue = settings.queue
    if not settings.names_a_queue:
        owner = read_owner(store) if store else None
        if owner and owner.has_own_queues:
            yield ok("queue", "The store's owner has queues of its own, which are not checked.")
        else:
            yield unchecked("queue", f"{NO_QUEUE} A set with its own queues needs none of these.")
    elif queue.uses_outbox:
        yield from guarded("outbox", check_outbox(queue))
    pulled = [
        path for each in inspectors(settings) for path in each.subscriptions(queue.pubsub.project)
    ]
    if pulled or not queue.uses_outbox:
        from crawl_pipeline.diagnostics.doctor.pubsub import check_pubsub

        yield from guarded("pubsub", check_pubsub(queue, pulled))
